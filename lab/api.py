"""The lab from Python. The command line is a thin layer over these functions."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lab import runs
from lab.cache import digest, explain
from lab.errors import Error, Interrupted, LabError, UsageError
from lab.execute.heading import heading, with_recipe
from lab.execute.preview import describe
from lab.execute.workshop import Options, Workshop
from lab.hosts.address import addresses
from lab.hosts.merge import merge
from lab.hosts.shards import Shard, narrowed, with_both_sides
from lab.hosts.site import Site, ThisMachine
from lab.hosts.ticket import Ticket
from lab.places import cache_root
from lab.plan import Id, Plan
from lab.progress import Progress
from lab.recipe import Recipe
from lab.reports import render
from lab.resolve import Request, resolve, select
from lab.results.caveats import caveats
from lab.results.folder import Run, write
from lab.results.hardware import confirmations, could_confirm
from lab.results.recorder import Recorder, place_of
from lab.results.replay import Comparison, compare
from lab.runs import open_run
from lab.scenario.axes import idle_axes
from lab.scenario.load import default_name, is_here, load, locate
from lab.scenario.model import Scenario
from lab.sources.fetch import Fetcher

__all__ = [
    "Comparison",
    "Error",
    "LabError",
    "Options",
    "Progress",
    "Request",
    "Run",
    "UsageError",
    "merge",
    "open_run",
    "preview",
    "render",
    "replay",
    "resume",
    "run",
    "validate",
]

_AS_WRITTEN, _DEFAULTS = Request(), Options()


def validate(scenario: str | Path) -> Scenario:
    """Read a scenario file, or a bundled one by name. Raises UsageError with all that is wrong with it."""
    return load(locate(scenario)).scenario


def run(
    scenario: str | Path,
    request: Request = _AS_WRITTEN,
    options: Options = _DEFAULTS,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
    command: Sequence[str] = (),
) -> Run:
    """Run a scenario. Failures, the lab's own troubles and Ctrl-C are all in the returned run's result."""
    written = outline(scenario, request)
    shard = None if request.shard is None else str(Shard.parse(request.shard))
    if out is not None:
        runs.check_out_folder(out := Path(out))
    with _workshop(options, progress) as shop:
        site = _site(shop)
        shop.granted(written)
        results = replace(heading(written, shop.runtimes.main.machine(), command), shard=shard)
        began = time.monotonic()  # Fetching counts too: a report's end is its start plus its duration.
        try:
            recipe = make_recipe(scenario, request, shop)
            plan = site.plan(recipe)
        except LabError as error:
            results = replace(results, problems=(str(error),), seconds=time.monotonic() - began)
            with runs.new_folder(written.name, out) as folder:
                return Recorder(Run(folder, results)).finish()
        plan.require_work()
        plan, results = narrowed(plan, replace(results, seconds=time.monotonic() - began))
        with runs.new_folder(recipe.scenario.name, out) as folder:
            return _carry_out(plan, site, Run(folder, with_recipe(results, recipe)))


def outline(scenario: str | Path, request: Request) -> Scenario:
    """The scenario as it is here. Of one that only a pull request has, there is just a name so far."""
    if request.pulls and not is_here(scenario):
        return Scenario(name=default_name(Path(scenario)))
    return validate(scenario)


def make_recipe(scenario: str | Path, request: Request, shop: Workshop, *, dry: bool = False) -> Recipe:
    """Even a `dry` one fetches pull requests, since they may hold the scenario."""
    fetcher = Fetcher(shop.inputs, shop.progress, dry=dry)
    if request.pulls:
        from lab.forges.comparison import resolve_pulls

        recipe = resolve_pulls(scenario, request, fetcher)
    else:
        recipe = resolve(load(locate(scenario)), request, fetcher)
    for variant in recipe.variants:
        shop.granted(variant.scenario)
    return recipe


def resume(earlier: Run, options: Options = _DEFAULTS, *, progress: Progress | None = None) -> Run:
    """Do what a run has left, in its own folder. What the lab's own trouble spoiled is done again."""
    if earlier.folder.is_relative_to(cache_root() / "bundles"):
        raise UsageError("a bundle can't be resumed", hint="Unpack it with tar, and resume the folder.")
    ticket = Ticket(earlier.folder)
    options = replace(options, hosts=options.hosts or ticket.hosts or ("local",))
    with runs.held(earlier.folder), _workshop(options, progress) as shop:
        site = _site(shop)
        earlier = Run(earlier.folder.absolute(), replace(earlier.results, problems=()))
        if ticket.batches:
            earlier = _collect(earlier, shop)
        plan, results = narrowed(site.plan(recorded_recipe(earlier, shop)), earlier.results)
        spoiled = {place_of(check)[:3] for check in results.checks if check.outcome == "error"}
        kept = tuple(check for check in results.checks if place_of(check)[:3] not in spoiled)
        done = {Id(*place_of(c)) for c in kept if not c.reference_only}
        built = {Id(*place_of(build)) for build in results.builds if build.outcome != "error"}
        checks = [id for id, cell in plan.checks.items() if id not in done and not cell.reference_only]
        left = with_both_sides(plan, checks, (id for id in plan.builds if id not in built))
        return _carry_out(plan, site, Run(earlier.folder, replace(results, checks=kept)), left)


def _collect(earlier: Run, shop: Workshop) -> Run:
    from lab.hosts.fleet import Fleet

    recorder = Recorder(earlier)
    try:
        Fleet((), shop).collect(recorder)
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
    with _workshop(options, progress) as shop:
        site = _site(shop)
        recipe = recorded_recipe(original, shop, request)
        if shop.options.hosts and not request.targets:
            real = tuple(cpu.arch for cpu in site.machines() if could_confirm(original.results, cpu))
            selection = recipe.selection.model_copy(update={"targets": (*recipe.selection.targets, *real)})
            recipe = recipe.model_copy(update={"selection": selection})
        plan = site.plan(recipe)
        if not plan.builds:
            plan.require_work()
        results = with_recipe(heading(recipe.scenario, shop.runtimes.main.machine(), command), recipe)
        if request == _AS_WRITTEN:
            plan, results = narrowed(plan, replace(results, shard=original.results.shard))
        with runs.new_folder(recipe.scenario.name, Path(out) if out else None, latest=False) as folder:
            again = _carry_out(plan, site, Run(folder, results))
            if shop.options.hosts or request.targets:
                notes = (*again.results.notes, *confirmations(original.results, again.results))
                write(again := Run(folder, replace(again.results, notes=notes)))
    return again, compare(original.results, again.results)


def recorded_recipe(stored: Run, shop: Workshop, request: Request = _AS_WRITTEN) -> Recipe:
    """A run's recipe, narrowed by `request`, with its inputs in the cache."""
    recipe = runs.read_recipe(stored)
    scenarios = [variant.scenario for variant in recipe.variants]
    if request.side and len(scenarios) == 1:
        raise UsageError("--side: the run has no change, so it has no sides")
    selection = select(request, scenarios, recipe.table, recipe.selection)
    shop.granted(recipe.scenario)
    runs.restore_inputs(stored, recipe, Fetcher(shop.inputs, shop.progress))
    shop.recorded_images = stored.results.images
    family = digest(str(stored.folder.resolve()))
    return recipe.model_copy(update={"selection": selection, "family": family, "incremental": False})


def _workshop(options: Options, progress: Progress | None) -> Workshop:
    hosts = tuple(address.text for address in addresses(options.hosts))
    if options.detach and not hosts:
        raise UsageError("--detach goes with --host")
    return Workshop(replace(options, hosts=hosts), progress)


def _site(shop: Workshop) -> Site:
    if not shop.options.hosts:
        return ThisMachine(shop)
    from lab.hosts.fleet import Fleet

    return Fleet(addresses(shop.options.hosts), shop)


def preview(scenario: str | Path, request: Request = _AS_WRITTEN, options: Options = _DEFAULTS) -> list[str]:
    """The lines of `--dry-run`. No host is asked, so the cells are those that this machine would have."""
    with _workshop(options, None) as shop:
        plan = shop.plan(make_recipe(scenario, request, shop, dry=True))
        plan.require_work()
        plan = plan if request.shard is None else Shard.parse(request.shard).of(plan)
        said = ["No host was asked: this is how it would run on this machine."] if shop.options.hosts else []
        return [*describe(plan, shop), *said]


def _carry_out(whole: Plan, site: Site, started: Run, left: Plan | None = None) -> Run:
    recorder = Recorder(started)
    recorder.arrange(whole.builds, whole.checks)
    try:
        recorder.save()
        runs.keep_recipe(whole.recipe, started.folder, site.shop.inputs)
        site.execute(left or whole, recorder)
        recorder.extend("notes", caveats(recorder.results))
        recorder.extend("notes", idle_axes(whole.recipe.scenario, recorder.results.builds))
    except (Interrupted, KeyboardInterrupt):
        return recorder.finish(interrupted=True)
    except (LabError, OSError) as error:
        recorder.extend("problems", [str(explain(error) if isinstance(error, OSError) else error)])
    except UsageError as error:
        recorder.extend("problems", [str(error)])
        recorder.finish()
        raise
    return recorder.finish()
