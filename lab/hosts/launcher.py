"""Start and watch a host's workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lab.execute.session import Session
from lab.hosts import portable
from lab.hosts.connection import HERE, Connection, entry_name
from lab.hosts.remote.messages import STOP, Part, WorkerState
from lab.hosts.shards import in_order
from lab.plan.model import Plan
from lab.targets.model import Observed

Jobs = Mapping[str, str]
"""The launcher's job id for each part, by the part's name."""


@dataclass(frozen=True)
class WorkerFailure:
    """Why a worker stopped before its end."""

    reason: str
    worth_retrying: bool = False
    out_of_time: bool = False


class Launcher(Protocol):
    """A way to start, watch and cancel workers on one host."""

    pause: float
    """Seconds between polls of the outboxes."""

    def machine(self) -> Observed:
        """Return the CPU that the workers run on."""

    def divide(self, plan: Plan) -> list[Part]:
        """Split `plan` into parts, each listed after those that it depends on."""

    def start(self, batch: str, parts: Sequence[Part], jobs: dict[str, str]) -> None:
        """Start the workers, adding each to `jobs` at once so that a later failure can cancel it."""

    def failures(self, jobs: Jobs, workers: Mapping[str, WorkerState]) -> Mapping[str, WorkerFailure]:
        """Return the failure of each unfinished part whose worker had stopped when `workers` was read."""

    def queue(self) -> str:
        """Describe the state of the queue, for the progress display."""

    def cancel(self, batch: str, jobs: Jobs) -> None: ...


def worker_command(connection: Connection, arch: str, batch: str, session: Session) -> list[str]:
    """Return the command that starts a worker on the host, without its last word, the part's name."""
    root = connection.remote.root
    if connection.address.kind == "local":
        return [*HERE, "work", root, batch]
    python, code = entries = portable.python_for(arch, session), portable.code(session)
    connection.send_missing(entries)
    return [f"{root}/{entry_name(python)}/bin/lab-python", f"{root}/{entry_name(code)}", "work", root, batch]


class ProcessLauncher:
    """Runs a host's whole share in one detached process, which outlives the login."""

    pause = 0.02

    def __init__(self, connection: Connection, session: Session) -> None:
        self._connection, self._session = connection, session

    def machine(self) -> Observed:
        return self._connection.remote.machine

    def divide(self, plan: Plan) -> list[Part]:
        checks = tuple(cell.id for sides in in_order(plan) for cell in sides)
        return [Part(name="all", checks=checks, builds=tuple(plan.builds))]

    def start(self, batch: str, parts: Sequence[Part], jobs: dict[str, str]) -> None:
        command = worker_command(self._connection, self.machine().arch, batch, self._session)
        for part in parts:
            jobs[part.name] = ""
            self._connection.call("spawn", f"{batch}/{part.name}", [*command, part.name])

    def failures(self, jobs: Jobs, workers: Mapping[str, WorkerState]) -> Mapping[str, WorkerFailure]:
        gone = f"the worker on {self._connection.address.label} stopped before its end"
        return {
            name: WorkerFailure(": ".join(filter(None, [gone, worker.last_line])))
            for name, worker in workers.items()
            if not worker.locked
        }

    def queue(self) -> str:
        return ""

    def cancel(self, batch: str, jobs: Jobs) -> None:
        self._connection.call("write", {f"{batch}/{STOP}": ""})
