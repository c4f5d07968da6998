"""`--patch` on a project's folder, where the patch may alter the scenario itself."""

from dataclasses import replace
from pathlib import Path

from lab.projects.folder import Folder
from lab.projects.kind import SCENARIO_FILE, Services, Trees
from lab.projects.registry import Named
from lab.scenario.load import Loaded
from lab.sources import trees
from lab.sources.checkout import Checkout
from lab.sources.patch import DoesNotApply
from lab.sources.pinned import NOT_FETCHED
from lab.spec.pull_change import PullChange, Revision
from lab.spec.request import Request
from lab.spec.resolve import requested_patches


def patch_change(named: Named, request: Request, services: Services) -> Loaded | PullChange:
    """Return the project's scenario, or that of each side if the patches make them differ."""
    plain, fetcher, folder = named.load(services), services.fetcher, named.project.folder
    if not request.patches or request.sources or not isinstance(named.kind, Folder):
        return plain
    ((name, patches),) = requested_patches(plain.scenario, request).items()
    try:
        source = fetcher.patch(name, fetcher.pin(name, plain.scenario.sources[name], folder), patches, Path())
    except DoesNotApply:
        return plain  # The resolver knows what to make of that.
    if NOT_FETCHED in source.files:
        return plain
    tree = (trees.layer(name, source, fetcher.inputs) / name).resolve()
    patched = Checkout(folder=tree, url=source.origin, commit="", published=False, source=source)
    before, after = named.sides(Trees(folder, tree / named.project.within, (patched,)), services)
    assert before
    if before.document == after.document:
        return before
    # The resolver applies the patches to the folder itself, so that the run records them.
    after = replace(after, path=folder / SCENARIO_FILE)
    return PullChange(
        base=Revision(loaded=before, sources={}),
        patched=Revision(loaded=after, sources={}),
        pulls=(),
        checkouts=(),
        folder=folder,
    )
