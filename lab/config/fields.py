"""Field types for everything that users write in YAML.

The YAML reader hands over every scalar as text, and the field's type converts it. That is why `3.10`
stays a version and `1e-5` becomes a number.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_QUANTITY = r"(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"


def texts_in(value: object) -> Iterator[str]:
    """Yield each string among a model's values, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from texts_in([one for _, one in value])
    elif isinstance(value, dict | list | tuple):
        for one in value.values() if isinstance(value, dict) else value:
            yield from texts_in(one)


class Strict(BaseModel):
    """A frozen mapping that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="strings")


def parse_duration(value: Any) -> Any:
    """Return the seconds in `90`, `1.5s`, `1h30m` or `24:00:00`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d+:\d\d:\d\d", text):
        hours, minutes, seconds = map(int, text.split(":"))
        return 3600.0 * hours + 60 * minutes + seconds
    if len(text) < 40 and re.fullmatch(f"(?:(?>{_QUANTITY}))+", text):
        parts = re.findall(_QUANTITY, text)
        if len(parts) == 1 and not parts[0][1]:
            return float(parts[0][0])
        if all(unit in _SECONDS for _, unit in parts):
            return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    raise ValueError(f"`{value}` is not a duration; write it like 30s, 2m or 1h30m")


def parse_size(value: Any) -> Any:
    """Return the bytes in `4096`, `16k`, `2 MiB` (powers of 1024) or `30 kB` (powers of 1000)."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?b|i)?|b)?", value.strip().lower())
    if not match:
        raise ValueError(f"`{value}` is not a size; write it like 4096, 16k or 200MB")
    number, prefix, suffix = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return round(float(number) * (1000 if suffix == "b" else 1024) ** power)


def _as_list(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else [value]


def short_for(key: str) -> BeforeValidator:
    """Let a bare value stand for a mapping with only `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | list) else value)


def matching(pattern: str, problem: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"`{value}` {problem}")
        return value

    return AfterValidator(check)


def _compiles(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"`{value}` is not a regular expression: {error}") from None
    return value


def _has_text(value: str) -> str:
    if not value.strip():
        raise ValueError("the command is empty; write what to run")
    return value


Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, for which a single value may stand."""

Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
Size = Annotated[int, BeforeValidator(parse_size), Field(ge=0)]
Name = Annotated[str, matching(r"\w[\w.+-]{0,99}", "is not a usable name; use letters, digits and . _ + -")]
Variable = Annotated[
    str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "is not a variable name; use letters, digits and _")
]
Sha256 = Annotated[
    str, matching(r"[0-9a-fA-F]{64}", "is not a SHA-256 sum of 64 hex digits"), AfterValidator(str.lower)
]
Regex = Annotated[str, AfterValidator(_compiles)]
Script = Annotated[str, AfterValidator(_has_text)]

Selector = dict[str, Annotated[tuple[str | None, ...], BeforeValidator(lambda v: _as_list(v) or [None])]]
"""Picks cells: each key (target, arch, feature, side, native or an axis) must match one of its globs."""
