"""The resolver: from a scenario or pull requests, and a `Request`, to a `RunSpec`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from lab.checks.instruments import COVERAGE, NONE
from lab.errors import UsageError, unknown
from lab.images.definition import load_definition
from lab.images.emulators import wants_backport
from lab.images.pin import pin
from lab.results.model import ChangeInfo
from lab.results.patterns import series
from lab.scenario.load import Loaded
from lab.scenario.model import Change, Scenario
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.sources.model import Patch, Source
from lab.sources.patch import DoesNotApply
from lab.sources.pinned import NOT_FETCHED, Pinned
from lab.spec.model import RunSpec, Selection, SideSpec
from lab.spec.pull_change import PullChange, Revision
from lab.spec.request import Request, select, with_additions
from lab.system.digests import digest


def resolve(subject: Loaded | PullChange, request: Request, fetcher: Fetcher) -> RunSpec:
    """Return the spec for a scenario or for pull requests. It checks `request` before it fetches."""
    add = partial(with_additions, request=request)
    subject = add(subject) if isinstance(subject, Loaded) else subject.map(add)
    if isinstance(subject, Loaded):
        scenarios, folder = [subject], subject.path.parent
    else:
        scenarios, folder = [one.loaded for one in (subject.base, subject.patched) if one], subject.folder
    table = {name: row for one in reversed(scenarios) for name, row in one.targets.items()}
    # A target that a pull request drops is still tested.
    names = dict.fromkeys(row.name for one in reversed(scenarios) for row in one.scenario.targets)
    covered = isinstance(subject, PullChange) and NONE not in scenarios[0].scenario.instrument
    default = Selection(targets=tuple(names), instruments=(COVERAGE,) if covered else ())
    selection = select(request, [one.scenario for one in scenarios], table, default)
    if isinstance(subject, Loaded):
        sides, change = _pin_scenario(subject, request, fetcher)
    else:
        sides, change = _pin_pulls(subject, request, replace(fetcher, checkouts=subject.checkouts))
    family, origin = digest(str(folder.resolve())), scenarios[0].origin
    parent_family = digest(str(origin.parent.resolve())) if origin else family
    return RunSpec(
        sides=sides,
        selection=selection,
        table=table,
        seed=scenarios[0].scenario.seed if request.seed is None else request.seed,
        change=change,
        fail_on=request.fail_on,
        incremental=request.incremental,
        uses_backport=wants_backport(),
        family=family,
        parent_family="" if parent_family == family else parent_family,
        folder=folder.resolve(),
    )


def _pin_scenario(
    loaded: Loaded, request: Request, fetcher: Fetcher
) -> tuple[tuple[SideSpec, ...], ChangeInfo | None]:
    scenario, folder = loaded.scenario, loaded.path.parent
    change, change_folder = _change(scenario, request), Path() if request.patches else folder
    if request.side and change is None:
        raise UsageError(
            "--side: there is no change, so there are no sides", hint="Add --patch or `change:`."
        )
    sources = _with_checkouts(scenario, request)
    image = pin(load_definition(scenario.image, folder), fetcher.inputs, offline=fetcher.dry)
    fetcher = replace(fetcher, suite=image.suite or fetcher.suite)
    # With `path: .` the scenario is among the sources, and each edit of it would have them built again.
    own = folder.resolve() / loaded.path.name
    patches = [(patch, folder) for source in sources.values() for patch in source.patches]
    patches += [
        (patch, change_folder) for group in (change.patches.values() if change else ()) for patch in group
    ]
    if own.name not in str(loaded.document) and not any(fetcher.mentions(*one, own.name) for one in patches):
        fetcher = replace(fetcher, left_out=own)
    pinned = {name: fetcher.pin(name, source, folder) for name, source in sources.items()}
    plain = SideSpec(document=loaded.document, image=image, sources=pinned, recipe=loaded.recipe)
    if change is None:
        return (plain,), None
    try:
        sides = _sides(plain, change, sources, (folder, change_folder), fetcher)
    except DoesNotApply as error:
        if request.side != "base":
            raise
        # With no patched side stored, a replay can't take base for it.
        return (plain.model_copy(update={"side": "base"}),), ChangeInfo(
            summary=(f"left out, since {error.message}",)
        )
    return sides, ChangeInfo(summary=tuple(_summary(change, sides[-1])))


def _pin_pulls(
    pulls: PullChange, request: Request, fetcher: Fetcher
) -> tuple[tuple[SideSpec, ...], ChangeInfo]:
    def pin_revision(revision: Revision) -> SideSpec:
        sources = {**request.sources, **revision.sources}
        return _pin_scenario(revision.loaded, Request(sources=sources), fetcher)[0][-1]

    scenario, patched = pulls.patched.loaded.scenario, pin_revision(pulls.patched)
    extra, after = Change(patches=requested_patches(scenario, request)), dict(patched.sources)
    for name, patches in extra.patches.items():
        after[name] = fetcher.patch(name, after[name], patches, Path())
    patched = patched.model_copy(update={"side": "patched", "sources": after, "touched": True})
    info = ChangeInfo(summary=(*pulls.summary, *_summary(extra, patched)), pulls=pulls.pulls)
    if pulls.base is None:
        base = SideSpec(side="base", document={"name": scenario.name}, image=patched.image)
        return (base, patched), replace(
            info, summary=(*info.summary, "the scenario is new, so base has no build or check")
        )
    old = {check.name: check for check in pulls.base.loaded.scenario.checks}
    edited = tuple(check.name for check in scenario.checks if old.get(check.name, check) != check)
    base = _as_base(pin_revision(pulls.base), after, scenario.change or Change(), fetcher)
    base = base.model_copy(update={"sources": _with_tags(base.sources, after)})
    summary = (*info.summary, *_untracked(base, patched))
    return (base, patched), replace(info, summary=summary, edited_checks=edited)


def _with_tags(before: Mapping[str, Pinned], after: Mapping[str, Pinned]) -> dict[str, Pinned]:
    """Give base the patched side's version, so that the two differ only by the change."""
    versions = {
        name: {"tag": one.tag, "commits_since_tag": one.commits_since_tag} for name, one in after.items()
    }
    return {name: one.model_copy(update=versions.get(name)) for name, one in before.items()}


def _untracked(base: SideSpec, patched: SideSpec) -> Iterator[str]:
    """Yield a line for each source whose untracked files are a part of the change."""
    for name, source in patched.sources.items():
        on_base = set(base.sources[name].untracked if name in base.sources else ())
        if files := [file for file in source.untracked if file not in on_base]:
            where = f" in {name}" if len(patched.sources) > 1 else ""
            yield f"with the untracked {'files' if files[1:] else 'file'} {series(files, most=20)}{where}"


def _named_source(option: str, text: str, scenario: Scenario) -> tuple[str, str]:
    """Split `[SOURCE=]VALUE`. The name may be left out where only one source can be meant."""
    name, equals, value = text.partition("=")
    if equals and name in scenario.sources:
        return name, value
    if equals and re.fullmatch(r"[\w.+-]+", name) and not Path(text).exists():
        raise UsageError(f"{option}: {unknown('source', name, scenario.sources)}")
    # Folders beside an upstream source are the scenario's own probes.
    software = {name: source for name, source in scenario.own_sources.items() if not source.auxiliary}
    candidates = [name for name, source in software.items() if source.path is None] or list(software)
    if not candidates:
        raise UsageError(f"{option}: the scenario has no source to change; add one under `sources`")
    if len(candidates) > 1:
        raise UsageError(
            f"{option}: say which source it changes: {' or '.join(f'{n}={text}' for n in candidates)}"
        )
    return candidates[0], text


def requested_patches(scenario: Scenario, request: Request) -> dict[str, tuple[Patch, ...]]:
    """Return the patches of `--patch`, by the source that each is for."""
    patches: dict[str, tuple[Patch, ...]] = {}
    for text in request.patches:
        name, file = _named_source("--patch", text, scenario)
        if "://" not in file and file != "-" and not Path(file).expanduser().exists():
            raise UsageError(f"--patch: there is no file `{file}`")
        patch = Patch(file=file if "://" in file else str(Path(file).expanduser()))
        patches[name] = (*patches.get(name, ()), patch)
    return patches


def _change(scenario: Scenario, request: Request) -> Change | None:
    change = scenario.change or Change()
    if request.patches:
        # `both` says where the project keeps its tests, which holds for any patch.
        change = Change(patches=requested_patches(scenario, request), both=change.both)
    return change if change.patches or change.env or change.sources else None


def _with_checkouts(scenario: Scenario, request: Request) -> dict[str, Source]:
    sources = dict(scenario.sources)
    for name, path in request.sources.items():
        if name not in sources:
            raise UsageError(f"--source: {unknown('source', name, sources)}")
        if not path.exists():
            raise UsageError(f"--source: there is no `{path}`")
        # The user may name the project's own folder, and not the repository that it lies in.
        if (own := sources[name].folder) and not (path / own).is_dir() and path.resolve().match(own):
            path = path.resolve().parents[len(Path(own).parts) - 1]
        kept = {key: getattr(sources[name], key) for key in ("patches", "checkout", "folder")}
        sources[name] = Source(path=str(path.absolute()), **kept)
    return sources


def _sides(
    plain: SideSpec,
    change: Change,
    sources: Mapping[str, Source],
    folders: tuple[Path, Path],
    fetcher: Fetcher,
) -> tuple[SideSpec, SideSpec]:
    folder, change_folder = folders
    after = dict(plain.sources)
    for name, source in change.sources.items():
        # The scenario's own patches are for both sides, so the other revision gets them too.
        other = source.model_copy(update={"patches": (*sources[name].patches, *source.patches)})
        after[name] = fetcher.pin(name, other, folder)
    for name, patches in change.patches.items():
        after[name] = fetcher.patch(name, after[name], patches, change_folder)
    patched = plain.model_copy(
        update={"side": "patched", "sources": after, "env": change.env, "touched": True}
    )
    return _as_base(plain, after, change, fetcher), patched


def _as_base(plain: SideSpec, after: Mapping[str, Pinned], change: Change, fetcher: Fetcher) -> SideSpec:
    """Return the base side: `plain`, with the files of `after` that the change gives to both sides."""
    before = {
        name: with_both(name, one, after.get(name, one), change, fetcher)
        for name, one in plain.sources.items()
    }
    return plain.model_copy(update={"side": "base", "sources": before, "touched": before != plain.sources})


def with_both(name: str, base: Pinned, patched: Pinned, change: Change, fetcher: Fetcher) -> Pinned:
    """Return the source `base`, with the files of `patched` that `change` gives to both sides."""
    if not change.both or base.contents == patched.contents or NOT_FETCHED in base.files + patched.files:
        return base
    globs = [glob.removeprefix("./").rstrip("/") for glob in change.both]
    # `**/` also stands for no folder at all, and a folder for all that is in it.
    globs += [glob.replace("**/", "") for glob in globs]
    globs += [f"{glob}/*" for glob in globs]

    def wanted(file: str) -> bool:
        return any(fnmatchcase(file, glob) or fnmatchcase(f"{name}/{file}", glob) for glob in globs)

    return trees.with_files_of(name, base, patched, wanted, fetcher.inputs)


def _summary(change: Change, patched: SideSpec) -> Iterator[str]:
    for name in change.sources:
        source = patched.sources[name]
        yield f"{name} from {source.origin}" + (f" ({source.commit[:12]})" if source.commit else "")
    for name, patches in change.patches.items():
        files = ("standard input" if patch.file == "-" else Path(patch.file).name for patch in patches)
        yield from (f"{name} patched with {file}" for file in files)
    yield from (f"{name} unset" if value is None else f"{name}={value}" for name, value in change.env.items())
