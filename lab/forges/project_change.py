"""Pull requests to a project that has no scenario, as a change. Each side gets its own scenario."""

from dataclasses import replace
from pathlib import Path

from lab.errors import UsageError
from lab.forges import pulls
from lab.forges.trust import check_edits
from lab.projects.kind import Services, Trees
from lab.projects.registry import Named, title
from lab.scenario.load import Loaded
from lab.spec.pull_change import PullChange, Revision
from lab.spec.request import Request


def project_change(named: Named, request: Request, services: Services) -> PullChange:
    """Fetch the requested pull requests, which must all be to one repository."""
    wanted, fetcher = pulls.parse(request.pulls), services.fetcher
    if len({one.address.repository for one in wanted}) > 1:
        raise UsageError(
            "--pr: pull requests to several repositories need a scenario", hint="See `lab init`."
        )
    with fetcher.progress.doing(f"fetch {', '.join(one.address.short for one in wanted)}"):
        (fetched,) = pulls.fetch(wanted, fetcher.inputs.cache, trusted=request.trust_pulls)
    project, part = named.project, Path()
    if not project.names:
        named = replace(named, project=replace(project, title=title(Path(fetched.repository.path).name)))
    elif Path(project.names[0]).is_dir():
        part = fetched.holds(project.folder) or part
    within = "" if part == Path() else str(part)
    # Both sides come with their submodules.
    named = replace(named, project=replace(named.project, within=within, submodules={}))

    def guard(edited: Loaded, trusted: Loaded | None) -> None:
        if not request.trust_pulls:
            check_edits(edited, fetched.patched.folder, [trusted] if trusted else [], fetched.repository.root)

    trees = Trees(fetched.base.folder / part, fetched.patched.folder / part, (fetched.base, fetched.patched))
    before, after = named.sides(trees, services, guard)
    guard(after, before)
    return PullChange(
        base=Revision(loaded=before, sources={}) if before else None,
        patched=Revision(loaded=after, sources={}),
        pulls=fetched.pulls,
        checkouts=(fetched.base, fetched.patched),
        folder=project.folder,
    )
