"""Everything that decides a run's results, with nothing left to look up. A run keeps it, to be replayed."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from lab.config.fields import Strict
from lab.images.definition import Definition
from lab.results.model import ChangeInfo, FailOn, ImageInfo, Installed, RecipeInfo, Side
from lab.scenario.model import Env, Scenario
from lab.sources.pinned import Pinned, StandIn
from lab.system.digests import digest
from lab.targets.model import Target

SPEC_FILE = "recipe.json"


class SideSpec(Strict):
    """The software on one side of the change, or as it is where there is no change."""

    side: Side | None = None
    document: dict[str, Any]
    """The scenario as it was written, which every later release can read."""
    image: Definition
    sources: dict[str, Pinned] = Field(default_factory=dict)
    env: Env = Field(default_factory=dict)
    """The change's own variables."""
    recipe: RecipeInfo | None = None
    touched: bool = False
    """Whether it holds anything of the change, and so must not write to caches that other runs read."""

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario.model_validate(self.document)

    @property
    def stand_ins(self) -> list[StandIn]:
        return [one for source in self.sources.values() for one in source.stand_ins]

    @property
    def is_checkout(self) -> bool:
        """Whether it is a project's folder, whose scenario the lab wrote."""
        return any(source.checkout for source in self.scenario.sources.values())


class Selection(Strict):
    """The targets, checks, cases, side and axis values that a run is narrowed to."""

    targets: tuple[str, ...]
    checks: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    skipped_cases: tuple[str, ...] = ()
    side: Side | None = None
    axes: dict[str, tuple[str | None, ...]] = Field(default_factory=dict)
    """Values that replace the scenario's."""
    instruments: tuple[str, ...] = ()
    """Those to add to the scenario's."""
    infers: bool = True


class RunSpec(Strict):
    """What a run tests: each side's scenario, with every input pinned. It is stored as `recipe.json`."""

    model_config = ConfigDict(populate_by_name=True)

    format: int = 1
    sides: tuple[SideSpec, ...] = Field(alias="variants", min_length=1, max_length=2)
    """Base, then patched."""
    selection: Selection
    table: dict[str, Target]
    """Every target's definition at the time."""
    seed: int
    change: ChangeInfo | None = None
    fail_on: FailOn = "failure"
    incremental: bool = False
    uses_backport: bool = False
    """Whether targets run on the QEMU of Debian's backports, and not on that of its stable release."""
    times: dict[str, float] = Field(default_factory=dict)
    """The seconds that each cell took in an earlier run, by which shards are divided."""
    installed: tuple[Installed, ...] = ()
    """The packages that the lab has added to both sides' images."""
    refuted: tuple[str, ...] = ()
    """For a replay: what the run's logs suggested of failures that proved to be the software's."""
    family: str = Field(default="", exclude=True)
    """Runs of one family share a compiler cache. It is never stored, so a bundle can't claim one."""
    parent_family: str = Field(default="", exclude=True)
    """That of the scenario which it extends, if it is another. Its compiler cache is only read."""
    folder: Path | None = Field(default=None, exclude=True)
    """What the scenario's paths start from. Like `family`, it is known only on this machine."""
    recorded_images: tuple[ImageInfo, ...] = Field(default=(), exclude=True)
    """For a replay: the package versions to get again where they can be had."""

    @property
    def scenario(self) -> Scenario:
        return self.sides[-1].scenario

    @property
    def digest(self) -> str:
        """Equal for runs that test the same thing, wherever their sources came from."""
        sides = [
            (v.side, v.document, v.env, {name: source.contents for name, source in v.sources.items()})
            for v in self.sides
        ]
        return digest(sides, self.seed, *(v.image.base for v in self.sides if v.image.base))

    @property
    def files(self) -> set[str]:
        """The sums of all its input files."""
        parts = [part.files for v in self.sides for part in v.sources.values()]
        return {file for files in (*parts, *(v.image.files for v in self.sides)) for file in files}


def selects(globs: tuple[str, ...], case: str) -> bool:
    """Return whether the `--case` options `globs` select `case`, whose own name may hold brackets."""
    return not globs or any(case == glob or fnmatchcase(case, glob) for glob in globs)
