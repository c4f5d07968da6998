"""The models of the kinds of recipe. To add one, write its file and add it to `_Model`."""

from typing import Annotated, Any, get_args

from pydantic import WrapValidator

from lab.results.patterns import series
from lab.scenario.recipes.debian import DebianPackage
from lab.scenario.recipes.easybuild import Easyconfigs
from lab.scenario.recipes.recipe import Recipe

_Model = Easyconfigs | DebianPackage
RECIPES: tuple[type[Recipe], ...] = get_args(_Model)


def _by_its_key(value: Any, _: object) -> Recipe:
    """Validate with one model. A union would report the errors of every model."""
    given = value if isinstance(value, dict) else {}
    models = [model for model in RECIPES if given.get(model.key)]
    if len(models) != 1:
        raise ValueError(f"give one of {series(f'`{model.key}`' for model in RECIPES)}")
    for other in RECIPES:
        for key in (given.keys() & other.model_fields.keys()) - models[0].model_fields.keys():
            raise ValueError(f"`{key}` goes with `{other.key}`")
    return models[0].model_validate(given)


AnyRecipe = Annotated[_Model, WrapValidator(_by_its_key)]
