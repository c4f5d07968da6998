"""`$NAME` in `env` values and paths. There is no other template language."""

import re
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})", re.ASCII)

# The lab sets these, and a scenario that changed them would misreport what ran.
RESERVED = ("SRC", "BUILD", "OUT", "LAB_ARCH", "LAB_TARGET", "LAB_SEED")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace each `$NAME` in `text`. An unset name gives nothing, as in a shell, and `$$` gives `$`."""

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return variables.get(name, "") if name else "$"

    return _REFERENCE.sub(value, text)


def assign(variables: Mapping[str, str], *settings: Mapping[str, str | None]) -> dict[str, str]:
    """Apply each setting in turn; a value may use those before it, and None unsets."""
    result = dict(variables)
    for setting in settings:
        for name, text in setting.items():
            if text is None:
                result.pop(name, None)
            else:
                result[name] = expand(text, result)
    return result


def literally(values: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return `values` with each `$` escaped, so that `assign` does not expand them."""
    return {name: text and text.replace("$", "$$") for name, text in values.items()}


def mentioned(text: str) -> set[str]:
    return {match[1] or match[2] for match in _REFERENCE.finditer(text) if match[0] != "$$"}
