"""What lasts from one run to the next on this machine: the cache, runtimes, images, tools and probes."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.errors import Error, Interrupted
from lab.execute.budget import Budget
from lab.execute.context import RunContext
from lab.execute.execution import Execution
from lab.execute.faults import Faults
from lab.execute.options import Options
from lab.execute.probe import Probes
from lab.execute.scheduler import Scheduler
from lab.execute.times import LastTimes
from lab.execute.tools import Tools
from lab.images.guests import Guests
from lab.images.store import Images
from lab.plan.model import Plan
from lab.plan.planner import make_plan
from lab.results.key import RecordKey
from lab.results.model import BuildResult
from lab.results.progress import Detail, Progress
from lab.results.recorder import Recorder
from lab.runtimes.choice import Runtimes
from lab.sources.inputs import Inputs
from lab.spec.model import RunSpec
from lab.system.cores import usable_cores
from lab.system.memo import Memo
from lab.targets.choose import Cpu, choose
from lab.targets.model import Observed
from lab.targets.table import Table
from lab.toolchains.languages import FAMILIES, TWINS


class _Quiet(Progress):
    """Passes on what is running and what it waits for, but no line for each build and check."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        with self._shown.doing(label, brief=True) as detail:
            yield detail

    def say(self, line: str) -> None:
        self._shown.say(line)


class Session:
    """Runs any number of specs on this machine, one after another. Use it in a `with` block."""

    def __init__(
        self, options: Options, progress: Progress | None = None, stop: threading.Event | None = None
    ) -> None:
        self.options = options
        self.progress = progress or Progress()
        with ExitStack() as stack:
            self.cache = stack.enter_context(Cache(cache_root(), stop))
            self.inputs = Inputs(self.cache)
            self.images: Images = Images(
                self.cache, lambda: self.runtimes.main, self.progress.doing, TWINS, FAMILIES
            )
            guests = Guests(self.cache, self.images, lambda: self.runtimes.main, self.progress.doing)
            self.runtimes: Runtimes = Runtimes(
                options.runtime, self.cache, self.images.libexec, guests, self.progress.doing
            )
            stack.callback(self.runtimes.close)
            self.until_closed = stack.pop_all()
        self._memo, self._faults = Memo(), Faults(self.cache)
        self.budget = None if options.budget is None else Budget.of(options.budget)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.until_closed.close()

    def run(self, spec: RunSpec, sink: Recorder, *, search: str = "", build: str | None = None) -> None:
        """Plan and execute a spec. Records reach `sink` as they finish, and logs go in its folder.

        A step of a `search` leaves it to the search to show progress. With `build`, it ends after that build.
        """
        plan = self.plan(spec)
        if build:
            plan = plan.part((), [id for id in plan.builds if id.name == build][:1])
        with self.context(spec, sink.folder) as context:
            step = replace(context, search=search, progress=_Quiet(self.progress)) if search else context
            Execution(plan, step, sink, {}).run()

    @contextmanager
    def making_own_image(self) -> Iterator[None]:
        """Make the image that every run needs during the block. An error in it stops the session."""

        def make() -> None:
            with suppress(Error, OSError):  # What needs the image meets the error again, and reports it.
                self.images.tools()

        (thread := threading.Thread(target=make)).start()
        try:
            yield
            thread.join()
        except BaseException:
            self.cache.stop.set()
            thread.join()
            raise

    def machines(self) -> list[Observed]:
        return [self.runtimes.main.machine()]

    def plan(self, spec: RunSpec) -> Plan:
        return make_plan(spec, partial(self._choose_cpus, table=spec.table), self.runtimes.main.arch)

    def execute(
        self,
        plan: Plan,
        sink: Recorder,
        settled: Mapping[RecordKey, BuildResult] | None = None,
        *,
        until_need: bool = False,
    ) -> None:
        """Execute a plan, or part of one. The `settled` builds were made and judged by another process.

        Raises UsageError only before anything is built.
        """
        with self.context(plan.spec, sink.folder) as context:
            try:
                Execution(plan, context, sink, settled or {}).run(until_need=until_need)
            except Interrupted:
                with suppress(Interrupted):
                    context.times.remember(sink.results.checks)
                raise
            context.times.remember(sink.results.checks)

    @contextmanager
    def context(self, spec: RunSpec, folder: Path) -> Iterator[RunContext]:
        self._memo.forget_errors()
        tools = Tools(self.cache, self.images, self.runtimes.main, self._faults, self._memo)
        with ExitStack() as until_done:
            yield RunContext(
                spec=spec,
                folder=folder,
                scheduler=Scheduler(self.options.jobs or usable_cores(), self.cache.stop),
                until_done=until_done,
                times=LastTimes(self.cache, spec),
                budget=self.budget,
                options=self.options,
                progress=self.progress,
                cache=self.cache,
                images=self.images,
                runtime=self.runtimes.main,
                tools=tools,
                probes=Probes(self.runtimes, tools, self.progress, spec.uses_backport),
                faults=self._faults,
            )

    def _choose_cpus(self, patterns: Iterable[str], table: Table) -> tuple[Cpu, ...]:
        return tuple(
            replace(
                cpu, unavailable=cpu.unavailable or self.runtimes.for_target(cpu.target).refusal(cpu.target)
            )
            for cpu in choose(patterns, table, self.runtimes.main.machine())
        )
