"""Look at the disks, the memory and the cached images for the lab's own trouble."""

import re
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab.cache.seals import is_intact
from lab.cache.store import Cache
from lab.errors import LabError
from lab.images.image import Image
from lab.logs.excerpt import Excerpt
from lab.logs.excerpt_signals import signal_mentioned
from lab.results.exit import Exit
from lab.results.model import Fact
from lab.system.memo import Memo

OUT_OF_MEMORY = "the machine ran out of memory, and the kernel killed a process; use fewer --jobs"
_NEARLY_FULL = 4 << 20
_ABOUT_TO_FILL = 16 << 20
"""A job's disk is sampled twenty times a second, and may fill between two samples."""


class Faults:
    """Checks on the disks and on the cached images."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._intact = cache, Memo()

    def after_failure(
        self, exit: Exit, excerpt: Excerpt, kills_before: int, *folders: Path
    ) -> Iterator[Fact]:
        """Yield the trouble that a command met. Call it before what the command wrote is removed."""
        if full := self._full_disk(*folders):
            yield Fact("full-disk", full)
        elif exit.least_free is not None and exit.least_free < _ABOUT_TO_FILL:
            yield Fact("full-disk", f"the disk is full at {self._cache.job_cache.root}")
        # The kernel's count is of the whole machine, so it counts only beside a process that was killed.
        was_killed = (
            "SIGKILL" in (exit.signal, excerpt.signal, signal_mentioned(excerpt.text)) or exit.status == 137
        )
        if was_killed and not exit.stopped and kills_for_memory() > kills_before:
            yield Fact("out-of-memory", OUT_OF_MEMORY)

    def of_image(self, image: Image) -> Iterator[Fact]:
        # Too slow to ask before every run, and a damaged image shows itself by a failure.
        if not all(self._intact.get(entry, partial(self._check_layer, entry)) for entry in image.entries):
            yield Fact(
                "damaged-image", f"the cached image {image.name} is damaged; the next run makes it again"
            )

    def expect_failure_in(self, images: Collection[Image]) -> None:
        """Begin to verify the `images`, so that `of_image` need not wait."""

        def verify() -> None:
            with suppress(LabError):  # It is kept for `of_image`.
                for image in images:
                    list(self.of_image(image))

        threading.Thread(target=verify, daemon=True).start()

    def find(self, image: Image) -> str | None:
        """Return what may have made one of the lab's own jobs fail."""
        return self._full_disk() or next((fact.text for fact in self.of_image(image)), None)

    def _full_disk(self, *folders: Path) -> str | None:
        for folder in (self._cache.root, self._cache.job_cache.root, *folders):
            if shutil.disk_usage(folder).free < _NEARLY_FULL:
                return f"the disk is full at {folder}"
        return None

    def _check_layer(self, entry: Path) -> bool:
        if not (intact := is_intact(entry)):
            self._cache.invalidate(entry)
        return intact


def emulator_limit(request: str) -> Fact:
    advice = "a VM or a real host has it"
    return Fact("emulator-limit", f"a program asked for {request}, which QEMU's user mode lacks; {advice}")


def kills_for_memory() -> int:
    """Return how many processes the kernel has killed for want of memory since it started."""
    try:
        match = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(match[1]) if match else 0
