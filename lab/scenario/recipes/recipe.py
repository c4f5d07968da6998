"""The base class of a scenario's `recipe`: a packager's own recipe, in place of a build."""

from typing import ClassVar

from lab.config.fields import Strict


class MayBePath:
    """Marks a field whose values may be paths, which start from the scenario's folder."""


class Recipe(Strict):
    """The keys of one kind of recipe. Its class in `projects/recipes` turns it into builds and checks."""

    key: ClassVar[str]
    """The field that names the recipes, and by which the kind is known."""

    upstream_tests: bool = False
    """Whether to add checks that run the tests which the recipe itself does not."""

    @classmethod
    def path_keys(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if MayBePath in field.metadata]

    @property
    def paths(self) -> list[str]:
        found: list[str] = []
        for value in (getattr(self, key) for key in self.path_keys()):
            found += [value] if isinstance(value, str) else value or ()
        return found
