"""The text of a folder's scenario."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lab.images.toolchains import numbers
from lab.projects.build_system import BuildSystem, Part, suite
from lab.projects.cpu_flags import CpuFlags, asks_the_cpu
from lab.projects.survey import LABS_VARIABLES, Survey, Surveyor
from lab.results.model import Installed
from lab.results.patterns import series
from lab.toolchains.languages import toolchain_named

_FORMATS = {r"ctest\b": "ctest", r"meson test\b": "meson", r"make\b": "make"}


@dataclass(frozen=True)
class Half:
    """One build system of a project: what it answered, and what follows from that."""

    system: BuildSystem
    survey: Survey
    part: Part
    sve: frozenset[str] = frozenset()
    """As in `CpuFlags`."""

    @property
    def is_python(self) -> bool:
        return self.system.name == "python"


def scenario_text(
    surveyor: Surveyor, halves: Sequence[Half], both_sides: Sequence[Half], others: Sequence[BuildSystem] = ()
) -> str:
    """Return the scenario of one side. Its image and its axes are those of `both_sides`.

    `others` are for code of the project that none of the `halves` builds.
    """
    import jinja2

    project, services = surveyor.project, surveyor.services
    asked, packages = services.asked, {}
    for half in both_sides:
        for package, need in half.survey.packages.items():
            packages[package] = need
            services.installed.append(
                Installed(package=package.split()[0], arch=half.survey.arch, needed_by=need)
            )
    sides = [project.change.base, project.change.patched] if project.change else [project.folder]
    build_files = tuple(pattern for half in both_sides for pattern in half.system.build_files)
    # Unless both sides are built alike, the lab's flags pass for the change's effect.
    flags = CpuFlags(
        asks_the_cpu(sides, build_files, (*asked.defines, *asked.build_options)),
        frozenset[str]().union(*(half.sve for half in both_sides)),
    )
    sources = {"project": surveyor.source} | {
        one.name: one.source for h in halves for one in h.survey.fetched
    }
    sources |= {name: one for half in halves for name, one in half.part.tooling.sources.items()}
    has_asserts = any(half.part.loses_asserts for half in both_sides)
    notes = [note for half in halves for note in _notes(half, has_command=bool(asked.test_command))]
    if (project.folder / "debian/rules").is_file():
        notes.append("Its debian/ was not built. `--kind debian` builds that.")
    for system in others:
        marker = next(name for name in system.markers if (surveyor.folder / name).is_file())
        notes.append(f"Its {marker} was not built. `--kind {system.name}` builds that.")
    if flags.sve:
        fixed = " and vector length" if "fixed" in flags.sve else ""
        notes.append(
            "The project leaves it to its user to turn on its SVE code, "
            f"so each SVE target was built with its own -march{fixed}."
        )

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"yaml": _on_one_line, "scalar": _scalar}
    return templates.get_template("folder.yaml.j2").render(
        name=project.title,
        description=f"Built with {' and '.join(half.system.name for half in halves)}.",
        sources={name: source.model_dump(exclude_defaults=True) for name, source in sources.items()},
        packages={
            name: " ".join(why.split())
            for name, why in (dict.fromkeys(asked.packages, "") | packages).items()
        },
        pip=list(dict.fromkeys((*(name for half in halves for name in half.part.pip), *asked.pip))),
        toolchains=_newest(name for half in halves for name in half.part.tooling.toolchains),
        flags=flags,
        has_asserts=has_asserts,
        unexport=list(LABS_VARIABLES) if any(half.part.runs_make for half in halves) else [],
        builds={_build_name(half): _build(half, surveyor, has_asserts) for half in halves},
        checks=[check for half in halves for check in _checks(half, surveyor, is_alone=len(halves) == 1)],
        notes=notes,
    )


def _newest(names: Iterable[str]) -> list[str]:
    """Return one toolchain of each language: the one whose version is given exactly, or else the newest."""
    named = sorted(
        filter(None, map(toolchain_named, names)),
        key=lambda one: (bool(one.version) and not one.or_later, one.is_latest, numbers(one.version)),
    )
    return list({one.family: str(one) for one in named}.values())


def _on_one_line(value: Any) -> str:
    text = yaml.safe_dump(
        [value], default_flow_style=True, width=1 << 30, allow_unicode=True, sort_keys=False
    )
    return text.strip()[1:-1]


def _scalar(text: str) -> str:
    """Return `text` as the value of a key, with quotes only if it needs them."""
    written = yaml.safe_dump([text], width=1 << 30, allow_unicode=True).strip().removeprefix("- ")
    return json.dumps(text, ensure_ascii=False) if "\n" in written else written


def _build_name(half: Half) -> str:
    return "python" if half.is_python else "build"


def _build(half: Half, surveyor: Surveyor, has_asserts: bool) -> dict[str, Any]:
    fetched, tooling = half.survey.fetched, half.part.tooling
    copies = [copy for one in fetched if (copy := one.placing(surveyor.place))]
    copies += tooling.placing
    return {
        "sources": ["project", *tooling.sources, *(one.name for one in fetched)],
        "axes": ["ASSERTS"] if has_asserts else [],
        "env": {**tooling.env, **half.part.env},
        "steps": ({"add downloads": " && ".join(copies)} if copies else {}) | dict(half.part.steps),
    }


def _checks(half: Half, surveyor: Surveyor, *, is_alone: bool) -> Iterator[dict[str, Any]]:
    checks = half.part.checks
    if given := surveyor.services.asked.test_command:
        formats = {**_FORMATS, **half.system.test_formats}
        format = next((format for start, format in formats.items() if re.match(start, given)), None)
        if format == "make" and half.survey.answer.details.get("has_harness"):
            format = "automake"
        checks = (suite(given, format) if format else {"run": given},)
    stem = "python-tests" if half.is_python and not is_alone else "tests"
    for number, check in enumerate(checks, 1):
        keys: dict[str, Any] = {"name": f"{stem}-{number}" if number > 1 else stem}
        keys |= {} if is_alone else {"build": _build_name(half)}
        keys |= {"only": {"arch": half.survey.arch}} if half.survey.only_there else {}
        if half.system.manager and not is_alone:
            keys["env"] = dict(half.part.tooling.env)
        if half.is_python:
            keys["env"] = {"PYTHONPATH": "$PREFIX_build" if is_alone else "$PREFIX_python"}
        yield keys | {"timeout": "2h"} | check


def _notes(half: Half, *, has_command: bool) -> Iterator[str]:
    yield from half.part.notes
    survey = half.survey
    if others := survey.answer.details.get("left_off"):
        yield f"These options were not given, and may bring more tests: {series(others, most=10)}."
    if not_run := survey.answer.details.get("not_run"):
        yield f"The project's own settings leave these tests out: {series(not_run, most=10)}."
    if half.part.guesses_tests and not has_command:
        yield "CTest knows of no test, so each program that is named like a test is a case."
    unlisted = sorted(name for name in survey.answer.details.get("unlisted", ()) if "test" in name.lower())
    if unlisted and not has_command:
        programs = series(unlisted, most=10)
        yield f"The project declares no tests, and some may be left out. `--test-command` can run {programs}."
    if not survey.answer.ok and survey.answer.options:
        yield f"The lab gave {series(survey.answer.options)}, to have the project's tests."
    if guesses := [word for word in survey.refused if word.startswith("-")]:
        yield f"It can't be configured here with {series(guesses)}, so any tests of that were left out."
    unfetched = dict.fromkeys((*survey.refused, *survey.answer.details.get("spared", ())))
    if absent := [name for name in unfetched if not name.startswith("-")]:
        yield f"{series(absent)} could not be fetched, so what needs that was not tested."
    if survey.answer.ok and not half.part.checks and survey.answer.lacks:
        names = dict.fromkeys(need.name for need in survey.answer.lacks)
        yield f"It has no tests here. It looked in vain for {series(names, most=10)}."
