"""Ask a `configure` script, and then the Makefiles that it wrote."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .ask_make import MAKEFILES, test_targets, without_asserts
from .commands import answer_of, run, text_of
from .configured import Configured, Question, Switch, with_tests

# As the compiler and the linker put it in config.log, whichever macro started them.
_SOUGHT = re.compile(r"fatal error: (?P<header>\S+): No such file|cannot find -l(?P<library>[\w.+-]+)")
_ALWAYS_SOUGHT = ("gawk", "dlltool", "mt", "link", "dumpbin")
"""By Automake and Libtool themselves."""
_SHOW = (
    "lab-show: ; $(info lab-tests $(TESTS))$(info lab-folders $(SUBDIRS))"
    "$(info lab-programs $(check_PROGRAMS) $(noinst_PROGRAMS))"
)


class _Folder(NamedTuple):
    """A folder that `make check` enters."""

    path: Path
    tests: list[str]
    programs: list[str]
    """Those that are built, and not installed."""
    has_own_check_rule: bool


def ask(question: Question) -> Configured:
    generate = question.settings["generate"]
    if generate and not (generated := run("bash", "-c", generate, cwd=question.source)).ok:
        return Configured(False, generated.output)
    listed = re.findall(
        r"(?m)^ +--enable-([\w-]+)", answer_of("sh", "-c", "./configure --help", cwd=question.source)
    )
    switches = [Switch(name, False, f"--enable-{name}") for name in dict.fromkeys(listed)]
    # Maintainer mode and the like only make a build need more.
    switches = [one for one in switches if "test" in one.name]
    return with_tests(partial(_configure, question, switches), question)


def _configure(question: Question, switches: list[Switch], options: list[str]) -> Configured:
    top = question.source
    ran = run("sh", "-c", './configure "$@"', "-", *options, *question.words, cwd=top)
    result = Configured(ran.ok, ran.output, options, switches=switches)
    sought = (found.groupdict() for found in _SOUGHT.finditer(text_of(top / "config.log")))
    result.lacks = [(what, name) for names in sought for what, name in names.items() if name]
    programs = re.findall(r"(?m)^checking for ([a-z][\w+-]*)\.\.\. no$", ran.output)
    result.lacks[:0] = [("program", name) for name in programs if name not in _ALWAYS_SOUGHT]
    if not ran.ok:
        return result
    result.needs = _used_anyway(top, [name for what, name in result.lacks if what == "program"])
    folders = list(_automake_folders(top, set())) if (top / "Makefile.am").is_file() else []
    result.tests = [f"{folder.path}/{test}" for folder in folders for test in folder.tests]
    has_own_rules = any(folder.has_own_check_rule for folder in folders)
    result.details = {"has_harness": bool(result.tests), "has_own_rules": has_own_rules}
    if not folders:
        result.details |= test_targets(top, [])
    elif "NDEBUG" in "".join(text_of(folder.path / "Makefile") for folder in folders):
        commands = answer_of("make", "-nk", "check", "V=1", "TESTS=", cwd=top)
        result.details["without_asserts"] = sorted(set(without_asserts(top, commands)))
    result.tests += ["check"] if has_own_rules or result.details.get("targets") else []
    programs = [str(folder.path.relative_to(top) / name) for folder in folders for name in folder.programs]
    result.details["unlisted"] = [] if result.tests else programs
    return result


def _used_anyway(top: Path, programs: list[str]) -> list[tuple[str, str]]:
    """Return those of the lacking `programs` that make would run. configure puts `:` in the place of some."""
    marks = [f"{re.sub('[^A-Z0-9]', '_', name.upper())}=lab-runs-{name}" for name in programs]
    commands = answer_of("make", "-nk", *marks, cwd=top) if marks else ""
    return [("program", name) for name in dict.fromkeys(re.findall(r"lab-runs-([\w+-]+)", commands))]


def _automake_folders(folder: Path, seen: set[Path]) -> Iterator[_Folder]:
    if folder.resolve() in seen or not any((folder / name).is_file() for name in MAKEFILES):
        return
    seen.add(folder.resolve())
    said = answer_of("make", "-pr", "-o", "Makefile", "--eval", _SHOW, "lab-show", cwd=folder)
    tests, below, programs = (
        " ".join(re.findall(rf"(?m)^lab-{name} (.*)", said)).split()
        for name in ("tests", "folders", "programs")
    )
    rule = re.search(r"(?m)^check:(.*)((?:\n[#\t].*)*)", said)
    prerequisites = set(rule[1].split()) - {"check-am", "check-recursive"} if rule else set()
    # With generated sources, Automake's own rule has a recipe and prerequisites too.
    is_automakes = bool(rule and re.search(r"\n\t.*check-(?:am|recursive)", rule[2]))
    has_recipe = bool(rule and "\n\t" in rule[2])
    has_own_rule = "\ncheck-local:" in said or (bool(prerequisites or has_recipe) and not is_automakes)
    yield _Folder(folder, tests, programs, has_own_rule)
    for name in below:
        yield from _automake_folders(folder / name, seen)
