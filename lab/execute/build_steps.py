"""Run one build's steps in a folder."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab.checks.observer import RECORDS
from lab.errors import LabError
from lab.execute import faults, incremental, lazy_copy
from lab.execute.build_facts import BuildFacts, output_of
from lab.execute.build_keys import BuildInputs, is_incremental
from lab.execute.checkpoint import Checkpoint, SharedStart
from lab.execute.how_far import HowFar
from lab.execute.log import Log
from lab.execute.options import granted_mounts
from lab.execute.probe import on_cpu
from lab.execute.strays import stray_watch
from lab.execute.tools import build_emulation, input_mounts
from lab.execute.view import keep_plain, writable
from lab.logs.directives import directives_in, read_directives
from lab.logs.excerpt import find_excerpt
from lab.logs.missing import mentions_emulator_limit
from lab.logs.requests import requests_in
from lab.logs.warnings import compiler_warnings
from lab.plan.model import BuildPlan
from lab.results.attempt import FailedStep, settle_build
from lab.results.model import BuildResult, Fact
from lab.results.progress import Detail
from lab.runtimes.job import Job, Mount
from lab.scenario.model import Step
from lab.scenario.variables import assign
from lab.system.digests import digest
from lab.system.files import make_accessible, remove_tree
from lab.toolchains import ccache, sanitizers, wrappers
from lab.toolchains.products import Products, has_machine_code, survey


@dataclass(frozen=True)
class Built:
    """A build's record, and what it left on the disk."""

    record: BuildResult
    key: str = ""
    folder: Path = Path()
    """Holds `prefix`. The last build's also holds `build`, and in `src` what it changed in the sources."""
    products: Products = field(default_factory=Products)
    failing_job: Job | None = None
    may_need_more: bool = False
    """It failed under QEMU, in words that suggest that it asked for what QEMU lacks."""
    sought: tuple[str, ...] = ()
    below: tuple[Path, ...] = ()
    """The layers below `build`."""

    @property
    def ok(self) -> bool:
        return self.record.outcome == "passed"


def build_record(plan: BuildPlan, **fields: Any) -> BuildResult:
    """Return the record of the planned build. Its outcome is `error` until it is settled."""
    name, _, axes, side = plan.id
    target = plan.cpu.name if plan.cpu else None
    fields |= {
        "arch": plan.arch,
        "target": target,
        "mode": None if plan.platform.is_native else plan.platform.mode,
    }
    return BuildResult(name=name, axes=dict(axes), side=side, outcome="error", **fields)


@dataclass(frozen=True)
class BuildRunner:
    """Runs the steps of one try of a build."""

    inputs: BuildInputs
    prefixes: tuple[Mount, ...]
    jobs: int
    log: str
    keep_tmp: bool
    """Whether its `/tmp` and `$HOME` last until the session ends, for `lab shell`."""
    start: SharedStart | None = None
    tells_requests: bool = False
    submodules: tuple[str, ...] = ()
    copies_lazily: bool = False

    @property
    def in_place(self) -> bool:
        return is_incremental(self.inputs.plan, self.inputs.context.spec)

    def requests(self) -> set[str]:
        """Build once more, and return what programs asked of QEMU that it can't give."""
        return requests_in(replace(self, tells_requests=True)._run_aside()[1])

    def sought(self, submodules: tuple[str, ...]) -> tuple[str, ...]:
        """Build once more, and return what it sought in the empty `submodules`; if it fails, in that step."""
        return replace(self, submodules=submodules)._run_aside()[0].sought

    def _run_aside(self) -> tuple[Built, str]:
        """Build in scratch space, and return the output too."""
        inputs, cache = self.inputs, self.inputs.context.cache
        with cache.scratch() as folder, cache.scratch() as logs:
            aside = replace(self, log=str(logs / "log"), keep_tmp=False, start=None)
            built = aside._run_once(folder, inputs.ccache_direct_mode_key(), inputs.layers)
            return built, output_of(logs / "log", 0)

    def run(self, folder: Path) -> Built:
        """Build in `folder`. Build once more if it may have failed for want of a real copy of a source."""
        built = replace(self, copies_lazily=not self.in_place)._run_in_scope(folder)
        if built.ok or not lazy_copy.below(folder, self.inputs.layers):
            return built
        remove_tree(folder)
        folder.mkdir()
        return replace(self, start=None)._run_in_scope(folder)

    def _run_in_scope(self, folder: Path) -> Built:
        """Build once more, from nothing, if the result may rest on a stale object."""
        inputs, scope, in_place = self.inputs, self.inputs.ccache_direct_mode_key(), self.in_place
        for is_first in (True, False):
            edited = incremental.prepare(folder, inputs.layers, inputs.needs) if in_place else None
            built = self._run_once(folder, scope, () if in_place else inputs.layers)
            headers = ccache.generated_headers(folder, inputs.layers)
            in_scope = ccache.is_in_scope(scope, headers, inputs.context.cache, finished=built.ok)
            made = built.products.contents
            believed = not in_place or incremental.went_well(folder, edited, made, passed=built.ok)
            if (in_scope and believed) or not is_first:
                break
            scope = scope if in_scope else digest(scope, headers)
            remove_tree(folder)
            folder.mkdir()
        return built

    def _run_once(self, folder: Path, scope: str, sources: tuple[Path, ...]) -> Built:
        context, plan = self.inputs.context, self.inputs.plan
        began = time.monotonic()
        own = {"/src": "src", "/build": "build", "/out": "out", f"/prefix/{plan.id.name}": "prefix"}
        own |= {RECORDS: "records"} if plan.instrument else {}
        state = {name: folder / name for name in (*own.values(), lazy_copy.MARKS)}
        for part in state.values():
            part.mkdir(exist_ok=True)
        label, failure = f"build {str(plan.id).removeprefix('build ')}", None
        facts, output, sought = list[Fact](), "", list[str]()
        with (
            closing(Log(context.folder / self.log)) as log,
            context.progress.doing(label) as detail,
            ExitStack() as stack,
        ):
            scratch = (
                context.cache.new_folder() if self.keep_tmp else stack.enter_context(context.cache.scratch())
            )
            others = (
                *writable({}, scratch),
                *self.prefixes,
                *input_mounts(self.inputs.setup.inputs),
                *granted_mounts(plan.side_spec.scenario, context.options),
                stack.enter_context(self._ccache_mount()),
            )
            state["scratch"] = scratch
            checkpoint = Checkpoint(context.cache, digest(self.inputs.clean_key(), scope), state)
            is_clean, steps = not self.in_place, plan.steps
            start, first = self.start if is_clean else None, checkpoint.restore(log) if is_clean else 0
            if start and plan.instrument:
                first, start = first or start.take(state, log), None
            for number in range(first, len(steps)):
                below = {"/src": sources, "/build": lazy_copy.below(folder, sources)}
                mounts = (*(Mount(at, below.get(at, ()), state[name]) for at, name in own.items()), *others)
                job, kills = self._job(step := steps[number], mounts, scope), faults.kills_for_memory()
                if self.copies_lazily and lazy_copy.stand_in_for(step.run, folder, sources):
                    log.note(f"step {step.label}: the source is large, so $BUILD is an overlay on it")
                elif failure := self._step(step, job, log, detail, sought):
                    exit, excerpt, output = failure.exit, failure.excerpt, output_of(log.path, failure.start)
                    facts += context.faults.after_failure(exit, excerpt, kills, context.folder)
                    facts += BuildFacts(self.inputs).of_failure(step, exit, excerpt, output)
                    break
                if is_clean and number + 1 < len(steps):
                    checkpoint.save(number + 1, log)
                    if start and has_machine_code(folder):
                        start = None
                    if start:
                        start.keep(number + 1, state, time.monotonic() - began)
            if not any(fact.text == faults.OUT_OF_MEMORY for fact in facts):
                checkpoint.discard()
            make_accessible(folder)
            keep_plain(folder / "out")
            native = "used" in wrappers.native_use(scratch / "tmp")
            compiles = wrappers.compiles(scratch / "tmp")
            products = survey(folder, compiler_warnings(log.path), native=native, compiles=compiles)
            facts += BuildFacts(self.inputs).of_compilers(scratch / "tmp", products, passed=not failure)
        record = build_record(plan, log=self.log, seconds=time.monotonic() - began, facts=tuple(facts))
        built = Built(settle_build(record, failure), "", folder, products)
        if failure is None:
            return replace(built, sought=tuple(sought))
        may_need_more = failure.exit.used_emulator and mentions_emulator_limit(output)
        return replace(built, failing_job=job, may_need_more=may_need_more, sought=failure.exit.sought)

    @contextmanager
    def _ccache_mount(self) -> Iterator[Mount]:
        cache = self.inputs.context.cache.job_cache
        shared_key, *above = self.inputs.ccache_keys()
        about = f"the compiled objects of {self.inputs.title}"
        shared = cache.claim("ccache", shared_key, about)
        shared.mkdir(exist_ok=True)
        if not above:
            yield Mount("/lab/cache", changes=shared, disposable=True)
            return
        # Overlayfs lets only one mount at a time write to a folder.
        with cache.locked(f"ccache-{above[-1]}"):
            own = cache.working_folder("ccache", above[-1], about)
            (own / "changes").mkdir(parents=True, exist_ok=True)
            remove_tree(own / "changes.work")  # Left by a killed run.
            between = filter(Path.is_dir, (cache.claim("ccache", key) / "changes" for key in above[:-1]))
            below = (*between, shared)
            yield Mount("/lab/cache", below, own / "changes", disposable=True)
            ccache.drop_copies(own / "changes", below)

    def _job(self, step: Step, mounts: tuple[Mount, ...], scope: str) -> Job:
        plan, image = self.inputs.plan, self.inputs.image
        given = self.inputs.variables | ccache.variables(self.inputs.toolchain_key(), scope)
        env = assign(given | {"JOBS": str(self.jobs)}, *plan.settings, step.env)
        scenario = plan.side_spec.scenario
        job = Job(
            script=scenario.unexporting(step.run),
            root=Mount("/", image.layers),
            mounts=mounts,
            files=self.inputs.files(env)
            | {f"/lab/checkouts/{n}.json": about for n, about in plan.checkouts.items()},
            env=env if image.platform.is_native else sanitizers.under_emulation(env),
            cwd="/build",
            emulation=build_emulation(image),
            network=scenario.network or step.fetch,
            timeout=step.timeout,
            max_output=scenario.limits.output,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
            # A cross build runs the tools that it makes for the build machine.
            strays=None if image.platform.is_cross else stray_watch(image, mounts),
            tells_requests=self.tells_requests,
            submodules=self.submodules,
        )
        probes = self.inputs.context.probes
        if not image.platform.is_hybrid:
            return on_cpu(job, plan.cpu, probes.qemu(plan.cpu)) if plan.cpu and job.emulation else job
        probed = probes.get(plan.native, image)
        if probed.problem:
            raise LabError(probed.problem)
        return replace(on_cpu(job, plan.native, probed.qemu), cpu_files=probed.cpu_files(None))

    def _step(self, step: Step, job: Job, log: Log, detail: Detail, sought: list[str]) -> FailedStep | None:
        how_far = HowFar()

        def output(chunk: bytes) -> None:
            log.write(chunk)
            if count := how_far.read(chunk, time.monotonic()):
                detail(f"{step.label} {count}")
            elif inner := directives_in(chunk).step:
                detail(inner)

        detail(step.label)
        log.note(f"step {step.label}\n$ {step.run.strip()}")
        start = log.size
        if (exit := self.inputs.context.runtime.run(job, output)).ok:
            sought += exit.sought
            return None
        log.note(f"step {step.label}: {exit.reason}")
        said = read_directives(log.path, start)
        return FailedStep(
            said.step or step.label, step.timeout, exit, find_excerpt(log.path, said.start), said.start
        )
