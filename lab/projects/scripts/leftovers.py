"""Find what the user's own build left in a folder."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .ask_make import MAKEFILES
from .commands import run

_COMPILED = re.compile(rb"\x7fELF|!<arch>|# \S+ - a libtool")
_DEPENDENCIES = re.compile(rb"[^\n:]*\.l?o\b[^\n:]*:|[^\n:]+:[^\n]* \S+\.c\w*\s")
_OF_PYTHON = re.compile(r".*\.(?:pyc|cpython-[^/]*\.so|abi3\.so)|(?:.*/)?build/(?:lib|temp|bdist)\b[^/]*/.*")
_OF_CMAKE = re.compile(r"(?:.*/)?(?:CMakeCache\.txt|CMakeFiles/.*)")
_TEST_DATA = re.compile(r"(?:data|fixtures)/")
# A release ships these, though make has rules for them.
_SHIPPED = re.compile(r"(?:.*/)?(?:configure|aclocal\.m4|[^/]*\.in|(?:GNU)?[Mm]akefile)")


def leftovers(top: Path, project: Path, untracked: set[str], *, in_git: bool) -> set[str]:
    """Return those `untracked` files that a build made. Outside git, every file is untracked."""
    compiled = {name for name in untracked if not _TEST_DATA.search(name) and _starts(top / name, _COMPILED)}
    found = {name for name in untracked if _OF_PYTHON.fullmatch(name) or _OF_CMAKE.fullmatch(name)}
    # With no object file around, a library came with the project.
    has_objects = any(name.endswith(".o") for name in compiled)
    found |= {name for name in compiled if has_objects or not re.search(r"\.(?:a|so[\d.]*)$", name)}
    listings = (name for name in untracked if name.endswith((".d", ".dep", ".depend")))
    is_configured = any(Path(name).name == "config.status" for name in untracked)
    if not (untracked if in_git else compiled or is_configured):
        return found
    found |= {name for name in listings if _starts(top / name, _DEPENDENCIES)}
    return found | untracked.intersection(_made_by_make(top, project, found, is_configured=is_configured))


def _starts(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        return pattern.match(opened.read(500)) is not None


def _made_by_make(top: Path, project: Path, known: set[str], *, is_configured: bool) -> Iterator[str]:
    """Ask make, in a copy: even a dry run may write."""
    if not any((top / project / name).is_file() for name in MAKEFILES):
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(top, Path(scratch, "copy"), symlinks=True)
        before = _files(copy)
        if is_configured and (copy / project / "Makefile.am").is_file():
            run("make", "-k", "-o", "Makefile", "distclean", cwd=copy / project)
            yield from before.keys() - _files(copy).keys()
            yield str(project / "config.status")
            return
        for name in known:
            (copy / name).unlink(missing_ok=True)
        for goals in ((), ("check", "test")):
            dry_run = ("make", "-nBkw", "--trace", "-o", "Makefile", *goals)
            made = _targets(run("timeout", "60", *dry_run, cwd=copy / project).output)
            yield from (name for path in made if not _SHIPPED.fullmatch(name := os.path.relpath(path, copy)))
        # A dry run does make the files that the Makefile includes, and whatever their recipes write.
        rewritten = (name for name, time in _files(copy).items() if time != before.get(name))
        yield from (name for name in rewritten if not _SHIPPED.fullmatch(name))


def _files(folder: Path) -> dict[str, int]:
    """Return the modification time of each file."""
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.lstat().st_mtime_ns for path in paths}


def _targets(trace: str) -> Iterator[Path]:
    """Yield each target that has a recipe."""
    folders = [Path()]
    for line in trace.splitlines():
        if moved := re.fullmatch(r"\S*make\S*: (Entering|Leaving) directory '(.*)'", line):
            folders = [*folders, Path(moved[2])] if moved[1] == "Entering" else folders[:-1] or folders
        elif made := re.match(r"\S+: (?:update )?target '(.*?)' (?:due to|does not exist)", line):
            yield folders[-1] / made[1]
