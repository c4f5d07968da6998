"""What `results.json` says of a run before anything has been built."""

import getpass
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from lab import __version__
from lab.execute.options import usable_cores
from lab.recipe import Recipe
from lab.results.model import HostInfo, Results, ScenarioInfo, SourceInfo
from lab.scenario.model import Scenario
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


def heading(scenario: Scenario, machine: Observed, command: Sequence[str]) -> Results:
    return Results(
        scenario=ScenarioInfo(name=scenario.name, description=scenario.description),
        result="interrupted",
        lab_version=__version__,
        command=tuple(word.encode(errors="replace").decode() for word in command),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(machine),
        environment=dict(scenario.env),
    )


def with_recipe(results: Results, recipe: Recipe) -> Results:
    sources = []
    for variant in recipe.variants:
        for name, source in variant.sources.items():
            shared = all(other.sources.get(name) == source for other in recipe.variants)
            info = SourceInfo(
                name=name,
                side=None if shared else variant.side,
                origin=source.origin,
                sha256=source.sha256,
                commit=source.commit,
                patches=source.patches,
            )
            sources.append(info)
    return replace(
        results,
        scenario=ScenarioInfo(
            name=recipe.scenario.name, description=recipe.scenario.description, digest=recipe.digest
        ),
        environment=dict(recipe.scenario.env),
        fail_on=recipe.fail_on,
        seed=recipe.seed,
        change=recipe.change,
        sources=tuple(dict.fromkeys(sources)),
    )
