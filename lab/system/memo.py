"""Compute each value once, however many threads ask for it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from lab.errors import LabError
from lab.system.file_systems import explain

T = TypeVar("T")


class Memo:
    """Values by key. A LabError is kept too, so that forty cells don't each wait for a dead mirror."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                try:
                    self._results[key] = make()
                except (LabError, OSError) as error:
                    self._results[key] = explain(error)
        result: T = self._results[key]
        if isinstance(result, LabError):
            raise LabError(result.message, hint=result.hint)
        return result

    def forget_errors(self) -> None:
        self._results = {key: one for key, one in self._results.items() if not isinstance(one, LabError)}
