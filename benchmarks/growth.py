"""The usual size against ten times that: cells, cases, a log, and files in a source tree."""

import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Bench, Cost
from lab.system.files import walk
from tests.support import commit_all, diff

OWN = f"targets: {os.uname().machine}\n"
_NOISE = (
    "[17/20000] /usr/bin/c++ -I/src/include -O2 -Werror=return-type -o cpu/kernel.o -c /src/cpu/kernel.cpp"
)


def _disk(folder: Path) -> float:
    files = [entry.stat(follow_symlinks=False) for entry in walk(folder)]
    return sum({status.st_ino: status.st_blocks * 512 for status in files}.values()) / 1e6


def _run(bench: Bench, text: str, *options: str, expect: int = 0) -> Cost:
    return bench.lab("run", bench.write("growth.yaml", OWN + text), *options, "--out", "run", expect=expect)


def _put(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s and {cost.megabytes:.0f} MB"


def measure(bench: Bench) -> Iterator[str]:
    for part in (_cells, _cases, _log, _files):
        for scale in (1, 10):
            yield part(bench, scale)
    yield from checkouts(bench)


def checkouts(bench: Bench) -> Iterator[str]:
    """Edit one line of a git checkout twice, and test each edit against the commit."""
    for count, size in ((100, 500_000), (1, 400_000_000), (100_000, 200)):
        top, draw = bench.folder / f"checkout{count}", random.Random(1)
        for number in range(count):
            (file := top / f"data/{number // 100}/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(draw.randbytes(size // 2).hex())
        (top / "Makefile").write_text("t: t.c\ncheck: t\n\t./t\n")
        (top / "t.c").write_text("int main(void) { return 0; }\n")
        commit_all(top)
        for edit in ("first", "second"):
            (top / "t.c").write_text(f"int main(void) {{ return !'{edit[0]}'; }}\n")
            before = _disk(bench.cache)
            cost = bench.lab("run", top, "--base=HEAD", f"--target={os.uname().machine}", "--out=run")
            added = f"{_disk(bench.cache) - before:.0f} MB added"
            yield f"the {edit} edit of {count:,} files, {count * size // 10**6} MB: {_put(cost)}; {added}"


def _cells(bench: Bench, scale: int) -> str:
    axes = f"{{A: {list(range(100))}, B: {list(range(10 * scale))}}}"
    text = f"build: head -c 50M /dev/urandom > big\nchecks: {{name: a, run: test -s big, matrix: {axes}}}"
    planned, cost = _run(bench, text, "--dry-run"), _run(bench, text)
    disk = f"{_disk(bench.cache / 'builds'):.0f} MB cached, {_disk(bench.folder / 'run'):.0f} MB stored"
    return (
        f"{1000 * scale:,} cells on a 52 MB build: {_put(cost)}; planned in {planned.seconds:.1f} s; {disk}"
    )


def _cases(bench: Bench, scale: int) -> str:
    count = 20_000 * scale
    script = f"echo 1..{count}; seq -f 'ok %.0f' {count} | sed 's/ok \\(.*\\)/& - case\\1/'"
    text = f"checks:\n  name: a\n  suite:\n    format: tap\n    run: |\n      {script}\n"
    return f"{count:,} cases: {_put(_run(bench, text))}"


def _log(bench: Bench, scale: int) -> str:
    script = f"head -c {200 * scale}MB < <(yes '{_NOISE}'); echo; echo 'last.cpp:3:1: error: no'; false"
    text = f"checks:\n  name: a\n  run: |\n    {script}\n"
    return f"an error at the end of a {0.2 * scale:g} GB log: {_put(_run(bench, text, expect=1))}"


def _files(bench: Bench, scale: int) -> str:
    count = 10_000 * scale
    bench.forget("builds", "sources")
    for number in range(count):
        bench.write(f"tree{count}/{number // 100}/{number}.c", f"int v{number};\n" * 100)
    bench.write("one.patch", diff("0/0.c", "int v0;\n" * 100, "int v0;\n" * 100 + "int more;\n"))
    time.sleep(2)  # Files that have only just changed are always read again.
    text = (
        f"sources: {{s: {{path: tree{count}}}}}\nbuild: cp $SRC/s/0/0.c .\nchecks: {{name: a, run: cat 0.c}}"
    )
    first, second = _run(bench, text), _run(bench, text)
    before = _disk(bench.cache / "sources")
    patched = _run(bench, text, "--patch", "one.patch")
    more = _disk(bench.cache / "sources") - before
    # The archive of the tree went into the user's own store of downloads.
    bench.forget(*(f"inputs/{archive.name}" for archive in (bench.folder / "run/inputs").iterdir()))
    runs = f"first run {_put(first)}; unchanged {_put(second)}; with a patch {_put(patched)}"
    return f"{count:,} files: {runs}, and {more:.0f} MB more on disk"
