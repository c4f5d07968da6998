"""The instruments. To add one, write its file and list it here."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from lab.checks.instruments.address import Address
from lab.checks.instruments.guard_pages import GuardPages
from lab.checks.instruments.instrument import Instrument
from lab.checks.instruments.kernels import Kernels
from lab.checks.instruments.probes import Probes
from lab.checks.instruments.profile import Counting
from lab.checks.instruments.thread import Thread
from lab.checks.instruments.undefined import Undefined
from lab.errors import unknown

_ALL: tuple[Instrument[Any], ...] = (
    Probes(),
    GuardPages("end"),
    Address(),
    Undefined(),
    Thread(),
    Kernels(),
    Counting(),
)
INSTRUMENTS = {instrument.name: instrument for instrument in _ALL}

COVERAGE, PROFILE = Probes.name, Counting.name
NONE = "none"
"""Turns off what the scenario, or a default, asks for."""
NAMES = (*INSTRUMENTS, NONE)


def _known(name: str) -> str:
    if name not in NAMES:
        raise ValueError(unknown("instrument", name, NAMES))
    return name


InstrumentName = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": list(NAMES)})]


def chosen(*levels: tuple[str, ...]) -> tuple[str, ...]:
    """Return the instruments that the `levels` add up to. `none` drops those of the levels before it."""
    names: set[str] = set()
    for level in levels:
        names = set(level) if NONE in level else names | set(level)
    return tuple(name for name in NAMES if name in names - {NONE})
