"""Find a patch's strip level: how many leading folders of its names lie above the source."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lab.sources.diffs import BadPatch, FileDiff


def parts(name: str) -> list[str]:
    return re.split("/+", name)


def strip_level(diffs: Sequence[FileDiff], tree: Path, source_names: Sequence[str]) -> int:
    """Return the level that the names show. A file of the same name in another folder is no evidence.

    `source_names` are what the source's own folder may be called in a patch that was made above it.
    """
    shown = [level for diff in diffs if (level := _level_shown(diff)) is not None]
    lowest, edited = min(shown, default=0), _of_existing_files(diffs)
    first = (edited or diffs)[0]
    paths = [parts(diff.names[-1]) for diff in edited or diffs]

    def fits(level: int) -> bool:
        if edited:
            return all(any(_has(tree, parts(name)[level:]) for name in diff.names) for diff in edited)
        is_top = level > 0 and _is_named(paths[0][level - 1], (*source_names, "new"))
        return is_top or any(len(path) == level + 1 or _has(tree, path[level : level + 1]) for path in paths)

    def is_safe(level: int) -> bool:
        dropped = [folder for folder in paths[0][lowest:level] if folder != "."]
        if not dropped or _is_named(dropped[-1], (*source_names, "new")):
            return True
        one_bare_name = sum(len(path) - level for path in paths) == 1
        return bool(edited) and not _has(tree, dropped[:1]) and not (one_bare_name and shown)

    # `diff src.orig/x.c src/x.c`, run in the source, parts at a folder that belongs to the name.
    for path in (parts(name) for name in reversed(first.names) if lowest and first.git is None):
        level = int(path[0] == ".")
        is_inside = (
            len(path) > level + 1 and path[level] not in ("a", "b") and _has(tree, path[level : level + 1])
        )
        if (
            is_inside
            and fits(level)
            and not (_is_named(path[level], source_names) and edited and fits(lowest))
        ):
            return level if edited or not _is_named(path[level], source_names) else _ask(first, level, lowest)
    if shown and not edited:
        return lowest
    fitting: list[int] = [
        level for level in (*range(lowest, min(map(len, paths))), *range(lowest)) if fits(level)
    ]
    if not fitting:
        return lowest
    return fitting[0] if is_safe(fitting[0]) else _ask(first, lowest, fitting[0])


def _ask(diff: FileDiff, *levels: int) -> NoReturn:
    one, other = ("/".join(parts(diff.names[-1])[level:]) for level in levels)
    raise BadPatch(
        diff.line,
        f"can't tell whether it is for `{one}` or for `{other}`",
        f"Make it with `git diff` in the source, or set its `strip` to {levels[0]} or {levels[1]}.",
    )


def _has(tree: Path, path: list[str]) -> bool:
    return bool(path) and path[0] not in ("", "..") and os.path.lexists(tree.joinpath(*path))


def _is_named(folder: str, names: Sequence[str]) -> bool:
    """Whether `folder` is called like the source, or like any release: NAME-VERSION."""
    return folder.lower() in map(str.lower, names) or bool(re.search(r"\w[-_]v?\d+\.\d", folder))


def _of_existing_files(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """Return the diffs whose files must be in the source, and are not made by an earlier one."""
    made, found = set(), []
    for diff in diffs:
        if not diff.starts_empty and parts(diff.names[0])[-1] not in made:
            found.append(diff)
        if diff.starts_empty or {"rename to", "copy to"} & set(diff.git or ()):
            made.add(parts(diff.names[-1])[-1])
    return found


def _level_shown(diff: FileDiff) -> int | None:
    """Return the level at which the two sides' folders part, as `a/` and `b/` do at 1."""
    if moved := (diff.git or {}).get("rename to") or (diff.git or {}).get("copy to"):
        return len(parts(diff.names[-1])) - len(parts(moved))
    old, new = (parts(name)[:-1] for name in (diff.git_names or (diff.names[0], diff.names[-1])))
    if old == new:
        return (
            0 if diff.git is not None else 1 if len(diff.names) == 1 and old[:1] in (["a"], ["b"]) else None
        )
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return min(len(old), len(new))
