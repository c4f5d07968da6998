"""Make one build, or find it in the cache."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab.cache import digest, explain, make_accessible, remove_tree
from lab.errors import LabError
from lab.execute import build_keys, ccache, environment, incremental, sanitizers, trouble
from lab.execute.host_code import compilers_called, host_code_only
from lab.execute.log import Log, file_name
from lab.execute.products import Products, survey
from lab.execute.tools import build_emulation
from lab.execute.view import keep_plain, writable
from lab.execute.workshop import Workshop
from lab.images.image import Image
from lab.plan import BuildPlan
from lab.progress import Detail
from lab.recipe import Recipe
from lab.results.excerpt import find_excerpt
from lab.results.exit import Exit
from lab.results.model import BuildResult, Outcome
from lab.results.signature import signature
from lab.results.warnings import compiler_warnings
from lab.runtimes.job import Job, Mount
from lab.scenario.model import Step
from lab.scenario.variables import assign
from lab.sources import trees
from lab.sources.pinned import Pinned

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
    def __init__(
        self, shop: Workshop, recipe: Recipe, run_folder: Path, *, keep_failed: bool = False
    ) -> None:
        self._shop, self._recipe, self._run_folder = shop, recipe, run_folder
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
            self._built[plan.key] = Built(build_record(plan, "error", reason=reason))

    def attempt(self, plan: BuildPlan, jobs: int, number: int = 1) -> Built:
        for need in plan.needs:
            if (record := self[need].record).outcome == "error":
                return Built(build_record(plan, "error", reason=record.reason))
            if record.outcome != "passed":
                return Built(build_record(plan, "blocked", reason=f"the build {record.name} failed"))
        log = f"logs/builds/{file_name(plan.id, f'.try{number}' if number > 1 else '')}.log"
        try:
            image = self._shop.image(plan.image)
            if build_keys.is_incremental(plan, self._recipe):
                return self._incrementally(plan, image, jobs, log)
            return self._cleanly(plan, image, jobs, log)
        except (LabError, OSError) as error:
            cause = explain(error) if isinstance(error, OSError) else error
            return Built(
                build_record(
                    plan, "error", reason=str(cause), log=log if (self._run_folder / log).exists() else None
                )
            )

    def _cleanly(self, plan: BuildPlan, image: Image, jobs: int, log: str) -> Built:
        cache = self._shop.cache
        key = build_keys.clean_key(
            self._shop, plan, image, self._recipe.seed, [self[need].key for need in plan.needs]
        )
        with cache.locked(
            f"builds-{key}", lambda: self._shop.progress.say(f"another run is building {plan.id}")
        ):
            if entry := cache.find("builds", key):
                (self._run_folder / log).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry / "log", self._run_folder / log)
                products = Products.model_validate_json((entry / "products.json").read_bytes())
                return self._passed(build_record(plan, "passed", cached=True, log=log), key, entry, products)
            folder = cache.new_folder()
            built = self._make(plan, image, jobs, log, folder)
            if built.ok:
                for unseen in () if plan.is_last else ("build", "src"):
                    remove_tree(folder / unseen)
                (folder / "products.json").write_text(built.products.model_dump_json())
                shutil.copyfile(self._run_folder / log, folder / "log")
                return self._passed(built.record, key, cache.store("builds", key, folder), built.products)
            if not self._keep_failed:
                remove_tree(folder)
            return built

    def _incrementally(self, plan: BuildPlan, image: Image, jobs: int, log: str) -> Built:
        shop = self._shop
        key = build_keys.incremental_key(shop, plan, image, self._recipe)
        # Checks read the folder too, so it is this run's until the end.
        lock = shop.cache.locked(
            f"incremental-{key}", lambda: shop.progress.say(f"another run is using {plan.id}")
        )
        shop.once(("incremental", key), lambda: shop.until_closed.enter_context(lock))
        folder = shop.cache.near.working_folder("incremental", key)
        built = self._make(plan, image, jobs, log, folder)
        record = replace(built.record, incremental=True)
        if not built.ok:
            return replace(built, record=record)
        return self._passed(
            record, digest(key, incremental.contents(folder / "prefix")), folder, built.products
        )

    def _passed(self, record: BuildResult, key: str, folder: Path, products: Products) -> Built:
        if any((folder / "out").iterdir()):
            kept = self._run_folder / f"out/{(record.log or '').removeprefix('logs/').removesuffix('.log')}"
            shutil.copytree(folder / "out", kept, dirs_exist_ok=True)
        record = replace(record, size=products.size, contents=products.contents, warnings=products.warnings)
        return Built(record, key, folder, products)

    def _make(self, plan: BuildPlan, image: Image, jobs: int, log: str, folder: Path) -> Built:
        shop, needs = self._shop, [self[need].key for need in plan.needs]
        layers = source_layers(shop, plan.variant.sources, plan.build.sources)
        scope = build_keys.direct_mode_key(shop, plan, self._recipe.family, layers, needs)
        in_place = build_keys.is_incremental(plan, self._recipe)
        for is_last_try in (False, True):
            if in_place:
                incremental.prepare(folder, layers, needs)
            built = self._run_steps(plan, image, jobs, log, folder, () if in_place else layers, scope)
            headers = ccache.generated_headers(folder, layers)
            if is_last_try or ccache.is_in_scope(scope, headers, shop.cache, finished=built.ok):
                break
            scope = digest(scope, headers)
            remove_tree(folder)
            (self._run_folder / log).unlink()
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
        shop, began = self._shop, time.monotonic()
        with ExitStack() as stack:
            log = Log(self._run_folder / log_name)
            stack.callback(log.close)
            detail = stack.enter_context(shop.progress.doing(f"build {str(plan.id).removeprefix('build ')}"))
            scratch = (
                shop.cache.new_folder() if self._keep_failed else stack.enter_context(shop.cache.scratch())
            )
            own = {"/src": ("src", sources), "/build": ("build", ()), "/out": ("out", ())}
            own[f"/prefix/{plan.id.name}"] = ("prefix", ())
            for name, _ in own.values():
                (folder / name).mkdir(exist_ok=True)
            mounts = (
                *(Mount(where, layers, folder / name) for where, (name, layers) in own.items()),
                *writable({}, scratch),
                *self.prefixes(plan.needs),
                *shop.granted(plan.variant.scenario),
                stack.enter_context(self._compiler_cache(plan)),
            )
            record, failing_job = build_record(plan, "passed"), None
            for step in plan.build.steps:
                job = self._job(plan, step, image, jobs, mounts, scope)
                if failure := self._step(plan, step, job, image, log, detail):
                    record, failing_job = failure, job
                    break
            compilers = compilers_called(scratch / "tmp")
        make_accessible(folder)
        keep_plain(folder / "out")
        products = survey(folder, compiler_warnings(log.path))
        if image.arch != image.own_arch and record.outcome != "error":
            scripts = (step.run for step in plan.build.steps)
            if reason := host_code_only(image.arch, products, compilers, scripts, passed=not failing_job):
                record = replace(record, outcome="error", reason=reason, signature=None)
        record = replace(record, log=log_name, seconds=time.monotonic() - began)
        return Built(record, folder=folder, products=products, failing_job=failing_job)

    def prefixes(self, builds: tuple[BuildPlan, ...]) -> Iterator[Mount]:
        for build in builds:
            if self[build].ok:
                yield Mount(f"/prefix/{build.id.name}", (self[build].folder / "prefix",))

    @contextmanager
    def _compiler_cache(self, plan: BuildPlan) -> Iterator[Mount]:
        cache = self._shop.cache.near
        shared_key, own_key = build_keys.compiler_cache_keys(self._shop, plan, self._recipe)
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
        scenario = plan.variant.scenario
        given = build_keys.build_variables(plan, image, self._recipe.seed) | {"JOBS": str(jobs)}
        given |= ccache.variables(build_keys.toolchain_key(self._shop, plan, image), scope)
        env = assign(given, *plan.settings, step.env)
        if image.arch != self._shop.arch:
            env = sanitizers.under_emulation(env, image.arch)
        return Job(
            script=step.run,
            root=Mount("/", image.layers),
            mounts=mounts,
            files=environment.toolchain_files(image, env) | ccache.files(),
            env=env,
            cwd="/build",
            emulation=build_emulation(image, self._shop.arch, plan.cpu.target.qemu if plan.cpu else None),
            network=scenario.network,
            timeout=step.timeout,
            max_output=scenario.limits.output,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
        )

    def _step(
        self, plan: BuildPlan, step: Step, job: Job, image: Image, log: Log, detail: Detail
    ) -> BuildResult | None:
        """The build's record, if this step ends it."""

        def output(chunk: bytes) -> None:
            log.write(chunk)
            if marks := _HOW_FAR.findall(chunk[-2000:]):
                detail(f"{step.label} {marks[-1].decode()}")

        detail(step.label)
        log.note(f"step {step.label}\n$ {step.run.strip()}")
        start, kills = log.size, trouble.kills_for_memory()
        exit = self._shop.runtimes.main.run(job, output)
        if exit.ok:
            return None
        log.note(f"step {step.label}: {exit.reason}")
        excerpt = find_excerpt(log.path, start)
        signal = exit.signal or excerpt.signal
        fault = (
            _lab_fault(exit, signal, kills)
            or excerpt.trouble
            or self._shop.own_fault(image, self._run_folder)
            or link_at_fault(self._shop, plan.variant.sources, plan.build.sources, excerpt.text)
        )
        reason = f"timed out after {step.timeout:g} s" if exit.stopped == "timed out" else exit.stopped
        return build_record(
            plan,
            "error" if fault else "failed",
            reason=fault or reason or excerpt.headline or exit.reason,
            step=step.label,
            signal=signal,
            signature=signature(signal, step.label, exit.stopped or excerpt.cause or exit.reason),
            excerpt=excerpt.text,
            excerpt_line=excerpt.line,
        )


def _lab_fault(exit: Exit, signal: str | None, kills_before: int) -> str | None:
    if exit.stopped and "memory limit" in exit.stopped:
        return f"{exit.stopped}; use fewer --jobs"
    return (
        trouble.OUT_OF_MEMORY if signal == "SIGKILL" and trouble.kills_for_memory() > kills_before else None
    )


def source_layers(shop: Workshop, sources: Mapping[str, Pinned], names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(
        shop.once(("source", name, sources[name]), lambda: trees.layer(name, sources[name], shop.inputs))  # noqa: B023
        for name in dict.fromkeys(names)
    )


def link_at_fault(
    shop: Workshop, sources: Mapping[str, Pinned], names: tuple[str, ...], excerpt: str
) -> str | None:
    """Return the lab's fault, if a failure's excerpt names a link that leads out of its source."""
    layers = source_layers(shop, sources, names)
    for link, target in (item for layer in layers for item in trees.links_out(layer).items()):
        inside = os.path.normpath(os.path.join("/src", os.path.dirname(link), target))
        works = inside.startswith("/usr/") or any(
            os.path.lexists(layer / inside[5:]) for layer in layers if inside.startswith("/src/")
        )
        if not works and re.search(rf"(?<![\w.-]){re.escape(Path(link).name)}(?![\w-])", excerpt):
            return (
                f"$SRC/{link} is a link to {target}, which is outside the source and so is not there; "
                "make the source a folder that holds both"
            )
    return None


def build_record(plan: BuildPlan, outcome: Outcome, **fields: Any) -> BuildResult:
    return BuildResult(
        name=plan.id.name,
        arch=plan.arch,
        target=plan.cpu.name if plan.cpu else None,
        axes=dict(plan.id.axes),
        side=plan.id.side,
        outcome=outcome,
        **fields,
    )
