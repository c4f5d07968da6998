"""The experiment that a missing package suggests: install it, and run again."""

from collections.abc import Iterator

from lab.results.blame import hints
from lab.results.model import AnyRecord, BuildResult, Case, Installed, Results


def to_install(results: Results) -> tuple[Installed, ...]:
    """Return the packages for want of which some builds, checks or cases have no verdict."""
    known = {(one.package, one.arch) for one in results.installed}
    wanted: dict[tuple[str, str], Installed] = {}
    # To install what only the change needs, and does not declare, would hide that it broke something.
    brought = {
        package
        for record, item in _items(results)
        if item.outcome == "failed"
        for fact in item.facts
        for package in fact.packages
    }
    for record, item in _items(results):
        arch = record.arch if isinstance(record, BuildResult) else results.targets[record.target].arch
        name = f"{record.name}: {item.name}" if isinstance(item, Case) else record.name
        for fact in item.facts if item.outcome == "error" else ():
            for package in fact.packages:
                if package not in brought or record.side != "patched" or fact.kind == "declared-package":
                    wanted.setdefault((package, arch), Installed(package=package, arch=arch, needed_by=name))
    return tuple(one for key, one in wanted.items() if key not in known)


def refuted(results: Results) -> tuple[str, ...]:
    """Return what the run's logs suggested of failures that are the software's, so that a replay agrees."""
    return tuple(dict.fromkeys(text for _, item in _items(results) for text in hints(item)))


def _items(results: Results) -> Iterator[tuple[AnyRecord, AnyRecord | Case]]:
    for record in results.records:
        yield from ((record, item) for item in (record, *record.cases) if item.facts)
