"""How to run, as against what to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lab.errors import UsageError
from lab.runtimes.job import Mount
from lab.scenario.model import Scenario


@dataclass(frozen=True, kw_only=True)
class Options:
    """The runtime, cores, folders, hosts and time to run with. None of these changes a test's result."""

    runtime: str = "auto"
    jobs: int | None = None
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """With `hosts`, these are the hosts' folders."""
    hosts: tuple[str, ...] = ()
    """As for `--host`."""
    detach: bool = False
    """Start the work on the hosts, and leave it to `resume`."""
    budget: float | None = None
    """The seconds after which the run ends with what it has."""


def granted_mounts(scenario: Scenario, options: Options) -> tuple[Mount, ...]:
    """Return the user's folders that `scenario` asks for. Raises UsageError if `options` lack one."""
    for name in scenario.mounts:
        if name not in options.mounts:
            raise UsageError(
                f"{scenario.name} needs a folder `{name}`", hint=f"Grant it with --mount {name}=PATH."
            )
        if not options.hosts and not options.mounts[name].is_dir():
            raise UsageError(f"--mount {name}: {options.mounts[name]} is not a folder")
    return tuple(Mount(where, (options.mounts[name].resolve(),)) for name, where in scenario.mounts.items())
