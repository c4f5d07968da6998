"""Which runtime serves which target."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.runtimes.apptainer import Apptainer
from lab.runtimes.job import Runtime
from lab.runtimes.sandbox import Sandbox
from lab.runtimes.vm import GuestSupplier, Vm
from lab.targets.model import Target


def _docker(cache: Cache, libexec: Callable[[], Path]) -> Runtime:
    from lab.runtimes.docker import Docker  # Its library takes a while to import.

    return Docker(cache, libexec)


def _main(name: str, cache: Cache, libexec: Callable[[], Path]) -> Runtime:
    if name == "docker":
        return _docker(cache, libexec)
    sandbox, apptainer = Sandbox(cache, libexec), Apptainer(cache, libexec)
    if name == "apptainer":
        return apptainer
    if name == "auto" and sandbox.problem:
        with suppress(LabError):
            return _docker(cache, libexec)
        if not apptainer.problem:
            return apptainer
    return sandbox  # If it can't work, its first job says why.


class Runtimes:
    """The runtimes of one session: a main one, and VMs for the targets that need them."""

    def __init__(
        self,
        name: str,
        cache: Cache,
        libexec: Callable[[], Path],
        guests: GuestSupplier,
        announce: Callable[[str], AbstractContextManager[object]],
    ) -> None:
        self._name = name
        self.main = _main(name, cache, libexec)
        """For builds, and for the lab's own tools."""
        self._vm = None
        if type(self.main) is Sandbox and name in ("auto", "vm"):
            self._vm = Vm(cache, self.main, guests, announce)

    def for_target(self, target: Target) -> Runtime:
        """Return the runtime for `target`'s probe and checks. If none can serve, its `refusal` says why."""
        return self._vm if self._vm and (self._name == "vm" or self.main.refusal(target)) else self.main

    def close(self) -> None:
        """Stop whatever the runtimes keep running between jobs."""
        if self._vm:
            self._vm.close()
        self.main.close()
