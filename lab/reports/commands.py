"""The commands that a report tells its reader to type."""

import shlex
from pathlib import Path

from lab.reports.findings import Occurrence
from lab.results.model import BuildResult, Results
from lab.results.patterns import setting


def nearby(path: Path) -> str:
    """Return `path` relative to the working folder if it lies in it, and absolute otherwise."""
    path = path.absolute()
    short = str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)
    return f"./{short}" if short.startswith(("-", "~")) else short


def repro(reference: str, seen: Occurrence, results: Results) -> str:
    """Return the command that repeats the cell and case `seen` of the run that `reference` names."""
    record = seen.record
    if isinstance(record, BuildResult):
        usable = (name for name, target in results.targets.items() if not target.skipped)
        same = (name for name in usable if results.targets[name].arch == record.arch)
        # A build for the build machine may have no target of its architecture, and any target needs it.
        target = record.target or next(same, None)
        words = ["--target", target] if target else []
    else:
        words = ["--target", record.target, "--check", record.name]
    for axis, value in record.axes.items():
        words += ["--set", setting(axis, value)]
    # Without base beside it, `xfail` would excuse this failure.
    needs_base = not isinstance(record, BuildResult) and record.xfail and record.outcome == "failed"
    if record.side and not needs_base:
        words += ["--side", record.side]
    if seen.case:
        words += ["--case", seen.case.name]
    return " ".join(map(_quote, ["lab", "repro", reference, *words]))


def original(results: Results) -> str:
    """Return the command that made the run, with commits for branches, and no option that writes or posts."""
    kept, words = [], iter(results.command)
    commits = {one.side: one.commit for one in reversed(results.sources) if one.commit and one.side}
    for word in words:
        option, equals, value = word.partition("=")
        if option in ("--out", "--base", "--pr"):
            value = value if equals else next(words, "")
            kept += [option, _pinned(option, value, results, commits.get("base"))] * (option != "--out")
        elif word not in ("--publish", "--upload", "--comment-only"):
            kept.append(word)
    # A checkout with edits is no commit.
    head = commits.get("patched", "") if "--base" in kept else ""
    command = " ".join(map(_quote, kept))
    if not head.isalnum():
        return command + _tested_commit(results)
    tops = (one.origin for one in results.sources if one.side == "base" and one.origin not in ("", "."))
    folder = next((top for top in tops if any(Path(word).is_relative_to(top) for word in kept)), None)
    return f"git {f'-C {_quote(folder)} ' if folder else ''}checkout {head[:12]} && {command}"


def _tested_commit(results: Results) -> str:
    """Return a comment on the one commit that was tested, for a command that does not name it."""
    commits = {one.commit for one in results.sources if one.commit and one.side != "base"}
    if len(commits) != 1 or results.pulls or not results.command:
        return ""
    commit, _, edits = commits.pop().partition("-")
    return f"  # at {commit[:12]}{', with uncommitted edits, which `lab bundle` can share' * bool(edits)}"


def _pinned(option: str, value: str, results: Results, base: str | None) -> str:
    if option == "--base":
        return (base or "")[:12] or value
    pull = next((one for one in results.pulls if f"{one.url}/" in f"{value}/"), None)
    return f"{value.partition(pull.url)[0]}{pull.url}@{pull.head[:12]}" if pull else value


def _quote(word: str) -> str:
    # Masking turns the home folder into a tilde, which the shell expands only outside quotes.
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)
