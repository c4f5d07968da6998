"""The table of stand-ins that no rule would find."""

from functools import cache
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field, TypeAdapter

from lab.config.fields import Many, Strict, short_for
from lab.sources.versions import numbers

COMPILER = "GCCcore"
GCC_VERSIONS = {"bookworm": (11, 12), "trixie": (12, 13, 14)}
"""Those of each Debian suite. The last is its default."""

# Each of these releases began to refuse code that earlier ones took. The flags undo that, for each driver.
_STRICTER = {
    10: {"gcc": ["-fcommon"], "gfortran": ["-fallow-argument-mismatch", "-fallow-invalid-boz"]},
    11: {"g++": ["-std=gnu++14"]},
}


class StandIn(Strict):
    """One row of the table. `stand_ins.yaml` explains the keys."""

    packages: Many[str] = ()
    conda: str | None = None
    is_tool: bool = False
    pypi: Many[str] = ()
    since: str = "0"
    links: dict[str, str] = Field(default_factory=dict)
    commands: dict[str, list[str]] = Field(default_factory=dict)
    with_mpi: "StandIn | None" = None

    @property
    def is_whole(self) -> bool:
        """Whether it brings all that it needs, so that its easyconfig's dependencies don't matter."""
        return bool(self.packages or self.is_tool)


@cache
def table() -> dict[str, StandIn]:
    text = Path(__file__).with_name("stand_ins.yaml").read_text(encoding="utf-8")
    return TypeAdapter(dict[str, Annotated[StandIn, short_for("packages")]]).validate_python(
        yaml.safe_load(text)
    )


def row(name: str, version: str, suite: str, *, uses_mpi: bool) -> StandIn | None:
    """Return the table's stand-in in Debian's `suite` for `version` of the software, if it has one."""
    found = table().get(name)
    if not found or numbers(version) < numbers(found.since):
        return None
    if name != COMPILER or suite not in GCC_VERSIONS:
        return found.with_mpi if uses_mpi and found.with_mpi else found
    major, versions = version.partition(".")[0], GCC_VERSIONS[suite]
    wanted = int(major) if major.isdecimal() else versions[-1]
    used = min(versions, key=lambda one: abs(one - wanted))
    commands = {driver: [f"{driver}-{used}"] for driver in ("gcc", "g++", "gfortran")}
    for release, flags in _STRICTER.items():
        for driver in flags if wanted < release <= used else ():
            commands[driver] += flags[driver]
    if used == versions[-1] and all(len(words) == 1 for words in commands.values()):
        return found
    commands |= {"cc": commands["gcc"], "c++": commands["g++"]}
    return StandIn(packages=(f"g++-{used}", f"gfortran-{used}"), commands=commands)
