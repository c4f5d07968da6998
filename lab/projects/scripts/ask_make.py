"""Ask make: by its database, and by what it would run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .commands import answer_of, run, text_of
from .configured import Configured, Question, turns_asserts_off

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TARGETS = ("check", "test", "tests", "run-tests", "run_tests", "runtests")
_MOST_COMMANDS = 100_000


def ask(question: Question) -> Configured:
    return Configured(True, "", details=test_targets(question.source, question.words))


def database(folder: Path, words: list[str]) -> str:
    return answer_of("make", "-pqr", *words, "lab-no-such-target", cwd=folder)


def test_targets(top: Path, words: list[str]) -> dict[str, Any]:
    """Return what the default target would run, and the same of each target that is named for tests."""
    found = []
    for place in (".", "tests", "test"):
        if not any((top / place / name).is_file() for name in MAKEFILES):
            continue
        # Make also lists the files that are only prerequisites.
        rules = re.sub(r"# Not a target:\n.*", "", database(top / place, words))
        phony = " ".join(re.findall(r"(?m)^\.PHONY:(.*)", rules)).split()
        for name in _TARGETS:
            if re.search(rf"(?m)^{name}::?(?!.*=)", rules):
                commands = _commands(top / place, [*words, "--eval", f".PHONY: {name}", name])
                found.append({"folder": place, "name": name, "is_phony": name in phony, **commands})
    default = _commands(top, words)["commands"]
    runs = [(top, default), *((top / one["folder"], one["commands"]) for one in found)]
    sources = {file for folder, commands in runs for file in without_asserts(folder, commands)}
    return {"targets": found, "default": default, "without_asserts": sorted(sources)}


def without_asserts(folder: Path, commands: str) -> Iterator[str]:
    """Yield the sources of the programs that `commands` compile with NDEBUG."""
    lines = " ".join(filter(turns_asserts_off, commands.replace("\\\n", " ").splitlines()))
    # A nested make has a folder of its own, so only the names count.
    names = set(re.findall(r"([\w.+-]+\.(?:c|cc|cpp|cxx))(?![\w.])", lines))
    sources = (file for file in folder.rglob("*") if file.name in names) if names else ()
    return (str(file) for file in sources if re.search(r"\bmain\s*\(|\bTEST", text_of(file)))


def _commands(folder: Path, words: list[str]) -> dict[str, Any]:
    ran = run("make", "-nk", "--no-print-directory", *words, cwd=folder)
    return {"commands": ran.output[-_MOST_COMMANDS:], "is_whole": ran.ok}
