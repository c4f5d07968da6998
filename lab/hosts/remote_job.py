"""Send one host its share of a run, collect the results, and record errors for those that are missing."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from threading import Event
from typing import Any

from pydantic import ValidationError

from lab.errors import Interrupted, LabError, Lost, UsageError
from lab.execute import check_facts
from lab.execute.build_steps import build_record
from lab.execute.session import Session
from lab.execute.view import keep_plain
from lab.hosts.connection import Connection
from lab.hosts.gather import AnyRecord, RecordMerger, is_reference
from lab.hosts.launcher import Launcher, WorkerFailure
from lab.hosts.pending import Batch, PendingBatches
from lab.hosts.remote.messages import STATUS_FILE, Part, StatusMessage, WorkerOptions, WorkerState, WorkOrder
from lab.hosts.shards import in_order, with_both_sides
from lab.images.emulators import Emulators
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.results.attempt import NotRun, without_evidence
from lab.results.key import RecordKey
from lab.results.model import TargetResult
from lab.results.verdict import judge
from lab.spec.model import SPEC_FILE

_TRIES = 3
_TIME_TO_STOP = 20.0


@dataclass(eq=False)
class RemoteJob:
    """One host's share of a run."""

    connection: Connection
    launcher: Launcher
    session: Session
    merger: RecordMerger
    pending: PendingBatches
    leave_running: Event
    """If this is set when the run is stopped, the workers are not cancelled."""

    def __post_init__(self) -> None:
        self._checks: set[RecordKey] = set()
        self._builds: set[RecordKey] = set()
        self.other_targets: dict[str, TargetResult] = {}
        """The targets that this host ran only as references."""

    def run(self, plan: Plan, targets: Sequence[str]) -> None:
        try:
            self.connection.send_missing(self._entries(plan))
            for tries_left in reversed(range(_TRIES)):
                parts = self.launcher.divide(plan)
                batch = self._send(plan, parts, targets)
                if self.session.options.detach:
                    return
                plan = self._plan_retry(plan, parts, self.follow(batch), tries_left)
                if not (plan.checks or plan.builds):
                    return
        except LabError as error:
            reason, host = str(error), self.connection.address.text
            if isinstance(error, Lost) and any(batch.host == host for batch in self.pending.batches):
                reason += "; the work may go on there, and `lab run --resume` collects it"
            checks = [cell.id for sides in in_order(plan) for cell in sides]
            self._record_errors(plan, checks, plan.builds, reason)

    def _entries(self, plan: Plan) -> Iterator[Path]:
        session = self.session
        for file in plan.spec.files:
            yield (session.inputs.find(file) or session.inputs.verified(file)).parent
        cells = plan.running_cells()
        if self.connection.address.images == "send" and (cells or plan.builds):
            images = session.images.for_machine(self.launcher.machine().arch)
            instrumented = (run.cell for cell in cells for run in cell.instrumented if run.cell)
            planned: list[BuildPlan | CheckPlan] = [*plan.every_build.values(), *cells, *instrumented]
            requests = dict.fromkeys(one.image for one in planned)
            for request in requests:
                yield from images.get(request).entries
                yield from images.as_recorded(request, plan.spec.recorded_images).entries
            for arch in {cell.cpu.target.arch for cell in cells}:
                yield from images.tools(arch).entries
            yield from (*images.tools().entries, images.libexec())
            yield from _emulators(plan, Emulators(images))

    def _send(self, plan: Plan, parts: Sequence[Part], targets: Sequence[str]) -> Batch:
        address, options = self.connection.address, self.session.options
        worker_options = WorkerOptions(
            runtime=options.runtime,
            jobs=address.jobs or options.jobs,
            mounts=dict(options.mounts),
            scratch=address.scratch,
            family=plan.spec.family,
            parent_family=plan.spec.parent_family,
            recorded_images=plan.spec.recorded_images,
        )
        batch = Batch(host=address.text, folder=f"batches/{token_hex(6)}", targets=tuple(targets), jobs={})
        files = {
            SPEC_FILE: plan.spec.model_dump_json(by_alias=True),
            "options.json": worker_options.model_dump_json(),
        }
        stopped = self.merger.recorder.results.unfinished
        for part in parts:
            unfinished = tuple(one for one in stopped if RecordKey.of(one.check) in part.checks)
            files[f"{part.name}/order.json"] = WorkOrder(part=part, unfinished=unfinished).model_dump_json()
        files = {f"{batch.folder}/{name}": text for name, text in files.items()}
        self.connection.with_reconnect(partial(self.connection.call, "write", files))
        try:
            self.launcher.start(batch.folder, parts, batch.jobs)
        except Lost:
            self.pending.add(batch)
            raise
        except (LabError, Interrupted):
            self.launcher.cancel(batch.folder, batch.jobs)
            self.connection.call("remove", batch.folder)
            raise
        self.pending.add(batch)
        return batch

    def follow(self, batch: Batch) -> dict[str, WorkerFailure]:
        """Collect results until every part has ended. Return the failures of those that stopped early."""
        seen, failures = dict.fromkeys(batch.jobs, 0), dict[str, WorkerFailure]()
        with_results: set[str] = set()
        deadline, queue, progress = None, "", self.session.progress

        def poll() -> str:
            answer = self.connection.call("poll", batch.folder, seen, self.launcher.pause)
            workers = {name: WorkerState.model_validate_json(answer[name]) for name in seen}
            for name, worker in workers.items():
                while name in seen and seen[name] < worker.messages:
                    status = self._collect(f"{batch.folder}/{name}/outbox/{seen[name]}", batch)
                    seen[name] += 1
                    if status.builds or status.checks:
                        with_results.add(name)
                    if status.end:
                        del seen[name]
                        failures.update({name: WorkerFailure(status.trouble)} if status.trouble else {})
            if workers := {name: workers[name] for name in seen}:
                jobs = {name: batch.jobs[name] for name in seen}
                for name, failure in self.launcher.failures(jobs, workers).items():
                    retry = failure.worth_retrying or (failure.out_of_time and name in with_results)
                    failures[name] = replace(failure, worth_retrying=retry)
                    del seen[name]
            return next((worker.activity for worker in workers.values() if worker.activity), "")

        with progress.doing(f"on {self.connection.address.label}") as detail:
            while seen and (deadline is None or time.monotonic() < deadline):
                if deadline is None and self.session.cache.stop.is_set():
                    if self.leave_running.is_set():
                        raise Interrupted
                    self.launcher.cancel(batch.folder, batch.jobs)
                    deadline = time.monotonic() + _TIME_TO_STOP
                try:
                    activity = self.connection.with_reconnect(poll)
                except UsageError:
                    self.launcher.cancel(batch.folder, batch.jobs)
                    self.pending.remove(batch)
                    raise
                if seen and queue != (queue := self.launcher.queue()) and queue:
                    progress.say(f"...     {self.connection.address.label}: {queue}")
                detail("; ".join(filter(None, [queue, activity])))
        if not seen:
            with suppress(Lost):
                self.connection.call("remove", batch.folder)
            self.pending.remove(batch)
        if deadline:
            raise Interrupted
        return failures

    def _collect(self, name: str, batch: Batch) -> StatusMessage:
        with self.session.cache.scratch() as folder:
            self.connection.fetch(name, folder)
            keep_plain(folder)
            try:
                status = StatusMessage.model_validate_json((folder / STATUS_FILE).read_bytes())
            except (OSError, ValidationError):
                raise LabError(f"{self.connection.address.label} sent results that can't be read") from None
            if status.misuse:
                raise UsageError(f"on {self.connection.address.label}: {status.misuse}")
            host = status.host if self.connection.address.kind != "ssh" else self.connection.address.name
            self._take_targets_and_images(status, host, batch)
            records: list[AnyRecord] = [*status.builds, *status.checks]
            self._report(self.merger.add((replace(one, host=host) for one in records), folder))
        self._builds.update(RecordKey.of(build) for build in status.builds)
        self._checks.update(RecordKey.of(check) for check in status.checks if not check.reference_only)
        return status

    def _take_targets_and_images(self, status: StatusMessage, host: str, batch: Batch) -> None:
        recorder = self.merger.recorder
        targets = {name: replace(target, host=host) for name, target in status.targets.items()}
        own = {name: targets.pop(name) for name in batch.targets if name in targets}
        self.other_targets |= {name: target for name, target in targets.items() if target.observed}
        for name, difference in self.merger.add_targets(own).items():
            problem = f"{name} is another CPU on {host} than elsewhere in this run: {difference}"
            recorder.extend("problems", [problem])
        recorder.add_tries(status.unfinished)
        recorder.extend("images", status.images)
        recorder.extend("problems", status.problems)
        recorder.extend("notes", status.notes)
        recorder.add_coverage(status.coverage, status.diffs)

    def _report(self, records: Iterable[AnyRecord]) -> None:
        for record in records:
            if not is_reference(record):
                self.session.progress.finished(record)

    def _plan_retry(
        self, plan: Plan, parts: Sequence[Part], failures: Mapping[str, WorkerFailure], tries_left: int
    ) -> Plan:
        """Return the plan of what to send again, and record all else that is missing as the lab's error."""
        checks, builds = list[RecordKey](), list[RecordKey]()
        for part in parts:
            failure = next((failures[name] for name in (*part.after, part.name) if name in failures), None)
            unreported = (id for id in part.checks if id not in self._checks)
            recorded = [id for id in part.builds if id in plan.builds]
            missing = [id for id in unreported if not plan.checks[id].reference_only]
            if failure and failure.worth_retrying and tries_left:
                self.session.progress.say(f"{failure.reason}; sending the rest again")
                checks += missing
                builds += [id for id in recorded if id not in self._builds]
            elif failure:
                self._record_errors(plan, missing, recorded, failure.reason)
            else:
                self._record_errors(plan, missing, (), f"{self.connection.address.label} did not run it")
        return with_both_sides(plan, checks, builds)

    def _record_errors(
        self, plan: Plan, checks: Iterable[RecordKey], builds: Iterable[RecordKey], reason: str
    ) -> None:
        lost = NotRun("lab", reason)
        records: list[Any] = [
            without_evidence(build_record(plan.builds[id]), lost) for id in builds if id not in self._builds
        ]
        for cell in (plan.checks[id] for id in checks if id not in self._checks):
            not_run = NotRun("skip", cell.skip) if cell.skip else lost
            records.append(without_evidence(check_facts.record(cell), not_run))
        compared = (plan.compares and (one.side, one.outcome) == ("patched", "error") for one in records)
        judged = (judge([one], compares=compares)[0] for one, compares in zip(records, compared, strict=True))
        self._report(self.merger.add(judged, None))


def _emulators(plan: Plan, emulators: Emulators) -> Iterator[Path]:
    """Yield the cache entries of the emulators that a host may need for `plan`."""
    cells = plan.running_cells()
    recorded = {cell.cpu.target.arch for cell in cells if cell.wants_record(plan.spec)}
    if recorded or (plan.spec.uses_backport and any(cpu.emulated for cpu in plan.cpus)):
        yield emulators.backport()
    yield from map(emulators.with_plugin, recorded)
