"""What a build system said when it was configured, and the search for the options that turn tests on."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_TESTS = re.compile(
    r"(?:(\w+?)_)??((?:(?:build|enable|use|with)_)*)(?:unit_?)?test(?:s|ing|_?suite)?", re.IGNORECASE
)
_OPPOSITES = {"no", "not", "disable", "skip", "without"}
_OTHER_TESTS = re.compile(
    r"(?i)install|only|cuda|gpu|opencl|fuzz|bench|perf|cover|valgrind|saniti|system|latest"
)
_MOST_TRIALS = 6


@dataclass(frozen=True)
class Question:
    """What the lab asks. `lab/projects/survey.py` writes it."""

    kind: str
    source: Path
    words: list[str]
    """The user's options, and those that say where downloads are."""
    refused: list[str]
    """Options that the lab guessed earlier, and that the project could not be configured with."""
    files: list[str]
    """The downloaded files, which are in the current folder."""
    settings: dict[str, Any]


@dataclass(frozen=True)
class Switch:
    """An option, and a word that gives it another value."""

    name: str
    is_on: bool
    word: str
    is_one_of_many: bool = False


@dataclass
class Configured:
    """The answer. `lab/projects/answer.py` says what its fields mean."""

    ok: bool
    output: str
    options: list[str] = field(default_factory=list)
    guess: str | None = None
    tests: list[str] = field(default_factory=list)
    lacks: list[tuple[str, str]] = field(default_factory=list)
    needs: list[tuple[str, str]] = field(default_factory=list)
    downloads: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    switches: list[Switch] = field(default_factory=list)


def turns_asserts_off(flags: str) -> bool:
    return re.findall(r"-([DU]) ?NDEBUG\b", flags)[-1:] == ["D"]


def with_tests(
    configure: Callable[[list[str]], Configured], question: Question, project: str = ""
) -> Configured:
    """Configure with the options that are named for the tests. If there are none then, try other options."""
    result = configure([])
    # One such option may bring another to light.
    while result.ok and (named := _unset(_named_for_tests(result, project), result, question)):
        result = configure([*result.options, *named])
    untried = _unset(_may_bring_tests(result.switches), result, question)
    for word in untried[:_MOST_TRIALS] if result.ok and not result.tests else ():
        trial = configure([*result.options, word])
        if trial.tests or not trial.ok:
            trial.guess, result = word, trial
            break
    others = (one for one in _may_bring_tests(result.switches) if "test" in one.name.lower())
    if not result.ok or result.tests:
        result.details["left_off"] = list(dict.fromkeys(_unset(others, result, question)))
    return result


def _unset(switches: Iterator[Switch], result: Configured, question: Question) -> list[str]:
    given = " ".join(question.words)
    return [
        one.word
        for one in switches
        if one.word not in (*result.options, *question.refused)
        and not re.search(rf"(?:-D|able-){re.escape(one.name)}(?![\w-])", given)
    ]


def _named_for_tests(result: Configured, project: str) -> Iterator[Switch]:
    starts = [one.name.lower().partition("_")[0] for one in result.switches]
    own = {project.lower().replace("-", "_"), *(start for start in starts if starts.count(start) > 1)}
    for switch in result.switches:
        found = _TESTS.fullmatch(switch.name.replace("-", "_"))
        if not found or switch.is_on or switch.is_one_of_many:
            continue
        if _is_opposite(switch) or _OTHER_TESTS.search(found[1] or ""):
            continue
        if not found[1] or found[1].lower() in own or found[2]:
            yield switch


def _is_opposite(switch: Switch) -> bool:
    return not _OPPOSITES.isdisjoint(re.split("[_-]", switch.name.lower()))


def _may_bring_tests(switches: list[Switch]) -> Iterator[Switch]:
    usable = [one for one in switches if one.is_on == _is_opposite(one) and not _OTHER_TESTS.search(one.name)]
    for hint in ("test|check$", "dev(?!ice)|maintain|standalone|master"):
        yield from (one for one in usable if re.search(hint, one.name, re.IGNORECASE))
