"""The mounts in which a check sees its builds and sources."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.execute.build import Builder
from lab.execute.changed_code import build_setup
from lab.execute.context import RunContext
from lab.execute.options import granted_mounts
from lab.execute.view import keep_plain, move_contents, writable
from lab.plan.model import CheckPlan
from lab.runtimes.job import Mount


@dataclass(frozen=True, eq=False)
class CheckView:
    """What its commands write lasts until `stack` is closed."""

    plan: CheckPlan
    context: RunContext
    builder: Builder
    stack: ExitStack
    out: Path
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def root(self) -> Mount:
        installed = self.builder.prefixes(tuple(one for one in self.plan.builds if one.build.over_root))
        image = self.context.image(self.plan.image)
        return Mount("/", (*(layer for prefix in installed for layer in prefix.layers), *image.layers))

    @cached_property
    def tool_folders(self) -> set[str]:
        """Where the check sees the work of builds for the build machine."""
        tools = [build for build in self.plan.builds if build.arch != self.plan.cpu.target.arch]
        runs_there = tools and tools[-1] is self.plan.builds[-1]
        return {*(f"/prefix/{build.id.name}" for build in tools), *(("/build", "/src") if runs_there else ())}

    @cached_property
    def shared(self) -> tuple[Mount, ...]:
        """The mounts of the commands that run one after the other."""
        return self._mounts(self.new_folder(), self.out)

    @contextmanager
    def fresh(self, *, keep_out: bool) -> Iterator[tuple[Mount, ...]]:
        """Yield new mounts with their own `$OUT`, where no other job can swap a file for a link."""
        with self.context.cache.scratch() as scratch, TemporaryDirectory(dir=self.out.parent) as out:
            yield self._mounts(scratch, Path(out))
            if keep_out:
                keep_plain(Path(out))
                with self._lock:
                    move_contents(Path(out), self.out)

    def new_folder(self) -> Path:
        return self.stack.enter_context(self.context.cache.scratch())

    def _mounts(self, scratch: Path, out: Path) -> tuple[Mount, ...]:
        side_spec = self.plan.side_spec
        sources = build_setup(self.plan.check.env.get("LAB_INSTRUMENT"), self.context).sources
        sources += self.context.source_layers(side_spec, side_spec.sources)
        layers = {"/build": tuple[Path, ...](), "/src": sources}
        if self.plan.builds:
            last = self.builder[self.plan.builds[-1]]
            layers = {"/build": (last.folder / "build", *last.below), "/src": (last.folder / "src", *sources)}
        return (
            *writable(layers, scratch),
            Mount("/out", changes=out),
            *self.builder.prefixes(self.plan.builds),
            *granted_mounts(side_spec.scenario, self.context.options),
        )
