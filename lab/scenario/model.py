"""The scenario format."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from lab.checks import KINDS
from lab.checks.instruments import InstrumentName
from lab.checks.kind import CheckKind
from lab.config.fields import (
    Duration,
    Many,
    Name,
    Regex,
    Script,
    Selector,
    Size,
    Strict,
    Variable,
    matching,
    short_for,
    texts_in,
)
from lab.images.compilers import PATTERN
from lab.images.environments import NamedEnvironment
from lab.images.image import PYTHON_VERSION
from lab.scenario.recipes import AnyRecipe
from lab.scenario.variables import mentioned
from lab.sources.model import Patches, Source
from lab.targets.platform import BuildMode
from lab.targets.table import Row
from lab.toolchains.languages import TOOLCHAIN

Count = Annotated[int, Field(ge=1)]
Env = dict[Variable, str | None]
Values = Annotated[
    tuple[str | None, ...],
    Field(min_length=1),
    BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v]),
]
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][^\n]*$")]
CompilerName = Annotated[
    str,
    matching(
        f"(?:{PATTERN}|{TOOLCHAIN})", "is not a compiler; write it like gcc, clang-19, rust-1.85 or go-1.24"
    ),
]
ToolchainName = Annotated[
    str, matching(TOOLCHAIN, "is not a toolchain; write it like rust, rust-1.85 or go-1.22+")
]
PythonVersion = Annotated[str, matching(PYTHON_VERSION, "is not a version of Python 3; write it like 3.9")]

CHOICES = {"compiler": "COMPILER", "python": "PYTHON_VERSION"}
"""The keys that choose a part of the image, with the axis that a list of them is."""


class Matrix(Strict):
    """Axes and their values. `null` leaves the variable unset."""

    model_config = Strict.model_config | {"extra": "allow"}
    __pydantic_extra__: dict[str, Values]

    exclude: Many[Selector] = ()

    @property
    def axes(self) -> dict[str, tuple[str | None, ...]]:
        return self.__pydantic_extra__


class Change(Strict):
    """What sets the patched side apart from base: patches, variables and replaced sources."""

    patches: dict[str, Patches] = Field(default_factory=dict)
    env: Env = Field(default_factory=dict)
    sources: dict[str, Source] = Field(default_factory=dict)
    both: Many[str] = ()
    compiler: CompilerName | None = None
    python: PythonVersion | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_variables(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(env := data.get("env", {}), dict):
            return data
        chosen = {axis: data[key] for key, axis in CHOICES.items() if isinstance(data.get(key), str)}
        return data | {"env": chosen | env}


class Step(Strict):
    """One shell script of a build."""

    name: str | None = None
    run: Script
    env: Env = Field(default_factory=dict)
    timeout: Duration = 12 * 3600.0
    fetch: bool = False
    """It downloads what later steps need: it has the network, and its failure is no verdict."""

    @property
    def label(self) -> str:
        return self.name or self.run.strip().splitlines()[0][:60]


Steps = Many[Annotated[Step, short_for("run")]]


class Build(Strict):
    """One named build: its sources, the builds that it needs, and its steps."""

    sources: Many[str] = ()
    axes: Many[str] = ()
    needs: Many[str] = ()
    arch: Literal["target", "host"] = "target"
    over_root: bool = False
    """Checks also see what it installs laid over `/`, as if it were a package of the image."""
    env: Env = Field(default_factory=dict)
    steps: Steps

    @property
    def code(self) -> list[str]:
        """Its scripts, and its variables' values."""
        return list(texts_in([self.env, *((step.run, step.env) for step in self.steps)]))


def _xfail_shorthand(value: Any) -> Any:
    if value in ("true", "yes"):
        return {}
    return {"reason": value} if isinstance(value, str) else value


class Xfail(Strict):
    """The cells in which a check is expected to fail, and why."""

    when: Many[Selector] = ()
    reason: str = "expected to fail"


class Limits(Strict):
    """What one check or build step may use before it is stopped."""

    output: Size = 4 << 30
    processes: Count = 2048
    memory: Size | None = None


class _CheckKeys(Strict):
    """The keys that every kind of check has."""

    name: Name
    description: str = ""
    build: str | None = None
    """The one build that it is of. It then waits for no other but those that this one needs."""
    timeout: Duration = 30 * 60.0
    grace: Duration | None = None
    """How much longer than five times its time on base a case may take."""
    env: Env = Field(default_factory=dict)
    packages: Many[Package] = ()
    """Those that only this check gets."""
    matrix: Matrix = Field(default_factory=Matrix)
    only: Many[Selector] = ()
    xfail: Annotated[
        Many[Annotated[Xfail, BeforeValidator(_xfail_shorthand)]],
        BeforeValidator(lambda value: None if value in ("false", "no") else value),
    ] = ()
    stdout: Regex | None = None
    cpus: Annotated[int, Field(ge=1, le=1024)] | None = None
    repeat: Count = 1
    expect_isa: Many[str] = ()
    instrument: Many[InstrumentName] = ()

    @property
    def kind(self) -> CheckKind[Any]:
        return self._kinds()[0]

    @property
    def code(self) -> list[str]:
        """Its commands, its kind's other options, and its variables' values."""
        return list(texts_in([self.kind, self.env, self.matrix.axes]))

    @property
    def variables_read(self) -> set[str]:
        return {name for text in self.code for name in mentioned(text)}

    def _kinds(self) -> list[CheckKind[Any]]:
        return [kind for key in KINDS if (kind := getattr(self, key)) is not None]

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        keys = [kind.key for kind in self._kinds()]
        if not keys:
            raise ValueError(f"the check does nothing; add one of {', '.join(KINDS)}")
        if len(keys) > 1:
            raise ValueError(f"a check has one kind; make {' and '.join(keys)} separate checks")
        return self


if TYPE_CHECKING:

    class Check(_CheckKeys):
        """One check, as the type checker sees it."""

else:
    # One optional key for each registered kind.
    Check = create_model(
        "Check",
        __base__=_CheckKeys,
        __module__=__name__,
        __doc__="One check: the keys that every check has, and the key of its kind.",
        **{
            key: ((Annotated[kind, short_for(kind.shorthand)] if kind.shorthand else kind) | None, None)
            for key, kind in KINDS.items()
        },
    )


def _mounts_by_name(value: Any) -> Any:
    """`[cvmfs]` is short for `{cvmfs: /cvmfs}`, and so is `[/cvmfs]`."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name.strip("/").replace("/", "-"): "/" + name.strip("/") for name in names}
    return value


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)


class Scenario(Strict):
    """What to build, the change to test, the CPUs to test it on, and the checks to run."""

    name: Name
    description: str = ""
    extends: str | None = None
    """A bundled scenario's name, or a file, whose keys this one adds to. Loading resolves and removes it."""
    image: str = "debian-13"
    packages: Many[Package] = ()
    pip: Many[Package] = ()
    conda: Many[Package] = ()
    environments: tuple[NamedEnvironment, ...] = ()
    compiler: Many[CompilerName] = ()
    toolchains: Many[ToolchainName] = ()
    """Those that every cell has, unless `compiler` chooses another of the same language."""
    python: Many[PythonVersion] = ()
    sources: dict[Name, Source] = Field(default_factory=dict)
    change: Change | None = None
    targets: Many[Annotated[Row, short_for("name")]] = Field(
        default_factory=lambda: (Row(name="x86_64"), Row(name="aarch64"))
    )
    matrix: Matrix = Field(default_factory=Matrix)
    env: Env = Field(default_factory=dict)
    build: Steps = ()
    builds: dict[Name, Build] = Field(default_factory=dict)
    recipe: AnyRecipe | None = None
    build_mode: BuildMode = "cross"
    build_per: Literal["arch", "target"] = "arch"
    checks: Many[Check] = ()
    instrument: Many[InstrumentName] = ()
    network: bool = False
    mounts: Annotated[dict[Name, str], BeforeValidator(_mounts_by_name)] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 1
    reruns: Count = 2
    limits: Limits = Field(default_factory=Limits)
    unexport: Many[Variable] = ()
    """Variables that steps and suites may use, and that the programs which they start don't inherit."""
    notes: Many[str] = ()
    """Lines for every report."""

    @model_validator(mode="before")
    @classmethod
    def _lists_as_axes(cls, data: Any) -> Any:
        """Turn a list under `compiler` or `python` into an axis, which each build for the target declares."""
        if not isinstance(data, dict):
            return data
        axes = {axis: data[key] for key, axis in CHOICES.items() if data.get(key) and _is_texts(data[key])}
        matrix, builds = data.get("matrix", {}), data.get("builds", {})
        if not (axes and isinstance(matrix, dict) and isinstance(builds, dict)):
            return data

        def declaring(build: Any) -> Any:
            if not isinstance(build, dict) or build.get("arch") == "host":
                return build
            own = [own] if isinstance(own := build.get("axes") or [], str) else own
            return build | {"axes": [*dict.fromkeys([*own, *axes])]} if _is_texts(own) else build

        return data | {"matrix": axes | matrix, "builds": {name: declaring(b) for name, b in builds.items()}}

    @property
    def own_sources(self) -> dict[str, Source]:
        """The sources, without those that a package manager fetches."""
        return {name: source for name, source in self.sources.items() if not source.dependencies_of}

    def choice(self, key: str, variables: Env) -> str | None:
        """Return what `key`, one of CHOICES, is in a cell with these axes and variables of the change."""
        own: tuple[str, ...] = getattr(self, key)
        # Without the key, a variable of that name is the scenario's own.
        if not own and not (self.change and getattr(self.change, key)):
            return None
        return variables.get(CHOICES[key], own[0] if own else None)

    @property
    def code(self) -> list[str]:
        """All that its jobs run or get as a variable: no name, description or note."""
        own = list(texts_in([self.env, self.matrix.axes, self.change and self.change.env]))
        parts: list[Build | Check] = [*self.stack.values(), *self.checks]
        return [*own, *(text for part in parts for text in part.code)]

    def unexporting(self, script: str) -> str:
        return f"export -n {' '.join(self.unexport)}; {script}" if self.unexport else script

    @property
    def axes(self) -> list[tuple[str, tuple[str | None, ...]]]:
        """Return every axis with its values, the checks' too. Two checks may use the same axis name."""
        matrices = (self.matrix, *(check.matrix for check in self.checks))
        return [axis for matrix in matrices for axis in matrix.axes.items()]

    @property
    def stack(self) -> dict[str, Build]:
        """Return the builds by name, in build order, with the short form `build:` expanded."""
        if not self.build:
            return self.builds
        return {"build": Build(sources=tuple(self.sources), axes=tuple(self.matrix.axes), steps=self.build)}
