"""The models of the kinds of recipe. To add one, write its file and add it to `_Model`."""

from typing import Annotated, Any, get_args

from pydantic import ValidationError, WrapValidator
from pydantic_core import InitErrorDetails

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
    owners = {key: model for model in RECIPES for key in model.model_fields}
    wrong: list[InitErrorDetails] = []
    for key in given:
        if key not in owners:
            wrong.append({"type": "extra_forbidden", "loc": (key,), "input": given[key]})
        elif len(models) == 1 and key not in models[0].model_fields:
            error = ValueError(f"`{key}` goes with `{owners[key].key}`")
            wrong.append({"type": "value_error", "loc": (key,), "input": given[key], "ctx": {"error": error}})
    if wrong:
        raise ValidationError.from_exception_data("recipe", wrong)
    if len(models) != 1:
        raise ValueError(f"give one of {series(f'`{model.key}`' for model in RECIPES)}")
    return models[0].model_validate(given)


AnyRecipe = Annotated[_Model, WrapValidator(_by_its_key)]
