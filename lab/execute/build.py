"""Find each build in the cache, or have it made."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab.cache.sharing import is_large, share, share_copies
from lab.errors import LabError
from lab.execute import lazy_copy
from lab.execute.build_keys import BuildInputs
from lab.execute.build_steps import BuildRunner, Built, build_record
from lab.execute.checkpoint import SharedStart
from lab.execute.context import RunContext
from lab.execute.faults import emulator_limit
from lab.execute.log import file_name
from lab.execute.stand_ins import with_stand_ins
from lab.logs.directives import read_directives
from lab.plan.model import BuildPlan
from lab.results.attempt import NotRun, settle_build, without_evidence
from lab.results.blame import Base, with_blame
from lab.results.key import RecordKey
from lab.results.model import BuildResult, Fact, Substitution
from lab.runtimes.job import Mount
from lab.system.digests import digest, tree_digest
from lab.system.file_systems import explain
from lab.system.files import remove_tree
from lab.toolchains.products import Products


class Builder:
    """The builds of one run. With `keep_failed`, a failed one's folder stays for `lab shell`."""

    def __init__(self, context: RunContext, *, keep_failed: bool = False) -> None:
        self._context, self._keep_failed = context, keep_failed
        self._built: dict[str, Built] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._on_base: dict[RecordKey, BuildPlan] = {}
        """The builds that have passed on base."""
        self._starts: dict[str, SharedStart] = {}

    def share_starts(self, copies: Iterable[BuildPlan]) -> None:
        """Let each of the `copies` go on from where its original had been configured."""
        for copy in copies:
            if copy.original:
                self._starts |= dict.fromkeys((copy.key, copy.original.key), SharedStart(self._context.cache))

    def __getitem__(self, plan: BuildPlan) -> Built:
        return self._built[plan.key]

    def obtain(self, plan: BuildPlan, jobs: int) -> Built:
        """Return the build, which is made once even if both sides have it. Obtain its needs first."""
        with self._locks.setdefault(plan.key, threading.Lock()):
            if plan.key not in self._built:
                self._built[plan.key] = self.attempt(plan, jobs)
        if plan.id.side == "base" and self[plan].ok:
            self._on_base[plan.id.unsided] = plan
        return self[plan]

    def adopt(self, plan: BuildPlan, record: BuildResult, jobs: int) -> None:
        """Take another process's outcome for the build. What passed there is in the cache."""
        if record.outcome != "passed":
            self._built[plan.key] = Built(record)
        elif not (built := self.obtain(plan, jobs)).ok:
            reason = f"the build {record.name} passed in its own job, but not here: {built.record.reason}"
            self._built[plan.key] = _not_built(plan, NotRun("lab", reason))

    def attempt(self, plan: BuildPlan, jobs: int, number: int = 1) -> Built:
        """Make try `number` of the build, unless the cache has it."""
        for need in plan.needs:
            if (record := self[need].record).outcome == "error":
                return _not_built(plan, NotRun("lab", record.reason or ""))
            if record.outcome != "passed":
                return _not_built(plan, NotRun("build", f"the build {record.name} failed"))
        context, name = self._context, f"builds/{file_name(plan.id, f'.try{number}' if number > 1 else '')}"
        log = f"logs/{name}.log"
        try:
            runner = self._runner(plan, jobs, log)
            out = context.folder / "out" / name
            built = self._incrementally(runner) if runner.in_place else self._cleanly(runner, out)
            built = with_stand_ins(_with_directives(built, context.folder / log), plan)
            built = self._with_blame(built, runner)
            built = replace(built, below=lazy_copy.below(built.folder, runner.inputs.layers))
            return _with_products(built, plan, out) if built.ok else built
        except (LabError, OSError) as error:
            why = NotRun("lab", str(explain(error)), log if (context.folder / log).exists() else None)
            return _not_built(plan, why)

    def _runner(self, plan: BuildPlan, jobs: int, log: str) -> BuildRunner:
        context = self._context
        inputs = BuildInputs(context, plan, context.image(plan.image), [self[n].key for n in plan.needs])
        return BuildRunner(
            inputs, tuple(self.prefixes(plan.needs)), jobs, log, self._keep_failed, self._starts.get(plan.key)
        )

    def _with_blame(self, built: Built, runner: BuildRunner) -> Built:
        plan, record, base = runner.inputs.plan, built.record, None
        requests = tuple(map(emulator_limit, sorted(runner.requests()))) if built.may_need_more else ()
        on_base = self._on_base.get(plan.id.unsided) if plan.id.side == "patched" else None
        # With a stand-in that base lacks, the two builds are not the same experiment.
        if on_base and set(record.substitutions) <= set(self[on_base].record.substitutions):
            asked = self._runner(on_base, runner.jobs, runner.log).requests() if requests else ()
            base = Base(True, tuple(map(emulator_limit, asked)))
        record = replace(record, facts=(*record.facts, *requests))
        return replace(built, record=with_blame(record, base, self._context.spec.refuted))

    def sought(self, plan: BuildPlan, jobs: int, submodules: tuple[str, ...]) -> tuple[str, ...]:
        """Make the build again, and return what it looks for in the empty `submodules`."""
        return self._runner(plan, jobs, "").sought(submodules)

    def broken_copy(self, builds: tuple[BuildPlan, ...]) -> NotRun | None:
        """Return which of an instrument's `builds` failed, although the ordinary build passed."""
        for build in builds:
            if build.original and self[build.original].ok and not (made := self[build]).ok:
                # What the copy alone lacks, such as a sanitizer's library, is then installed.
                needs = tuple(fact for fact in made.record.facts if fact.packages)
                why = f"its build {build.id.name} failed: {made.record.reason}"
                return NotRun("lab", why, made.record.log, needs)
        return None

    def prefixes(self, builds: tuple[BuildPlan, ...]) -> Iterator[Mount]:
        """Yield a mount of what each of the `builds` installed."""
        for build in builds:
            if self[build].ok:
                yield Mount(f"/prefix/{build.id.name}", (self[build].folder / "prefix",))

    def _cleanly(self, runner: BuildRunner, out: Path) -> Built:
        cache, plan, log = self._context.cache, runner.inputs.plan, self._context.folder / runner.log
        key = runner.inputs.clean_key()
        with cache.locked(
            f"builds-{key}", partial(self._context.progress.say, f"another run is building {plan.id}")
        ):
            if entry := runner.inputs.cached():
                log.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry / "log", log)
                record = settle_build(build_record(plan, cached=True, log=runner.log), None)
                products = Products.model_validate_json((entry / "products.json").read_bytes())
                return Built(record, key, entry, products)
            built = runner.run(folder := cache.new_folder())
            if with_blame(built.record).outcome == "passed":
                for unseen in () if plan.is_last else ("build", "src"):
                    remove_tree(folder / unseen)
                (folder / "products.json").write_text(built.products.model_dump_json())
                shutil.copyfile(log, folder / "log")
                trim = partial(self._share, runner)
                stored = cache.store("builds", key, folder, trim=trim, about=runner.inputs.title)
                if is_large(stored):
                    self._note_as_last(runner, key)
                return replace(built, key=key, folder=stored)
            _copy_out(folder, out)
            if not self._keep_failed:
                remove_tree(folder)
            return built

    def _share(self, runner: BuildRunner, entry: Path) -> None:
        """Have a new entry share files with base's, with the last one's, and with the sources."""
        if base := self._on_base.get(runner.inputs.plan.id.unsided):
            inputs = (
                *runner.inputs.layers,
                *(layer for prefix in runner.prefixes for layer in prefix.layers),
            )
            with suppress(OSError):  # Base's entry may be on a disk that it can't link to, or be incremental.
                share(entry, self._context.cache.claim("builds", self[base].folder.name), inputs)
        cache, last = self._context.cache, self._last_key(runner)
        with cache.locked(f"derived-{last}"):
            note = cache.find("derived", last)
            earlier = [cache.claim("builds", (note / "key").read_text())] if note else []
        share_copies(entry, [*runner.inputs.layers, *earlier, entry / "src"])

    def _last_key(self, runner: BuildRunner) -> str:
        """Return the key of the note that names the newest large build of these sources, on any side."""
        return digest("last build", self._context.spec.scenario.name, runner.inputs.plan.build.sources)

    def _note_as_last(self, runner: BuildRunner, key: str) -> None:
        cache, last = self._context.cache, self._last_key(runner)
        with cache.locked(f"derived-{last}"), cache.scratch() as note:
            (note / "key").write_text(key)
            cache.store("derived", last, note)

    def _incrementally(self, runner: BuildRunner) -> Built:
        context, key = self._context, runner.inputs.incremental_key()
        waiting = partial(context.progress.say, f"another run is using {runner.inputs.plan.id}")
        # Checks read the folder too, so it is this run's until the end.
        lock = context.cache.locked(f"incremental-{key}", waiting)
        context.memo.get(("incremental", key), lambda: context.until_done.enter_context(lock))
        built = runner.run(
            folder := context.cache.job_cache.working_folder("incremental", key, runner.inputs.title)
        )
        key = digest(key, tree_digest(folder / "prefix"))
        return replace(built, key=key, record=replace(built.record, incremental=True))


def _copy_out(folder: Path, out: Path) -> None:
    if any((folder / "out").iterdir()):
        shutil.copytree(folder / "out", out, dirs_exist_ok=True)


def _with_products(built: Built, plan: BuildPlan, out: Path) -> Built:
    """Return the build with its size and warnings in its record, and copy its `$OUT` to `out`."""
    _copy_out(built.folder, out)
    made, notes = built.products, built.record.notes
    if made.native and not plan.cpu and plan.build.arch == "target":
        notes += (
            f"`native` meant {plan.native_name}, for every target. `build_per: target` makes it mean each.",
        )
    facts = built.record.facts + (() if made.compiled else (Fact("compiled-nothing"),))
    record = replace(
        built.record, size=made.size, contents=made.contents, warnings=made.warnings, notes=notes, facts=facts
    )
    return replace(built, record=record)


def _with_directives(built: Built, log: Path) -> Built:
    """Return the build with the notes, facts and substitutions of its log, which a cached build has too."""
    said = read_directives(log)
    substitutions = tuple(Substitution(wanted=wanted, used=used) for wanted, used in said.substitutions)
    notes = (*built.record.notes, *said.notes)
    facts = (*built.record.facts, *(Fact(kind, text) for kind, text in said.facts))
    return replace(built, record=replace(built.record, notes=notes, facts=facts, substitutions=substitutions))


def _not_built(plan: BuildPlan, why: NotRun) -> Built:
    return Built(without_evidence(build_record(plan), why))
