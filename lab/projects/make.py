"""Projects with a plain Makefile."""

import re
from pathlib import Path
from typing import Any

from lab.checks.suites.make import read_dry_run
from lab.projects.build_system import BuildSystem, Part, command, declares, loses_asserts, suite, users_words
from lab.projects.scripts.named_tests import is_makes_test
from lab.projects.survey import Question, Survey, Surveyor
from lab.toolchains.commands import is_source

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_LINT = re.compile(
    r"\b(?:py|cpp)?lint|clang-(?:format|tidy)|cppcheck|\bstyle|spell|flake8|(?<![W-])\b(?:ruff|mypy|format)\b"
)
_LINKED = re.compile(r"\s-o\s*(?:\S*/)?([\w-]+)(\.test)?(?!\S)")
_RUNS_A_TEST = re.compile(r"(?i)(?:^|&&|;)\s*\S*(?:test|smoke|check|unit|spec)")


class Make(BuildSystem):
    """A project that `make` alone builds."""

    name = "make"
    markers = _MAKEFILES
    build_files = (*_MAKEFILES, "Makefile.*", "*.mk")

    def survey(self, surveyor: Surveyor) -> Survey:
        return surveyor.survey(Question(self.name, users_words(surveyor, self), lists_tests=False))

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        words, within = users_words(surveyor, self), surveyor.within
        # Tests must run on each CPU, and under a check's time limits, so the check does such a build.
        if _build_runs_all_tests(survey.answer.details) and not surveyor.services.asked.test_command:
            check = suite(command("make -k", [*in_folder(within), *words]), "make")
            return Part(
                steps={"copy": COPY},
                checks=(check,),
                runs_make=True,
                loses_asserts=loses_asserts(survey, surveyor),
            )
        run = test_command(survey.answer.details, surveyor.folder, within, words)
        # No -j: many Makefiles do not state all their dependencies.
        steps = {"copy": COPY, "compile": command("lab-make", [*in_folder(within), *words])}
        return Part(
            steps=steps,
            checks=(suite(run, "make"),) if run else (),
            runs_make=True,
            loses_asserts=bool(run) and loses_asserts(survey, surveyor),
        )

    def compiles(self, survey: Survey) -> bool:
        """Return whether it is a build, and not a list of a Python project's chores."""
        said = survey.answer.details
        lines = (line.split() for one in said.get("targets", ()) for line in one["commands"].splitlines())
        return any({"-c", "-o"} & set(words) and any(map(is_source, words)) for words in lines)


COPY = "cp -a $SRC/project/. ."


def in_folder(*parts: str) -> list[str]:
    return [] if (folder := str(Path(*parts))) == "." else ["-C", folder]


def test_command(said: dict[str, Any], folder: Path, within: str, words: tuple[str, ...] = ()) -> str | None:
    """Return the command that runs the tests, given what `ask_make.py` found of the project in `folder`."""
    targets = said.get("targets", ())
    testing = [one for one in targets if not _only_lints(one["commands"])]
    running = [one for one in testing if read_dry_run(one["commands"]) or not one["is_whole"]]
    if not (target := next(iter(running or testing or targets), None)):
        return _test_programs(within) if _links_tests(said.get("default", ""), folder) else None
    make = [*in_folder(within, target["folder"]), *words]
    if not running and _links_tests(target["commands"], folder):
        return command("make -k", [*make, target["name"]], f"&& {_test_programs(within, target['folder'])}")
    chosen, lines = [target], set(read_dry_run(target["commands"]))
    for other in (one for one in running[1:] if one["folder"] == target["folder"]):
        if more := set(read_dry_run(other["commands"])) - lines:
            chosen.append(other)
            lines |= more
    # A folder or a program of the same name would have make think that there is nothing to do.
    if files := [one["name"] for one in chosen if not one["is_phony"]]:
        make += ["--eval", f".PHONY: {' '.join(files)}"]
    return command("make -k", [*make, *(one["name"] for one in chosen)])


def _test_programs(*makefile_folder: str) -> str:
    """Return the command that runs the programs named like tests, where a user would after `make`."""
    return command("lab-test-programs", in_folder(*makefile_folder)[1:])


def _build_runs_all_tests(said: dict[str, Any]) -> bool:
    lines = set(read_dry_run(said.get("default", "")))
    others = (read_dry_run(one["commands"]) for one in said.get("targets", ()))
    return any(map(_RUNS_A_TEST.search, lines)) and all(map(lines.issuperset, others))


def _only_lints(commands: str) -> bool:
    work = [line for line in map(str.strip, commands.splitlines()) if not re.match(r"echo|printf|#|$", line)]
    return bool(work) and all(map(_LINT.search, work))


def _links_tests(commands: str, folder: Path) -> bool:
    """Return whether `commands` link a program that is named like a test, and that waits for no input."""
    sources = tuple(
        f"{name}.*" for name, end in _LINKED.findall(commands) if is_makes_test(name + end, folder)
    )
    return bool(sources) and not declares(folder, sources, r"\b(stdin|cin|scanf|getchar)\b")
