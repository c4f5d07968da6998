"""The sentences that every format says about a run, in plain text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice

from lab.reports import executed, unfinished
from lab.reports.cells import base_only, cell_of, pairs
from lab.reports.grid import Mark
from lab.results.conclusion import conclude, is_failing, missing_evidence, was_tested
from lab.results.instrumented import BLIND_SPOT
from lab.results.model import (
    OVER_BUDGET,
    AnyRecord,
    BuildResult,
    Case,
    CheckResult,
    Results,
    TargetResult,
    has_fact,
)
from lab.results.patterns import series
from lab.system.text import plural
from lab.targets.model import lengths

_RESULTS = {
    "passed": Mark("PASSED", "good"),
    "failed": Mark("FAILED", "bad"),
    "error": Mark("LAB ERROR", "lab"),
    "interrupted": Mark("INTERRUPTED", "lab"),
}
_OTHER_OUTCOMES = {
    "failed": "failed",
    "xpassed": "passed unexpectedly",
    "blocked": "blocked by a failed build",
    "error": "lost to a lab error",
    "missing": "missing",
    "flaky": "flaky",
    OVER_BUDGET: "over the budget",
}
# The fullest that a check's metrics can fill is used.
_TIMINGS = (
    "{ratio:.3g} times as long as the reference ({ratio_low:.3g} to {ratio_high:.3g}): "
    "{seconds:.3g} s against {reference_seconds:.3g} s",
    "{instruction_ratio:.4g} times the reference's instructions: "
    "{instructions:,} against {reference_instructions:,}",
    "{seconds:.3g} s",
    "{instructions:,} instructions",
)


def result(results: Results) -> Mark:
    if results.result == "error" and results.is_over_budget:
        return Mark("INCOMPLETE", "warn")
    return Mark("BUILT", "warn") if only_built(results) else _RESULTS[results.result]


def only_built(results: Results) -> bool:
    return results.result == "passed" and not was_tested(results)


def caveats(results: Results) -> list[str]:
    """Return the sentences that qualify the run's result."""
    lines: list[str] = []
    if results.result == "error" and not results.is_over_budget:
        lines += islice(missing_evidence(results), 5)
    if results.result == "passed" and results.fail_on == "regression":
        lines.append("Only regressions fail this run.")
    if results.installed:
        wanted = (f"{one.package} (for {one.needed_by})" for one in results.installed)
        lines.append(f"The lab installed {series(dict.fromkeys(wanted), most=20)}.")
    return [*out_of_budget(results), *lines, *narrowings(results)]


def narrowings(results: Results) -> list[str]:
    """Return the ways in which the run tested less than it seems to have."""
    lines = []
    if results.result == "passed" and conclude(results) == "failed":
        lines.append("An earlier release passed this run. By today's rules it fails.")
    has_ended = results.result != "interrupted" and not results.is_over_budget
    if base_only(results) and not results.is_over_budget:
        lines.append("Only the base side was run: the change was not tested.")
    elif {check.side for check in results.checks} == {"patched"} and has_ended:
        lines.append("Only the patched side was run: nothing was compared with base.")
    if results.change and (edited := results.change.edited_checks):
        lines.append(
            f"The change edits the definition of {series(edited)}, so the sides did not take the same test."
        )
    if unknown := unknown_dependencies(results):
        lines.append(f"No easyconfig provides {series(unknown, 'or')}, so `eb --robot` would stop at that.")
    idle = Counter(n for check in results.checks if check.side != "base" for n in check.idle_instruments)
    lines += (f"`{name}` tested nothing in {plural(count, 'check')}." for name, count in idle.items())
    seen = (fact for check in results.checks if check.side != "base" for fact in check.facts)
    lines += dict.fromkeys(fact.text for fact in seen if fact.kind == BLIND_SPOT)
    if results.shard:
        lines.append(f"This is shard {results.shard} alone, not the whole scenario.")
    if any(build.incremental for build in results.builds):
        lines.append("This is an incremental result, not that of a clean build.")
    return lines


def unknown_dependencies(results: Results) -> list[str]:
    """Return the modules that got a stand-in by their names, although they exist nowhere."""
    seen = (fact for build in results.builds if build.side != "base" for fact in build.facts)
    return list(dict.fromkeys(fact.text for fact in seen if fact.kind == "unknown-dependency"))


def out_of_budget(results: Results) -> list[str]:
    """Return a sentence on what `--budget` left no time for, if anything."""
    if not results.is_over_budget:
        return []
    checks = [check for check in results.checks if check.side != "base"]
    left = sum(has_fact(case, OVER_BUDGET) for check in checks for case in check.cases)
    counts = [
        plural(count, noun) for count, noun in ((len(results.unreached), "check"), (left, "case")) if count
    ]
    has_more = any(has_fact(check, OVER_BUDGET) and has_fact(check, "cut-short") for check in checks)
    what = f"{'at least ' * has_more}{series(counts)}" if counts else "a suite's last cases"
    return [f"The budget left no time for {what}. `lab run --resume` does the rest."]


def partial(results: Results) -> bool:
    """Return whether the run was only a shard, only the base side, or incremental."""
    return bool(results.shard) or base_only(results) or any(build.incremental for build in results.builds)


def tally(items: Iterable[AnyRecord | Case]) -> Counter[str]:
    """Count `items` by outcome, with flaky and missing ones apart from those that passed or were skipped."""
    counts: Counter[str] = Counter()
    for item in items:
        if item.outcome == "skipped" and has_fact(item, OVER_BUDGET):
            counts[OVER_BUDGET] += 1
        elif item.outcome not in ("passed", "skipped", "xfailed"):
            counts["passed" if item.outcome == "xpassed" and not is_failing(item) else item.outcome] += 1
        elif item.verdict == "missing" or (item.verdict == "flaky" and item.outcome != "xfailed"):
            counts[str(item.verdict)] += 1
        else:
            counts["failed" if is_failing(item) else item.outcome] += 1
    return counts


def totals(results: Results) -> list[str]:
    """Return a line such as "5 of 6 checks passed (1 failed)" for the checks, the cases and the builds."""
    records = [pair.record for pair in pairs(results) if pair.counted]
    checks = [record for record in records if isinstance(record, CheckResult)]
    builds = [record for record in records if isinstance(record, BuildResult)]
    cases = [case for check in checks for case in check.cases]
    lines = []
    stopped = {(one.check.name, cell_of(one.check)) for one in results.unfinished}
    if only_built(results):
        lines.append("nothing was tested")
    elif checks or not stopped:
        lines.append(_total(tally(checks), "check") if checks else "no check ran")
    if stopped:
        so_far = unfinished.latest_cases(results)
        among = f", in which {_total(tally(so_far), 'case')} so far" if so_far else ""
        lines.append(f"{plural(len(stopped), 'check')} unfinished{among}")
    if cases:
        lines.append(_total(tally(cases), "case"))
    if builds:
        lines.append(_total(tally(builds), "build"))
    return lines


def expected_to_pass(counts: Counter[str]) -> int:
    return counts.total() - counts["skipped"] - counts["xfailed"]


def _total(counts: Counter[str], noun: str) -> str:
    others = [f"{counts[key]:,} {words}" for key, words in _OTHER_OUTCOMES.items() if counts[key]]
    text = f"{counts['passed']:,} of {plural(expected_to_pass(counts), noun)} passed"
    if counts["xfailed"] and not expected_to_pass(counts):
        text = f"{plural(counts['xfailed'], noun)} failed as expected"
    elif counts["xfailed"]:
        others.append(f"{counts['xfailed']:,} more failed as expected")
    if counts["skipped"]:
        others.append(f"{counts['skipped']:,} more skipped")
    return f"{text} ({', '.join(others)})" if others else text


def timings(results: Results) -> list[str]:
    """Return a line for each cell that was timed."""
    lines = []
    for pair in pairs(results):
        if not (isinstance(check := pair.record, CheckResult) and check.kind == "timing" and pair.counted):
            continue
        # The patched side may be base's reference.
        if isinstance(base := pair.base, CheckResult) and len(base.metrics) > len(check.metrics):
            check = base
        known = {name: value for name, value in check.metrics.items() if isinstance(value, int | float)}
        shape = next((shape for shape in _TIMINGS if known.keys() >= set(re.findall(r"{(\w+)", shape))), None)
        if shape:
            lines.append(
                f"{check.name} on {cell_of(check)}{', base' * (check is base)}: {shape.format_map(known)}"
            )
    return lines


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def times(results: Results) -> list[tuple[str, str]]:
    try:
        start = datetime.fromisoformat(results.started)
    except ValueError:
        return [("Duration", duration(results.seconds))]
    end = start + timedelta(seconds=results.seconds)
    shape = "%Y-%m-%d %H:%M:%S UTC"
    return [("Start", f"{start:{shape}}"), ("End", f"{end:{shape}}"), ("Duration", duration(results.seconds))]


def probed(target: TargetResult) -> str:
    """Describe the CPU that the probe saw, or say why `target` did not run."""
    if (cpu := target.observed) is None:
        return target.skipped or target.error or "did not run"
    vectors = ", ".join(f"{name}-{bits}" for name, bits in lengths(cpu).items())
    pages = f"{cpu.page_size // 1024} KiB pages"
    return ", ".join(filter(None, [cpu.model, vectors, pages, " ".join(cpu.features)]))


def cpus(results: Results) -> list[tuple[str, str]]:
    """Return (label, text) rows that say which targets were emulated, were native, or did not run."""
    groups: dict[str, list[str]] = defaultdict(list)
    errors = (check.reason for check in results.checks if check.outcome == "error")
    reported = {reason.partition("\n")[0] for reason in errors if reason}
    for name, target in results.targets.items():
        if target.skipped:
            groups["Skipped"].append(f"{name} ({target.skipped})")
        elif target.error:
            error = target.error.partition("\n")[0]
            groups["Could not run"].append(name if error in reported else f"{name} ({target.error})")
            reported.add(error)
        elif target.emulated:
            groups[f"Emulated by {target.emulator or 'QEMU'}"].append(name)
        else:
            groups["Native"].append(f"{name} on {target.host}" if target.host else name)
    return [*((heading, ", ".join(names)) for heading, names in groups.items()), *executed.rows(results)]


def instruments(results: Results) -> list[tuple[str, str]]:
    """Return a (label, text) row that says which instruments watched how many of the checks that ran."""
    records = (pair.record for pair in pairs(results) if pair.counted)
    checks = [one for one in records if isinstance(one, CheckResult) and one.outcome != "skipped"]
    counts = Counter(name for check in checks for name in check.instruments)
    parts = [
        name if count == len(checks) else f"{name} ({count:,} of {plural(len(checks), 'check')})"
        for name, count in counts.items()
    ]
    return [("Instruments", ", ".join(parts))] if parts else []


def machine(results: Results) -> str:
    host = results.host
    system = [host.system, host.kernel and f"Linux {host.kernel}", host.arch, host.cpu]
    system += [plural(host.cores, "core") if host.cores else "", host.python and f"Python {host.python}"]
    return " - ".join(filter(None, [host.name, ", ".join(filter(None, system))]))


def provenance(results: Results) -> list[tuple[str, str]]:
    """Return (label, text) rows for the change, sources, images and host."""
    rows = [("Change", line) for line in results.change.summary] if results.change else []
    for source in results.sources:
        pin = f"commit `{source.commit}`" if source.commit else f"sha256 `{source.sha256[:12]}`"
        patches = f", with {series(source.patches)}" if source.patches else ""
        side = f" ({source.side})" if source.side else ""
        rows.append(("Source", f"{source.name}{side}: `{source.origin}`, {pin}{patches}"))
    rows += [("Substitution", line) for line in substitutions(results)]
    if results.images:
        images = (f"{image.name} for {image.arch} `{image.digest[:12]}`" for image in results.images)
        rows.append(("Image", ", ".join(images)))
    if host := machine(results):
        rows.append(("Host", host))
    return rows


def substitutions(results: Results) -> list[str]:
    return [f"{one.wanted}: {one.used}" for one in results.substitutions]


def size_changes(results: Results) -> list[str]:
    """Return a line for each build whose size changed by a hundredth or more."""
    lines = []
    for build in results.builds:
        change = build.size_change or 0
        if (before := (build.size or 0) - change) > 0 and abs(change) >= before / 100:
            lines.append(f"{build.name} on {cell_of(build)}: {change:+,} bytes ({change / before:+.2%})")
    return lines


def new_warnings(results: Results) -> list[str]:
    return list(dict.fromkeys(warning for build in results.builds for warning in build.new_warnings))


def notes(results: Results) -> list[str]:
    """Return the run's notes, then each distinct note of a build or check, with the names that have it."""
    owners: dict[str, list[AnyRecord]] = defaultdict(list)
    for pair in pairs(results):
        for note in pair.record.notes:
            owners[note].append(pair.record)
    lines = list(results.notes)
    if results.substitutions:
        lines.append(
            f"The result holds for the stand-ins: {plural(len(results.substitutions), 'substitution')}."
        )
    for note, records in owners.items():
        names = series(dict.fromkeys(record.name for record in records), most=3)
        where = cell_of(records[0]) if len(records) == 1 else plural(len(records), "cell")
        lines.append(f"{names} ({where}): {note}")
    return lines
