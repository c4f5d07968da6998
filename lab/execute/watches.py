"""The observers of one run of a check, with what they add to its jobs and where those leave records."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from lab.checks.kind import Cell
from lab.checks.observer import FailedCommand, Observer, Setup
from lab.execute.tools import input_mounts
from lab.execute.view import keep_plain
from lab.runtimes.job import Emulation, Job, Mount
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target


@dataclass(frozen=True)
class _Watch:
    observer: Observer[Any]
    setup: Setup
    records: Path


@dataclass(frozen=True)
class Watches:
    """Calls each observer of a cell in turn."""

    _all: tuple[_Watch, ...] = ()

    @classmethod
    def of(cls, cell: Cell, observers: Iterable[Observer[Any]], scratch: Path) -> "Watches":
        def folder(observer: Observer[Any]) -> Path:
            return Path(mkdtemp(dir=scratch)) if observer.records else scratch

        return cls(tuple(_Watch(one, one.prepare(cell), folder(one)) for one in observers))

    @property
    def env(self) -> dict[str, str]:
        return {name: value for watch in self._all for name, value in watch.setup.env.items()}

    @property
    def want_cores(self) -> bool:
        return any(watch.observer.wants_cores for watch in self._all)

    def mounts(self) -> Iterable[Mount]:
        """Yield the mounts for one more job."""
        for watch in self._all:
            yield from input_mounts(watch.setup.inputs)
            if watch.observer.records:
                # Each job numbers its processes from 1, so each needs a folder of its own.
                yield Mount(watch.observer.records, changes=Path(mkdtemp(dir=watch.records)))

    def added_to(self, job: Job, target: Target) -> Job:
        for setup in (watch.setup for watch in self._all):
            job = replace(job, files={**job.files, **setup.files})
            if setup.qemu:
                cpu = target.qemu or ARCHITECTURES[target.arch].build_cpu
                job = replace(job, emulation=Emulation(target.arch, cpu, setup.qemu_options, setup.qemu))
            elif job.emulation:
                options = (*job.emulation.options, *setup.qemu_options)
                job = replace(job, emulation=replace(job.emulation, options=options))
        return job

    def on_output(self, _: bytes) -> None:
        for watch in self._all:
            watch.observer.on_output(watch.records)

    def on_failure(self, cell: Cell, command: FailedCommand) -> None:
        for watch in self._all:
            watch.observer.on_failure(cell, command)

    def read(self, cell: Cell, log: Path) -> dict[Observer[Any], Any]:
        """Return what each observer has seen."""
        for watch in (watch for watch in self._all if watch.observer.records):
            keep_plain(watch.records)
        return {watch.observer: watch.observer.read(cell, log, watch.records) for watch in self._all}
