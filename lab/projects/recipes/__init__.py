"""A packager's recipe as an ordinary scenario, which runs the real packaging tool."""

from typing import Any

from lab.projects.kind import RecipeKind
from lab.projects.recipes.debian import Debian
from lab.projects.recipes.easybuild import EasyBuild

RECIPE_KINDS: tuple[RecipeKind[Any], ...] = (EasyBuild(), Debian())
