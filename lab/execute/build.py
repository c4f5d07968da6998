"""Make one build, or find it in the cache."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.execute import build_keys, faults, incremental
from lab.execute.context import RunContext
from lab.execute.log import Log, file_name
from lab.execute.options import granted_mounts
from lab.execute.tools import build_emulation
from lab.execute.view import keep_plain, writable
from lab.images.image import Image
from lab.logs.excerpt import find_excerpt
from lab.logs.warnings import compiler_warnings
from lab.plan.model import BuildPlan
from lab.results.attempt import FailedStep, NotRun, settle_build, without_evidence
from lab.results.model import BuildResult
from lab.results.progress import Detail
from lab.runtimes.job import Job, Mount
from lab.scenario.model import Step
from lab.scenario.variables import assign
from lab.system.digests import digest
from lab.system.file_systems import explain
from lab.system.files import make_accessible, remove_tree
from lab.toolchains import ccache, environment, sanitizers
from lab.toolchains.host_code import compilers_called, host_code_only
from lab.toolchains.products import Products, survey

_HOW_FAR = re.compile(rb"^\[ *(\d+/\d+|\d+%)\]", re.MULTILINE)


@dataclass(frozen=True)
class Built:
    record: BuildResult
    key: str = ""
    folder: Path = Path()
    """Holds `prefix`. The last build's also holds `build`, and in `src` what it changed in the sources."""
    products: Products = field(default_factory=Products)
    failing_job: Job | None = None

    @property
    def ok(self) -> bool:
        return self.record.outcome == "passed"


class Builder:
    def __init__(self, context: RunContext, *, keep_failed: bool = False) -> None:
        self._context = context
        self._keep_failed = keep_failed
        self._built: dict[str, Built] = {}

    def __getitem__(self, plan: BuildPlan) -> Built:
        return self._built[plan.key]

    def obtain(self, plan: BuildPlan, jobs: int) -> Built:
        """Its needs must have been obtained. A build that the sides share is made once."""
        if plan.key not in self._built:
            self._built[plan.key] = self.attempt(plan, jobs)
        return self[plan]

    def adopt(self, plan: BuildPlan, record: BuildResult, jobs: int) -> None:
        """Take another process's outcome. What passed there is in the cache."""
        if record.outcome != "passed":
            self._built[plan.key] = Built(record)
        elif not (built := self.obtain(plan, jobs)).ok:
            reason = f"the build {record.name} passed in its own job, but not here: {built.record.reason}"
            self._built[plan.key] = _not_built(plan, NotRun("lab", reason))

    def attempt(self, plan: BuildPlan, jobs: int, number: int = 1) -> Built:
        for need in plan.needs:
            if (record := self[need].record).outcome == "error":
                return _not_built(plan, NotRun("lab", record.reason or ""))
            if record.outcome != "passed":
                return _not_built(plan, NotRun("build", f"the build {record.name} failed"))
        log = f"logs/builds/{file_name(plan.id, f'.try{number}' if number > 1 else '')}.log"
        try:
            image = self._context.image(plan.image)
            if build_keys.is_incremental(plan, self._context.spec):
                return self._incrementally(plan, image, jobs, log)
            return self._cleanly(plan, image, jobs, log)
        except (LabError, OSError) as error:
            cause = explain(error) if isinstance(error, OSError) else error
            return _not_built(
                plan, NotRun("lab", str(cause), log if (self._context.folder / log).exists() else None)
            )

    def _cleanly(self, plan: BuildPlan, image: Image, jobs: int, log: str) -> Built:
        cache = self._context.cache
        key = build_keys.clean_key(self._context, plan, image, [self[need].key for need in plan.needs])
        with cache.locked(
            f"builds-{key}", lambda: self._context.progress.say(f"another run is building {plan.id}")
        ):
            if entry := cache.find("builds", key):
                (self._context.folder / log).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry / "log", self._context.folder / log)
                products = Products.model_validate_json((entry / "products.json").read_bytes())
                return self._passed(
                    settle_build(build_record(plan, cached=True, log=log), None), key, entry, products
                )
            folder = cache.new_folder()
            built = self._make(plan, image, jobs, log, folder)
            if built.ok:
                for unseen in () if plan.is_last else ("build", "src"):
                    remove_tree(folder / unseen)
                (folder / "products.json").write_text(built.products.model_dump_json())
                shutil.copyfile(self._context.folder / log, folder / "log")
                return self._passed(built.record, key, cache.store("builds", key, folder), built.products)
            if not self._keep_failed:
                remove_tree(folder)
            return built

    def _incrementally(self, plan: BuildPlan, image: Image, jobs: int, log: str) -> Built:
        context = self._context
        key = build_keys.incremental_key(context, plan, image)
        # Checks read the folder too, so it is this run's until the end.
        lock = context.cache.locked(
            f"incremental-{key}", lambda: context.progress.say(f"another run is using {plan.id}")
        )
        context.memo.get(("incremental", key), lambda: context.until_done.enter_context(lock))
        folder = context.cache.near.working_folder("incremental", key)
        built = self._make(plan, image, jobs, log, folder)
        record = replace(built.record, incremental=True)
        if not built.ok:
            return replace(built, record=record)
        return self._passed(
            record, digest(key, incremental.contents(folder / "prefix")), folder, built.products
        )

    def _passed(self, record: BuildResult, key: str, folder: Path, products: Products) -> Built:
        if any((folder / "out").iterdir()):
            kept = (
                self._context.folder / f"out/{(record.log or '').removeprefix('logs/').removesuffix('.log')}"
            )
            shutil.copytree(folder / "out", kept, dirs_exist_ok=True)
        record = replace(record, size=products.size, contents=products.contents, warnings=products.warnings)
        return Built(record, key, folder, products)

    def _make(self, plan: BuildPlan, image: Image, jobs: int, log: str, folder: Path) -> Built:
        context, needs = self._context, [self[need].key for need in plan.needs]
        layers = context.source_layers(plan.side_spec, plan.build.sources)
        scope = build_keys.direct_mode_key(context, plan, layers, needs)
        in_place = build_keys.is_incremental(plan, self._context.spec)
        for is_last_try in (False, True):
            if in_place:
                incremental.prepare(folder, layers, needs)
            built = self._run_steps(plan, image, jobs, log, folder, () if in_place else layers, scope)
            headers = ccache.generated_headers(folder, layers)
            if is_last_try or ccache.is_in_scope(scope, headers, context.cache, finished=built.ok):
                break
            scope = digest(scope, headers)
            remove_tree(folder)
            (self._context.folder / log).unlink()
            folder.mkdir()
        return built

    def _run_steps(
        self,
        plan: BuildPlan,
        image: Image,
        jobs: int,
        log_name: str,
        folder: Path,
        sources: tuple[Path, ...],
        scope: str,
    ) -> Built:
        context, began = self._context, time.monotonic()
        with ExitStack() as stack:
            log = Log(self._context.folder / log_name)
            stack.callback(log.close)
            detail = stack.enter_context(
                context.progress.doing(f"build {str(plan.id).removeprefix('build ')}")
            )
            scratch = (
                context.cache.new_folder()
                if self._keep_failed
                else stack.enter_context(context.cache.scratch())
            )
            own = {"/src": ("src", sources), "/build": ("build", ()), "/out": ("out", ())}
            own[f"/prefix/{plan.id.name}"] = ("prefix", ())
            for name, _ in own.values():
                (folder / name).mkdir(exist_ok=True)
            mounts = (
                *(Mount(where, layers, folder / name) for where, (name, layers) in own.items()),
                *writable({}, scratch),
                *self.prefixes(plan.needs),
                *granted_mounts(plan.side_spec.scenario, context.options),
                stack.enter_context(self._compiler_cache(plan)),
            )
            failure, fault = None, None
            for step in plan.build.steps:
                job, kills = self._job(plan, step, image, jobs, mounts, scope), faults.kills_for_memory()
                if failure := self._step(step, job, log, detail):
                    fault = self._own_fault(plan, image, failure, kills)
                    break
            compilers = compilers_called(scratch / "tmp")
        make_accessible(folder)
        keep_plain(folder / "out")
        products = survey(folder, compiler_warnings(log.path))
        if image.arch != image.own_arch and not fault:
            scripts = (step.run for step in plan.build.steps)
            fault = host_code_only(image.arch, products, compilers, scripts, passed=not failure)
        record = settle_build(
            build_record(plan, log=log_name, seconds=time.monotonic() - began), failure, fault
        )
        return Built(record, folder=folder, products=products, failing_job=job if failure else None)

    def prefixes(self, builds: tuple[BuildPlan, ...]) -> Iterator[Mount]:
        for build in builds:
            if self[build].ok:
                yield Mount(f"/prefix/{build.id.name}", (self[build].folder / "prefix",))

    @contextmanager
    def _compiler_cache(self, plan: BuildPlan) -> Iterator[Mount]:
        cache = self._context.cache.near
        shared_key, own_key = build_keys.compiler_cache_keys(self._context, plan)
        shared = cache.claim("ccache", shared_key)
        shared.mkdir(exist_ok=True)
        if own_key is None:
            yield Mount("/lab/cache", changes=shared, disposable=True)
            return
        # Overlayfs lets only one mount at a time write to a folder.
        with cache.locked(f"ccache-{own_key}"):
            own = cache.working_folder("ccache", own_key)
            (own / "changes").mkdir(parents=True, exist_ok=True)
            remove_tree(own / "changes.work")  # Left by a killed run.
            yield Mount("/lab/cache", (shared,), own / "changes", disposable=True)

    def _job(
        self, plan: BuildPlan, step: Step, image: Image, jobs: int, mounts: tuple[Mount, ...], scope: str
    ) -> Job:
        scenario = plan.side_spec.scenario
        given = build_keys.build_variables(plan, image, self._context.spec.seed) | {"JOBS": str(jobs)}
        given |= ccache.variables(build_keys.toolchain_key(self._context, plan, image), scope)
        env = assign(given, *plan.settings, step.env)
        if image.arch != self._context.runtime.arch:
            env = sanitizers.under_emulation(env)
        return Job(
            script=step.run,
            root=Mount("/", image.layers),
            mounts=mounts,
            files=environment.toolchain_files(image, env) | ccache.files(),
            env=env,
            cwd="/build",
            emulation=build_emulation(
                image, self._context.runtime.arch, plan.cpu.target.qemu if plan.cpu else None
            ),
            network=scenario.network,
            timeout=step.timeout,
            max_output=scenario.limits.output,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
        )

    def _step(self, step: Step, job: Job, log: Log, detail: Detail) -> FailedStep | None:
        def output(chunk: bytes) -> None:
            log.write(chunk)
            if marks := _HOW_FAR.findall(chunk[-2000:]):
                detail(f"{step.label} {marks[-1].decode()}")

        detail(step.label)
        log.note(f"step {step.label}\n$ {step.run.strip()}")
        start = log.size
        if (exit := self._context.runtime.run(job, output)).ok:
            return None
        log.note(f"step {step.label}: {exit.reason}")
        return FailedStep(step.label, step.timeout, exit, find_excerpt(log.path, start))

    def _own_fault(self, plan: BuildPlan, image: Image, failure: FailedStep, kills_before: int) -> str | None:
        if failure.signal == "SIGKILL" and faults.kills_for_memory() > kills_before:
            return faults.OUT_OF_MEMORY
        layers = self._context.source_layers(plan.side_spec, plan.build.sources)
        return self._context.faults.find(image, self._context.folder) or faults.dangling_link(
            layers, failure.excerpt.text
        )


def _not_built(plan: BuildPlan, why: NotRun) -> Built:
    return Built(without_evidence(build_record(plan), why))


def build_record(plan: BuildPlan, **fields: Any) -> BuildResult:
    """Return the record of the planned build. Until it is settled, it claims nothing."""
    return BuildResult(
        name=plan.id.name,
        arch=plan.arch,
        target=plan.cpu.name if plan.cpu else None,
        axes=dict(plan.id.axes),
        side=plan.id.side,
        outcome="error",
        **fields,
    )
