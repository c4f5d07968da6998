"""Let an entry share with a like one the files that are the same in both."""

import filecmp
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lab.system.files import files_in, newest_time

WORTH_SHARING = 8 << 20
"""The least that must be saved, in bytes."""


def share(entry: Path, model: Path, inputs: Iterable[Path]) -> None:
    """Replace each file below the folders of `entry` that `model` has too by a hard link to that one.

    A link has the time of the model's file, and make would take it for older than the files beside it. So the
    files that differ get their counterparts' times too. Nothing is done if a file would then be older than
    the `inputs`, which are the folders that it was made from.
    """
    theirs = _statuses(model)
    ours = _statuses(entry)
    same = [name for name, status in ours.items() if _is_alike(status, theirs.get(name))]
    filecmp.clear_cache()
    same = [name for name in same if filecmp.cmp(entry / name, model / name, shallow=False)]
    if sum(ours[name].st_size for name in same) < WORTH_SHARING:
        return
    times, newest_input = _times(ours, theirs), newest_time(inputs)
    if any(time < newest_input <= ours[name].st_mtime_ns for name, time in times.items()):
        return
    for name, time in times.items():
        os.utime(entry / name, ns=(time, time))
    for name in same:
        with suppress(OSError):  # The file system may have no hard links, or too many for this file.
            os.link(model / name, link := entry / ".link")
            (entry / name).unlink()
            link.rename(entry / name)


def share_copies(entry: Path, models: Iterable[Path]) -> None:
    """Replace each file of `entry` that is a copy of one in `models`, with its name and time, by a link."""

    def likeness(name: str, status: os.stat_result) -> object:
        return name.rpartition("/")[2], status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid

    ours = {name: status for name, status in _statuses(entry).items() if status.st_nlink == 1}
    if sum(status.st_size for status in ours.values()) < WORTH_SHARING:
        return
    for model in models:
        with suppress(OSError):  # It may be pruned meanwhile, or be on a disk that takes no link.
            originals = (
                {likeness(*one): f"{model}/{one[0]}" for one in _statuses(model).items()} if ours else {}
            )
            for name, status in list(ours.items()):
                original, copy = originals.get(likeness(name, status)), f"{entry}/{name}"
                filecmp.clear_cache()
                if (
                    original
                    and original != copy
                    and status.st_size
                    and filecmp.cmp(copy, original, shallow=False)
                ):
                    os.link(original, link := f"{entry}/.link")
                    os.unlink(copy)  # To rename a file onto another has ext4 write it to the disk.
                    os.rename(link, copy)
                    del ours[name]


def is_large(entry: Path) -> bool:
    """Return whether another entry could gain by sharing with `entry`."""
    return sum(status.st_size for status in _statuses(entry).values()) >= WORTH_SHARING


def _statuses(entry: Path) -> dict[str, os.stat_result]:
    found = {name: file.stat(follow_symlinks=False) for name, file in files_in(entry).items() if "/" in name}
    return {name: status for name, status in found.items() if stat.S_ISREG(status.st_mode)}


def _is_alike(one: os.stat_result, other: os.stat_result | None) -> bool:
    return bool(other and (one.st_size, one.st_mode, one.st_nlink) == (other.st_size, other.st_mode, 1))


def _times(ours: dict[str, os.stat_result], theirs: dict[str, os.stat_result]) -> dict[str, int]:
    """Return the model's time for each file. One that it lacks is as new as those made before it."""
    times, newest = {}, 0
    for name in sorted(ours, key=lambda name: ours[name].st_mtime_ns):
        times[name] = theirs[name].st_mtime_ns if name in theirs else newest or ours[name].st_mtime_ns
        newest = max(newest, times[name])
    return times
