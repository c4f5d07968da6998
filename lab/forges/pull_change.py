"""Turn pull requests into a change: what each one stands for in the scenario, before and after.

A pull request changes a source, or the repository that holds the scenario. In the second case each side has
its own scenario, with its own `change:` applied, since that is what the repository ships at that commit.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import UsageError, unknown
from lab.forges import pulls
from lab.forges.pulls import FetchedPulls
from lab.forges.trust import check_edits
from lab.results.progress import Progress
from lab.scenario.load import Loaded, load
from lab.scenario.model import Change, Scenario
from lab.sources.checkout import Checkout
from lab.spec.pull_change import PullChange, Revision
from lab.spec.request import Request


@dataclass(frozen=True)
class _ChangedPart:
    """What one repository's pull requests change: some of the scenario's sources, or the scenario itself."""

    fetched: FetchedPulls
    sources: dict[str, Path]
    """The sources that it changes, each with its place in the repository."""
    scenario: Path | None = None
    """The scenario's path in the repository, if that is what it changes."""


def pull_change(
    path: Path, own: Loaded | None, request: Request, cache: Cache, progress: Progress
) -> PullChange:
    """Fetch the requested pull requests. `own` is the scenario at `path`, unless only they have it."""
    wanted, trusted = pulls.parse(request.pulls), request.trust_pulls
    for one in wanted:
        if one.source and own and one.source not in own.scenario.sources:
            raise UsageError(f"--pr: {unknown('source', one.source, own.scenario.sources)}")
    with progress.doing(f"fetch {', '.join(one.address.short for one in wanted)}"):
        fetched = pulls.fetch(wanted, cache, trusted=trusted)

    roles = (
        [_changed_part(one, path, own) for one in fetched]
        if own
        else _parts_without_scenario(fetched, str(path))
    )
    holders = [role for role in roles if role.scenario]
    changed = [source for role in roles for source in role.sources] + list(request.sources)
    if len(holders) > 1 or len(set(changed)) < len(changed):
        raise UsageError("--pr: two repositories, or one and --source, stand for the same source or scenario")
    if holders:
        before, after = _scenarios(holders[0], own, trusted, progress)
    else:
        assert own
        before = after = _without_change(own)

    def revision(loaded: Loaded, patched: bool) -> Revision:
        folders = {
            source: (role.fetched.patched if patched else role.fetched.base).folder / part
            for role in roles
            for source, part in role.sources.items()
            if source in loaded.scenario.sources
        }
        return Revision(loaded=loaded, sources=folders)

    return PullChange(
        base=revision(before, patched=False) if before else None,
        patched=revision(after, patched=True),
        pulls=tuple(
            replace(pull, source=next(iter(r.sources), None)) for r in roles for pull in r.fetched.pulls
        ),
        checkouts=tuple(checkout for one in fetched for checkout in (one.base, one.patched)),
        folder=path.parent,
    )


def _without_change(loaded: Loaded) -> Loaded:
    """Drop the scenario's `change`, but for `both`, which says where the tests are for any change."""
    both = loaded.scenario.change.both if loaded.scenario.change else ()
    return replace(loaded, scenario=loaded.scenario.model_copy(update={"change": Change(both=both)}))


def _parts_without_scenario(fetched: list[FetchedPulls], name: str) -> list[_ChangedPart]:
    for one in fetched:
        if one.source is None and (place := _scenario_in(one, Path(name), on_disk=False)):
            brought = _load_from(one.patched, place)
            return [
                _ChangedPart(one, {}, place) if it is one else _changed_part(it, Path(name), brought)
                for it in fetched
            ]
    raise UsageError(f"{name}: no such file, here or in the pull request")


def _scenario_in(fetched: FetchedPulls, path: Path, *, on_disk: bool) -> Path | None:
    place = fetched.holds(path)
    if place is None and not on_disk and not path.is_absolute() and ".." not in path.parts:
        place = path
    there = place and any((side.folder / place).is_file() for side in (fetched.base, fetched.patched))
    return place if there else None


def _changed_part(fetched: FetchedPulls, path: Path, own: Loaded) -> _ChangedPart:
    sources, whole = own.scenario.sources, Path()
    local = {
        name: part
        for name, source in sources.items()
        if source.path is not None
        and (part := fetched.holds(own.path.parent / Path(source.path).expanduser()))
    }
    if fetched.source:
        if fetched.source not in sources:
            raise UsageError(f"--pr: {unknown('source', fetched.source, sources)}")
        return _ChangedPart(fetched, {fetched.source: local.get(fetched.source, whole)})

    by_address = [
        name
        for name, source in sources.items()
        if any(fetched.repository.is_at(place.git or place.url or "") for place in source.places)
    ]
    if not by_address:
        if place := _scenario_in(fetched, path, on_disk=path.exists()):
            return _ChangedPart(fetched, {}, place)
        if tracked := {name: part for name, part in local.items() if (fetched.base.folder / part).exists()}:
            return _ChangedPart(fetched, tracked)
        # A copy of a scenario, outside any clone of the repository that it comes from.
        if place := _scenario_in(fetched, path, on_disk=False):
            return _ChangedPart(fetched, {}, place)
    candidates = by_address or _likely_sources(own.scenario, fetched.repository.path.rpartition("/")[2])
    if len(candidates) != 1:
        url = fetched.pulls[0].url
        choices = " or ".join(f"--pr {name}={url}" for name in candidates)
        raise UsageError(
            f"--pr: can't tell what {url} changes",
            hint=f"Say which source: {choices}"
            if choices
            else "The scenario has no source, and is not in it.",
        )
    return _ChangedPart(fetched, {candidates[0]: whole})


def _likely_sources(scenario: Scenario, repository: str) -> list[str]:
    alike = [name for name in scenario.sources if name.lower() == repository.lower()]
    # Folders beside an upstream source are the scenario's own probes.
    upstream = [name for name, source in scenario.sources.items() if source.path is None]
    return alike or upstream or list(scenario.sources)


def _load_from(checkout: Checkout, place: Path) -> Loaded:
    file = checkout.folder / place
    if not file.resolve().is_relative_to(checkout.folder):
        raise UsageError(f"at {checkout.commit[:12]}, {place} is a link that leads out of the repository")
    try:
        return load(file, within=checkout.folder)
    except UsageError as error:
        message = error.message.replace(f"{checkout.folder}/", "")
        raise UsageError(
            f"the scenario is not valid at {checkout.commit[:12]}:\n{message}", hint=error.hint
        ) from None


def _scenarios(
    role: _ChangedPart, own: Loaded | None, trusted: bool, progress: Progress
) -> tuple[Loaded | None, Loaded]:
    fetched, place = role.fetched, role.scenario
    assert place
    if not (fetched.patched.folder / place).is_file():
        raise UsageError(f"{fetched.pulls[0].url} removes {place}, so there is nothing to run")
    before = _load_from(fetched.base, place) if (fetched.base.folder / place).is_file() else None
    after = _load_from(fetched.patched, place)
    if own and all(own.document != one.document for one in (before, after) if one):
        progress.say(f"Using {place} as the pull request and its base have it, not {own.path}")
    if not trusted:
        known = [one for one in (own, before) if one]
        check_edits(after, fetched.patched.folder, known, fetched.repository.root)
    return before, after
