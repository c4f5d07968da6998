"""What a run tells of itself while it works. This one says nothing; the command line's shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab.results.model import BuildResult, CheckResult

Detail = Callable[[str], None]


class Progress:
    """Called from many threads."""

    def expect(self, records: int) -> None:
        """This many more builds and checks are to finish."""

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        """Something under way, which can tell how far it has come. A `brief` one gets no line in a log."""
        yield lambda _: None

    def finished(self, record: BuildResult | CheckResult) -> None:
        pass

    def say(self, line: str) -> None:
        pass
