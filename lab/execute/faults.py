"""Look for the lab's own faults after a failure, before the software gets the blame."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lab.cache.seals import is_intact
from lab.cache.store import Cache
from lab.images.image import Image
from lab.sources.trees import links_out
from lab.system.memo import Memo

OUT_OF_MEMORY = "the machine ran out of memory, and the kernel killed a process; use fewer --jobs"
_NEARLY_FULL = 4 << 20


class Faults:
    """Checks on the disks and on the cached images. Each method returns what is wrong, or None."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._intact = cache, Memo()

    def full_disk(self, *folders: Path) -> str | None:
        for folder in (self._cache.root, self._cache.job_cache.root, *folders):
            if shutil.disk_usage(folder).free < _NEARLY_FULL:
                return f"the disk is full at {folder}"
        return None

    def find(self, image: Image, *folders: Path) -> str | None:
        if full := self.full_disk(*folders):
            return full
        # Too slow to ask before every run, and a damaged image shows itself by a failure.
        if not all(self._intact.get(entry, partial(self._check_layer, entry)) for entry in image.entries):
            return f"the cached image {image.name} is damaged; the next run makes it again"
        return None

    def _check_layer(self, entry: Path) -> bool:
        if not (intact := is_intact(entry)):
            self._cache.invalidate(entry)
        return intact


def dangling_link(layers: Sequence[Path], excerpt: str) -> str | None:
    """Return what is wrong, if a failure's excerpt names a link that leads out of the source `layers`."""
    for link, target in (item for layer in layers for item in links_out(layer).items()):
        place = Path(os.path.normpath(Path("/src", link).parent / target))
        works = place.is_relative_to("/usr") or (
            place.is_relative_to("/src")
            and any(os.path.lexists(one / place.relative_to("/src")) for one in layers)
        )
        if not works and re.search(rf"(?<![\w.-]){re.escape(Path(link).name)}(?![\w-])", excerpt):
            return (
                f"$SRC/{link} is a link to {target}, which is outside the source and so is not there; "
                "make the source a folder that holds both"
            )
    return None


def kills_for_memory() -> int:
    """Return how many processes the kernel has killed for want of memory since it started."""
    try:
        match = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(match[1]) if match else 0
