"""`--base`: what the working tree did since it left a revision, as a change for the resolver."""

from dataclasses import replace
from pathlib import Path

from lab.errors import UsageError
from lab.projects.kind import Services, Trees
from lab.projects.registry import Named
from lab.projects.written import Written
from lab.scenario.load import Loaded
from lab.scenario.model import Scenario
from lab.sources.revision import absent_submodules, check_out, merge_base, top_of
from lab.spec.pull_change import PullChange, Revision


def base_change(subject: Loaded | Named, ref: str, services: Services) -> PullChange:
    """Return both sides. A project gets each side's own scenario, and a written scenario serves for both."""
    if isinstance(subject, Named) and isinstance(subject.kind, Written):
        subject = subject.load(services)
    if isinstance(subject, Named):
        folder, places = subject.project.folder, {"": subject.project.folder.resolve()}
    else:
        folder, places = subject.path.parent, _local_sources(subject, services)
    tops = {top for place in places.values() if (top := top_of(place if place.is_dir() else place.parent))}
    if len(tops) != 1:
        where = str(folder.resolve()) if isinstance(subject, Named) else "the scenario's `path` sources"
        raise UsageError(
            f"--base: {'several git repositories hold' if tops else 'no git repository holds'} {where}",
            hint="Give the change with --patch instead.",
        )
    (top,) = tops
    is_a_source = isinstance(subject, Named) or top in places.values()
    checkout = check_out(top, merge_base(top, ref), services.fetcher.inputs.cache, is_a_source=is_a_source)
    then = {n: checkout.folder / p.relative_to(top) for n, p in places.items() if p.is_relative_to(top)}
    then = {name: place for name, place in then.items() if place.exists()}
    if not then:
        raise UsageError(
            f"--base: the merge base with {ref} has none of {', '.join(map(str, places.values()))}"
        )
    if isinstance(subject, Named):
        trees = Trees(then[""], places[""], (checkout,), absent_submodules(top, checkout.commit))
        before, after = subject.sides(trees, services)
        base = Revision(loaded=before, sources={}) if before else None
    else:
        after = _without_change(subject)
        base = Revision(loaded=after, sources=then)
    return PullChange(
        base=base,
        patched=Revision(loaded=after, sources={}),
        pulls=(),
        checkouts=(checkout,),
        folder=folder,
        summary=(f"the working tree against {checkout.commit[:12]}, its merge base with {ref}",),
    )


def _local_sources(loaded: Loaded, services: Services) -> dict[str, Path]:
    written = ((name, source.places[0].path) for name, source in loaded.scenario.sources.items())
    places = {name: loaded.path.parent / Path(path).expanduser() for name, path in written if path}
    return {
        name: path.resolve() for name, path in {**places, **services.asked.sources}.items() if path.exists()
    }


def _without_change(loaded: Loaded) -> Loaded:
    """Return `loaded` with only `both` left of its change, since that holds for any change."""
    change = loaded.scenario.change
    document = loaded.document | {"change": {"both": list(change.both)}} if change else loaded.document
    return replace(loaded, document=document, scenario=Scenario.model_validate(document))
