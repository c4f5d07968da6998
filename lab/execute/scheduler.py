"""Share a number of job slots between builds and checks."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from lab.errors import Interrupted

# Below this many jobs each, builds side by side finish no sooner than one after the other.
_NARROWEST_BUILD = 8

Width = Literal["wide", "one", "all"]


@dataclass(eq=False)
class Task:
    """Work that needs one slot, a build's share of them, or all of them, after some other tasks."""

    work: Callable[[int], None]
    """Called with the number of slots that it has."""
    width: Width = "one"
    after: Sequence["Task"] = ()
    dependents: list["Task"] = field(default_factory=list, init=False)
    waiting: int = field(default=0, init=False)


class Scheduler:
    """Runs tasks side by side, within a number of job slots."""

    def __init__(self, jobs: int, stop: threading.Event) -> None:
        self.jobs = self._free = jobs
        self._stop = stop
        self._changed = threading.Condition()
        self._ready: dict[Width, deque[Task]] = {"wide": deque(), "one": deque(), "all": deque()}
        self._failure: BaseException | None = None

    def run(self, tasks: Sequence[Task], tick: Callable[[], None] = lambda: None) -> None:
        """Run every task. An exception in one, or in the caller's thread, stops the others first."""
        for task in tasks:
            task.waiting = len(task.after)
            for earlier in task.after:
                earlier.dependents.append(task)
            if not task.after:
                self._ready[task.width].append(task)
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                while self._dispatch(pool):
                    tick()
            except BaseException:
                self._stop.set()
                raise

    @contextmanager
    def borrow(self, most: int) -> Iterator[int]:
        with self._changed:
            taken = 0 if self._ready["wide"] else max(0, min(most, self._free))
            self._free -= taken
        try:
            yield taken
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify()

    def _dispatch(self, pool: ThreadPoolExecutor) -> bool:
        """Start what can start, and wait a little. False when all is done."""
        with self._changed:
            if self._failure:
                raise self._failure
            if self._stop.is_set():
                raise Interrupted
            while chosen := self._next():
                self._free -= chosen[1]
                pool.submit(self._work, *chosen)
            if self._free == self.jobs:
                return False
            self._changed.wait(0.2)
            return True

    def _next(self) -> tuple[Task, int] | None:
        """Return the next task to start, and its cores.

        Builds go first, since checks wait for them; what must run alone goes last.
        """
        if builds := self._ready["wide"]:
            share = min(self.jobs, max(_NARROWEST_BUILD, self.jobs // len(builds)))
            return (builds.popleft(), min(share, self._free)) if 2 * self._free > share else None
        if self._ready["one"]:
            return (self._ready["one"].popleft(), 1) if self._free else None
        if self._ready["all"] and self._free == self.jobs:
            return self._ready["all"].popleft(), self.jobs
        return None

    def _work(self, task: Task, slots: int) -> None:
        failure = None
        try:
            task.work(slots)
        except BaseException as error:
            failure = error
        with self._changed:
            self._failure = self._failure or failure
            self._free += slots
            for later in task.dependents:
                later.waiting -= 1
                if not later.waiting:
                    self._ready[later.width].append(later)
            self._changed.notify()
