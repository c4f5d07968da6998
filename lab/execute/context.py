"""What belongs to one run: its spec, its folder, its job slots, and the images and sources that it uses."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lab.cache.store import Cache
from lab.execute.budget import Budget
from lab.execute.faults import Faults
from lab.execute.options import Options
from lab.execute.probe import Probes
from lab.execute.scheduler import Scheduler
from lab.execute.times import LastTimes
from lab.execute.tools import Tools
from lab.images.image import Image, ImageRequest
from lab.images.store import Images
from lab.results.progress import Progress
from lab.runtimes.job import Runtime
from lab.sources import trees
from lab.sources.inputs import Inputs
from lab.spec.model import RunSpec, SideSpec
from lab.system import process
from lab.system.memo import Memo


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """One run's state, and the parts of its `Session` that builds and checks use."""

    spec: RunSpec
    folder: Path
    scheduler: Scheduler
    until_done: ExitStack
    """Holds what the run must keep until its end, such as the lock on an incremental build."""
    times: LastTimes
    memo: Memo = field(default_factory=Memo)
    budget: Budget | None = None
    search: str = ""
    """Names the bisection that the run is a step of. Its steps share their compiled objects."""

    options: Options
    progress: Progress
    cache: Cache
    images: Images
    runtime: Runtime
    """The one that builds run in."""
    tools: Tools
    probes: Probes
    faults: Faults

    def image(self, request: ImageRequest) -> Image:
        return self.memo.get(request, partial(self.images.as_recorded, request, self.spec.recorded_images))

    def sources_mention(self, side_spec: SideSpec, pattern: str) -> bool:
        """Return whether a file of one side's sources matches the extended regular expression `pattern`."""
        return self._mention(self.source_layers(side_spec, side_spec.sources), pattern)

    def own_sources_mention(self, side_spec: SideSpec, pattern: str) -> bool:
        """Like `sources_mention`, without what a package manager has fetched."""
        return self._mention(self.source_layers(side_spec, side_spec.scenario.own_sources), pattern)

    def _mention(self, layers: tuple[Path, ...], pattern: str) -> bool:
        def search() -> bool:
            return process.run(["grep", "-rqE", pattern, *layers], check=False).status != 1

        return bool(layers) and self.memo.get((pattern, layers), search)

    def source_layers(self, side_spec: SideSpec, names: Iterable[str]) -> tuple[Path, ...]:
        """Return the read-only folder of each named source on one side."""
        sources = ((name, side_spec.sources[name]) for name in dict.fromkeys(names))
        return tuple(self.memo.get(one, partial(trees.layer, *one, Inputs(self.cache))) for one in sources)
