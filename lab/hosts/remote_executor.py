"""Run a plan on other machines, each target on one that is that CPU if there is one."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from lab.errors import Hangup, Interrupted, UsageError
from lab.execute.execution import unprobed
from lab.execute.session import Session
from lab.execute.times import LastTimes
from lab.hosts.address import Address, parse
from lab.hosts.connection import Connection
from lab.hosts.gather import RecordMerger, unlike
from lab.hosts.launcher import Launcher, ProcessLauncher
from lab.hosts.pending import PendingBatches
from lab.hosts.placement import Offer, best_cpus, share_out
from lab.hosts.remote_job import RemoteJob
from lab.hosts.slurm import Slurm
from lab.plan.model import Plan
from lab.plan.planner import make_plan
from lab.results.recorder import Recorder
from lab.spec.model import RunSpec
from lab.targets.model import Observed

_TIME_TO_STOP = 30.0


@dataclass(eq=False)
class _Host:
    """A connected host, and the way its workers are started."""

    connection: Connection
    launcher: Launcher

    @cached_property
    def machine(self) -> Observed:
        return self.launcher.machine()

    @property
    def offer(self) -> Offer:
        address, cores = self.connection.address, self.connection.remote.host.cores
        return Offer(self.machine, address.tasks if address.kind == "slurm" else address.jobs or cores)


class RemoteExecutor:
    """Runs a plan on several hosts. One that can't be reached is a LabError, not a reason to emulate."""

    def __init__(self, addresses: Sequence[Address], session: Session) -> None:
        self._addresses, self.session = addresses, session
        self._connected: dict[str, _Host] = {}
        self._leave_running = threading.Event()

    def _connect(self, address: Address) -> _Host:
        if address.text not in self._connected:
            connection = Connection(address, self.session)
            self.session.until_closed.callback(connection.close)
            launcher = Slurm if address.kind == "slurm" else ProcessLauncher
            self._connected[address.text] = _Host(connection, launcher(connection, self.session))
        return self._connected[address.text]

    @cached_property
    def _hosts(self) -> list[_Host]:
        self._in_parallel([lambda one=one: self._connect(one).machine for one in self._addresses])
        return [self._connect(address) for address in self._addresses]

    def _job(self, host: _Host, merger: RecordMerger, pending: PendingBatches) -> RemoteJob:
        return RemoteJob(host.connection, host.launcher, self.session, merger, pending, self._leave_running)

    def machines(self) -> list[Observed]:
        return [host.machine for host in self._hosts]

    def plan(self, spec: RunSpec) -> Plan:
        if spec.incremental and any(address.kind == "slurm" for address in self._addresses):
            raise UsageError("--incremental does not work on Slurm, where a build and its checks are apart")
        place = partial(best_cpus, table=spec.table, offers=[host.offer for host in self._hosts])
        return make_plan(spec, place, self._hosts[0].machine.arch)

    def execute(self, plan: Plan, recorder: Recorder, *, until_need: bool = False) -> None:
        times = LastTimes(self.session.cache, plan.spec)
        plan = replace(plan, spec=plan.spec.model_copy(update={"times": times.cells}))
        merger, pending = RecordMerger(recorder), PendingBatches(recorder.folder)
        pending.set_hosts(tuple(address.text for address in self._addresses))
        first = self._hosts[0]
        cpu = first.machine.model or first.machine.part or ""
        recorder.set(host=replace(first.connection.remote.host, arch=first.machine.arch, cpu=cpu))
        remote_jobs, tasks = [], []
        shares = share_out(plan, [host.offer for host in self._hosts])
        for host, share in zip(self._hosts, shares, strict=True):
            if count := len(share.plan.builds) + len(share.plan.checks):
                self.session.progress.expect(count)
                remote_jobs.append(self._job(host, merger, pending))
                tasks.append(partial(remote_jobs[-1].run, share.plan, share.targets))
        try:
            self._run_and_save(tasks, recorder, pending)
        finally:
            self._record_targets(plan, remote_jobs, merger)
        times.remember(recorder.results.checks)
        if self.session.options.detach and pending.batches:
            raise Interrupted

    def _record_targets(self, plan: Plan, remote_jobs: Sequence[RemoteJob], merger: RecordMerger) -> None:
        recorder = merger.recorder
        for name, target in (item for remote_job in remote_jobs for item in remote_job.other_targets.items()):
            known = recorder.results.targets.get(name)
            if known and unlike(known, target):
                how = "emulated" if target.emulated else "that machine's own CPU"
                recorder.extend("notes", [f"Checks on {target.host} were set against {name} there: {how}."])
            elif known is None:
                merger.add_targets({name: target})
        known_targets = recorder.results.targets
        merger.add_targets({cpu.name: unprobed(cpu) for cpu in plan.cpus if cpu.name not in known_targets})
        order = {cpu.name: number for number, cpu in enumerate(plan.cpus)}
        ordered = sorted(recorder.results.targets.items(), key=lambda item: order.get(item[0], 0))
        recorder.set(targets=dict(ordered))

    def collect(self, recorder: Recorder) -> None:
        """Collect the results of an earlier run's batches, waiting for those that are still running."""
        merger, pending = RecordMerger(recorder), PendingBatches(recorder.folder)

        def follow(host: _Host) -> None:
            remote_job = self._job(host, merger, pending)
            for batch in (batch for batch in pending.batches if batch.host == host.connection.address.text):
                for failure in remote_job.follow(batch).values():
                    self.session.progress.say(failure.reason)

        hosts = dict.fromkeys(self._connect(parse(batch.host)) for batch in pending.batches)
        self._run_and_save([partial(follow, host) for host in hosts], recorder, pending)

    def _run_and_save(
        self, tasks: Sequence[Callable[[], object]], recorder: Recorder, pending: PendingBatches
    ) -> None:
        try:
            self._in_parallel(tasks, recorder.save)
        finally:
            if pending.batches:
                command = f"lab run --resume {recorder.folder}"
                self.session.progress.say(f"To collect what goes on elsewhere: {command}")

    def _in_parallel(
        self, tasks: Sequence[Callable[[], object]], tick: Callable[[], None] = lambda: None
    ) -> None:
        """Run each task in a thread, calling `tick` meanwhile. An exception stops them all."""
        failures: list[BaseException] = []
        ended = threading.Semaphore(0)

        def work(task: Callable[[], object]) -> None:
            try:
                task()
            except BaseException as error:
                failures.append(error)
            ended.release()

        # Daemons, since one may hang on a dead connection.
        threads = [threading.Thread(target=work, args=(task,), daemon=True) for task in tasks]
        try:
            for thread in threads:
                thread.start()
            for _ in threads:
                while not ended.acquire(timeout=0.2):
                    tick()
                if failures:
                    raise failures[0]
        except BaseException as error:
            if isinstance(error, Hangup):
                self._leave_running.set()
            self.session.cache.stop.set()
            deadline = time.monotonic() + _TIME_TO_STOP
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, deadline - time.monotonic()))
            raise
