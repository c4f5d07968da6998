"""One bisection from start to end: choose the failure and the search, search, and say what was found."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from lab.bisect.cached_builds import inherit_objects
from lab.bisect.failure import choose
from lab.bisect.model import Bisection, Inconclusive, Question
from lab.bisect.search import Search
from lab.bisect.searches import SEARCHES
from lab.bisect.searches.commits import Commits
from lab.bisect.start import Answer, Start
from lab.bisect.steps import STEPS, NotReproduced, Steps
from lab.bisect.trials import Unsteady
from lab.config.places import cache_root
from lab.errors import Interrupted, LabError, UsageError, unknown
from lab.execute.session import Session
from lab.results.folder import RESULTS, Run
from lab.runs import folders
from lab.spec.model import RunSpec
from lab.spec.request import Request, select
from lab.system.digests import digest
from lab.system.file_systems import explain

BISECTION = "bisect.json"
_MOST_SEARCHES = 4
_LINES_OF_EXCERPT = 6


def bisect(
    original: Run,
    spec: RunSpec,
    request: Request,
    question: Question,
    session: Session,
    out: Path | None,
    command: Sequence[str],
) -> Bisection:
    """Search for the cause of a failure in `original`, whose spec is `spec`. Raises only UsageError."""
    start = _start(original, spec, request, question, session)
    over = question.over or _fitting(start)
    results = original.results
    name = digest(results.scenario.digest, results.started, results.seconds, over, str(start.failure))
    folder = out or _own_folder(f"{results.scenario.name}-{over}-{digest(name, question)[:8]}")
    _check_folder(folder)
    search = SEARCHES[over](start)
    folder.mkdir(parents=True, exist_ok=True)
    begun = Bisection(over=over, result="interrupted", folder=folder.absolute())

    def so_far() -> Bisection:
        return replace(begun, steps=len(steps.summary), builds=steps.builds, tried=steps.summary)

    steps = Steps(
        session,
        start.failure,
        begun.folder,
        name,
        any_failure=question.any_failure,
        figures_vary=search.figures_vary,
        command=command,
        on_step=lambda: _write(so_far()),
    )
    with folders.held(folder):
        for stale in folder.glob("smallest*.patch"):
            stale.unlink()
        _write(begun)
        session.progress.say(f"Searching the {over} for what breaks {start.failure}")
        try:
            inherit_objects(start, name)
            answer = _answer(search, steps)
            ended = _found(answer, start, steps, so_far())
        except Inconclusive as why:
            lines = (
                f"Inconclusive: the search over {over} can't tell what breaks {start.failure}.",
                *why.lines,
            )
            ended = replace(so_far(), result="inconclusive", range=why.range, summary=lines)
        except (LabError, OSError) as error:
            lines = (
                f"The lab could not finish the search: {explain(error)}",
                "The same command goes on with it.",
            )
            ended = replace(so_far(), result="error", summary=lines)
        except (Interrupted, KeyboardInterrupt):
            ended = replace(so_far(), summary=("Interrupted. The same command goes on from here.",))
        _write(ended)
    return ended


def _start(original: Run, spec: RunSpec, request: Request, question: Question, session: Session) -> Start:
    if question.over is not None and question.over not in SEARCHES:
        raise UsageError(f"--over: {unknown('search', question.over, SEARCHES)}")
    if session.options.hosts:
        raise UsageError("a bisection runs on this machine; leave out `hosts`")
    for name in request.sources.keys() - spec.sides[-1].sources.keys():
        raise UsageError(f"--source: {unknown('source', name, spec.sides[-1].sources)}")
    selection = select(request, [side.scenario for side in spec.sides], spec.table, spec.selection)
    failure = choose(original.results, spec.model_copy(update={"selection": selection}), request)
    if home := folders.scenario_folder(original, spec, session.cache):
        # The steps then find the objects that the run itself compiled.
        spec = spec.model_copy(update={"folder": home, "family": digest(str(home))})
    return Start(
        results=original.results,
        spec=spec,
        failure=failure,
        question=question,
        checkouts=request.sources,
        session=session,
    )


def _fitting(start: Start) -> str:
    for over, search in SEARCHES.items():
        if search.fits(start):
            return over
    if start.question.good:
        return Commits.key  # A ref can look like anything.
    raise UsageError(
        f"the run has nothing that passes to set against {start.failure}",
        hint="Name what passes with --good: a commit, flags (--good=-O0), a compiler or a wheel's version.",
    )


def _own_folder(name: str) -> Path:
    """Return a bisection's folder in the cache. One that was stored among the runs goes on there."""
    stored = cache_root() / "runs" / f"bisect-{name}"
    return stored if stored.exists() else cache_root() / "bisections" / name


def _check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out: {folder} is a file; name a folder")
    taken = [path.name for pattern in (STEPS, RESULTS, "smallest*.patch") for path in folder.glob(pattern)]
    if taken and not (folder / BISECTION).exists():
        raise UsageError(f"--out: {folder} is no bisection's folder, and has `{taken[0]}`; choose another")


def _answer(search: Search, steps: Steps) -> Answer:
    """Search until a proof holds. What has been tried is not tried again."""
    for _ in range(_MOST_SEARCHES):
        try:
            return search.find(steps)
        except Unsteady:
            search.start.session.progress.say(f"It is flaky: a pass now takes {steps.trials.tries} tries")
        except NotReproduced:
            if search.start.whole_check or not search.start.failure.case:
                raise
            search.start.session.progress.say("The case does not fail by itself, so the others will run too")
            search = type(search)(replace(search.start, whole_check=True))
    raise Inconclusive(
        "It is flaky, and no culprit held up when it was tried again.",
        "Give the check a `repeat`, so that it fails more often, and run it again.",
    )


def _found(answer: Answer, start: Start, steps: Steps, so_far: Bisection) -> Bisection:
    run = steps.run_of(answer.failing)
    assert answer.failing.spec
    folders.keep_spec(answer.failing.spec, run.folder, start.session.inputs)
    for name, text in answer.patches.items():
        (so_far.folder / name).write_bytes(text)
    return replace(
        so_far,
        result="found",
        culprits=answer.culprits,
        summary=tuple(_report(answer, start, steps, so_far.folder)),
        smallest=str(run.folder.relative_to(so_far.folder)),
        patches=tuple(answer.patches),
    )


def _report(answer: Answer, start: Start, steps: Steps, folder: Path) -> Iterator[str]:
    """Yield a few lines for an upstream report."""
    run, seen = steps.run_of(answer.failing), steps.observation(answer.failing).item
    assert seen
    target = run.results.targets[start.failure.target]
    how = [image.name for image in run.results.images[:1]]
    how += [f"emulated by {target.emulator}"] if target.emulator and not start.failure.is_build else []
    yield from answer.lines
    yield ""
    yield f"It breaks {start.failure} ({', '.join(how)}):"
    yield f"    {seen.reason}"
    yield from (f"    | {line}" for line in (seen.excerpt or "").splitlines()[:_LINES_OF_EXCERPT])
    yield "Confirmed:"
    yield from (f"    {one}: {steps.trials.tally(one)}" for one in (answer.failing, *answer.passing))
    yield from answer.notes
    yield ""
    yield from (f"Patch: {_shown(folder / name)}" for name in answer.patches)
    mounts = (
        f" --mount {shlex.quote(f'{name}={path}')}" for name, path in start.session.options.mounts.items()
    )
    yield f"Replay: lab repro {_shown(run.folder)}{''.join(mounts)}"


def _shown(path: Path) -> str:
    short = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{short}" if short.startswith("-") else short)


def _write(bisection: Bisection) -> None:
    partial = bisection.folder / f".{BISECTION}.partial"
    partial.write_bytes(TypeAdapter(Bisection).dump_json(bisection, indent=1) + b"\n")
    os.replace(partial, bisection.folder / BISECTION)
