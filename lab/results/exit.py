"""How a command in a runtime ended."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Stopped:
    """The limit at which the lab killed a command."""

    limit: Literal["time", "hang", "output", "memory", "processes"]
    """`hang` is the limit on time that comes from base's."""
    amount: float | None = None
    """The limit in seconds, bytes or processes, where that is what the user set."""

    @property
    def reason(self) -> str:
        if self.limit == "time":
            return "timed out" if self.amount is None else f"timed out after {self.amount:g} s"
        if self.limit == "hang":
            return f"timed out after {self.amount:.0f} s, far longer than on base"
        if self.limit == "processes":
            return f"stopped at the limit of {self.amount} processes"
        mebibytes = (self.amount or 0) / (1 << 20)
        shown = int(mebibytes) if self.limit == "memory" else f"{mebibytes:g}"
        return f"stopped at the {self.limit} limit of {shown} MiB"


@dataclass(frozen=True)
class Stray:
    """A program for another architecture than the target's, which a command tried to start."""

    path: str
    arch: str
    is_host_tool: bool = False
    """It was linked by `$HOSTCC`, and so is meant for the build machine."""


@dataclass(frozen=True, kw_only=True)
class Exit:
    """A command's status, and what the runtime measured while it ran."""

    status: int
    """As a shell gives it: 128 + N after signal N."""
    signal: str | None = None
    stopped: Stopped | None = None
    seconds: float = 0.0
    """Wall time of the command alone, without the runtime's start."""
    peak_rss: int = 0
    """Bytes. The largest of the sampled sums over the process tree, and of any one process's true peak."""
    rss: tuple[tuple[float, int], ...] = ()
    """(seconds, bytes of the whole tree), where sampling was asked for."""
    used_emulator: bool = False
    """Whether any of its processes ran under QEMU."""
    strays: tuple[Stray, ...] = ()
    requests: frozenset[str] = frozenset()
    """What its programs asked for that QEMU can't give, if the job watched for that."""
    sought: tuple[str, ...] = ()
    """The commands, and the files of empty submodules, that they looked for, if the job watched for that."""
    wanted_network: bool = False
    """It tried to reach a network that it did not have."""
    asked: frozenset[str] = frozenset()
    """`cpu` and `length`, if it may have read the files of `/proc` and `/sys` that tell them."""
    wrote: tuple[str, ...] = ()
    """A path for each time that a file was opened for writing, if the job `tells_writes`."""
    lifted: tuple[str, ...] = ()
    """The overlays in which a program renamed a folder of a lower layer, or linked a file of one."""
    least_free: int | None = None
    """The fewest bytes that were seen free on its disk."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.stopped is None

    @property
    def reason(self) -> str | None:
        if self.stopped:
            return self.stopped.reason
        if self.signal:
            return f"killed by {self.signal}"
        return f"exit status {self.status}" if self.status else None
