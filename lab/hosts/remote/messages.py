"""The messages between the lab, its relay and its workers. They are no public format."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from lab.results.key import RecordKey
from lab.results.model import (
    BuildResult,
    CheckResult,
    FileDiff,
    HostInfo,
    ImageInfo,
    LineCoverage,
    TargetResult,
    Try,
)
from lab.targets.model import Observed

# A run that was detached under an earlier release has left files of this name, with these fields.
STATUS_FILE = "news.json"
STOP = "stop"


class Message(BaseModel):
    """The base of all messages."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class RemoteInfo(Message):
    """The relay's description of its machine."""

    machine: Observed
    host: HostInfo
    root: str
    """The cache's folder there."""


class WorkerOptions(Message):
    """The options that all workers of one batch share."""

    runtime: str
    jobs: int | None
    mounts: dict[str, Path]
    scratch: str | None
    family: str
    parent_family: str
    recorded_images: tuple[ImageInfo, ...]


@dataclass(frozen=True, kw_only=True)
class Part:
    """The work of one process."""

    name: str
    checks: tuple[RecordKey, ...] = ()
    builds: tuple[RecordKey, ...] = ()
    after: tuple[str, ...] = ()
    """The parts that make its builds."""


class WorkOrder(Message):
    """The contents of order.json, which tells a worker its part."""

    part: Part
    unfinished: tuple[Try, ...] = ()
    """How far a stopped run had come with its checks."""


class StatusMessage(Message):
    """A worker's newest results. Each numbered folder of its outbox holds one, with the records' files."""

    host: str
    builds: tuple[BuildResult, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    unfinished: tuple[Try, ...] = ()
    targets: dict[str, TargetResult] = {}
    images: tuple[ImageInfo, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    coverage: tuple[LineCoverage, ...] = ()
    diffs: tuple[FileDiff, ...] = ()
    misuse: str | None = None
    """The message of a UsageError: the scenario or the command line is wrong."""
    end: bool = False
    trouble: str | None = None
    """In the last message, the lab's error that ended the part early. The name is stored, so it stays."""


class WorkerState(Message):
    """What the relay can see of a worker."""

    messages: int
    """How many status messages are in its outbox."""
    locked: bool
    """Whether its lock is held, which shows that a worker started by the relay is alive."""
    activity: str
    last_line: str
    """The last line that the worker printed."""
