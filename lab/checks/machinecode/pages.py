"""Whether a program or library can be mapped on a kernel with larger pages."""

from collections.abc import Sequence
from itertools import pairwise

from lab.checks.machinecode.elf import Segment


def misfit(segments: Sequence[Segment], page: int) -> str | None:
    """Return why a file with these `segments` can't load where pages have `page` bytes, if it can't."""
    for one in segments:
        if (one.address - one.offset) % page:
            return f"the segment at {one.address:#x} lies at another place in its page than in the file"
        # glibc refuses this before 2.35, so on RHEL 8 too.
        if one.alignment % page:
            return f"the segment at {one.address:#x} is aligned to {one.alignment:,} bytes"
    for low, high in pairwise(sorted(segments, key=lambda one: one.address)):
        # The later mapping replaces the whole page, with its own part of the file and its own rights.
        harmless = low.address - low.offset == high.address - high.offset and not low.flags & ~high.flags
        if (low.address + low.size - 1) // page == high.address // page and not harmless:
            return f"the segments at {low.address:#x} and {high.address:#x} share a page"
    return None
