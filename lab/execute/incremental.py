"""Decide whether `--incremental` can go on from the last build, and bring its sources up to date.

Make sees only the dependencies that a project wrote down, which rarely cover flags, new headers or installed
libraries. So a build goes on only after edits to source files that are compiled by themselves. After any
other edit it starts from an empty folder, where ccache still spares it the compiles that are the same.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.sources.trees import same_file
from lab.system.digests import digest
from lab.system.files import files_in, make_accessible, remove
from lab.toolchains.commands import CODE, HEADERS

_COMPILED = (*CODE, ".S")
_INCLUDE = re.compile(rb"""(?i)(?:include|incbin|embed)\s*\\?["'<]([^"'>\\\n]+)""")
_STATE, _MADE = "state", "made"


def prepare(folder: Path, layers: Sequence[Path], needs: list[str]) -> list[str] | None:
    """Make `folder` ready to build the sources in `layers`. `needs` stand for what others installed.

    Return the edited files if the build goes on from the last one, and None if it starts from nothing.
    """
    (folder / "src").mkdir(parents=True, exist_ok=True)
    make_accessible(folder)
    files = {name: Path(entry) for layer in reversed(layers) for name, entry in files_in(layer).items()}
    state = digest(sorted(files), _order(files), needs)
    there = files_in(folder / "src")
    edited = [name for name in files if name not in there or not same_file(files[name], Path(there[name]))]
    known = (folder / _STATE).exists() and (folder / _STATE).read_text() == state
    (folder / _STATE).unlink(missing_ok=True)
    if goes_on := known and all(name in there for name in edited) and _stand_alone(edited, files):
        for name in there.keys() - (files.keys() - edited):
            os.unlink(there[name])
        for name in edited:
            shutil.copy(files[name], folder / "src" / name)
    else:
        for part in folder.iterdir():
            remove(part)
        (folder / "src").mkdir()
        for layer in reversed(layers):
            shutil.copytree(layer, folder / "src", symlinks=True, dirs_exist_ok=True)
    (folder / _STATE).write_text(state)
    return edited if goes_on else None


def went_well(folder: Path, edited: list[str] | None, made: str | None, *, passed: bool) -> bool:
    """Return whether to believe a build, given what `prepare` returned and a digest of the programs `made`.

    Steps such as `mkdir work` or `cp -r` fail, or do nothing, when they are run in the same folder again.
    """
    last = (folder / _MADE).read_text() if (folder / _MADE).exists() else None
    if passed:
        (folder / _MADE).write_text(str(made))
    return edited is None or (passed and not (edited and last in (None, str(made))))


def _order(files: Mapping[str, Path]) -> list[list[str]]:
    """Group the files that are not compiled by age, which decides what make generates again."""
    by_time: dict[int, list[str]] = {}
    for name, path in files.items():
        if not name.endswith(_COMPILED):
            by_time.setdefault(path.lstat().st_mtime_ns, []).append(name)
    return [by_time[time] for time in sorted(by_time)]


def _stand_alone(edited: list[str], files: Mapping[str, Path]) -> bool:
    """Return whether each edited file is compiled by itself, and no other file includes it."""
    if not all(name.endswith(_COMPILED) and not files[name].is_symlink() for name in edited):
        return False
    names = {Path(name).name.encode() for name in edited}
    code = (path for name, path in files.items() if name.endswith((*_COMPILED, *HEADERS, ".s", ".inc")))
    return not names or not any(
        included.rpartition(b"/")[2] in names
        for path in code
        if not path.is_symlink()
        for included in _INCLUDE.findall(path.read_bytes())
    )
