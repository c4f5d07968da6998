"""Apply a patch to a tree, whole, or say which part does not fit."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.errors import UsageError
from lab.sources import diffs
from lab.sources.diffs import BadPatch, FileDiff
from lab.sources.hunks import Misfit, apply_hunks, reversed_hunks
from lab.sources.strip import parts, strip_level
from lab.system import process
from lab.system.files import remove_with_empty_parents
from lab.system.text import decode

_PLAIN, _EXECUTABLE, _LINK = "100644", "100755", "120000"
# Without a repository, and so without any filter or hook of the user's.
_ALONE = {"GIT_DIR": "/dev/null", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
_REBASE = "Rebase the patch on this version of the source."


class DoesNotApply(UsageError):
    """The patch is damaged, incomplete, or not for this source."""


@dataclass(frozen=True)
class PatchText:
    """A patch file as it was read."""

    name: str
    """As the user wrote it."""
    data: bytes
    strip: int | None = None


@dataclass(frozen=True)
class _File:
    data: bytes = b""
    mode: str = _PLAIN


def apply(patch: PatchText, tree: Path, source_names: Sequence[str]) -> None:
    """Patch `tree`. Changed files are replaced, never written to, so it may be made of hard links.

    The first of `source_names` is the source's name in the scenario, and the rest its folder's.
    """
    try:
        read = diffs.read(decode(patch.data, "surrogateescape"))
        strip = strip_level(read, tree, source_names) if patch.strip is None else patch.strip
        try:
            edits = _Edits(tree, strip, source_names[0], read)
        except BadPatch:
            if _is_applied(tree, strip, read):
                raise BadPatch(
                    1, f"`{source_names[0]}` already has this patch", "Leave the patch out."
                ) from None
            raise
        edits.write()
    except BadPatch as bad:
        raise DoesNotApply(f"{patch.name}:{bad.line}: {bad.problem}", hint=bad.hint) from None
    except UnicodeError:
        raise UsageError(f"{patch.name}:1: this is not text", hint="Save the patch as UTF-8.") from None


def _is_applied(tree: Path, strip: int, read: list[FileDiff]) -> bool:
    undone = [
        replace(d, old=d.new, new=d.old, creates=d.deletes, deletes=d.creates, hunks=reversed_hunks(d.hunks))
        for d in reversed(read)
    ]
    with suppress(BadPatch):
        return bool(_Edits(tree, strip, "", undone))
    return False


class _Edits:
    """The files as a patch leaves them, held in memory until all of it is known to apply."""

    def __init__(self, tree: Path, strip: int, source: str, read: list[FileDiff]) -> None:
        self._tree, self._strip, self._source = tree.resolve(), strip, source
        self._files: dict[str, _File | None] = {}
        for commit in dict.fromkeys(diff.commit for diff in read):
            # Git's renames and copies start from the files as they were before the commit.
            self._before_commit, self._renamed_to = dict(self._files), set[str]()
            own = [diff for diff in read if diff.commit == commit]
            self._renamed_from = {self._path(d, d.names[0]) for d in own if "rename to" in (d.git or ())}
            for diff in own:
                self._apply(diff)

    def _misfit(self, diff: FileDiff, cause: str, hint: str = _REBASE) -> BadPatch:
        return BadPatch(diff.line, f"it does not apply to `{self._source}`: {cause}", hint)

    def _path(self, diff: FileDiff, name: str) -> str:
        path = posixpath.normpath("/".join(parts(name)[self._strip :]))
        if "\0" in path or path == "." or path.split("/")[0] in ("", "..", ".git"):
            raise self._misfit(diff, f"{name} lies outside it", "Check the patch's `strip`.")
        folder = posixpath.dirname(path)
        real = Path(os.path.realpath(self._tree / folder))
        if any(str(above) in self._files for above in Path(path).parents):
            return path  # `write` looks at what the patch has put there.
        if not real.is_relative_to(self._tree):
            raise self._misfit(
                diff, f"{path} is beyond a symbolic link", "Patch the file where it really is."
            )
        return str(real.relative_to(self._tree) / posixpath.basename(path))

    def _read(self, name: str, files: dict[str, _File | None]) -> _File | None:
        path = self._tree / name
        if name in files or os.path.realpath(path.parent) != str(path.parent):
            return files.get(name)
        if os.path.islink(path):
            return _File(os.fsencode(os.readlink(path)), _LINK)
        if not os.path.isfile(path):
            return None
        return _File(path.read_bytes(), _EXECUTABLE if path.stat().st_mode & 0o100 else _PLAIN)

    def _names(self, diff: FileDiff) -> tuple[str, str]:
        """Return the file to read and the one to write. Of `a.c.orig` and `a.c`, that is the shorter."""
        if {"rename to", "copy to"} & set(diff.git or ()):
            return self._path(diff, diff.names[0]), self._path(diff, diff.names[-1])
        usable = []
        for name in diff.names[-1:] if diff.creates else diff.names:
            with suppress(BadPatch):
                usable.append(self._path(diff, name))
        there = [name for name in usable if self._read(name, self._files)]
        names = there or usable or [self._path(diff, diff.names[-1])]
        return (min(names, key=lambda name: (name.count("/"), len(name))),) * 2

    def _apply(self, diff: FileDiff) -> None:
        (source, target), git = self._names(diff), diff.git or {}
        as_before = "copy to" in git or ("rename to" in git and source in self._renamed_to)
        old = self._read(source, self._before_commit if as_before else self._files)
        if old is None and not diff.starts_empty:
            hint = "Check that it is for this source, or set its `strip`."
            raise self._misfit(diff, f"{source}: No such file", hint)
        there = self._read(target, self._files) if diff.creates or source != target else None
        if there and there.data and target not in self._renamed_from:
            raise self._misfit(diff, f"{target} is already there")
        if old and old.mode == _LINK and diff.git is None:
            raise self._misfit(diff, f"{source} is a symbolic link", "Patch the file where it really is.")
        old = _File() if old is None or diff.creates else old
        mode = git.get("new mode") or git.get("new file mode") or old.mode
        new = _File(self._contents(diff, target, old.data), mode)
        if diff.deletes and diff.hunks and new.data:
            raise self._misfit(diff, f"{source} has more in it than the patch deletes")
        if "rename to" in git:
            if source not in self._renamed_to:
                self._files[source] = None
            self._renamed_to.add(target)
        self._files[target] = None if diff.deletes else new

    def _contents(self, diff: FileDiff, name: str, old: bytes) -> bytes:
        if diff.binary and not diff.deletes:
            return self._with_git(diff, name, old)
        try:
            return apply_hunks(old.decode(errors="surrogateescape"), diff.hunks).encode(
                errors="surrogateescape"
            )
        except Misfit as misfit:
            hunk = diff.hunks[misfit.index]
            what = f"hunk {misfit.index + 1} of {name} ({hunk.header})"
            raise BadPatch(hunk.line, f"{what} does not apply to `{self._source}`", _REBASE) from None

    def _with_git(self, diff: FileDiff, name: str, old: bytes) -> bytes:
        index = (diff.git or {}).get("index", "").partition(" ")[0]
        header = "diff --git a/f b/f\n" + ("new file mode 100644\n" if diff.creates else "")
        with TemporaryDirectory(dir=self._tree.parent) as folder:
            if not diff.creates:
                Path(folder, "f").write_bytes(old)
            text = f"{header}index {index}\n{diff.binary}".encode(errors="replace")
            if process.run(["git", "apply"], cwd=Path(folder), env=_ALONE, stdin=text, check=False).status:
                raise self._misfit(diff, f"the binary file {name} is not the one that it changes")
            return Path(folder, "f").read_bytes()

    def write(self) -> None:
        for name in self._files:
            path = self._tree / name
            if os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file()):
                remove_with_empty_parents(self._tree, name)
        for name, file in self._files.items():
            if file is not None:
                self._write(name, file)

    def _write(self, name: str, file: _File) -> None:
        path = self._tree / name
        try:
            if os.path.realpath(path.parent) != str(path.parent):
                raise NotADirectoryError
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.mode == _LINK:
                path.symlink_to(os.fsdecode(file.data))
            else:
                path.write_bytes(file.data)
                path.chmod(0o755 if file.mode == _EXECUTABLE else 0o644)
        except (NotADirectoryError, IsADirectoryError, FileExistsError, FileNotFoundError, ValueError):
            cause = f"a file, folder or link is in the way of {name}"
            raise BadPatch(1, f"it does not apply to `{self._source}`: {cause}", _REBASE) from None
