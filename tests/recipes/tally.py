"""A tiny project, with easyconfigs and Debian packaging for it. Its test fails where `char` is unsigned."""

import hashlib
import io
import tarfile

from tests.support import diff

MAIN = """\
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    char step = -1;
    if (count > 1 && step + 1 != 0) {
        printf("error: the tally is %d, not 0\\n", step + 1);
        return 1;
    }
    return 0;
}
"""
MAKEFILE = """\
PREFIX = /usr
SRC += tally.c
OUT ?= tally
tally: $(SRC)
\t$(CC) $(CFLAGS) -o $(OUT) $(SRC)
check: tally
\t./tally test
install:
\tinstall -D tally $(DESTDIR)$(PREFIX)/bin/tally
"""
PERL = {
    "perl/Makefile.PL": "use ExtUtils::MakeMaker; WriteMakefile(NAME => 'Tally', VERSION => 1);\n",
    "perl/Tally.pm": "package Tally; 1;\n",
}
FILES = {
    "tally.c": MAIN,
    "Makefile": MAKEFILE,
    "CMakeLists.txt.example": "project(tally NONE)\ninstall(FILES tally.c TYPE DATA)\n",
    **PERL,
}


def edited(old, new):
    return diff("tally.c", MAIN, MAIN.replace(old, new))


SIGNED = edited("    char step", "    signed char step")
BROKEN = edited("step = -1", "step = minus_one")
WRONG = edited("step = -1", "step = 2")
OVERRUN = edited(
    "    return 0;", "    volatile char *cell = malloc(16);\n    if (count > 1) cell[16];\n    return 0;"
)


def tarball(files=FILES):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:xz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"tally-1.0/{name}")
            member.size, member.mtime = len(text), 1_700_000_000
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def easyconfig(name="tally", more="", toolchain="SYSTEM"):
    return f"""\
easyblock = 'ConfigureMake'
name = '{name}'
version = '1.0'
homepage = 'https://example.invalid'
description = 'A tally'
toolchain = {toolchain}
sources = ['tally-1.0.tar.xz']
checksums = ['{hashlib.sha256(tarball()).hexdigest()}']
skipsteps = ['configure']
runtest = 'check'
installopts = 'PREFIX=%(installdir)s'
sanity_check_paths = {{'files': ['bin/tally'], 'dirs': []}}
sanity_check_commands = ['tally']
{more}
"""


def in_checkout(name, ending="-1.0.eb"):
    return f"easybuild/easyconfigs/{name[0].lower()}/{name}/{name}{ending}"


def keep_source(lab):
    """Put the tarball in the user's EasyBuild source path."""
    lab.write("sources/tally-1.0.tar.xz", tarball())
    lab.env["EASYBUILD_SOURCEPATH"] = str(lab.folder / "sources")


RULES = "#!/usr/bin/make -f\n%:\n\tdh $@\n"
CONTROL = """\
Source: tally
Maintainer: Test <test@example.invalid>
Build-Depends: debhelper-compat (= 13)

Package: tally
Architecture: any
Description: a tally
"""
CHANGELOG = """\
tally (1.0-1) unstable; urgency=low

  * Release.

 -- Test <test@example.invalid>  Mon, 01 Jan 2024 00:00:00 +0000
"""


def debian_folder(lab, rules=RULES, control=CONTROL):
    own = {"rules": rules, "control": control, "changelog": CHANGELOG, "source/format": "3.0 (quilt)\n"}
    for name, text in (FILES | {f"debian/{name}": text for name, text in own.items()}).items():
        lab.write(f"tally-1.0/{name}", text.encode())
    (lab.folder / "tally-1.0/debian/rules").chmod(0o755)
    return "tally-1.0"
