"""The observer that learns what an emulated CPU executed."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from lab.checks.demangling import readable
from lab.checks.kind import Cell, file_at
from lab.checks.machinecode.record import Record
from lab.checks.machinecode.symbols import FunctionNames, function_names
from lab.checks.machinecode.work import Tally
from lab.checks.observer import Observer, Setup
from lab.targets.likeness import is_plain_arm


@dataclass(frozen=True)
class Recording(Observer[Record]):
    """Runs a check under the QEMU in `folder`, which has the lab's plugin."""

    records = "/lab/trace"
    folder: Path
    counts_work: bool = False

    def prepare(self, cell: Cell) -> Setup:
        # That moves the stack, so it is done only where another CPU's result may follow from this one's.
        options = f"lab,folder={self.records}" + ",auxv=on" * is_plain_arm(cell.target)
        options += ",work=on" * self.counts_work
        return Setup(inputs={"qemu": self.folder}, qemu="/lab/in/qemu", qemu_options=("-plugin", options))

    def read(self, cell: Cell, log: Path, records: Path) -> Record:
        path_of = cache(partial(file_at, cell))

        @cache
        def functions(file: str) -> FunctionNames:
            return function_names(path_of(file))

        @cache
        def with_exported(file: str) -> FunctionNames:
            return functions(file) or function_names(path_of(file), exported=True)

        target = cell.target
        lacking = set(target.known) - set(target.features) if cell.emulated else ()
        record = Record(
            target.arch, lacking, functions, tally=Tally(target.arch) if self.counts_work else None
        )
        for job in sorted(records.iterdir()):
            record.add_job(job)
        if record.tally and record.is_whole:
            record.profile = record.tally.profile(with_exported, partial(readable, cell))
        return record
