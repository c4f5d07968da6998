"""The patch between two states of a source, and its hunks."""

import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path

from lab.bisect.model import Culprit
from lab.errors import LabError
from lab.sources import diffs, trees
from lab.sources.inputs import Inputs
from lab.sources.pinned import Pinned
from lab.system import process
from lab.system.files import files_in
from lab.system.text import shorten

CONTEXT = 3
_MODES = re.compile(rb"(?m)^old mode \d+\nnew mode \d+\n")
# Without a repository, and so without the user's settings for diffs.
_ALONE = {"GIT_DIR": "/dev/null", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Hunk:
    """One hunk as git writes it, after its file's header. A binary file or a new mode has only the header."""

    header: bytes
    text: bytes
    culprit: Culprit


def diff(name: str, old: Pinned, new: Pinned, inputs: Inputs, context: int = CONTEXT) -> bytes:
    """Return the patch that turns `old` into `new`, which are both the source `name`."""
    before, after = (trees.layer(name, one, inputs) / name for one in (old, new))
    with inputs.cache.scratch() as scratch:
        return diff_folders(before, after, context, scratch)


def diff_folders(old: Path, new: Path, context: int, scratch: Path) -> bytes:
    """Return the patch from the folder `old` to `new`."""
    files = {"a": files_in(old), "b": files_in(new)}
    changed = [name for name in files["a"] | files["b"] if not trees.same_file(old / name, new / name)]
    for side, there in files.items():
        (scratch / side).mkdir()
        for name in there.keys() & changed:
            (scratch / side / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(there[name], scratch / side / name, follow_symlinks=False)
    options = ("--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--binary", f"-U{context}")
    done = process.run(["git", "diff", *options, "a", "b"], cwd=scratch, env=_ALONE, check=False)
    if done.status > 1:
        raise LabError(f"git diff failed: {done.complaint}")
    return done.stdout


def split(source: str, patch: bytes) -> Iterator[Hunk]:
    """Yield the hunks of a `patch` that `diff` made. Each is named by its first changed line, as patched."""
    for section in re.split(rb"(?m)^(?=diff --git )", patch)[1:]:
        header, *texts = re.split(rb"(?m)^(?=@@ )", section)
        name = diffs.read(section.decode(errors="surrogateescape"))[0].names[-1].partition("/")[2]
        name = name.encode(errors="replace").decode()
        if texts and (modes := _MODES.search(header)):
            # A new mode would otherwise go with every hunk of the file, and get one of them blamed.
            described = Culprit(name=f"{name}:1", description="the file's mode", source=source)
            yield Hunk(header[: modes.end()], b"", described)
            header = header.replace(modes[0], b"")
        if not texts:
            yield Hunk(header, b"", Culprit(name=f"{name}:1", description="the whole file", source=source))
        for text in texts:
            first, *lines = text.decode(errors="replace").split("\n")
            unchanged = len(list(takewhile(lambda line: line.startswith(" "), lines)))
            start, _, count = first.split()[2].removeprefix("+").partition(",")
            # With no lines on the new side, the header gives the line before them.
            number = int(start) + unchanged + (count == "0")
            shown = next((line for line in lines if line.startswith("+")), lines[unchanged])
            description = shorten(f"{shown[0]} {shown[1:].strip()}", 80)
            yield Hunk(header, text, Culprit(name=f"{name}:{number}", description=description, source=source))


def join(hunks: Iterable[Hunk]) -> bytes:
    files = groupby(hunks, lambda hunk: hunk.header)
    return b"".join(header + b"".join(hunk.text for hunk in own) for header, own in files)
