"""A packager's recipe as an ordinary scenario, which runs the real packaging tool."""

from lab.projects.recipes.debian import Debian
from lab.projects.recipes.easybuild import EasyBuild

RECIPE_KINDS = (EasyBuild(), Debian())
