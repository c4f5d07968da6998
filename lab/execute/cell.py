"""Run a check's commands on its target, in its own view of the build."""

import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import Literal

from lab.checks.expect_isa import emulator_options
from lab.checks.instruments.instrument import RECORDS, Setup
from lab.errors import LabError
from lab.execute import faults
from lab.execute.build import Builder
from lab.execute.context import RunContext
from lab.execute.crash import CRASHES, Crash, diagnose, suspected_signal
from lab.execute.log import Log
from lab.execute.missing import missing_package
from lab.execute.options import granted_mounts
from lab.execute.probe import emulation
from lab.execute.tools import input_mounts
from lab.execute.view import Files, keep_plain, move_contents, writable
from lab.logs.excerpt import find_excerpt
from lab.plan.model import CheckPlan, is_for_target
from lab.results.exit import Exit, Stopped
from lab.results.progress import Detail
from lab.runtimes.job import Emulation, Job, Mount, Sink
from lab.scenario.variables import assign, expand, literally
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target, length_fields
from lab.toolchains import environment, sanitizers

_LONGEST_LINE = 1 << 20


@dataclass
class CommandsSummary:
    """What the executor saw of a check's commands, whatever its kind makes of them."""

    commands: int = 0
    used_emulator: bool = False
    stdout_matched: bool = False
    stopped: Stopped | None = None
    signal: str | None = None
    crash: Crash | None = None
    last_failure: Job | None = None


class LiveCell:
    """The `Cell` that a check kind runs its commands in. Its files last until `stack` is closed."""

    def __init__(
        self,
        plan: CheckPlan,
        context: RunContext,
        builder: Builder,
        stack: ExitStack,
        log: Log,
        out: Path,
        detail: Detail = lambda _: None,
    ) -> None:
        self.plan, self.out, self.seed = plan, out, context.spec.seed
        self.emulated = plan.cpu.emulated
        self.narrowed = bool(context.spec.selection.cases)
        self.reference: LiveCell | None = None
        self.facts = CommandsSummary()
        self.trace: Path | None = None
        """Set to have QEMU log, in this folder, the code that runs."""
        self.setup = plan.setup or Setup()
        """What an instrument adds to each command."""
        self.records: Path | None = None
        """Set to give each command a folder below this one, for an instrument's records."""
        self.on_output: Callable[[], None] = lambda: None
        """Called as commands print. It may raise, to end the check."""
        self.wants_backtrace = True
        self.keep_failure_in: Path | None = None
        """Set to have a failed command's inputs copied here, so that it can be run again later."""
        self.kept_failure: Job | None = None
        """That command: the first that crashed, or else the last that failed."""
        self.image = context.image(plan.image)
        self._probed = context.probes.get(plan.cpu, self.image)
        if self._probed.problem:
            raise LabError(self._probed.problem)
        self.runtime = self._probed.runtime
        seen = self._probed.observed
        self.target: Target = plan.cpu.target.model_copy(
            update={"features": seen.features, **length_fields(seen)}
        )
        self._context, self._builder, self._stack = context, builder, stack
        self._log, self._detail = log, detail
        self._cases = context.spec.selection.cases
        self._deadline = time.monotonic() + plan.check.timeout
        self._lock = threading.Lock()
        given = environment.variables(self.image, is_for_target(plan.builds), self.target, self.seed)
        settings = (
            literally(dict(plan.id.axes)),
            plan.side_spec.scenario.env,
            plan.side_spec.env,
            plan.check.env,
        )
        env = assign(given, *settings)
        self.env = sanitizers.under_emulation(env) if self.emulated else env
        out.mkdir(parents=True, exist_ok=True)

    @cached_property
    def folder(self) -> Path:
        folder = self.out.with_name(f"{self.out.name}.lab")
        folder.mkdir(exist_ok=True)
        return folder

    def wants(self, case: str) -> bool:
        return selects(self._cases, case)

    def expand(self, text: str) -> str:
        return expand(text, self.env)

    def find(self, pattern: str) -> dict[str, Path]:
        files = Files((Mount("/", self.image.layers), *self._shared_view))
        return files.glob(str(PurePosixPath("/build", self.expand(pattern))))

    def cached(
        self, name: str, script: str, *, inputs: Mapping[str, Path], image: Literal["cell", "tools"]
    ) -> Path:
        with self._off_the_clock():
            place = self.image if image == "cell" else self._context.tools.image()
            return self._context.tools.made_once(name, script, inputs, place)

    def ask(self, script: str) -> str:
        output = bytearray()
        with self._off_the_clock():
            job = replace(self.job(script), timeout=300, max_output=_LONGEST_LINE)
            self.runtime.run(job, lambda _: None, output.extend)
        return output.decode(errors="replace")

    def spare_cores(self, most: int) -> AbstractContextManager[int]:
        return self._context.scheduler.borrow(most)

    def last_times(self) -> Mapping[str, float]:
        return self._context.times.cases(self.plan.id)

    def missing(self, excerpt: str) -> str | None:
        return missing_package(self._context, self.plan.side_spec.scenario, self.image, excerpt)

    def log(self, line: str) -> None:
        self._log.note(line)

    def progress(self, text: str) -> None:
        self._detail(text)

    def job(
        self, script: str, env: Mapping[str, str] | None = None, view: tuple[Mount, ...] | None = None
    ) -> Job:
        scenario, variables = self.plan.side_spec.scenario, {**self.env, **(env or {})}
        cpus = self.plan.check.cpus or self.target.cpus
        return Job(
            script=script,
            root=Mount("/", self.image.layers),
            mounts=view or self._shared_view,
            files=environment.toolchain_files(self.image, variables, self.plan.cpu, for_check=True),
            env=variables,
            cwd="/build",
            target=self.plan.cpu.target,
            emulation=emulation(self.plan.cpu),
            cpu_files=self._probed.cpu_files(cpus),
            cpus=cpus,
            network=scenario.network,
            timeout=self._deadline - time.monotonic(),
            max_output=scenario.limits.output - self._log.size,
            max_processes=scenario.limits.processes,
            max_memory=scenario.limits.memory,
        )

    def run(
        self,
        script: str,
        *,
        env: Mapping[str, str] | None = None,
        inputs: Mapping[str, Path] | None = None,
        stdout: Path | None = None,
        output: Path | None = None,
        native: bool = False,
        fresh: bool = False,
        sample_memory: bool = False,
    ) -> Exit:
        extra = input_mounts({**self.setup.inputs, **(inputs or {})})
        extra += (Mount(RECORDS, changes=Path(mkdtemp(dir=self.records))),) if self.records else ()
        with ExitStack() as stack:
            view = stack.enter_context(self._fresh_view(keep_out=True)) if fresh else self._shared_view
            job = self.job(script, {**self.setup.env, **(env or {})}, (*view, *extra))
            job = replace(job, files={**job.files, **self.setup.files}, sample_memory=sample_memory)
            if native and self.image.own_arch == self._context.runtime.arch:
                job = replace(job, emulation=None, cpu_files=None)
            both, only_stdout = self._sinks(stack, output, stdout)
            start, kills = self._log.size, faults.kills_for_memory()
            try:
                exit = (
                    self.runtime.run(self._traced(job), both, only_stdout)
                    if job.timeout > 0
                    else Exit(status=137, stopped=Stopped("time"))
                )
            finally:
                if not fresh:
                    keep_plain(self.out)
            # Now, since what the check wrote is about to be removed.
            if not exit.ok and (full := self._context.faults.full_disk(self.out)):
                raise LabError(full)
        exit = self._note_exit(job, exit)
        if not exit.ok and self.keep_failure_in and not self.facts.signal:
            kept = Path(mkdtemp(dir=self.keep_failure_in))
            copies = {name: shutil.copytree(path, kept / name) for name, path in (inputs or {}).items()}
            self.kept_failure = replace(job, mounts=(*self._shared_view, *input_mounts(copies)))
        if not exit.ok and not exit.stopped:
            excerpt = find_excerpt(self._log.path, start)
            signal = exit.signal or excerpt.signal
            if signal == "SIGKILL" and faults.kills_for_memory() > kills:
                raise LabError(faults.OUT_OF_MEMORY)
            if suspected := signal or suspected_signal(exit.status, excerpt.text):
                self._look_into(job, extra, suspected, exit.seconds, certain=bool(signal))
        return exit

    def _note_exit(self, job: Job, exit: Exit) -> Exit:
        # The job had only what earlier commands had left of the check's limits.
        whole = {"time": self.plan.check.timeout, "output": self.plan.side_spec.scenario.limits.output}
        if exit.stopped and exit.stopped.limit in whole:
            exit = replace(exit, stopped=Stopped(exit.stopped.limit, whole[exit.stopped.limit]))
        with self._lock:
            seen = self.facts
            seen.commands += 1
            seen.used_emulator |= exit.used_emulator
            seen.stopped = seen.stopped or exit.stopped
            seen.last_failure = seen.last_failure if exit.ok else job
        if not exit.ok:
            self.log(exit.reason or "")
        return exit

    def _look_into(
        self, job: Job, extra: tuple[Mount, ...], signal: str, seconds: float, *, certain: bool
    ) -> None:
        """Run the first crashed command again for a backtrace, which also confirms an uncertain `signal`."""
        with self._lock:
            if self.facts.signal:
                return
            self.facts.signal = signal if certain else None
        if signal not in CRASHES or self.trace or not self.wants_backtrace:
            return
        self.progress("getting a backtrace")
        # A missing backtrace must not turn the software's failure into the lab's.
        with self._off_the_clock(), suppress(LabError), self._fresh_view(keep_out=False) as view:
            again = replace(job, mounts=(*view, *extra), timeout=3 * seconds + 120)
            with self._context.cache.scratch() as scratch:
                if crash := diagnose(again, self.runtime, scratch, self._root_with_gdb):
                    self.facts.signal = signal
                    self.facts.crash = replace(crash, features=self.target.features)

    def _root_with_gdb(self) -> Mount:
        usable = self.image.own_arch == self._context.runtime.arch and self.image.has(
            "/usr/bin/gdb-multiarch"
        )
        return Mount("/", (self.image if usable else self._context.images.tools(self.target.arch)).layers)

    def _traced(self, job: Job) -> Job:
        if self.trace is None or (self.emulated and job.emulation is None):
            return job
        cpu = self.target.qemu or ARCHITECTURES[self.target.arch].build_cpu
        traced = Emulation(self.target.arch, cpu, emulator_options("/lab/trace"))
        # Each job numbers its processes from 1, so each needs a folder of its own for their logs.
        logs = Mount("/lab/trace", changes=Path(mkdtemp(dir=self.trace)))
        return replace(job, emulation=traced, mounts=(*job.mounts, logs))

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """The lab's own work does not count against the check's time-out."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

    def _view(self, scratch: Path, out: Path) -> tuple[Mount, ...]:
        side_spec = self.plan.side_spec
        sources = self._context.source_layers(side_spec, side_spec.sources)
        last = [self._builder[build].folder for build in self.plan.builds[-1:]]
        layers = {"/build": tuple(f / "build" for f in last), "/src": (*(f / "src" for f in last), *sources)}
        return (
            *writable(layers, scratch),
            Mount("/out", changes=out),
            *self._builder.prefixes(self.plan.builds),
            *granted_mounts(side_spec.scenario, self._context.options),
        )

    @cached_property
    def _shared_view(self) -> tuple[Mount, ...]:
        return self._view(self._stack.enter_context(self._context.cache.scratch()), self.out)

    @contextmanager
    def _fresh_view(self, *, keep_out: bool) -> Iterator[tuple[Mount, ...]]:
        """Yield new mounts with their own `$OUT`, where no other job can swap a file for a link."""
        with self._context.cache.scratch() as scratch, TemporaryDirectory(dir=self.out.parent) as out:
            yield self._view(scratch, Path(out))
            if keep_out:
                keep_plain(Path(out))
                with self._lock:
                    move_contents(Path(out), self.out)

    def _sinks(self, stack: ExitStack, output: Path | None, stdout: Path | None) -> tuple[Sink, Sink | None]:
        both: list[Sink] = [self._log.write, lambda _: self.on_output()]
        only: list[Sink] = []
        for path, sinks in ((output, both), (stdout, only)):
            if path:
                sinks.append(stack.enter_context(path.open("wb")).write)
        if self.plan.check.stdout is not None:
            only.append(stack.enter_context(self._matching(re.compile(self.plan.check.stdout))))
        return _all_of(both), _all_of(only) if only else None

    @contextmanager
    def _matching(self, pattern: re.Pattern[str]) -> Iterator[Sink]:
        rest = b""

        def look(lines: list[bytes]) -> None:
            if any(pattern.search(line.decode(errors="replace").removesuffix("\r")) for line in lines):
                self.facts.stdout_matched = True

        def sink(chunk: bytes) -> None:
            nonlocal rest
            if not self.facts.stdout_matched:
                *lines, rest = (rest + chunk).split(b"\n")
                rest = rest[:_LONGEST_LINE]
                look(lines)

        yield sink
        look([rest] if rest else [])


def selects(globs: tuple[str, ...], case: str) -> bool:
    """Whether the `--case` options select this case, whose own name may hold brackets."""
    return not globs or any(case == glob or fnmatchcase(case, glob) for glob in globs)


def _all_of(sinks: list[Sink]) -> Sink:
    return sinks[0] if len(sinks) == 1 else lambda chunk: [sink(chunk) for sink in sinks]
