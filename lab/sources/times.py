"""The order of a folder's modification times, by which make decides what is out of date.

It is kept beside the folder's archive, so that the same files have the same sum on any machine.
"""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from lab.sources.archive import EPOCH, BadArchive
from lab.sources.inputs import Inputs
from lab.system.digests import digest
from lab.system.files import files_in


def record_order(times: Mapping[str, int], committed: Collection[str], inputs: Inputs) -> str | None:
    """Return the sum of a file that ranks the names by their `times`, or None if all are equally old.

    The order among the `committed` files means nothing, would have Autotools run again, and is not base's.
    So those with no other file between them get one rank.
    """
    names = sorted(
        (time, name) for name, time in times.items() if not name.rpartition("/")[2].startswith(".git")
    )
    ranks, rank = {}, 0
    for (earlier, before), (time, name) in pairwise(names):
        rank += time > earlier and not (before in committed and name in committed)
        if rank:
            ranks[name] = rank
    text = json.dumps(ranks, sort_keys=True)
    return inputs.derive(digest("order", text), lambda file: file.write_text(text)) if ranks else None


def read_order(order: Path) -> dict[str, int]:
    try:
        return {name: int(rank) for name, rank in json.loads(order.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        raise BadArchive("the order of its files' times is damaged") from None


def restore_order(tree: Path, ranks: Mapping[str, int]) -> None:
    """Give the files of `tree` times that are in the recorded order, a second apart."""
    for name, entry in files_in(tree).items() if ranks else ():
        if rank := ranks.get(name):
            with suppress(OverflowError):
                os.utime(entry.path, (EPOCH + rank,) * 2, follow_symlinks=False)
