"""The experiment that a missing package suggests: install it, and run again."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import ConfigDict, TypeAdapter

from lab.cache.store import Cache
from lab.results.blame import hints
from lab.results.model import AnyRecord, BuildResult, Case, Installed, Results
from lab.spec.model import RunSpec
from lab.system.digests import digest

_KIND = "installs"
_LIST = TypeAdapter(list[Installed], config=ConfigDict(defer_build=True))


def to_install(results: Results) -> tuple[Installed, ...]:
    """Return the packages for want of which some builds, checks or cases have no verdict, or were skipped."""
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
        is_optional = item.outcome == "skipped" and record.side != "patched"
        for fact in item.facts if item.outcome == "error" or is_optional else ():
            for package in fact.packages:
                if package not in brought or record.side != "patched" or fact.kind == "declared-package":
                    wanted.setdefault(
                        (package, arch),
                        Installed(package=package, arch=arch, needed_by=name, side=record.side),
                    )
    return tuple(one for key, one in wanted.items() if key not in known)


def suggests_package(record: AnyRecord) -> bool:
    return any(fact.packages for item in (record, *record.cases) for fact in item.facts)


def is_install_certain(so_far: Results) -> bool:
    """Return whether a package will be installed, whatever the rest of the run gives.

    What only the patched side wants may yet turn out to be a regression of another check.
    """
    return any(one.side != "patched" for one in to_install(so_far))


def remember_installs(spec: RunSpec, cache: Cache) -> None:
    """Keep what failures had the lab install, so that the next run need not fail first."""
    searched = [one for one in spec.installed if one.package not in map(_bare, spec.scenario.packages)]
    for key, installed in zip(
        _keys(spec), (searched, [o for o in searched if o.side != "patched"]), strict=True
    ):
        if installed and spec.folder:
            with suppress(OSError), cache.locked(f"{_KIND}-{key}"), cache.scratch() as folder:
                (folder / "list.json").write_bytes(_LIST.dump_json(installed))
                cache.store(_KIND, key, folder)


def recall_installs(spec: RunSpec, cache: Cache) -> list[Installed]:
    for key in _keys(spec):
        with suppress(OSError, ValueError), cache.locked(f"{_KIND}-{key}"):
            if entry := cache.find(_KIND, key):
                return _LIST.validate_json((entry / "list.json").read_bytes())
    return []


def _keys(spec: RunSpec) -> tuple[str, str]:
    """Return the key of this very run, and one that lasts while the user edits.

    With a change, the second names base's files. What the working tree once needed would hide a regression.
    """
    base = [source.contents for source in spec.sides[0].sources.values()] if len(spec.sides) > 1 else None
    scenario = spec.scenario
    place = (spec.family, scenario.name, scenario.image, scenario.build_mode)
    return digest(place, spec.digest), digest(place, base)


def _bare(package: str) -> str:
    return package.partition(" [")[0]


def refuted(results: Results) -> tuple[str, ...]:
    """Return what the run's logs suggested of failures that are the software's, so that a replay agrees."""
    return tuple(dict.fromkeys(text for _, item in _items(results) for text in hints(item)))


def _items(results: Results) -> Iterator[tuple[AnyRecord, AnyRecord | Case]]:
    for record in results.records:
        yield from ((record, item) for item in (record, *record.cases) if item.facts)
