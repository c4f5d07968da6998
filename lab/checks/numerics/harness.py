"""Measures functions in a cell: the driver calls them on the target, and pipes into the native meter."""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from lab.checks.kind import Cell
from lab.checks.numerics import floats
from lab.checks.numerics.accuracy import DriverFailure, Function, Measurement, Sample, combine
from lab.checks.numerics.names import SOURCES
from lab.errors import LabError
from lab.results.exit import Exit

_PART = 2**27
"""Inputs in one part of a sweep: a second or two natively."""
_CANNOT_LOAD, _INTERNAL_ERROR = 96, 97  # as in driver.c


class Harness:
    """Builds the driver and the meter, and measures one library's functions with them."""

    def __init__(self, cell: Cell, library: str, *, ftz: bool, stall: float) -> None:
        self._cell, self._ftz, self._stall = cell, ftz, stall
        self._driver = f"/lab/in/driver/driver {shlex.quote(library)}"
        self._tools = {"driver": self._build("driver", "cell"), "meter": self._build("meter", "tools")}
        self.failure: DriverFailure | None = None

    def symbols(self) -> list[str]:
        """Return the names of the functions that the library defines."""
        return sorted(set(self._run("symbols", f"{self._driver} > $RESULTS", {})[1:]))

    def sample(self, functions: Sequence[Function], samples: int) -> list[Measurement]:
        """Measure all the functions on seeded inputs, in one command."""
        specs = [self._spec(function, samples) for function in functions]
        tables = sorted(set(specs))
        script = "\n".join(f'/lab/in/meter/meter table "$OUT/{n}" {table}' for n, table in enumerate(tables))
        self._cell.progress("computing references")
        folder = self._cell.cached(
            "ulp-tables", script, inputs={"meter": self._tools["meter"]}, image="tools"
        )
        self._cell.progress(f"measuring {len(functions)} functions")
        jobs = [
            self._job(function, f"/lab/in/tables/{tables.index(spec)} 0 0 0 1")
            for function, spec in zip(functions, specs, strict=True)
        ]
        return self._measure("samples", jobs, {"tables": folder})

    def sweep(self, function: Function) -> Measurement:
        """Measure a function on every float32 of its domain, on as many cores as are idle."""
        first, last = floats.ranks(*function.domain[0])
        count = (last - first) // _PART + 1
        parts: list[Measurement] = []

        def measure(part: int) -> Measurement:
            job = self._job(function, f"- {first} {last} {part} {count}")
            return self._measure(f"part{part}", [job], {}, fresh=True)[0]

        while len(parts) < count and all(part.ending == "done" for part in parts):
            done = len(parts)
            self._cell.progress(f"{function.symbol}: {done / count:.0%} of {last - first + 1:,} inputs")
            with self._cell.spare_cores(count - done - 1) as spare, ThreadPoolExecutor(spare + 1) as pool:
                parts += pool.map(measure, range(done, done + spare + 1))
        return combine(parts)

    def _build(self, tool: str, image: Literal["cell", "tools"]) -> Path:
        script = (SOURCES / f"build-{tool}.sh").read_text()
        return self._cell.cached(f"ulp-{tool}", script, inputs={"source": SOURCES}, image=image)

    def _spec(self, function: Function, samples: int) -> str:
        ends = " ".join(end.hex() for interval in function.domain for end in interval)
        return f"{function.reference} {function.size} {samples} {self._cell.seed % 2**64} {ends}"

    def _job(self, f: Function, inputs: str) -> str:
        mode = f"{int(self._ftz)} {f.bound!r} {self._stall!r}"
        return f"{f.symbol} {f.abi} {f.reference} {f.size} {f.lanes or 0} {mode} {inputs}\n"

    def _measure(
        self, name: str, jobs: list[str], inputs: Mapping[str, Path], *, fresh: bool = False
    ) -> list[Measurement]:
        lines = []
        if not self.failure:
            pipe = f"{self._driver} /lab/in/jobs/list | /lab/in/meter/meter measure /lab/in/jobs/list"
            lines = self._run(name, f"{pipe} > $RESULTS", inputs, jobs="".join(jobs), fresh=fresh)
        found = [_parse(line) for line in lines if line.endswith("]}")]
        if len(found) < len(jobs) and not self.failure:
            self.failure = DriverFailure("the library ended the program that loaded it")
        return found + [Measurement(ending="lost")] * (len(jobs) - len(found))

    def _run(
        self, name: str, script: str, inputs: Mapping[str, Path], *, jobs: str = "", fresh: bool = False
    ) -> list[str]:
        """Run `script` and return the lines that it writes to $RESULTS, which are kept out of the log."""
        folder, results = self._cell.folder / f"ulp-{name}", self._cell.out / f"ulp-{name}"
        (folder / "jobs").mkdir(parents=True, exist_ok=True)
        (folder / "jobs" / "list").write_text(jobs)
        try:
            exit = self._cell.run(
                f'RESULTS="$OUT/{results.name}"\n{script}',
                inputs={**self._tools, **inputs, "jobs": folder / "jobs"},
                output=folder / "output",
                fresh=fresh,
            )
            lines = results.read_text(errors="replace").splitlines() if results.exists() else []
            if not exit.ok:
                meter_failed = bool(jobs) and lines[-1:] != ["end"]
                self.failure = _driver_failure(exit, _last_line(folder / "output"), meter_failed)
            return lines
        finally:
            results.unlink(missing_ok=True)
            shutil.rmtree(folder)


def _driver_failure(exit: Exit, message: str, meter_failed: bool) -> DriverFailure:
    if exit.stopped:
        return DriverFailure(exit.stopped.reason)
    if meter_failed or exit.status in (_INTERNAL_ERROR, 126):
        raise LabError(f"the ulp check's own tools failed ({exit.reason}): {message}")
    if exit.status == _CANNOT_LOAD and message:
        return DriverFailure(message)
    return DriverFailure(f"loading the library ended the program: {exit.reason}", signal=exit.signal)


def _last_line(output: Path) -> str:
    if not output.exists():
        return ""
    with output.open("rb") as file:
        file.seek(max(0, output.stat().st_size - 1000))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2]


def _parse(line: str) -> Measurement:
    fields = json.loads(line)
    for key in fields.keys() & {"largest", "fault"}:
        fields[key] = Sample(**fields[key])
    return Measurement(**fields | {"plot": tuple(map(tuple, fields["plot"]))})
