"""Autotools projects, and others that have a `configure` script."""

import re
from pathlib import Path

from lab.logs.missing import Need
from lab.projects.build_system import BuildSystem, declares, text_of
from lab.projects.make import test_command

_AUTOMAKE = ("Makefile.am", "*.am", "*.mk")
_BOOTSTRAP = ("autogen.sh", "bootstrap", "bootstrap.sh")
_FIRST = r"\(\s*\[?([\w./+-]+)\]?\s*,"
# Unindented, and so outside any condition, and with no way on but an error.
_FATAL = r"(?:(?!\n[A-Z]).){0,300}?AC_MSG_(?:ERROR|FAILURE)"


class Autotools(BuildSystem):
    """A project that `./configure` and `make` build."""

    name = "autotools"
    markers = ("configure.ac", "configure.in", "configure")
    build_files = (*markers[:2], *_AUTOMAKE, "*.m4")

    def has_tests(self, folder: Path) -> bool:
        return _has_harness(folder) or _other_tests(folder) is not None

    def facts(self, folder: Path) -> dict[str, object]:
        code = _configure_ac(folder)
        switches = re.findall(r"AC_ARG_ENABLE\(\s*\[?((?:unit[-_]?)?test(?:s|ing|suite)?)\]?\s*,", code)
        return {
            "options": [f"--enable-{name}" for name in dict.fromkeys(switches)],
            "generate": _generate(folder, code) if code else None,
            "released": (folder / "configure").is_file(),
            "harness": _has_harness(folder),
            # Such a rule runs tests whatever TESTS says, and those must not run in the build.
            "own_rules": declares(folder, _AUTOMAKE, r"^check(-local)?\s*:"),
            "command": _other_tests(folder),
        }

    def needs(self, folder: Path) -> list[Need]:
        code = _configure_ac(folder)
        modules = re.findall(rf"(?ms)^PKG_CHECK_MODULES{_FIRST}\s*\[?([^],)]+)\]?\s*(?:\)|,{_FATAL})", code)
        names = (word for _, listed in modules for word in re.findall(r"(?<!\S)[A-Za-z][\w.+-]*", listed))
        libraries = re.findall(rf"(?ms)^AC_CHECK_LIB{_FIRST}{_FATAL}", code)
        headers = re.findall(rf"(?ms)^AC_CHECK_HEADERS?{_FIRST}{_FATAL}", code)
        own = "\n".join(
            text_of(file) for file in (folder / "configure.ac", *folder.glob("*/*.m4"), *folder.glob("*.m4"))
        )
        macros = (name for name in re.findall(r"(?m)^\s*(AX_\w+)", code) if f"[{name}]" not in own)
        return [
            *(Need("pkg-config module", name) for name in names),
            *(Need("library", name) for name in libraries),
            *(Need("header", name) for name in headers),
            *(Need("macro", name) for name in macros),
        ]


def _configure_ac(folder: Path) -> str:
    text = text_of(folder / "configure.ac") or text_of(folder / "configure.in")
    return re.sub(r"(?m)(?:^\s*#|\bdnl\b).*", "", text)


def _generate(folder: Path, code: str) -> str:
    """Return the command that makes `configure`. One that came with the sources would ignore a change."""
    script = next((name for name in _BOOTSTRAP if (folder / name).is_file()), None)
    if script and not (folder / "configure").is_file():
        return f"NOCONFIGURE=1 bash ./{script}"
    headers = re.findall(r"\bA[CM]_CONFIG_HEADERS?\(\s*\[?([\w./-]+)(?::([\w./-]+))?", code)
    templates = (text_of(folder / (template or f"{header}.in")) for header, template in headers[:1])
    handwritten = any(text and "autoheader" not in text[:300] for text in templates)
    return f"{'AUTOHEADER=true ' if handwritten else ''}autoreconf --force --install"


def _has_harness(folder: Path) -> bool:
    return declares(folder, _AUTOMAKE, r"^\s*TESTS\s*\+?=")


def _other_tests(folder: Path) -> str | None:
    if (folder / "Makefile.am").is_file():
        return "make -k check" if declares(folder, _AUTOMAKE, r"^check(-local)?\s*:") else None
    return test_command(folder, ("Makefile.in", "GNUmakefile.in", "GNUmakefile", "makefile", "Makefile"))
