"""What `results.json` holds. Stored runs must always open, so a new field needs a default."""

from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import Field

from lab.results.faults import Fault, Site
from lab.targets.model import Observed

FORMAT = 1
OVER_BUDGET = "over-budget"
"""The fact of a suite that `--budget` cut short, and of each case that it left no time for."""
STANDS_FOR = "stands-for"
"""The fact of a case that exists only while it fails, such as an import. Its text starts its tests' names."""

Result = Literal["passed", "failed", "error", "interrupted"]
Outcome = Literal["passed", "failed", "xfailed", "xpassed", "skipped", "blocked", "error"]
Verdict = Literal[
    "unchanged",
    "fixed",
    "regressed",
    "still-failing",
    "failing-differently",
    "flaky",
    "new",
    "missing",
    "unknown",
]
Side = Literal["base", "patched"]
FailOn = Literal["failure", "regression"]
Axes = dict[str, str | None]
Metrics = dict[str, bool | int | float | str | list[str] | None]


@dataclass(frozen=True, kw_only=True)
class Series:
    """Points for a plot, thinned to a few hundred."""

    name: str
    x_label: str
    y_label: str
    points: tuple[tuple[float, float], ...]
    style: Literal["line", "dots"] = "dots"


@dataclass(frozen=True, slots=True)
class Symptoms:
    """The output of one failed run, kept to compare it with the other side's."""

    text: str
    details: str = ""
    """Compared only if the change put nothing right, since a partial fix changes them too."""
    measures: tuple[str, ...] = ()
    """The metrics that say how bad it is."""
    compare: Literal["sequence", "lines", "additions"] = "sequence"
    """Whether the lines of `text` count with their order, in any order, or only where they are new."""
    cut_short: bool = False
    """The lab stopped the command, so how far it got may be chance."""
    faults: tuple[Fault, ...] = ()
    sites: tuple[Site, ...] = ()
    """Those of its `faults`, and of the other faults of its check that may be its own."""


Unstored = Annotated[tuple[Symptoms, ...], Field(exclude=True)]


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that the lab saw of a build, check or case. `blame.py` lists the kinds, and weighs them."""

    kind: str
    text: str = ""
    packages: tuple[str, ...] = ()
    """The packages that would supply what was lacking."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Work:
    """The instructions that one function executed."""

    function: str
    """Empty for a file's code that has no name, or that hardly ran."""
    file: str
    instructions: int
    vector_instructions: int
    vector: dict[str, int] = field(default_factory=dict)
    """Those by kind, such as `neon`."""
    calls: int = 0
    size: int = 0
    """Its code, in bytes. This and `calls` are 0 for assembly, generated code and the image's."""

    @property
    def name(self) -> str:
        return self.function or self.file.rpartition("/")[2]


@dataclass(frozen=True, kw_only=True)
class WorkChange:
    """A function that does more or less work with the change."""

    test: str | None = None
    """None for the check as a whole."""
    function: str
    file: str
    ratio: float | None = None
    """Patched against base. None if the change edits the test, so that only the vectors can be compared."""
    is_of_test: bool = False
    """The ratio is the whole test's, and the function only changed most."""
    instead_of: str | None = None
    """The function that does the work on the side with less."""
    lost: str | None = None
    gained: str | None = None
    """Both are kinds of vector."""
    before: int = 0
    after: int = 0
    """The test's instructions."""
    is_own: bool = False
    """The ratio rests on the function's own counts, with as many calls on each side."""

    @property
    def is_more(self) -> bool:
        return self.ratio is None or self.ratio > 1


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    """One test of a suite, or one function of a `ulp` check."""

    name: str
    outcome: Outcome
    verdict: Verdict | None = None
    reason: str | None = None
    signal: str | None = None
    exit_status: int | None = None
    """That of a failed test's program, where the runner tells it."""
    signature: str | None = None
    excerpt: str | None = None
    backtrace: str | None = None
    """Each thread's, if it hung."""
    metrics: Metrics | None = None
    seconds: float | None = None
    difference: str | None = None
    executed: tuple[str, ...] | None = None
    """As for a check. It is known only for a test that has processes of its own."""
    instructions: int | None = None
    """Likewise."""
    same_as: str | None = None
    facts: tuple[Fact, ...] = ()
    symptoms: Unstored = ()

    @property
    def program(self) -> str:
        return next((fact.text for fact in self.facts if fact.kind == "program"), self.name)


@dataclass(frozen=True, kw_only=True)
class Record:
    """What builds and checks have in common."""

    name: str
    axes: Axes = field(default_factory=dict)
    side: Side | None = None
    outcome: Outcome
    verdict: Verdict | None = None
    reason: str | None = None
    """One line that says why it did not pass."""
    signal: str | None = None
    exit_status: int | None = None
    """That of the last command that failed, unless the lab stopped it."""
    signature: str | None = None
    """Equal for failures with one cause. Reports group by it."""
    difference: str | None = None
    """How the failure differs from base's."""
    facts: tuple[Fact, ...] = ()
    symptoms: Unstored = ()
    """One for each run that failed. The judge reads and drops them."""
    excerpt: str | None = None
    excerpt_line: int | None = None
    """Where in the log the first error is, counting from 1."""
    log: str | None = None
    seconds: float = 0.0
    attempts: tuple[Outcome, ...] = ()
    """The outcome of each try, where there was a rerun."""
    notes: tuple[str, ...] = ()
    host: str | None = None
    """The machine that did it, where that is not the run's own."""


@dataclass(frozen=True, kw_only=True)
class Substitution:
    """Something that a recipe asked for, and what it got instead."""

    wanted: str
    used: str


@dataclass(frozen=True, kw_only=True)
class BuildResult(Record):
    """The record of one build on one side."""

    arch: str
    target: str | None = None
    """Set with `build_per: target`."""
    mode: str | None = None
    """Its `build_mode`, unless it was an ordinary native build."""
    cached: bool = False
    step: str | None = None
    incremental: bool = False
    size: int | None = None
    """Bytes that the programs and libraries that it made would load."""
    size_change: int | None = None
    contents: str | None = None
    """A digest of those programs and libraries."""
    warnings: tuple[str, ...] = ()
    new_warnings: tuple[str, ...] = ()
    substitutions: tuple[Substitution, ...] = ()

    # Not stored. They let code read a build as it reads a check.
    cases: ClassVar[tuple[Case, ...]] = ()
    metrics: ClassVar[None] = None
    reference_only: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class CheckResult(Record):
    """The record of one check in one cell."""

    target: str
    kind: str = "run"
    metrics: Metrics = field(default_factory=dict)
    cases: tuple[Case, ...] = ()
    series: tuple[Series, ...] = ()
    backtrace: str | None = None
    crashed_program: str | None = None
    out: str | None = None
    """The folder with what it wrote to `$OUT`, relative to the run's."""
    reference_only: bool = False
    """It was not selected, and ran because another cell is compared with it."""
    skipped_by: Literal["only", "selection", "reference", "flags", "budget"] | None = None
    """The scenario's `only`, `--case`, the other side's reference cell, the flags, or `--budget`."""
    xfail: str | None = None
    """Why the scenario expects it to fail here."""
    instruments: tuple[str, ...] = ()
    """Those that watched it."""
    idle_instruments: tuple[str, ...] = ()
    """Those that were asked for, and had nothing to watch or could not run."""
    longest_wait: float = 0.0
    """The most seconds for which its commands ran without finishing a case."""
    executed: tuple[str, ...] | None = None
    """The features whose instructions it ran, outside the C library. None where that is not known."""
    executed_in: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of each program and library, and of `generated code`."""
    asked: tuple[str, ...] = ()
    """`cpu` if it asked for the CPU's features or name, and `length` if for its vector length."""
    instructions: int | None = None
    """All that it executed, under `profile`."""
    profile: tuple[Work, ...] = ()
    """The heaviest functions."""
    profile_file: str | None = None
    """Every function, in callgrind's format."""
    work_changes: tuple[WorkChange, ...] = ()
    same_as: str | None = None
    """The target whose result this is, if it was inferred."""


@dataclass(frozen=True, kw_only=True)
class Try:
    """One side's try at a check that has no record yet. `--resume` goes on from it."""

    check: CheckResult
    """Until the try has `ended`, only the cell and the cases say anything."""
    number: int
    ended: bool
    running: tuple[str, ...] = ()
    """The cases that had begun and not ended."""
    symptoms: tuple[Symptoms, ...] = ()
    case_symptoms: dict[str, tuple[Symptoms, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, check: CheckResult, number: int, *, ended: bool, running: tuple[str, ...] = ()) -> "Try":
        by_case = {case.name: case.symptoms for case in check.cases if case.symptoms}
        return cls(
            check=check,
            number=number,
            ended=ended,
            running=running,
            symptoms=check.symptoms,
            case_symptoms=by_case,
        )

    @property
    def with_symptoms(self) -> CheckResult:
        """The check as the judge needs it. A stored check lacks its symptoms."""
        cases = (replace(case, symptoms=self.case_symptoms.get(case.name, ())) for case in self.check.cases)
        return replace(self.check, symptoms=self.symptoms, cases=tuple(cases))


AnyRecord = BuildResult | CheckResult
RecordT = TypeVar("RecordT", BuildResult, CheckResult)


@dataclass(frozen=True, kw_only=True)
class TargetResult:
    """How a target was run, or why it was not."""

    arch: str
    emulated: bool
    observed: Observed | None = None
    """What the probe saw; None if the target did not run."""
    emulator: str | None = None
    runtime: str | None = None
    host: str | None = None
    skipped: str | None = None
    """Why a target that a glob chose could not run here."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class RecipeInfo:
    """The kind of recipe that a scenario was expanded from, and the check that stands for each recipe."""

    kind: str
    checks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ScenarioInfo:
    """The scenario that was run."""

    name: str
    description: str = ""
    digest: str = ""
    """A digest of the scenario, its sources, patches and seed: equal for runs that test the same thing."""
    recipe: RecipeInfo | None = None


@dataclass(frozen=True, kw_only=True)
class SourceInfo:
    """Where a source came from, and the patches that were applied to it."""

    name: str
    side: Side | None = None
    origin: str
    sha256: str
    commit: str | None = None
    patches: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """A pull request that was tested, with its base and head commits."""

    url: str
    title: str = ""
    source: str | None = None
    """The source that it changes; None if it is to the repository that holds the scenario."""
    base: str
    head: str


@dataclass(frozen=True, kw_only=True)
class ChangeInfo:
    """The change that was tested."""

    summary: tuple[str, ...] = ()
    """One line for each patch, variable and replaced source."""
    pulls: tuple[PullRequest, ...] = ()
    edited_checks: tuple[str, ...] = ()
    """The checks that a pull request defines differently, so that the sides did not take the same test."""


@dataclass(frozen=True, kw_only=True)
class ImageInfo:
    """An image that was used, with the versions of its packages."""

    name: str
    arch: str
    """The architecture that this stack of layers builds for."""
    digest: str
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Installed:
    """A package that the lab added to the image by itself."""

    package: str
    arch: str
    needed_by: str
    """The build, check or case that failed without it, or what the build system looked for."""
    side: Side | None = None
    """That of the failure."""


@dataclass(frozen=True, kw_only=True)
class HostInfo:
    """The machine that made the run."""

    name: str = ""
    user: str = ""
    system: str = ""
    kernel: str = ""
    arch: str = ""
    cpu: str = ""
    cores: int = 0
    python: str = ""


@dataclass(frozen=True, kw_only=True)
class LineCoverage:
    """One changed line of code, and the targets that compiled it and that ran it."""

    source: str
    file: str
    line: int
    compiled: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()
    partly: bool = False
    """Some of its code ran on no target, such as the statement after a condition."""
    preprocessed_away: bool = False
    """A compiler read its file, and no target's preprocessor left anything of it."""
    ran_in_build: bool = False
    """A build ran it, on a CPU that need not be a target."""
    unknown: tuple[str, ...] = ()
    """The targets where it may have been compiled or run unseen."""


@dataclass(frozen=True, kw_only=True)
class FileDiff:
    """What the change did to one file of code."""

    source: str
    file: str
    hunks: str
    """In the unified format."""
    unmeasured: tuple[int, ...] = ()
    """Changed lines that are code, but that coverage can't follow."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """The whole of `results.json`."""

    format: int = FORMAT
    scenario: ScenarioInfo
    result: Result
    tested: bool = False
    """Whether any check tested the software."""
    fail_on: FailOn = "failure"
    lab_version: str = ""
    command: tuple[str, ...] = ()
    started: str = ""
    """ISO 8601, in UTC."""
    seconds: float = 0.0
    seed: int = 0
    shard: str | None = None
    """`I/N`, where the run is one part of many."""
    shard_plan: str | None = None
    """A digest of the cells that the shards divide among them."""
    host: HostInfo = HostInfo()
    images: tuple[ImageInfo, ...] = ()
    sources: tuple[SourceInfo, ...] = ()
    change: ChangeInfo | None = None
    environment: dict[str, str | None] = field(default_factory=dict)
    """The scenario's own `env`. The user's environment never reaches a run."""
    targets: dict[str, TargetResult] = field(default_factory=dict)
    builds: tuple[BuildResult, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    unfinished: tuple[Try, ...] = ()
    unreached: tuple[str, ...] = ()
    """The checks that have no record because `--budget` ran out."""
    installed: tuple[Installed, ...] = ()
    problems: tuple[str, ...] = ()
    """The lab's own errors that belong to no build or check."""
    notes: tuple[str, ...] = ()
    """What a reader must know to weigh the result, such as a change that was not exercised."""
    coverage: tuple[LineCoverage, ...] = ()
    diffs: tuple[FileDiff, ...] = ()
    """The changed files that `coverage` looked at."""
    substitutions: tuple[Substitution, ...] = ()
    """Those of all its builds."""

    @property
    def records(self) -> tuple[AnyRecord, ...]:
        return (*self.builds, *self.checks)

    @property
    def is_over_budget(self) -> bool:
        return bool(self.unreached) or any(has_fact(check, OVER_BUDGET) for check in self.checks)

    @property
    def pulls(self) -> tuple[PullRequest, ...]:
        return self.change.pulls if self.change else ()


def has_fact(item: Record | Case, kind: str) -> bool:
    return any(fact.kind == kind for fact in item.facts)
