"""Perl."""

from lab.images.host_tools import Twins
from lab.toolchains.languages.language import Language

_SCRIPTS = """
    aclocal autoconf autoheader autom4te automake autoreconf autoscan autoupdate ifnames help2man pod2man
    makeinfo texi2any frontend dh dpkg-architecture dpkg-buildflags dpkg-buildpackage dpkg-checkbuilddeps
    dpkg-genbuildinfo dpkg-genchanges dpkg-gencontrol dpkg-gensymbols dpkg-parsechangelog dpkg-shlibdeps
    dpkg-source dpkg-vendor dh_ deb-systemd-helper"""


class Perl(Language):
    """The interpreter of Autotools and of Debian's packaging tools."""

    twins = Twins(packages=("perl-base", r"libperl5\.\d+"), scripts={"perl": (*_SCRIPTS.split(),)})
