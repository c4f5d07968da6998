"""Let an entry share with a like one the files that are the same in both."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lab.system.files import newest_time, same_bytes, walk

WORTH_SHARING = 8 << 20
"""The least that must be saved, in bytes."""
_AT_ONCE, _BATCH = 4, 1000


class _Status(NamedTuple):
    size: int
    time: int
    mode: int
    owner: int
    links: int


def share(entry: Path, model: Path, inputs: Iterable[Path]) -> None:
    """Replace each file below the folders of `entry` that `model` has too by a hard link to that one.

    A link has the time of the model's file, and make would take it for older than the files beside it. So the
    files that differ get their counterparts' times too. Nothing is done if a file would then be older than
    the `inputs`, which are the folders that it was made from.
    """
    ours, theirs = dict(_statuses(entry)), dict(_statuses(model))
    same = [name for name, status in ours.items() if _is_alike(status, theirs.get(name))]
    if sum(ours[name].size for name in same) < WORTH_SHARING:
        return
    times, newest_input = _times(ours, theirs), newest_time(inputs)
    if any(time < newest_input <= ours[name].time for name, time in times.items()):
        return
    same = [name for name in same if same_bytes(f"{entry}/{name}", f"{model}/{name}")]
    if sum(ours[name].size for name in same) < WORTH_SHARING:
        return
    for name, time in times.items():
        os.utime(entry / name, ns=(time, time))
    _link_all([(f"{model}/{name}", f"{entry}/{name}") for name in same], lambda *_: True)


def share_copies(entry: Path, models: Iterable[Path]) -> None:
    """Replace each file of `entry` that is a copy of one in `models`, with its name and time, by a link."""
    ours = {name: status for name, status in _statuses(entry) if status.links == 1 and status.size}
    if sum(status.size for status in ours.values()) < WORTH_SHARING:
        return
    for model in models:
        with suppress(OSError):  # It may be pruned meanwhile.
            originals = {_likeness(*one): one[0] for one in _statuses(model)} if ours else {}
            found = ((originals.get(_likeness(name, status)), name) for name, status in ours.items())
            pairs = [(f"{model}/{original}", f"{entry}/{name}") for original, name in found if original]
            for copy in _link_all(pairs, same_bytes):
                del ours[copy.removeprefix(f"{entry}/")]


def is_large(entry: Path) -> bool:
    """Return whether another entry could gain by sharing with `entry`."""
    return sum(status.size for _, status in _statuses(entry)) >= WORTH_SHARING


def _link_all(pairs: Sequence[tuple[str, str]], may_link: Callable[[str, str], bool]) -> list[str]:
    """Replace the copy in each pair by a link to its original, and return those that are replaced."""

    def link_some(start: int) -> list[str]:
        done = []
        for original, copy in pairs[start : start + _BATCH]:
            link = f"{os.path.dirname(copy)}/.lab-link-{start}"
            try:
                if original == copy or not may_link(original, copy):
                    continue
                os.link(original, link)
            except OSError:  # The file system may have no hard links, or too many for this file.
                continue
            os.unlink(copy)  # To rename a file onto another has ext4 write it to the disk.
            os.rename(link, copy)
            done.append(copy)
        return done

    # Freeing a file's blocks may wait for the disk.
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [copy for done in pool.map(link_some, range(0, len(pairs), _BATCH)) for copy in done]


def _statuses(entry: Path) -> Iterator[tuple[str, _Status]]:
    """Yield the plain files below the folders of `entry`."""
    start = len(str(entry)) + 1
    for file in walk(entry):
        if file.is_file(follow_symlinks=False) and "/" in (name := file.path[start:]):
            status = file.stat()
            yield (
                name,
                _Status(status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid, status.st_nlink),
            )


def _likeness(name: str, status: _Status) -> object:
    return name.rpartition("/")[2], status.size, status.time, status.mode, status.owner


def _is_alike(one: _Status, other: _Status | None) -> bool:
    return bool(other and (one.size, one.mode, one.links) == (other.size, other.mode, 1))


def _times(ours: dict[str, _Status], theirs: dict[str, _Status]) -> dict[str, int]:
    """Return the model's time for each file. One that it lacks is as new as those made before it."""
    times, newest = {}, 0
    for name in sorted(ours, key=lambda name: ours[name].time):
        times[name] = theirs[name].time if name in theirs else newest or ours[name].time
        newest = max(newest, times[name])
    return times
