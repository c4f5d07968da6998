"""`recipe.debian`."""

from typing import Annotated

from lab.scenario.recipes.recipe import MayBePath, Recipe


class DebianPackage(Recipe):
    """One Debian source package."""

    key = "debian"

    debian: Annotated[str, MayBePath]
    """`NAME[=VERSION]`, a `.dsc` file, or a folder with `debian/`."""
