"""`recipe.easybuild`."""

from typing import Annotated

from pydantic import Field, field_validator

from lab.config.fields import Many
from lab.scenario.recipes.recipe import MayBePath, Recipe

STAND_INS, BUILD = "stand-ins", "build"


class Easyconfigs(Recipe):
    """One or more easyconfigs."""

    key = "easybuild"

    easybuild: Annotated[Many[str], MayBePath]
    """Paths, or names that EasyBuild knows."""
    version: Annotated[str, Field(pattern=r"^5(\.\d+){2}$")] | None = None
    """EasyBuild's release."""
    easyconfigs: Annotated[str | None, MayBePath] = None
    """A checkout of easybuild-easyconfigs, in place of the release's."""
    easyblocks: Annotated[str | None, MayBePath] = None
    """A checkout of easybuild-easyblocks, in place of the release's."""
    dependencies: str = STAND_INS
    """`stand-ins`, `build`, or the folder of an existing stack's modules."""
    build: Many[str] = ()
    """The file names of dependencies that get no stand-in."""
    without: Many[str] = ()
    """Patches and options that base lacks. Having them is then the change."""

    @field_validator("dependencies")
    @classmethod
    def _is_known(cls, value: str) -> str:
        if value not in (STAND_INS, BUILD) and not value.startswith("/"):
            raise ValueError(
                "`dependencies` is `stand-ins`, `build`, or the absolute path of a folder of modules"
            )
        return value
