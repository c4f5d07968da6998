"""Do one part of a plan, and leave each result in an outbox as it finishes."""

import os
import platform
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab.errors import Interrupted, LabError, UsageError
from lab.execute.options import Options, granted_mounts
from lab.execute.session import Session
from lab.hosts.gather import AnyRecord, files_of
from lab.hosts.remote.messages import STATUS_FILE, STOP, Part, StatusMessage, WorkerOptions, WorkOrder
from lab.hosts.shards import with_both_sides
from lab.results.folder import Run
from lab.results.key import RecordKey
from lab.results.model import BuildResult, CheckResult, Results, ScenarioInfo
from lab.results.progress import Detail, Progress
from lab.results.recorder import Recorder
from lab.spec.model import SPEC_FILE, RunSpec
from lab.system.file_systems import explain
from lab.system.files import link_or_copy

_IN_SLURM = "SLURM_JOB_ID" in os.environ
# Seconds to hold back a failure. Slurm signals all of a job's processes, and a check may die of that signal
# before the worker gets it.
_FAILURE_DELAY = 1.0 if _IN_SLURM else 0.0


class _Activities(Progress):
    """Keeps the labels of what is under way, for the lab's progress display."""

    def __init__(self) -> None:
        self.labels: dict[object, str] = {}

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        self.labels[key := object()] = label
        try:
            yield lambda text: self.labels.update({key: f"{label}: {text}"})
        finally:
            del self.labels[key]


class _Outbox(Recorder):
    """A recorder that publishes records as numbered status messages."""

    def __init__(self, part: Path) -> None:
        super().__init__(Run(part / "run", Results(scenario=ScenarioInfo(name=""), result="interrupted")))
        self._outbox = part / "outbox"
        self._waiting: list[tuple[float, tuple[AnyRecord, ...]]] = []
        self._sent: dict[str, Any] = {
            "targets": {},
            "images": (),
            "problems": (),
            "notes": (),
            "coverage": (),
            "diffs": (),
        }
        self._number = 0
        for folder in (self.folder, self._outbox):
            folder.mkdir()

    def add(self, records: Iterable[AnyRecord]) -> None:
        records = tuple(records)
        delay = _FAILURE_DELAY * any(record.outcome not in ("passed", "skipped") for record in records)
        with self._lock:
            ended = set(map(RecordKey.of, records))
            self._tries = {at: one for at, one in self._tries.items() if at[0] not in ended}
            self._waiting.append((time.monotonic() + delay if delay else 0, records))

    def save(self) -> None:
        """Do nothing: the main thread calls `post` instead."""

    def has_delayed(self) -> bool:
        return any(due > time.monotonic() for due, _ in list(self._waiting))

    def post(self, until: float, *, with_tries: bool = False, **final: Any) -> None:
        with self._lock:
            records = [record for due, group in self._waiting if due <= until for record in group]
            self._waiting = [item for item in self._waiting if item[0] > until]
        results = self.results
        changed = {key: now for key, was in self._sent.items() if (now := getattr(results, key)) != was}
        # Only a worker that is stopped sends how far it came: a long suite's cases are many.
        changed |= {"unfinished": results.unfinished} if with_tries and results.unfinished else {}
        if not (records or changed or final):
            return
        self._sent |= changed
        folder = Path(tempfile.mkdtemp(dir=self._outbox))
        for name in (name for record in records for name in files_of(record, self.folder)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(self.folder / name, folder / name)
        status = StatusMessage(
            host=os.environ.get("SLURMD_NODENAME") or platform.node(),
            builds=tuple(record for record in records if isinstance(record, BuildResult)),
            checks=tuple(record for record in records if isinstance(record, CheckResult)),
            **changed | final,
        )
        (folder / STATUS_FILE).write_text(status.model_dump_json(), encoding="utf-8")
        folder.rename(self._outbox / str(self._number))
        self._number += 1


def work(batch: Path, name: str) -> int:
    """Run one part. Return 0 even if the software failed, so that Slurm starts the dependent jobs."""
    order = WorkOrder.model_validate_json((batch / name / "order.json").read_bytes())
    part, outbox, activities = order.part, _Outbox(batch / name), _Activities()
    outbox.add_tries(order.unfinished)
    stop, final = threading.Event(), dict[str, Any]()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def run_part() -> None:
        try:
            _execute(batch, part, outbox, activities, stop)
            final["end"] = True
        except UsageError as error:
            final.update(end=True, misuse=str(error))
        except (LabError, OSError) as error:
            final.update(end=True, trouble=str(explain(error) if isinstance(error, OSError) else error))
        except Interrupted:
            pass

    (thread := threading.Thread(target=run_part, daemon=True)).start()
    written = ""
    while not stop.is_set() and (thread.is_alive() or outbox.has_delayed()):
        outbox.post(time.monotonic())
        if (now := "; ".join(list(activities.labels.values())[:3])) != written:
            (batch / name / "doing").write_text(written := now, encoding="utf-8")
        thread.join(0.2) if thread.is_alive() else time.sleep(0.05)
        if (batch / STOP).exists():
            stop.set()
    thread.join()
    if stop.is_set() or not final:
        outbox.post(0, with_tries=True)
        return 1
    outbox.post(time.monotonic(), **final)
    return 0


def _execute(batch: Path, part: Part, outbox: Recorder, activities: Progress, stop: threading.Event) -> None:
    given = WorkerOptions.model_validate_json((batch / "options.json").read_bytes())
    spec = RunSpec.model_validate_json((batch / SPEC_FILE).read_bytes())
    if given.scratch:
        os.environ["LAB_SCRATCH"] = os.path.expandvars(given.scratch)
    jobs = int(os.environ.get("SLURM_CPUS_PER_TASK") or 0) if _IN_SLURM else given.jobs
    options = Options(runtime=given.runtime, jobs=jobs, mounts=given.mounts)
    with Session(options, activities, stop) as session:
        granted_mounts(spec.scenario, session.options)
        unstored = {key: getattr(given, key) for key in ("family", "parent_family", "recorded_images")}
        whole = session.plan(spec.model_copy(update=unstored))
        plan = with_both_sides(whole, [id for id in part.checks if id in whole.checks], part.builds)
        session.execute(plan, outbox, dict(_builds_of(batch, part.after)))


def _builds_of(batch: Path, names: Iterable[str]) -> Iterator[tuple[RecordKey, BuildResult]]:
    for path in (path for name in names for path in (batch / name).glob(f"outbox/[0-9]*/{STATUS_FILE}")):
        for record in StatusMessage.model_validate_json(path.read_bytes()).builds:
            yield RecordKey.of(record), record
