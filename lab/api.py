"""The lab from Python. The command line is a thin layer over these functions."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab.bisect.model import Bisection, Question
from lab.cache.pruning import keep_within_limit
from lab.config.places import cache_limit, cache_root
from lab.errors import Error, Interrupted, LabError, UsageError
from lab.execute.header import initial_results, with_spec
from lab.execute.installs import recall_installs, refuted
from lab.execute.options import Options, granted_mounts
from lab.execute.preview import describe
from lab.execute.services import SessionServices
from lab.execute.session import Session
from lab.execute.times import cell_times
from lab.hosts.address import addresses
from lab.hosts.executor import Executor
from lab.hosts.installing import execute_and_install
from lab.hosts.merge import merge
from lab.hosts.pending import PendingBatches
from lab.hosts.shards import Shard, narrowed, with_both_sides
from lab.plan.model import Plan
from lab.projects import registry
from lab.projects.folder import Folder
from lab.projects.kind import SCENARIO_FILE, Services
from lab.projects.registry import Named
from lab.reports import render
from lab.results.caveats import caveats
from lab.results.folder import Run, write
from lab.results.hardware import confirmations, could_confirm
from lab.results.key import RecordKey
from lab.results.model import OVER_BUDGET, has_fact
from lab.results.patterns import series
from lab.results.progress import Progress
from lab.results.recorder import Recorder
from lab.results.replay import Comparison, compare
from lab.runs import folders
from lab.runs.folders import open_run
from lab.scenario.axes import idle_axes
from lab.scenario.load import Loaded, load
from lab.scenario.model import Scenario
from lab.sources.fetch import Fetcher
from lab.sources.pinned import VEILED
from lab.spec.base_change import base_change
from lab.spec.dependencies import new_servers, with_dependencies
from lab.spec.model import RunSpec
from lab.spec.patch_change import patch_change
from lab.spec.pull_change import PullChange
from lab.spec.request import Request, select
from lab.spec.resolve import resolve
from lab.spec.subjects import Subject, outline, read
from lab.system.digests import digest
from lab.system.file_systems import explain

__all__ = [
    "Bisection",
    "Comparison",
    "Error",
    "LabError",
    "Options",
    "Progress",
    "Question",
    "Request",
    "Run",
    "UsageError",
    "bisect",
    "merge",
    "open_run",
    "preview",
    "render",
    "replay",
    "resume",
    "run",
    "validate",
]

_AS_WRITTEN, _DEFAULTS, _WHAT_FITS = Request(), Options(), Question()


def validate(scenario: str | Subject) -> Scenario:
    """Read a scenario, or make a project's. Raises UsageError with all that is wrong with it."""
    subject = read(scenario, _AS_WRITTEN)
    if isinstance(subject, Named):
        subject = load(subject.project.folder / SCENARIO_FILE, scenario_text(subject))
    return outline(subject)


def run(
    scenario: str | Subject,
    request: Request = _AS_WRITTEN,
    options: Options = _DEFAULTS,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> Run:
    """Run a scenario or a project. Failures, the lab's own troubles and Ctrl-C are in the run's result."""
    loaded = read(scenario, request)
    written = outline(loaded)
    shard = None if request.shard is None else str(Shard.parse(request.shard))
    if out is not None:
        folders.check_out_folder(out := Path(out))
    with _session(options, progress) as session:
        executor = _executor(session)
        granted_mounts(written, session.options)
        results = replace(initial_results(written, session.runtimes.main.machine(), command), shard=shard)
        began = time.monotonic()  # Fetching counts too: a report's end is its start plus its duration.
        try:
            with nullcontext() if session.options.hosts else session.making_own_image():
                spec = _resolve(loaded, SessionServices(session, request=request))
                plan = executor.plan(spec)
                plan.require_work()
        except LabError as error:
            results = replace(results, problems=(str(error),), seconds=time.monotonic() - began)
            with folders.new_folder(written.name, out) as folder:
                return Recorder(Run(folder, results)).finish()
        plan, results = narrowed(plan, replace(results, seconds=time.monotonic() - began))
        with folders.new_folder(spec.scenario.name, out) as folder:
            return _execute(plan, executor, session, Run(folder, with_spec(results, spec)))


def scenario_text(named: Named, request: Request = _AS_WRITTEN, progress: Progress | None = None) -> str:
    """Return the scenario that `run` makes for a project, as YAML."""
    with _session(_DEFAULTS, progress) as session:
        return named.text(SessionServices(session, request=request))


def _scenarios(subject: Subject, request: Request, services: Services) -> Loaded | PullChange:
    """Return the scenario, or that of each side if the change has its own."""
    is_folder = isinstance(subject, Named) and isinstance(subject.kind, Folder | None)
    if not is_folder and (request.defines or request.build_options or request.preset or request.test_command):
        raise UsageError(
            "-D, --build-option, --preset and --test-command are for a project with no scenario",
            hint="Put it in the scenario's own steps or checks.",
        )
    if request.base is not None:
        if request.pulls or isinstance(subject, Path):
            raise UsageError("--base and --pr each name the change; give one of them")
        return base_change(subject, request.base, services)
    if not request.pulls:
        assert not isinstance(subject, Path)
        return patch_change(subject, request, services) if isinstance(subject, Named) else subject
    from lab.forges.project_change import project_change
    from lab.forges.pull_change import pull_change

    if isinstance(subject, Named):
        return project_change(subject, request, services)
    path, own = (subject.path, subject) if isinstance(subject, Loaded) else (subject, None)
    return pull_change(path, own, request, services.fetcher.inputs.cache, services.fetcher.progress)


def _resolve(subject: Subject, services: SessionServices) -> RunSpec:
    """Return the run's spec. Even a dry run fetches pull requests, since they may hold the scenario."""
    request, session = services.request, services.session
    times = {} if request.times is None else cell_times(open_run(request.times).results.checks)
    found, expand = _scenarios(subject, request, services), partial(registry.expand, services=services)
    spec = resolve(
        expand(found) if isinstance(found, Loaded) else found.map(expand), request, services.fetcher
    )
    if request.pulls and not request.trust_pulls and (servers := new_servers(spec, session.inputs)):
        from lab.forges.trust import HINT

        raise UsageError(f"the pull request adds a dependency from {series(sorted(servers))}", hint=HINT)
    spec = with_dependencies(spec, session.images, services.fetcher)
    if (request.upstream_tests or request.allow_fetch) and not spec.sides[-1].recipe:
        raise UsageError("--upstream-tests and --allow-fetch are for an easyconfig or a Debian package")
    for side_spec in spec.sides:
        granted_mounts(side_spec.scenario, session.options)
    installed = tuple(dict.fromkeys((*services.installed, *recall_installs(spec, session.cache))))
    return spec.model_copy(update={"times": times, "installed": installed})


def resume(earlier: Run, options: Options = _DEFAULTS, *, progress: Progress | None = None) -> Run:
    """Do what a run has left, in its own folder. What the lab's own trouble spoiled is done again."""
    if earlier.folder.is_relative_to(cache_root() / "bundles"):
        raise UsageError("a bundle can't be resumed", hint="Unpack it with tar, and resume the folder.")
    pending = PendingBatches(earlier.folder)
    options = replace(options, hosts=options.hosts or pending.hosts or ("local",))
    with folders.held(earlier.folder), _session(options, progress) as session:
        executor = _executor(session)
        earlier = Run(earlier.folder.absolute(), replace(earlier.results, problems=(), unreached=()))
        if pending.batches:
            earlier = _collect(earlier, session)
        plan, results = narrowed(executor.plan(recorded_spec(earlier, session)), earlier.results)
        unsettled = (one for one in results.checks if one.outcome == "error" or has_fact(one, OVER_BUDGET))
        spoiled = {RecordKey.of(check).unsided for check in unsettled}
        kept = tuple(check for check in results.checks if RecordKey.of(check).unsided not in spoiled)
        done = {RecordKey.of(c) for c in kept if not c.reference_only}
        built = {RecordKey.of(build) for build in results.builds if build.outcome != "error"}
        checks = [id for id, cell in plan.checks.items() if id not in done and not cell.reference_only]
        left = with_both_sides(plan, checks, (id for id in plan.builds if id not in built))
        return _execute(plan, executor, session, Run(earlier.folder, replace(results, checks=kept)), left)


def _collect(earlier: Run, session: Session) -> Run:
    from lab.hosts.remote_executor import RemoteExecutor

    recorder = Recorder(earlier)
    try:
        RemoteExecutor((), session).collect(recorder)
    finally:
        earlier = recorder.finish(interrupted=True)
    return earlier


def replay(
    original: Run,
    request: Request = _AS_WRITTEN,
    options: Options = _DEFAULTS,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> tuple[Run, Comparison]:
    """Run again what a run recorded, or the part of it that `request` selects, and compare the two."""
    if out is not None and Path(out).resolve() == original.folder.resolve():
        raise UsageError("--out: that is the run to be replayed; name another folder")
    with _session(options, progress) as session:
        executor = _executor(session)
        spec = recorded_spec(original, session, request)
        if session.options.hosts and not request.targets:
            real = tuple(cpu.arch for cpu in executor.machines() if could_confirm(original.results, cpu))
            selection = spec.selection.model_copy(update={"targets": (*spec.selection.targets, *real)})
            spec = spec.model_copy(update={"selection": selection})
        plan = executor.plan(spec)
        if not plan.builds:
            plan.require_work()
        results = with_spec(initial_results(spec.scenario, session.runtimes.main.machine(), command), spec)
        if request == _AS_WRITTEN:
            plan, results = narrowed(plan, replace(results, shard=original.results.shard))
        with folders.new_folder(spec.scenario.name, Path(out) if out else None, latest=False) as folder:
            again = _execute(plan, executor, session, Run(folder, results))
            if session.options.hosts or request.targets:
                notes = (*again.results.notes, *confirmations(original.results, again.results))
                write(again := Run(folder, replace(again.results, notes=notes)))
    comparison = compare(original.results, again.results)
    if withheld := {
        file for one in spec.sides for source in one.sources.values() for file in source.withheld
    }:
        named = sorted({"those of other folders" if one.startswith(VEILED) else one for one in withheld})
        lacks = f"The run had files that its bundle lacks: {series(named)}."
        comparison = replace(comparison, unmatched=(lacks, *comparison.unmatched))
    return again, comparison


def bisect(
    original: Run,
    question: Question = _WHAT_FITS,
    request: Request = _AS_WRITTEN,
    options: Options = _DEFAULTS,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> Bisection:
    """Search for the cause of the failure in a run that `request` selects. A second call goes on with it."""
    from lab.bisect import bisection

    with _session(options, progress) as session:
        spec, folder = recorded_spec(original, session), Path(out) if out else None
        return bisection.bisect(original, spec, request, question, session, folder, command)


def recorded_spec(stored: Run, session: Session, request: Request = _AS_WRITTEN) -> RunSpec:
    """Return a stored run's spec, narrowed by `request`, and put its inputs in the cache."""
    spec = folders.read_spec(stored)
    scenarios = [side_spec.scenario for side_spec in spec.sides]
    if request.side not in (None, *(one.side for one in spec.sides)):
        raise UsageError("--side: the run has no change, so it has no sides")
    selection = select(request, scenarios, spec.table, spec.selection)
    granted_mounts(spec.scenario, session.options)
    folders.restore_inputs(stored, spec, Fetcher(session.inputs, session.progress))
    family = digest(str(stored.folder.resolve()))
    return spec.model_copy(
        update={
            "selection": selection,
            "family": family,
            "incremental": False,
            "recorded_images": stored.results.images,
            "refuted": (*spec.refuted, *refuted(stored.results)),
        }
    )


def _session(options: Options, progress: Progress | None) -> Session:
    cache_limit()  # A mistake in it must not wait for the run's end.
    hosts = tuple(address.text for address in addresses(options.hosts))
    if options.detach and not hosts:
        raise UsageError("--detach goes with --host")
    if options.budget is not None and hosts:
        raise UsageError("--budget is for a run on this machine; leave out --host")
    return Session(replace(options, hosts=hosts), progress)


def _executor(session: Session) -> Executor:
    if not session.options.hosts:
        return session
    from lab.hosts.remote_executor import RemoteExecutor

    return RemoteExecutor(addresses(session.options.hosts), session)


def preview(
    scenario: str | Subject, request: Request = _AS_WRITTEN, options: Options = _DEFAULTS
) -> list[str]:
    """Return the lines of `--dry-run`. No host is asked, so the cells are this machine's."""
    with _session(options, None) as session:
        services = SessionServices(session, dry=True, request=request)
        plan = session.plan(_resolve(read(scenario, request), services))
        plan.require_work()
        plan = plan if request.shard is None else Shard.parse(request.shard).of(plan)
        note = ["No host was asked: this is how it would run on this machine."] if options.hosts else []
        with session.cache.scratch() as folder, session.context(plan.spec, folder) as context:
            return [*describe(plan, context), *services.outline, *note]


def _execute(
    whole: Plan, executor: Executor, session: Session, started: Run, left: Plan | None = None
) -> Run:
    recorder = Recorder(started)
    recorder.arrange(whole.builds, whole.checks)
    budget = session.budget
    try:
        recorder.save()
        folders.keep_spec(whole.spec, started.folder, session.inputs)
        with budget.enforced(session.cache.stop) if budget else nullcontext():
            execute_and_install(whole, left or whole, executor, session, recorder)
        recorder.extend("notes", caveats(recorder.results))
        recorder.extend("notes", idle_axes(whole.spec.scenario, recorder.results.builds))
    except (Interrupted, KeyboardInterrupt):
        if not (budget and budget.has_run_out):
            return recorder.finish(interrupted=True)
        done = {RecordKey.of(record) for record in recorder.results.records}
        wanted = [cell.id for cell in whole.running_cells()] or list(whole.builds)
        recorder.extend("unreached", dict.fromkeys(str(id.unsided) for id in wanted if id not in done))
    except (LabError, OSError) as error:
        recorder.extend("problems", [str(explain(error))])
    except UsageError as error:
        recorder.extend("problems", [str(error)])
        recorder.finish()
        raise
    finished = recorder.finish()
    keep_within_limit(session.cache, cache_limit(), session.progress.say)
    return finished
