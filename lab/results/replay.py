"""Compare a replay with the run that it repeats."""

from collections.abc import Iterator
from dataclasses import dataclass

from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, AnyRecord, Case, Results, has_fact
from lab.results.patterns import series
from lab.targets.model import unequal_lengths


@dataclass(frozen=True)
class Comparison:
    """How a replay's outcomes compare with those of the original run."""

    same_failures: int
    differences: tuple[str, ...]
    """Each build, check or case that ended otherwise than in the run."""
    unmatched: tuple[str, ...]
    """What the replay could not have as the run had it."""
    unjudged: int
    """Cells that the lab could not run this time, or that the run never did."""

    @property
    def summary(self) -> str:
        if self.differences:
            return f"The replay differs from the run in {len(self.differences)} of its results."
        rest = f" {self.unjudged} could not be compared." if self.unjudged else ""
        if self.same_failures:
            return f"Reproduced: it failed in the same way as in the run.{rest}"
        return f"Nothing was reproduced.{rest}" if rest else "The replay had the same outcomes as the run."


def compare(run: Results, replay: Results) -> Comparison:
    before = {(type(record), RecordKey.of(record)): record for record in run.records}
    same, unjudged, differences = 0, int(replay.result == "interrupted"), []
    for now in replay.records:
        then = before.get((type(now), RecordKey.of(now)))
        if now.outcome == "skipped" and (then is None or then.outcome == "skipped"):
            continue
        if then is None or "error" in (now.outcome, then.outcome) or now.outcome == "skipped":
            unjudged += 1
            continue
        for label, old, new in _items(then, now):
            # Whether `xfail` excuses a failure depends on the other side, which the replay may leave out.
            if old.outcome != new.outcome and {old.outcome, new.outcome} != {"failed", "xfailed"}:
                differences.append(f"{label}: {old.outcome} in the run, {new.outcome} now")
            elif _failed(old) and old.signature != new.signature:
                differences.append(
                    f"{label}: fails differently: `{old.reason}` in the run, `{new.reason}` now"
                )
            else:
                same += _failed(old)
    return Comparison(same, tuple(differences), tuple(_unmatched(run, replay)), unjudged)


def _failed(item: AnyRecord | Case) -> bool:
    """Return whether `item` failed. A case counts if `xfail` excuses it, but not if its own suite does."""
    return item.outcome in ("failed", "xpassed") or (isinstance(item, Case) and item.signature is not None)


def _items(then: AnyRecord, now: AnyRecord) -> Iterator[tuple[str, AnyRecord | Case, AnyRecord | Case]]:
    """Yield (label, old, new) to compare. A suite goes case by case, since --case may have narrowed it."""
    label = str(RecordKey.of(now))
    cases = {case.name: case for case in then.cases if not has_fact(case, OVER_BUDGET)}
    shared = [case for case in now.cases if case.name in cases]
    yield from ((f"{label}: {case.name}", cases[case.name], case) for case in shared)
    if has_fact(then, OVER_BUDGET):
        return
    if not shared or (len(shared) == len(cases) and not any(map(_failed, shared))):
        yield label, then, now


def _unmatched(run: Results, replay: Results) -> Iterator[str]:
    if run.lab_version != replay.lab_version:
        yield f"The run was made by lab {run.lab_version}, and this is {replay.lab_version}."
    for name, now in replay.targets.items():
        then = run.targets.get(name)
        if not (then and then.observed and now.observed):
            continue
        if then.emulated != now.emulated:
            yield f"{name} was {'emulated' if then.emulated else 'real hardware'} in the run, and is not now."
        elif then.emulator != now.emulator:
            yield f"{name} ran under {then.emulator} in the run, and under {now.emulator} now."
        odd = sorted(set(then.observed.features) ^ set(now.observed.features))
        odd += [f"{feature} length" for feature in unequal_lengths(then.observed, now.observed)]
        odd += ["page size"] * (then.observed.page_size != now.observed.page_size)
        if odd:
            yield f"{name} is another CPU than in the run: they differ in {series(odd)}."
    for image in replay.images:
        alike = [one for one in run.images if (one.name, one.arch) == (image.name, image.arch)]
        if alike and all(one.digest != image.digest for one in alike):
            old, new = alike[0].packages, image.packages
            names = sorted(name for name in old | new if old.get(name) != new.get(name))
            listed = (f"{name} {old.get(name, 'absent')} (now {new.get(name, 'absent')})" for name in names)
            lost = series(listed, most=50) or "the same content"
            yield f"The image {image.name} for {image.arch} could not have {lost}."
