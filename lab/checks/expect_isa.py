"""`expect_isa`: require that a check executes instructions of the named CPU features."""

from collections import Counter

from lab.checks.machinecode import isa
from lab.checks.machinecode.record import Record
from lab.results.finding import Finding
from lab.results.model import Metrics
from lab.targets.architectures import VECTOR_LENGTHS


def unknown_feature(wanted: tuple[str, ...], arch: str) -> Finding | None:
    for name in (name for name in wanted if name not in isa.feature_names(arch)):
        reason = f"expect_isa can't see `{name}` on {arch}; narrow the check with `only`"
        return Finding(outcome="error", reason=reason)
    if any(name.startswith("avx512") for name in wanted):
        return Finding(outcome="error", reason="expect_isa can't see AVX-512, which QEMU lacks")
    return None


def judge(wanted: tuple[str, ...], record: Record) -> Finding:
    """Pass if the software, not its C library, executed at least one instruction of each feature."""
    sites = {name: [site for site in record.sites.values() if name in site.features] for name in wanted}
    own = {name: [site for site in sites[name] if site.owner == "software"] for name in wanted}
    metrics: Metrics = {}
    for name in wanted:
        places = Counter(map(record.place_of, own[name]))
        metrics[f"{name}_instructions"] = places.total()
        if places:
            metrics[f"{name}_in"] = [place for place, _ in places.most_common(5)]
    absent = [name for name in wanted if not own[name]]
    if absent and not record.is_whole:
        return Finding(outcome="error", reason="expect_isa: a part of the emulator's record was lost")
    if missing := [name for name in absent if all(site.owner == "system" for site in sites[name])]:
        reason = f"executed no {' and no '.join(missing)} instruction"
        if not record.cases:
            reason += f": it started no {record.arch} program"
        elif any(sites[name] for name in missing):
            reason += " outside the C library"
        return Finding(outcome="failed", reason=reason, excerpt=reason, metrics=metrics)
    if absent:
        reason = (
            f"expect_isa can't tell a stripped static program's {', '.join(absent)} from its C library's; "
            "keep its symbols"
        )
        return Finding(outcome="error", reason=reason, metrics=metrics)
    lengths = (name for name in VECTOR_LENGTHS if name.lower() in own)
    only_asked = (name for name in lengths if all(site.only_asks for site in own[name.lower()]))
    notes = tuple(f"Its only use of {name} was to ask for the vector length." for name in only_asked)
    return Finding(outcome="passed", metrics=metrics, notes=notes)
