"""What a comment asks: `@NAME please test [SCENARIO | X.eb...] [with #123] [on TARGET] [at COMMIT]`."""

import re
from dataclasses import dataclass

from lab.errors import UsageError

_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)", re.S | re.M)
_SHAPES = {
    "": (r"\w[\w.+/-]*", "a scenario's name"),
    "with": (r"[#!]\d{1,9}", "a pull request, such as #123"),
    "on": (r"[\w*][\w.+*/-]*", "a target, such as aarch64/sve256"),
    "at": (r"[0-9a-f]{7,64}", "a commit"),
}


@dataclass(frozen=True)
class BotRequest:
    """The parsed words of one `please test` comment."""

    scenario: str | None = None
    together: tuple[int, ...] = ()
    targets: tuple[str, ...] = ()
    commit: str | None = None
    easyconfigs: tuple[str, ...] = ()

    @property
    def qualifiers(self) -> str:
        """The easyconfigs and the `with` and `on` parts as text, for the name of the commit status."""
        named = "".join(f" {name}" for name in self.easyconfigs)
        together = " with " + ", ".join(f"#{number}" for number in self.together) if self.together else ""
        return named + together + (" on " + ", ".join(self.targets) if self.targets else "")


def addressed(body: str, name: str) -> str | None:
    """Return the words after "@name please test", or None. It must start a line, outside quotes and code."""
    seen = _UNSEEN.sub("", body.replace("\r", "").lstrip("\ufeff"))
    shape = rf"^ {{0,3}}@{re.escape(name)}[,:]?[^\S\n]+please[^\S\n]+test(?![\w-])(.*)"
    found = re.search(shape, seen, re.I | re.M)
    return found[1] if found else None


def parse(words: str) -> BotRequest:
    found: dict[str, list[str]] = {keyword: [] for keyword in _SHAPES}
    keyword = ""
    awaited = False
    for word in re.sub(r"[`,]", " ", words.strip().rstrip(".!")).split():
        if word.lower() in _SHAPES and not awaited:
            keyword, awaited = word.lower(), True
        elif word.lower() != "and" and (keyword or word.lower() != "this"):
            shape, what = _SHAPES[keyword]
            if not re.fullmatch(shape, word, re.ASCII):
                raise UsageError(f"`{word[:80]}` is not {what}")
            found[keyword].append(word)
            awaited = False
    if awaited:
        raise UsageError(f"`{keyword}` needs {_SHAPES[keyword][1]}")
    easyconfigs = tuple(dict.fromkeys(name for name in found[""] if name.endswith(".eb")))
    if path := next((name for name in easyconfigs if "/" in name), None):
        raise UsageError(f"`{path[:80]}` is a path; give the easyconfig's name alone")
    if set(found[""]) == set(easyconfigs):
        found[""] = []
    for keyword, noun in (("", "scenario"), ("at", "commit")):
        if len(found[keyword]) > 1:
            raise UsageError(f"a request names one {noun}, not `{' '.join(found[keyword])[:200]}`")
    return BotRequest(
        scenario=next(iter(found[""]), None),
        together=tuple(dict.fromkeys(int(word[1:]) for word in found["with"])),
        targets=tuple(dict.fromkeys(found["on"])),
        commit=next(iter(found["at"]), None),
        easyconfigs=easyconfigs,
    )
