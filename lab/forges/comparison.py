"""The recipe that sets pull requests against their merge base.

A pull request changes a source, or the repository that holds the scenario. In the second case each side has
its own scenario, with its own `change:` applied, since that is what the repository ships at that commit.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from lab.cache import digest
from lab.errors import UsageError, unknown
from lab.forges import pulls
from lab.forges.pulls import FetchedPulls
from lab.forges.trust import check_edits
from lab.recipe import Recipe, Selection, Variant
from lab.resolve import Request, named_source, resolve, select, with_both
from lab.results.model import ChangeInfo
from lab.scenario.load import Loaded, is_here, load, locate
from lab.scenario.model import Change, Patch, Scenario
from lab.sources.checkout import Checkout
from lab.sources.fetch import Fetcher


@dataclass(frozen=True)
class _ChangedPart:
    """What one repository's pull requests change: some of the scenario's sources, or the scenario itself."""

    fetched: FetchedPulls
    sources: dict[str, Path]
    """The sources that it changes, each with its place in the repository."""
    scenario: Path | None = None
    """The scenario's path in the repository, if that is what it changes."""


def resolve_pulls(name: str | Path, request: Request, fetcher: Fetcher) -> Recipe:
    """Return the recipe for the request's pull requests. They may be what adds the scenario `name`."""
    own = load(locate(name)) if is_here(name) else None
    wanted, trusted = pulls.parse(request.pulls), request.trust_pulls
    for one in wanted:
        if one.source and own and one.source not in own.scenario.sources:
            raise UsageError(f"--pr: {unknown('source', one.source, own.scenario.sources)}")
    with fetcher.progress.doing(f"fetch {', '.join(one.address.short for one in wanted)}"):
        fetched = pulls.fetch(wanted, fetcher.inputs.cache, trusted=trusted)

    path = own.path if own else Path(name)
    roles = [_role(one, path, own) for one in fetched] if own else _roles_without_scenario(fetched, str(name))
    holders = [role for role in roles if role.scenario]
    changed = [source for role in roles for source in role.sources] + list(request.sources)
    if len(holders) > 1 or len(set(changed)) < len(changed):
        raise UsageError("--pr: two repositories, or one and --source, stand for the same source or scenario")
    if holders:
        before, after = _scenarios(holders[0], own, trusted, fetcher)
    else:
        assert own
        before = after = _without_change(own)

    sides = [one for one in (before, after) if one]
    table = {**after.targets, **(before.targets if before else {})}
    # A target that the pull request drops is still tested.
    names = dict.fromkeys(row.name for one in reversed(sides) for row in one.scenario.targets)
    selection = select(request, [one.scenario for one in sides], table, Selection(targets=tuple(names)))
    checkouts = tuple(checkout for one in fetched for checkout in (one.base, one.patched))
    fetcher = replace(fetcher, checkouts=checkouts)

    def side(loaded: Loaded, patched: bool) -> Recipe:
        folders = {
            source: (role.fetched.patched if patched else role.fetched.base).folder / part
            for role in roles
            for source, part in role.sources.items()
            if source in loaded.scenario.sources
        }
        return resolve(loaded, Request(sources={**request.sources, **folders}), fetcher)

    new = side(after, patched=True)
    sources, summary = dict(new.variants[-1].sources), tuple[str, ...]()
    for text in request.patches:
        source, file = named_source("--patch", text, after.scenario)
        patch = Patch(file=file if "://" in file else str(Path(file).expanduser()))
        sources[source] = fetcher.patch(source, sources[source], [patch], Path())
        summary += (f"{source} patched with {Path(file).name}",)
    patched = new.variants[-1].model_copy(update={"side": "patched", "sources": sources, "touched": True})
    base = _base(side(before, patched=False).variants[-1] if before else None, patched, after, fetcher)
    if before is None:
        summary += ("the scenario is new, so base has no build or check",)
    records = [
        replace(pull, source=next(iter(role.sources), None)) for role in roles for pull in role.fetched.pulls
    ]
    return new.model_copy(
        update={
            "variants": (base, patched),
            "selection": selection,
            "table": table,
            "seed": sides[0].scenario.seed if request.seed is None else request.seed,
            "change": ChangeInfo(
                summary=summary, pulls=tuple(records), edited_checks=_edited_checks(before, after)
            ),
            "fail_on": request.fail_on,
            "incremental": request.incremental,
            "family": digest(str(path.parent.resolve())),
        }
    )


def _edited_checks(before: Loaded | None, after: Loaded) -> tuple[str, ...]:
    old = {check.name: check for check in before.scenario.checks} if before else {}
    return tuple(check.name for check in after.scenario.checks if old.get(check.name, check) != check)


def _base(variant: Variant | None, patched: Variant, after: Loaded, fetcher: Fetcher) -> Variant:
    if variant is None:
        return Variant(side="base", document={"name": after.scenario.name}, image=patched.image)
    change = after.scenario.change or Change()
    sources = {
        name: with_both(name, source, patched.sources.get(name, source), change, fetcher)
        for name, source in variant.sources.items()
    }
    return variant.model_copy(
        update={"side": "base", "sources": sources, "touched": sources != variant.sources}
    )


def _without_change(loaded: Loaded) -> Loaded:
    """Drop the scenario's `change`, but for `both`, which says where the tests are for any change."""
    both = loaded.scenario.change.both if loaded.scenario.change else ()
    return replace(loaded, scenario=loaded.scenario.model_copy(update={"change": Change(both=both)}))


def _roles_without_scenario(fetched: list[FetchedPulls], name: str) -> list[_ChangedPart]:
    for one in fetched:
        if one.source is None and (place := _scenario_in(one, Path(name), on_disk=False)):
            brought = _load_from(one.patched, place)
            return [
                _ChangedPart(one, {}, place) if it is one else _role(it, Path(name), brought)
                for it in fetched
            ]
    raise UsageError(f"{name}: no such file, here or in the pull request")


def _scenario_in(fetched: FetchedPulls, path: Path, *, on_disk: bool) -> Path | None:
    place = fetched.holds(path)
    if place is None and not on_disk and not path.is_absolute() and ".." not in path.parts:
        place = path
    there = place and any((side.folder / place).is_file() for side in (fetched.base, fetched.patched))
    return place if there else None


def _role(fetched: FetchedPulls, path: Path, own: Loaded) -> _ChangedPart:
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
        return load(file)
    except UsageError as error:
        message = error.message.replace(f"{checkout.folder}/", "")
        raise UsageError(
            f"the scenario is not valid at {checkout.commit[:12]}:\n{message}", hint=error.hint
        ) from None


def _scenarios(
    role: _ChangedPart, own: Loaded | None, trusted: bool, fetcher: Fetcher
) -> tuple[Loaded | None, Loaded]:
    fetched, place = role.fetched, role.scenario
    assert place
    if not (fetched.patched.folder / place).is_file():
        raise UsageError(f"{fetched.pulls[0].url} removes {place}, so there is nothing to run")
    before = _load_from(fetched.base, place) if (fetched.base.folder / place).is_file() else None
    after = _load_from(fetched.patched, place)
    if own and all(own.document != one.document for one in (before, after) if one):
        fetcher.progress.say(f"Using {place} as the pull request and its base have it, not {own.path}")
    if not trusted:
        known = [one for one in (own, before) if one]
        check_edits(after, fetched.patched.folder, known, fetched.repository.root)
    return before, after
