"""The interface through which a run reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab.results.model import AnyRecord

Detail = Callable[[str], None]


class Progress:
    """Receives a run's progress, from many threads. This base class shows nothing."""

    def expect(self, records: int) -> None:
        """Add `records` to the number of builds and checks that are expected to finish."""

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        """Show `label` during the block, and yield a function to add detail. Logs omit a `brief` one."""
        yield lambda _: None

    def finished(self, record: AnyRecord) -> None:
        pass

    def say(self, line: str) -> None:
        pass
