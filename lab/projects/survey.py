"""Configure a project in the sandbox until it has what it and its tests need, and remember what that took."""

import json
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from lab.errors import LabError, UsageError
from lab.logs.excerpt import excerpt_of
from lab.logs.missing import needs_in
from lab.projects import downloads, helpers
from lab.projects.answer import Answer, Download
from lab.projects.downloads import Fetched
from lab.projects.kind import SCENARIO_FILE, Project, Services
from lab.projects.packages import Packages
from lab.scenario.load import Loaded, load
from lab.sources import trees
from lab.sources.model import Source
from lab.sources.pinned import Pinned
from lab.system.digests import digest, file_digest
from lab.system.files import files_in
from lab.toolchains.ccache import PREPROCESSED
from lab.toolchains.commands import HEADERS
from lab.toolchains.languages import SUFFIXES

LABS_VARIABLES = ("SRC", "BUILD", "OUT", "PREFIX", "JOBS")
"""Makefiles and scripts use these names for their own ends."""
_MOST_ROUNDS = 25
_MOST_OPTIONAL = 8
_LARGEST_BUILD_FILE = 1 << 20


@dataclass(frozen=True)
class Tooling:
    """What a build gets for a language that has its own toolchain and package manager."""

    toolchains: tuple[str, ...] = ()
    sources: Mapping[str, Source] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    placing: tuple[str, ...] = ()
    """The commands that come before the build's own."""


@dataclass(frozen=True)
class Question:
    """What to ask of one build system."""

    kind: str
    words: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    pip: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    below: str = ""
    """The folder of the project that it is about."""
    lists_tests: bool = True
    tooling: Tooling = field(default_factory=Tooling)


class Survey(BaseModel, frozen=True, defer_build=True):
    """A build system's answer, and what it had been given by then."""

    arch: str
    below: str = ""
    """As in its question."""
    question: Question | None = None
    answer: Answer = Answer()
    packages: dict[str, str] = Field(default_factory=dict)
    """With what each is for."""
    fetched: tuple[Fetched, ...] = ()
    refused: tuple[str, ...] = ()
    """Guesses that were given up, and downloads that can't be had."""
    addresses: tuple[str, ...] = ()
    """Those of all the downloads that it asked for."""
    only_there: bool = False
    """The machine's own architecture has no tests, or can't be configured."""


@dataclass(frozen=True)
class Surveyor:
    """Surveys one side of a project."""

    project: Project
    services: Services
    trusted_addresses: frozenset[str] = frozenset()
    """Those that base downloads from."""
    below: str = ""
    """The folder of the project that has its build files."""

    @property
    def within(self) -> str:
        """The path of the build files' folder in the source."""
        return "/".join(filter(None, (self.project.within, self.below)))

    @cached_property
    def source(self) -> Source:
        within = self.project.within
        return Source(
            path="/".join(".." for _ in Path(within).parts) or ".", folder=within or None, checkout=True
        )

    @property
    def place(self) -> str:
        """The project's folder, as a step names it."""
        return "$SRC/project" + (f"/{shlex.quote(self.within)}" if self.within else "")

    def inside(self, command: str) -> str:
        """Return `command`, to be run in the project's folder of a copy of the source."""
        return f"cd {shlex.quote(self.within)} && {command}" if self.within else command

    @cached_property
    def pinned(self) -> Pinned:
        own_scenario = self.project.folder.resolve() / SCENARIO_FILE
        fetcher = replace(self.services.online, checkouts=self.project.checkouts, left_out=own_scenario)
        return fetcher.pin("project", self.source, self.project.folder)

    @cached_property
    def top(self) -> Path:
        """The source's folder, which may be a larger repository."""
        return trees.layer("project", self.pinned, self.services.online.inputs) / "project"

    @property
    def folder(self) -> Path:
        """The project's folder as a build sees it, and so without what git ignores."""
        return self.top / self.within

    def file_at(self, path: str) -> Path | None:
        """Return the project's file that a build has at `path`."""
        file = (self.top / path.removeprefix("/src/project/")).resolve()
        return file if file.is_relative_to(self.top.resolve()) else None

    def survey(self, question: Question) -> Survey:
        """Ask on the machine's own architecture, and on the others under test if that brings no tests."""
        own = self._remembered(question, self.services.runtime.arch)
        if (own.answer.ok and own.answer.tests) or not question.lists_tests:
            return own
        for arch in self.services.foreign_arches:
            other = self._remembered(question, arch)
            if other.answer.ok and (other.answer.tests or not own.answer.ok):
                return other.model_copy(update={"only_there": own.answer.ok})
        return own

    @cached_property
    def _build_files(self) -> str:
        """A digest that stays the same while only the text of compiled sources changes."""

        def contents(name: str, file: os.DirEntry[str]) -> object:
            if file.is_symlink() or name.endswith(PREPROCESSED + SUFFIXES):
                return None
            return size if (size := file.stat().st_size) > _LARGEST_BUILD_FILE else file_digest(file)

        return digest([(name, contents(name, entry)) for name, entry in sorted(files_in(self.top).items())])

    def _remembered(self, question: Question, arch: str) -> Survey:
        inputs, asked = self.services.online.inputs, self.services.asked
        given = (asked.packages, asked.pip, self.within, self._submodules)
        key = digest("survey", repr(question), repr(given), arch, self._build_files, helpers.files())
        # Upstream may be in reach another day.
        todays_key = digest(key, time.strftime("%F"))
        if known := inputs.recall(key) or inputs.recall(todays_key):
            survey = Survey.model_validate_json(inputs.verified(known).read_bytes())
            self.project.guard(self._scenario(question, survey))
            return survey
        with self.services.online.progress.doing(f"ask {question.kind} about {self.project.title} on {arch}"):
            packages = Packages(self.services, arch, self._own_names)
            survey = _Search(self, question, packages).run()
        if survey.answer.ok and not packages.errors:
            is_final = not survey.refused and not any(one.source.debian for one in survey.fetched)
            inputs.derive(
                key if is_final else todays_key,
                lambda file: file.write_text(survey.model_dump_json(by_alias=True)),
            )
        return survey

    @cached_property
    def _own_names(self) -> frozenset[str]:
        files = files_in(self.top / self.project.within)
        headers = (Path(name).name.lower() for name in files if name.endswith(HEADERS))
        return frozenset({self.project.title.lower(), *headers})

    @cached_property
    def _submodules(self) -> list[Download]:
        within = self.project.within
        inside = {
            Path(path): at
            for path, at in self.project.submodules.items()
            if Path(path).is_relative_to(within)
        }
        names = Counter(path.name for path in inside)
        return [
            Download(
                name=path.name if names[path.name] == 1 else str(path),
                git=url,
                ref=commit,
                into=os.path.relpath(f"/{path}", f"/{self.within}"),
            )
            for path, (url, commit) in inside.items()
        ]

    def with_downloads(
        self, question: Question, survey: Survey, wanted: list[Download] | None = None
    ) -> Survey:
        """Return `survey` with the `wanted` downloads that can be had. By default, the submodules."""

        def allow(one: Fetched) -> None:
            if one.download.address not in self.trusted_addresses:
                self.project.guard(self._scenario(question, survey.model_copy(update={"fetched": (one,)})))

        for download in self._submodules if wanted is None else wanted:
            if download.name in (*survey.refused, *(one.download.name for one in survey.fetched)):
                continue
            survey = survey.model_copy(update={"addresses": (*survey.addresses, download.address)})
            if one := next(downloads.fetch(download, self.services.online, allow), None):
                survey = survey.model_copy(update={"fetched": (*survey.fetched, one)})
            else:
                survey = survey.model_copy(update={"refused": (*survey.refused, download.name)})
        return survey

    def ask(self, question: Question, survey: Survey) -> Survey:
        """Return `survey` with the answer that the build system gives when it has what `survey` lists."""
        self.project.guard(loaded := self._scenario(question, survey))
        try:
            answer = Answer.model_validate_json(self.services.answer_of(loaded, self.project.checkouts))
        except ValidationError as error:
            raise LabError(f"can't read what {question.kind} said of the project: {error}") from None
        return survey.model_copy(update={"question": question, "answer": answer})

    def _scenario(self, question: Question, survey: Survey) -> Loaded:
        asked, options = self.services.asked, filter(None, (one.option() for one in survey.fetched))
        given = {
            "kind": question.kind,
            "source": str(Path("/src/project", self.within, question.below)),
            "words": [*(option.replace("$SRC", "/src") for option in options), *question.words],
            "refused": survey.refused,
            "files": [one.download.file for one in survey.fetched if one.download.file],
            "settings": question.settings,
        }
        tooling = question.tooling
        sources = {"project": self.source, **tooling.sources} | {
            one.name: one.source for one in survey.fetched
        }
        document = {
            "name": self.project.title,
            "sources": {name: one.model_dump(exclude_defaults=True) for name, one in sources.items()},
            "packages": [*survey.packages, *asked.packages],
            "pip": [*question.pip, *(asked.pip if question.pip else ())],
            "toolchains": tooling.toolchains,
            "targets": [survey.arch],
            "build_mode": "hybrid",
            "unexport": LABS_VARIABLES,
            # An untrusted change must leave nothing for a later survey to read.
            "env": {"CCACHE_DISABLE": "1", **tooling.env, **question.env},
            "build": [
                *filter(None, (one.placing(self.place) for one in survey.fetched)),
                *(f"{step} || true" for step in tooling.placing),  # The build reports a failure.
                {"run": f"lab-ask {shlex.quote(json.dumps(given))}", "timeout": "1h"},
            ],
        }
        return load(self.project.folder / SCENARIO_FILE, json.dumps(document, ensure_ascii=False))


@dataclass(frozen=True)
class _Search:
    """The experiments of one survey."""

    surveyor: Surveyor
    question: Question
    packages: Packages

    def run(self) -> Survey:
        start = self.surveyor.with_downloads(
            self.question, Survey(arch=self.packages.arch, below=self.question.below)
        )
        survey = self._configured(self._ask(start))
        while self.question.lists_tests and survey.answer.ok and (richer := self._with_more_tests(survey)):
            survey = richer
        # CMake goes on when it can't download a file.
        survey = self.surveyor.with_downloads(self.question, survey, list(survey.answer.downloads))
        # A Makefile goes on when pkg-config finds nothing, and fails later in other words.
        needs = survey.answer.needs if self.question.lists_tests else survey.answer.lacks
        if asked := self.packages.optional(needs):
            survey = self._with(survey, asked) or survey
        listed = {self.packages.as_listed(name): why for name, why in survey.packages.items()}
        answer = survey.answer.model_copy(update={"output": ""})
        return survey.model_copy(update={"packages": listed, "answer": answer})

    def _ask(self, survey: Survey, **changes: Any) -> Survey:
        return self.surveyor.ask(self.question, survey.model_copy(update=changes))

    def _with(self, survey: Survey, packages: Mapping[str, str]) -> Survey | None:
        """Ask again with more packages. Return None if they can't be installed."""
        self.surveyor.services.online.progress.say(f"...     trying it with {', '.join(packages)}")
        try:
            return self._ask(survey, packages={**survey.packages, **packages})
        except UsageError:
            return None

    def _configured(self, survey: Survey) -> Survey:
        for _ in range(_MOST_ROUNDS):
            if survey.answer.ok or not (further := self._further(survey)):
                break
            survey = further
        return survey

    def _further(self, survey: Survey) -> Survey | None:
        """Return a survey that gets past the error of this one, if there is a way."""
        answer, error = survey.answer, excerpt_of(survey.answer.output).text
        for packages in self._suggested(answer, error):
            new = {name: why for name, why in packages.items() if name not in survey.packages}
            trial = self._with(survey, new) if new else None
            if trial and (trial.answer.ok or excerpt_of(trial.answer.output).text != error):
                return trial
        given = self.surveyor.with_downloads(self.question, survey, list(answer.downloads))
        if given != survey:
            return self._ask(given)
        if other := next((trial for trial in self._with_other_copies(survey) if trial.answer.ok), None):
            return other
        return self._ask(given, refused=(*given.refused, answer.guess)) if answer.guess else None

    def _with_other_copies(self, survey: Survey) -> Iterator[Survey]:
        """Yield surveys in which another of Debian's versions takes the place of one stand-in."""
        for one in (one for one in survey.fetched if one.source.debian):
            # Its address has been allowed already.
            for other in downloads.fetch(one.download, self.surveyor.services.online, lambda _: None):
                if other != one:
                    yield self._ask(
                        survey, fetched=tuple(other if it == one else it for it in survey.fetched)
                    )

    def _suggested(self, answer: Answer, error: str) -> Iterator[dict[str, str]]:
        """Yield the sets of packages that may mend `error`, the likeliest first."""
        yield self.packages.required(needs_in(error))
        # An error in the project's own words follows the search that failed, and may name what that was for.
        yield self.packages.required(
            n for n in answer.lacks if n.name.lower().removeprefix("lib") in error.lower()
        )
        yield {} if answer.downloads else self.packages.optional(answer.lacks[-3:])

    def _with_more_tests(self, survey: Survey) -> Survey | None:
        """Return a survey with the optional packages that bring more tests, if any do."""
        optional = self.packages.optional(survey.answer.lacks)
        # Tests are configured last.
        wanted = dict([item for item in optional.items() if item[0] not in survey.packages][-_MOST_OPTIONAL:])
        best = self._with(survey, wanted) if wanted else None
        if not best or len(best.answer.tests) <= len(survey.answer.tests):
            return None
        for name in list(wanted):
            fewer = {other: why for other, why in wanted.items() if other != name}
            trial = self._with(survey, fewer) if fewer else None
            if trial and len(trial.answer.tests) >= len(best.answer.tests):
                best, wanted = trial, fewer
        return best
