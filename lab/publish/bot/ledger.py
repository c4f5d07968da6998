"""What the bot has done, kept on disk so that a restart neither repeats nor loses a request."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lab.errors import LabError, UsageError
from lab.system.files import remove_tree
from lab.system.locks import try_lock

_KEEP_RUNS = 30 * 86400


class BotRun(BaseModel):
    """A request that has been taken, and is not yet answered in full."""

    pull: int
    author: str
    url: str
    scenario: str = ""
    context: str = ""
    """The name of its commit status."""
    commit: str = ""
    arguments: list[str] = []
    """Those of `lab run` that the request decides."""
    starts: int = 0
    ended: bool = False
    refusal: str = ""
    """Why there is no report."""
    failed_answers: int = 0


class _Stored(BaseModel):
    """The contents of requests.json."""

    format: int = 1
    since: datetime
    """Every comment from before this time has been read."""
    taken: set[int] = set()
    jobs: dict[int, BotRun] = {}


class Ledger:
    """The bot's state folder: its list of requests, and their runs."""

    def __init__(self, folder: Path, since: datetime) -> None:
        """`since` counts only at the first start."""
        self._folder = folder
        self._file = folder / "requests.json"
        try:
            self.state = _Stored.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            self.state = _Stored(since=since)
        except ValidationError:
            hint = "Delete it. Requests that have an answer on the forge will not be run again."
            raise LabError(f"{self._file} is damaged", hint=hint) from None

    def save(self) -> None:
        partial = self._file.with_suffix(".partial")
        with partial.open("w") as file:
            file.write(self.state.model_dump_json(indent=1))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._file)

    def run_folder(self, request: int) -> Path:
        return self._folder / "runs" / str(request)

    def drop_old_runs(self) -> None:
        for folder in self._folder.glob("runs/*"):
            if folder.stat().st_mtime < time.time() - _KEEP_RUNS:
                remove_tree(folder)


@contextmanager
def open_ledger(folder: Path, since: datetime) -> Iterator[Ledger]:
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        if not try_lock(lock):
            raise UsageError(
                f"another bot is using {folder}", hint="Stop it, or give this one another --name."
            )
        yield Ledger(folder, since)
