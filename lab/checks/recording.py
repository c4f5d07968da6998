"""The observer that learns what an emulated CPU executed."""

import glob
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.machinecode.record import Record
from lab.checks.machinecode.symbols import FunctionNames
from lab.checks.observer import Observer, Setup
from lab.targets.likeness import is_plain_arm


@dataclass(frozen=True)
class Recording(Observer[Record]):
    """Runs a check under the QEMU in `folder`, which has the lab's plugin."""

    records = "/lab/trace"
    folder: Path

    def prepare(self, cell: Cell) -> Setup:
        # That moves the stack, so it is done only where another CPU's result may follow from this one's.
        options = f"lab,folder={self.records}" + ",auxv=on" * is_plain_arm(cell.target)
        return Setup(inputs={"qemu": self.folder}, qemu="/lab/in/qemu", qemu_options=("-plugin", options))

    def read(self, cell: Cell, log: Path, records: Path) -> Record:
        @cache
        def functions(file: str) -> FunctionNames:
            return FunctionNames(next(iter(cell.find(glob.escape(file)).values()), None))

        target = cell.target
        lacking = set(target.known) - set(target.features) if cell.emulated else ()
        record = Record(target.arch, lacking, functions)
        for job in sorted(records.iterdir()):
            record.add_job(job)
        return record
