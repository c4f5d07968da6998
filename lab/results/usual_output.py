"""Take no line for a failure's cause that base prints too, when it passes."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lab.logs.excerpt import excerpt_of
from lab.results.instrumented import ItemT
from lab.results.model import Case, CheckResult
from lab.results.symptoms import printed
from lab.system.text import shorten

_ENDING = re.compile(r" \(exit status \d+\)$")
_SHORTEST, _LONGEST_REASON = 8, 160
_KEPT_OF_LINE = 70
"""A reason keeps at least so much of the line that it starts with."""


def without_usual_causes(check: CheckResult, base: CheckResult | None, folder: Path) -> CheckResult:
    """Return `check`, with each such cause replaced from the lines that only it printed."""
    if not (check.outcome == "failed" and check.log and base and base.outcome == "passed" and base.log):
        return check
    before, after = (_lines(folder / log) for log in (base.log, check.log))
    usual = set(after) - set(Counter(after) - Counter(before))
    if not check.cases:
        return _explained(check, after, usual)
    cases = tuple(_explained(case, _printed_by(case), usual) for case in check.cases)
    old, new = (next((one for one in side if one.outcome == "failed"), None) for side in (check.cases, cases))
    reason = check.reason
    if reason and old and new and old.reason and new.reason:
        reason = reason.replace(old.reason, new.reason)
    return replace(check, cases=cases, reason=reason)


def _lines(log: Path) -> list[str]:
    return printed(log, whole=False).split("\n") if log.is_file() else []


def _printed_by(case: Case) -> list[str]:
    """Its symptoms start with a line for the signal and one for the ending."""
    return case.symptoms[0].text.split("\n")[2:] if case.outcome == "failed" and case.symptoms else []


def _explained(item: ItemT, lines: list[str], usual: set[str]) -> ItemT:
    reason = " ".join((item.reason or "").split())
    starts = (" ".join(line.split())[:_KEPT_OF_LINE] for line in lines if line in usual)
    if item.signal or not any(len(start) >= _SHORTEST and reason.startswith(start) for start in starts):
        return item
    own = excerpt_of("\n".join(line for line in lines if line not in usual))
    said = own.said or "it printed no error that base does not print too"
    ending = found[0] if (found := _ENDING.search(reason)) else ""
    excerpt = f"Only with the change:\n{own.text}" if own.text else item.excerpt
    return replace(item, reason=shorten(" ".join(said.split()), _LONGEST_REASON) + ending, excerpt=excerpt)
