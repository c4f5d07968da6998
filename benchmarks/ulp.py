"""`ulp` against a tester that calls MPFR under QEMU, and `exhaustive` against MPFR on every input."""

import math
import shutil
from collections.abc import Iterator
from typing import Any

import yaml

from benchmarks.measure import DATA, Bench
from lab.checks.numerics.names import SOURCES
from lab.system.cores import usable_cores
from lab.system.files import remove_tree

_TESTER_SHARE, _SLICE_SHARE = 8, 1021  # as in data/ulp/scenario.yaml


def measure(bench: Bench) -> Iterator[str]:
    scenario = _scenario(bench)
    yield from _sampled(bench, scenario)
    yield from _exhaustive(bench, scenario)


def _scenario(bench: Bench) -> dict[str, Any]:
    folders = {"testers": DATA / "ulp", "meter": SOURCES}
    sources = {
        name: {"path": str(shutil.copytree(old, bench.folder / name))} for name, old in folders.items()
    }
    return {**yaml.safe_load((DATA / "ulp/scenario.yaml").read_text()), "sources": sources}


def _run(bench: Bench, scenario: dict[str, Any], *options: str) -> tuple[float, dict[str, Any]]:
    """The command's seconds, and its first check."""
    cost = bench.lab(
        "run", bench.write("ulp.yaml", yaml.safe_dump(scenario, sort_keys=False)), *options, "--out", "run"
    )
    return cost.seconds, bench.checks()[0]


def _sampled(bench: Bench, scenario: dict[str, Any]) -> Iterator[str]:
    def seconds(check: str, *options: str) -> float:
        return _run(bench, scenario, "--target=aarch64/sve*", f"--check={check}", *options)[0]

    def with_new_references(type: str) -> float:
        for table in bench.cache.glob("made/*/out/0"):
            remove_tree(table.parents[1])
        return seconds("ulp", f"--set=TYPE={type}")

    def tester(type: str) -> float:
        return (seconds("tester", f"--set=TYPE={type}") - seconds("nothing")) * _TESTER_SHARE

    with_new_references("f")  # builds SLEEF and the lab's tools
    for type, name in {"f": "sinf", "d": "sin"}.items():
        pair = bench.interleave(lambda: with_new_references(type), lambda: tester(type), 3)  # noqa: B023
        work = f"{name} on a million inputs at five SVE lengths, references included,"
        yield pair.faster(work, f"MPFR under QEMU (1/{_TESTER_SHARE} timed)", 20)


def _exhaustive(bench: Bench, scenario: dict[str, Any]) -> Iterator[str]:
    found: dict[str, Any] = {}

    def exhaustive() -> float:
        seconds, check = _run(bench, scenario, "--target=x86_64", "--check=exhaustive")
        found.update(check["metrics"])
        return seconds

    def mpfr() -> float:
        check = _run(bench, scenario, "--target=x86_64", "--check=slice")[1]
        return float(check["seconds"]) * _SLICE_SHARE / usable_cores()

    mpfr()  # builds SLEEF
    pair = bench.interleave(exhaustive, mpfr, 1)
    yield pair.faster("sinf on every float", f"MPFR on all cores (1/{_SLICE_SHARE} timed)", 30)

    worst = float.fromhex(found["worst_input"])
    start = math.copysign(math.ldexp(0.5, math.frexp(worst)[1]), worst)
    (check,) = (check for check in scenario["checks"] if check["name"] == "exhaustive")
    check["ulp"]["domain"], check["env"] = sorted([start, 2 * start]), {"LAB_ULP_MPFR_ONLY": 1}
    alone = _run(bench, scenario, "--target=x86_64", "--check=exhaustive")[1]["metrics"]
    same = all(alone[key] == found[key] for key in ("worst_input", "max_ulp"))
    yield (
        f"the worst of {found['inputs']:,} inputs is {found['max_ulp']:.6f} ULP at {found['worst_input']}; "
        f"MPFR alone, on the {alone['inputs']:,} of that exponent, finds {'the same' if same else 'ANOTHER'}"
    )
