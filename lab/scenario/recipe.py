"""The `recipe` key: a packager's own recipe, in place of a build."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.config.fields import Many, Strict

STAND_INS, BUILD = "stand-ins", "build"
SCRIPTS_SOURCE = "lab-scripts"
"""The source that holds the scripts by which the lab runs a recipe."""
_FOR_EASYBUILD = ("version", "easyconfigs", "easyblocks", "dependencies", "without")


class Recipe(Strict):
    """Easyconfigs, or one Debian source package."""

    easybuild: Many[str] = ()
    """Paths, or names that EasyBuild knows."""
    debian: str | None = None
    """`NAME[=VERSION]`, a `.dsc` file, or a folder with `debian/`."""
    version: Annotated[str, Field(pattern=r"^5(\.\d+){2}$")] | None = None
    """EasyBuild's release."""
    easyconfigs: str | None = None
    """A checkout of easybuild-easyconfigs, in place of the release's."""
    easyblocks: str | None = None
    """A checkout of easybuild-easyblocks, in place of the release's."""
    dependencies: str = STAND_INS
    """`stand-ins`, `build`, or the folder of an existing stack's modules."""
    without: Many[str] = ()
    """Patches and options that base lacks. Having them is then the change."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.easybuild) == bool(self.debian):
            raise ValueError("give one of `easybuild` and `debian`")
        if self.debian and (extra := [key for key in _FOR_EASYBUILD if key in self.model_fields_set]):
            raise ValueError(f"`{extra[0]}` goes with `easybuild`")
        if self.dependencies not in (STAND_INS, BUILD) and not self.dependencies.startswith("/"):
            raise ValueError(
                "`dependencies` is `stand-ins`, `build`, or the absolute path of a folder of modules"
            )
        return self
