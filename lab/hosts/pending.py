"""A run's hosts.json, from which `--resume` finds the work that is still on the hosts."""

import threading
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lab.errors import UsageError
from lab.runs.folders import HANDLES_FILE


class Batch(BaseModel, defer_build=True):
    """Parts that were sent to a host together."""

    host: str
    folder: str
    targets: tuple[str, ...]
    """The targets that the host is responsible for. It may run others as references."""
    jobs: dict[str, str]


class _Stored(BaseModel, defer_build=True):
    """The contents of hosts.json."""

    hosts: tuple[str, ...] = ()
    batches: dict[str, Batch] = {}


class PendingBatches:
    """The hosts of a run, and its batches that have not been collected. Each change is saved."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / HANDLES_FILE, threading.Lock()
        saved = self._path.read_bytes() if self._path.exists() else "{}"
        try:
            self._stored = _Stored.model_validate_json(saved)
        except ValidationError:
            hint = "Remove it, and name the hosts again."
            raise UsageError(f"{self._path} is damaged", hint=hint) from None

    @property
    def hosts(self) -> tuple[str, ...]:
        return self._stored.hosts

    @property
    def batches(self) -> list[Batch]:
        with self._lock:
            return list(self._stored.batches.values())

    def set_hosts(self, hosts: tuple[str, ...]) -> None:
        self._stored.hosts = hosts
        self._save()

    def add(self, batch: Batch) -> None:
        with self._lock:
            self._stored.batches[batch.folder] = batch
        self._save()

    def remove(self, batch: Batch) -> None:
        with self._lock:
            del self._stored.batches[batch.folder]
        self._save()

    def _save(self) -> None:
        with self._lock:
            partial = self._path.with_name(f".{HANDLES_FILE}")
            partial.write_text(self._stored.model_dump_json(), "utf-8")
            partial.replace(self._path)
