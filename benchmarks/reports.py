"""Time and memory of each report format on a large run with two sides, and on one ten times its size."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Bench
from lab.reports import FORMATS
from lab.results import folder
from lab.results.model import Case, ChangeInfo, CheckResult, Results, ScenarioInfo, TargetResult
from lab.results.verdict import judge

TARGETS = [f"aarch64/cpu{number}" for number in range(10)]


def write_run(where: Path, scale: float) -> None:
    checks: list[CheckResult] = []
    for number in range(int(10_000 * scale)):
        sides = []
        for side in ("base", "patched"):
            fails = side == "patched" and number % 7 == 0
            (where / f"{number}-{side}.log").write_text(f"step {number} of the check went well\n" * 50)
            check = CheckResult(
                name=f"check{number // 1000}",
                target=TARGETS[number % 10],
                axes={"SIZE": str(number // 10 % 100)},
                side=side,
                outcome="failed" if fails else "passed",
                signature=str(number % 50) if fails else None,
                excerpt=f"error {number}" if fails else None,
                log=f"{number}-{side}.log",
            )
            sides.append(check)
        checks += judge(sides)

    lines = 0
    with (where / "suite.log").open("wb") as log:
        while log.tell() < 2e9 * scale:
            log.write(b"[ RUN ] a line of ordinary length, as a test suite writes it\n" * 10_000)
            lines += 10_000
    sides = []
    for side in ("base", "patched"):
        cases = tuple(
            Case(
                name=f"tests/test_ops.py::test_op[{n}]",
                outcome="failed",
                reason=f"off by {n}",
                signature=str(n),
            )
            if side == "patched" and n % 100 == 0
            else Case(name=f"tests/test_ops.py::test_op[{n}]", outcome="passed", seconds=0.01)
            for n in range(int(200_000 * scale))
        )
        outcome = "failed" if side == "patched" else "passed"
        fields = {"log": "suite.log", "excerpt_line": lines // 2, "cases": cases}
        sides.append(CheckResult(name="suite", target=TARGETS[0], side=side, outcome=outcome, **fields))
    checks += judge(sides)
    results = Results(
        scenario=ScenarioInfo(name="large"),
        result="failed",
        change=ChangeInfo(),
        targets={name: TargetResult(arch="aarch64", emulated=True) for name in TARGETS},
        checks=tuple(checks),
    )
    folder.write(folder.Run(where, results))


def measure(bench: Bench) -> Iterator[str]:
    for scale in (0.1, 1):
        (where := bench.folder / f"run-{scale}").mkdir()
        write_run(where, scale)
        costs = {format: bench.lab("report", where, "--format", format) for format in FORMATS}
        figures = ", ".join(
            f"{name} {cost.seconds:.1f} s {cost.megabytes:.0f} MB" for name, cost in costs.items()
        )
        size = f"{10_000 * scale:,.0f} cells, {200_000 * scale:,.0f} cases and a {2 * scale:g} GB log"
        yield f"{size}: {figures}"
