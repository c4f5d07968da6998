"""Say whether a replay on real hardware confirms the failures that an emulator found."""

from collections import defaultdict
from collections.abc import Iterator

from lab.results.model import CheckResult, Results, TargetResult
from lab.results.patterns import series
from lab.targets.model import Observed, lengths


def _emulated_failures(run: Results) -> Iterator[tuple[CheckResult, Observed]]:
    for check in run.checks:
        target = run.targets.get(check.target)
        if check.outcome == "failed" and target and target.emulated and target.observed:
            yield check, target.observed


def _same_cpu(emulated: Observed, real: Observed) -> bool:
    has_its_lengths = lengths(emulated).items() <= lengths(real).items()
    return has_its_lengths and (emulated.arch, emulated.sve_bits) == (real.arch, real.sve_bits)


def could_confirm(run: Results, machine: Observed) -> bool:
    """Return whether `machine` has the architecture and vector lengths of an emulated failure in `run`."""
    return any(_same_cpu(cpu, machine) for _, cpu in _emulated_failures(run))


def confirmations(run: Results, replay: Results) -> Iterator[str]:
    real = {name: t for name, t in replay.targets.items() if t.observed and not t.emulated and not t.error}
    again = {(one.name, one.target, str(one.axes), one.side): one for one in replay.checks}
    found: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for then, cpu in _emulated_failures(run):
        for name, target in real.items():
            now = again.get((then.name, name, str(then.axes), then.side))
            same_cpu = target.observed and _same_cpu(cpu, target.observed)
            if now and same_cpu and now.outcome in ("passed", "failed"):
                how = "same" if now.signature == then.signature else "otherwise"
                found[how if now.outcome == "failed" else "passed", then.target, name][then.name] = None
    for (how, emulated, name), checks in found.items():
        there, what = _describe(name, real[name]), f"{series(checks)} on emulated {emulated}"
        if how == "same":
            yield f"Confirmed on real hardware: the failure of {what} is the same on {there}."
        else:
            ending = "does not happen" if how == "passed" else "is another"
            yield f"Emulation and hardware disagree: the failure of {what} {ending} on {there}."


def _describe(name: str, target: TargetResult) -> str:
    model = (target.observed.model or target.observed.part) if target.observed else None
    return f"{name} ({', '.join(filter(None, [model, target.host]))})" if model or target.host else name
