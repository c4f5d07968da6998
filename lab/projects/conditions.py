"""Which lines of a CMake or Meson file a default build surely reaches, as far as reading it can tell."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

Truth = bool | None
"""None where only running the build would tell."""

_TESTS = re.compile(
    r"(?:(\w+?)_)??((?:(?:build|enable|use|with)_)*)(?:unit_?)?test(?:s|ing|_?suite)?", re.IGNORECASE
)
_OPPOSITES = {"no", "not", "disable", "skip", "without", "install", "installed", "only"}


@dataclass
class Branches:
    """The `if` blocks that are open."""

    _open: list[tuple[Truth, Truth]] = field(default_factory=list)
    """For each, whether this branch is taken, and whether all the earlier ones were passed over."""

    @property
    def reached(self) -> bool:
        return all(taken for taken, _ in self._open)

    @property
    def passed_over(self) -> bool:
        return any(taken is False for taken, _ in self._open)

    def start(self, condition: Truth) -> None:
        self._open.append((condition, True))

    def otherwise(self, condition: Truth = True) -> None:
        if self._open:
            taken, earlier = self._open.pop()
            earlier = _all([earlier, _not(taken)])
            self._open.append((_all([earlier, condition]), earlier))

    def end(self) -> None:
        del self._open[-1:]


def truth(condition: str, atom: Callable[[str], Truth]) -> Truth:
    """Evaluate terms joined by `and`, `or` and `not`. One with brackets of its own is left unknown."""
    if re.search(r"(?:^|\s)\(", condition):
        return None

    def term(text: str) -> Truth:
        negated = re.match(r"(?i)not\s+", text)
        return _not(term(text[negated.end() :])) if negated else atom(text)

    groups = re.split(r"(?i)\s+or\s+", condition.strip())
    return _not(_all([_not(_all([term(one) for one in re.split(r"(?i)\s+and\s+", g)])) for g in groups]))


def enables_tests(option: str, prefixes: set[str]) -> bool:
    """Return whether an option's name says that it builds the tests, and not only those of one extra.

    `prefixes` are the lower-case words that the project starts its own names with.
    """
    found = _TESTS.fullmatch(option.replace("-", "_"))
    if not found or not found[1]:
        return bool(found)
    prefix = found[1].lower()
    return _OPPOSITES.isdisjoint(prefix.split("_")) and (prefix in prefixes or bool(found[2]))


def _not(value: Truth) -> Truth:
    return None if value is None else not value


def _all(values: list[Truth]) -> Truth:
    return False if False in values else None if None in values else True
