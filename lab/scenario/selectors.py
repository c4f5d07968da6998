"""Selectors pick cells by target, architecture, feature, side, nativeness and axis."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from lab.config.fields import Selector
from lab.results.model import Side
from lab.targets.choose import Cpu
from lab.targets.table import names

KEYS = ("target", "arch", "feature", "side", "native")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

AxisValues = Mapping[str, str | None]


def value_matches(pattern: str | None, value: str | None) -> bool:
    """Return whether `value` equals or matches the glob `pattern`. None matches only an unset axis."""
    if pattern is None or value is None:
        return pattern is value
    return pattern == value or fnmatchcase(value, pattern)


def _key_matches(key: str, pattern: str | None, cpu: Cpu, side: Side | None, axes: AxisValues) -> bool:
    values: Iterable[str | None]
    if key == "native":
        return BOOLEANS.get((pattern or "").lower()) is not cpu.emulated
    if key == "target":
        # The bare `aarch64` is one of `aarch64/*` too.
        values = (*names(cpu.target), f"{cpu.name}/")
    elif key == "arch":
        values = [cpu.target.arch]
    elif key == "feature":
        values = cpu.target.features
    elif key == "side":
        # Without a change, the one side is the software as it is.
        values = [side or "base"]
    else:
        values = [axes.get(key)]
    return any(value_matches(pattern, value) for value in values)


def matches(selector: Selector, cpu: Cpu, side: Side | None, axes: AxisValues) -> bool:
    """Return whether the cell matches one of the patterns of every key in `selector`."""
    return all(
        any(_key_matches(key, pattern, cpu, side, axes) for pattern in patterns)
        for key, patterns in selector.items()
    )


def any_matches(selectors: Iterable[Selector], cpu: Cpu, side: Side | None, axes: AxisValues) -> bool:
    return any(matches(selector, cpu, side, axes) for selector in selectors)


def describe(selectors: Iterable[Selector]) -> str:
    return " or ".join(
        " and ".join(f"{key}={'|'.join(p or 'null' for p in patterns)}" for key, patterns in selector.items())
        for selector in selectors
    )
