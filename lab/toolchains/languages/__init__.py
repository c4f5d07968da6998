"""The languages. To add one, write its file and list it here."""

from lab.images.host_tools import Twins
from lab.toolchains.languages.c import C
from lab.toolchains.languages.perl import Perl
from lab.toolchains.languages.python import Python
from lab.toolchains.languages.shell import Shell

LANGUAGES = (Shell(), C(), Python(), Perl())
TWINS = Twins(
    packages=tuple(name for one in LANGUAGES for name in one.twins.packages),
    cross_packages=tuple(name for one in LANGUAGES for name in one.twins.cross_packages),
    scripts={name: scripts for one in LANGUAGES for name, scripts in one.twins.scripts.items()},
)
