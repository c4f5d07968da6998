"""Where coverage can put its probes in a file that tree-sitter parses."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

_NO_CODE = {b"", b"else", *b"{ } ( ) [ ] , ;".split()}


@dataclass(frozen=True)
class Site:
    """A place for probes. They go at the byte `start`, between `before` and `after`."""

    start: int
    before: bytes = b""
    after: bytes = b""
    end: int | None = None
    """If an expression must become a block to take them, where that closes."""


Token = tuple[int, Site | None]
"""A line, and the site that is passed whenever that line's code runs."""


class Statements(ABC):
    """One file of a language that has no preprocessor. Its probes leave each line where it is."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    @abstractmethod
    def tokens(self) -> Iterator[Token]:
        """Yield one for each piece of code that is more than a bracket."""

    @abstractmethod
    def probe(self, number: int) -> bytes:
        """Return a statement that makes the file `/lab/records/ran-NUMBER`."""

    def additions(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Yield what the probes need beside themselves, with the byte that each goes before."""
        yield from ()

    @cached_property
    def sites(self) -> dict[int, list[Site]]:
        """Those of each line of code. A line that can't be followed has none."""
        found: dict[int, list[Site]] = defaultdict(list)
        for line, site in self.tokens():
            found[line] += [site] if site and site not in found[line] else []
        return dict(found)

    def with_probes(self, numbers: Mapping[Site, Sequence[int]]) -> bytes:
        edits = [
            (at, 1, text) for at, text in self.additions([one for own in numbers.values() for one in own])
        ]
        for site, own in numbers.items():
            text = b"".join(site.before + self.probe(number) + site.after for number in own)
            edits.append((site.start, 2 + (site.end is not None), b"{" * (site.end is not None) + text))
            edits += [] if site.end is None else [(site.end, 0, b"}")]
        pieces, done = [], 0
        for at, _, text in sorted(edits):
            pieces += [self.text[done:at], text]
            done = at
        return b"".join([*pieces, self.text[done:]])


def is_token(node: Node) -> bool:
    return not node.children and (node.text or b"").strip() not in _NO_CODE and not is_comment(node)


def is_comment(node: Node) -> bool:
    return node.is_extra and not node.is_error
