"""Match the lines of two texts as their author would, so that no old line counts as changed."""

from difflib import Match, SequenceMatcher
from itertools import pairwise

_MOST_PAIRS = 1_000_000


class LineMatcher(SequenceMatcher[str]):
    """difflib's matcher, mended for frequent lines and for additions that could be in several places."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks = [Match(0, 0, 0)]
        for block in super().get_matching_blocks():
            # For speed, difflib leaves frequent lines such as `return x;` unmatched between two changes.
            a, b = blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size
            if (block.a - a) * (block.b - b) < _MOST_PAIRS:
                gap = SequenceMatcher(None, self._old[a : block.a], self._new[b : block.b], autojunk=False)
                blocks += (Match(a + one.a, b + one.b, one.size) for one in gap.get_matching_blocks()[:-1])
            blocks.append(block)
        for at in range(len(blocks) - 1):
            blocks[at : at + 2] = self._slid(*blocks[at : at + 2])
        joined = blocks[:1]
        for before, block in pairwise(blocks):
            if (before.a + before.size, before.b + before.size) == block[:2]:
                joined[-1] = joined[-1]._replace(size=joined[-1].size + block.size)
            else:
                joined.append(block)
        return [*(block for block in joined if block.size), Match(len(self._old), len(self._new), 0)]

    def _slid(self, before: Match, after: Match) -> tuple[Match, Match]:
        """Move the lines that are added between two blocks to where they start least indented.

        A new function that ends like the one above it must not take that one's last lines for its own.
        """
        new, start, end = self._new, before.b + before.size, after.b
        if before.a + before.size != after.a or start == end:
            return before, after
        up = next((n for n in range(before.size) if new[start - n - 1] != new[end - n - 1]), before.size)
        down = next((n for n in range(after.size) if new[start + n] != new[end + n]), after.size)

        def awkwardness(shift: int) -> tuple[bool, int, int]:
            first = next((line for line in new[start + shift : end + shift] if line.strip()), "")
            return (
                first.lstrip().lower().startswith(("}", "end", "#e")),
                len(first) - len(first.lstrip()),
                -shift,
            )

        shift = min(range(-up, down + 1), key=awkwardness)
        moved = Match(after.a + shift, after.b + shift, after.size - shift)
        return before._replace(size=before.size + shift), moved
