"""What the emulated CPUs executed, and which results were inferred from that."""

from collections import defaultdict

from lab.reports.cells import pairs
from lab.results.model import CheckResult, Results, has_fact
from lab.results.patterns import series
from lab.system.text import plural


def _checks(results: Results) -> list[CheckResult]:
    return [pair.record for pair in pairs(results) if isinstance(pair.record, CheckResult) and pair.counted]


def left_sve_idle(results: Results) -> bool:
    """Return whether the project has SVE code, and every check is known to have run none."""
    on_sve = (pair.record for pair in pairs(results) if pair.has_sve and pair.counted)
    ran = [one for one in on_sve if isinstance(one, CheckResult) and one.outcome in ("passed", "failed")]
    none_ran = all(one.executed is not None and "sve" not in one.executed for one in ran)
    has_code = any(has_fact(one, "has-sve-code") for one in ran)
    return has_code and none_ran


def rows(results: Results) -> list[tuple[str, str]]:
    """Return (label, text) rows for the features that ran on each target, and for what was inferred."""
    checks, features = _checks(results), defaultdict[str, set[str]](set)
    for check in (check for check in checks if check.executed is not None and not check.same_as):
        features[check.target].update(check.executed or ())
    targets = defaultdict(list)
    for target in (target for target in results.targets if features.get(target)):
        targets[", ".join(sorted(features[target]))].append(target)
    found = [(f"Executed on {series(names, most=10)}", listed) for listed, names in targets.items()]
    whole = sum(bool(check.same_as) for check in checks)
    cases = sum(bool(case.same_as) for check in checks if not check.same_as for case in check.cases)
    parts = [plural(count, noun) for count, noun in ((whole, "check"), (cases, "case")) if count]
    why = "could not differ from a run on another CPU; `--no-infer` runs everything"
    return [*found, ("Inferred", f"{' and '.join(parts)} {why}")] if parts else found
