"""Find out, after a project has been configured for aarch64, what turning SVE on would change."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from .commands import answer_of, run, text_of
from .configured import Question

_SCALABLE = ("-march=armv9-a+i8mm+bf16",)
_FIXED = tuple((*_SCALABLE, f"-msve-vector-bits={bits}") for bits in (128, 256, 512))
_SOURCE = re.compile(r"\.(?:c|cc|cpp|cxx|S)$")
_CONDITION = re.compile(r"(?m)^[ \t]*#[ \t]*(?:if|elif|else).*")
_INCLUDE = re.compile(r"(?m)^[ \t]*#[ \t]*include.*")


def try_sve(question: Question, began: float) -> dict[str, Any]:
    """`began` is when the project began to be configured."""
    commands = list(_commands(question))
    made = (file for top in (question.source, Path("/build")) for file in top.rglob("*.h"))
    headers = {str(file): text_of(file) for file in made if file.is_file() and file.stat().st_mtime >= began}
    has_own = any(
        re.match(r"-m(?:arch|cpu)=.*(?:sve|sme|armv9)", word) for words in commands for word in words
    )
    needs = set()
    for file in map(Path, question.settings["sve_files"]):
        own = [words for words in commands if any(Path(word).name == file.name for word in words)]
        # What a project compiles with SVE by itself, it picks when it runs, and its headers serve that.
        if not own and has_own:
            continue
        words = (own or commands or [[]])[0]
        if not any(word.startswith(("-march=", "-mcpu=")) for word in words):
            needs |= set(_needs(file, words))
    configured = json.dumps([sorted(commands), sorted(headers.items())])
    return {
        "needs": sorted(needs),
        "has_own": has_own,
        "sum": hashlib.sha256(configured.encode()).hexdigest(),
    }


def _commands(question: Question) -> Iterator[list[str]]:
    """Yield the words of each command that would compile a source."""
    files = Path("/build").glob("*/compile_commands.json")
    lines = [entry["command"] for file in files for entry in json.loads(file.read_bytes())]
    if question.kind in ("make", "autotools"):
        words = question.words if question.kind == "make" else []
        lines = answer_of("make", "-nk", *words, cwd=question.source).replace("\\\n", " ").splitlines()
    for line in lines:
        with suppress(ValueError):
            if any(map(_SOURCE.search, words := shlex.split(line))):
                yield words


def _needs(file: Path, words: list[str]) -> Iterator[str]:
    """Yield `scalable` if SVE wakes code in `file`, and `fixed` if it takes a fixed length to do so."""
    flags = [f"-I{file.parent}", *(word for word in words if re.match(r"-[DUI].", word))]
    text = text_of(file).replace("\\\n", " ")
    marked = _CONDITION.sub(lambda line: f"{line[0]}\nlab_branch_{line.start()}", text)
    # A header that the build has yet to make would end the preprocessor.
    for variant in (marked, _INCLUDE.sub("", marked)):
        plain, scalable = (_branches(variant, file, [*flags, *more]) for more in ((), _SCALABLE))
        if scalable != plain:
            yield "scalable"
        if any(_branches(variant, file, [*flags, *more]) - scalable - plain for more in _FIXED):
            yield "fixed"


def _branches(text: str, file: Path, flags: list[str]) -> set[str]:
    with NamedTemporaryFile("w") as copy:
        copy.write(text)
        copy.flush()
        language = "c" if file.suffix == ".c" else "c++"
        return set(
            re.findall(
                r"lab_branch_\d+", run("gcc", "-E", "-P", "-w", *flags, "-x", language, copy.name).output
            )
        )
