"""What `results.json` says of a run before anything has been built."""

import getpass
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

from lab import __version__
from lab.results.model import HostInfo, Results, ScenarioInfo, SourceInfo
from lab.scenario.model import Scenario
from lab.spec.model import RunSpec
from lab.system.cores import usable_cores
from lab.targets.model import Observed


def this_host(machine: Observed) -> HostInfo:
    system, user = platform.system(), ""
    with suppress(OSError, KeyError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    with suppress(OSError, KeyError):
        user = getpass.getuser()
    return HostInfo(
        name=platform.node(),
        user=user,
        system=system,
        kernel=platform.release(),
        arch=machine.arch,
        cpu=machine.model or machine.part or "",
        cores=usable_cores(),
        python=platform.python_version(),
    )


def initial_results(scenario: Scenario, machine: Observed, command: Sequence[str]) -> Results:
    return Results(
        scenario=ScenarioInfo(name=scenario.name, description=scenario.description),
        result="interrupted",
        lab_version=__version__,
        command=tuple(word.encode(errors="replace").decode() for word in command),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(machine),
        environment=dict(scenario.env),
    )


def with_spec(results: Results, spec: RunSpec) -> Results:
    sources = []
    for side_spec in spec.sides:
        for name, source in side_spec.sources.items():
            shared = all(other.sources.get(name) == source for other in spec.sides)
            sums = (source.sha256, *source.parts)
            info = SourceInfo(
                name=name,
                side=None if shared else side_spec.side,
                origin=source.origin,
                sha256=sha256("".join(sums).encode()).hexdigest() if source.parts else source.sha256,
                commit=source.commit,
                patches=source.patches,
            )
            sources.append(info)
    return replace(
        results,
        scenario=ScenarioInfo(
            name=spec.scenario.name,
            description=spec.scenario.description,
            digest=spec.digest,
            recipe=spec.sides[-1].recipe,
        ),
        environment=dict(spec.scenario.env),
        fail_on="failure" if spec.selection.side else spec.fail_on,  # One side alone has no regression.
        seed=spec.seed,
        change=spec.change,
        installed=spec.installed,
        notes=tuple(dict.fromkeys((*results.notes, *spec.scenario.notes))),
        sources=tuple(dict.fromkeys(sources)),
    )
