"""Stored runs to report on. Verdicts come from the real judge, as in `lab run`."""

from dataclasses import replace

import pytest

from lab.results.conclusion import conclude
from lab.results.folder import Run
from lab.results.model import ChangeInfo, CheckResult, HostInfo, Results, ScenarioInfo, TargetResult
from lab.results.verdict import judge
from lab.targets.model import Observed


def arm(*features, sve_bits=None):
    cpu = Observed(arch="aarch64", features=("neon", *features), sve_bits=sve_bits)
    return TargetResult(arch="aarch64", emulated=True, observed=cpu, emulator="QEMU 10.0")


class Runs:
    targets = {  # noqa: RUF012
        "x86_64": TargetResult(
            arch="x86_64", emulated=False, observed=Observed(arch="x86_64", features=("avx2",))
        ),
        "aarch64/cortex-a53": arm(),
        "aarch64/cortex-a72": arm(),
        "aarch64/neoverse-n1": arm("dotprod"),
        **{f"aarch64/sve{bits}": arm("dotprod", "sve", sve_bits=bits) for bits in (128, 256, 512)},
    }

    def __init__(self, folder):
        self.folder = folder

    def check(self, name="smoke", target="x86_64", outcome="passed", **fields):
        return CheckResult(name=name, target=target, outcome=outcome, **fields)

    def sides(self, name, target, base, patched, axes=None):
        """Each side is an outcome, or the fields of a record."""
        tries = [
            [
                self.check(
                    name,
                    target,
                    side=side,
                    axes=axes or {},
                    **({"outcome": it} if isinstance(it, str) else it),
                )
            ]
            for side, it in (("base", base), ("patched", patched))
        ]
        return judge([one for side in tries for one in side])

    def of(self, *checks, result=None, **fields):
        used = {check.target for check in checks}
        defaults = {
            "scenario": ScenarioInfo(name="demo"),
            "targets": {name: target for name, target in self.targets.items() if name in used},
            "change": ChangeInfo(summary=("fix.patch",)) if any(check.side for check in checks) else None,
            "host": HostInfo(name="bench", user="ada", system="Debian 12", arch="x86_64", python="3.11.7"),
            "command": ("lab", "run", "demo.yaml"),
            "started": "2026-03-01T10:00:00+00:00",
        }
        results = Results(result="passed", checks=checks, **defaults | fields)
        return Run(self.folder, replace(results, result=result or conclude(results)))


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)
