"""Do a compiler command again with probes in the changed lines. `launcher.sh` starts it, inside the image."""

from __future__ import annotations

import filecmp
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.toolchains import commands

from . import fortran
from .c_probes import Unit
from .c_text import Text
from .located import PARTS, Ids, Parts, changed_lines, copied_lines

_HERE = Path(__file__).parent
_RECORDED = ("read", "probed", "compiled", "unsure", "blank")
# The ordinary command has written the dependencies, and said what it had to say.
_DROPPED = re.compile(r"-M.*|-Wp,-M.*|-P|-Werror.*|-pedantic-errors|-save-temps.*|-std=f\d+")
_INCLUDE = re.compile(r"""(?i)\s*include\s*['"](.+?)['"]""")


class _Command:
    """A compiler command, and what it makes of the changed lines."""

    def __init__(self, compiler: str, words: list[str], scratch: str) -> None:
        self.compiler, self.scratch = compiler, scratch
        self.change = json.loads((_HERE.parent / "change.json").read_text())
        self.options = [one for one in _options(words) if not _DROPPED.fullmatch(one[0])]
        self.flags = [word for one in self.options if _is_flag(one) for word in one]
        self.record: dict[str, set[int]] = {name: set() for name in _RECORDED}
        self.parts = Parts()
        self.refusal = ""
        """The compiler's complaint about the probes."""
        self._watched: dict[str, dict[int, Ids]] = {}
        self._texts: dict[str, Text] = {}
        self.arch = self._ask("-dumpmachine").partition("-")[0]

    def run(self) -> bool:
        """Compile with as many probes as the compiler takes. Return whether the output can be used."""
        found = {at: self._read(self.options[at][0], language) for at, language in self._sources()}
        sources = {at: source for at, source in found.items() if source}
        for depth in (2, 1, 0) if sources else ():
            options, probed = [list(one) for one in self.options], Parts()
            for at, source in sources.items():
                folder = Path(self.scratch, str(at))
                folder.mkdir(exist_ok=True)
                options[at], covered = self._rewritten(source, folder / Path(options[at][0]).stem, depth)
                options[at] += ["-x", self._language_at(at)]
                probed |= covered
            if not probed and depth:
                return True
            has_fortran = any(isinstance(source, _Fortran) for source in sources.values())
            if len(sources) == len(found):
                options = [one for one in options if not one[0].startswith(("-include", "-imacros"))]
            if self._compile([word for one in options for word in one], with_runtime=has_fortran):
                self.record["probed"], self.parts = set(probed), probed
                return True
        return not sources

    @property
    def read_change(self) -> bool:
        return any(self.record.values())

    def _language_at(self, at: int) -> str:
        return next((one[1] for one in self.options[at::-1] if one[0] == "-x"), "none")

    def _sources(self) -> Iterator[tuple[int, str]]:
        for at, (word, *_) in enumerate(self.options):
            suffix, given = Path(word).suffix, self._language_at(at)
            if word.startswith("-"):
                continue
            if suffix.lower() in commands.FORTRAN:
                yield at, "fortran"
            elif given in ("c", "c++"):
                yield at, given
            elif given == "none" and suffix in commands.C + commands.CXX:
                yield at, "c++" if suffix != ".c" or "++" in Path(self.compiler).name else "c"

    def _ask(self, *words: str) -> str:
        done = subprocess.run([self.compiler, *self.flags, "-w", *words], stdout=subprocess.PIPE, check=True)
        return done.stdout.decode(errors="surrogateescape")

    def watched(self, name: str) -> dict[int, Ids]:
        """Return the changed lines that each line of the file `name` stands for."""
        if name not in self._watched:
            files = self.change["files"].get(os.path.basename(name), [])
            every = [file for named in self.change["files"].values() for file in named]
            is_made = _is_generated(name) or (not files and _is_copy(name, every))
            data = Path(name).read_bytes() if (files or is_made) and os.path.isfile(name) else b""
            self._watched[name] = lines = changed_lines(name, data, files) if data else {}
            within = {path for file in files for path in file["holds"]} if lines else ()
            copied = every if is_made and not files else [file for file in every if file["path"] in within]
            own = [file["path"] for file in files]
            taken, unsure = copied_lines(data, copied, own) if copied else ({}, set())
            self.record["unsure"] |= unsure
            for line, ids in taken.items():
                lines[line] = lines.get(line, frozenset()) | ids
            self.record["read"].update(*lines.values())
            if lines and "fortran" not in self.compiler:
                self._texts[name] = text = Text(data.decode("utf-8-sig", "replace"))
                blank = (line for line in lines if not text.has_code(line) and line not in text.directives)
                self.record["blank"].update(*(lines[line] for line in blank))
                changed = dict(lines)
                lines.clear()
                renumbers = any(name == "line" or name.isdigit() for name in text.directives.values())
                if renumbers or re.search(rb"\r(?!\n)", data):
                    self.record["compiled"].update(*changed.values())  # Its lines go by other numbers.
                    return lines
                lines.update((line, ids) for line, ids in changed.items() if line not in text.directives)
                for condition, branch in text.switched_by(set(changed)):
                    lines.update({line: lines.get(line, frozenset()) | changed[condition] for line in branch})
        return self._watched[name]

    def _read(self, path: str, language: str) -> tuple[Unit, bool] | _Fortran | None:
        if language == "fortran":
            source = _Fortran(path, self)
            self.record["compiled"].update(*source.ids)
            return source if any(source.ids) else None
        unit = Unit(self._ask("-E", "-x", language, path), self.watched)
        if not unit.is_watched:
            return None
        unit.scan(old_constexpr=any(re.fullmatch(r"-std=\w+\+\+(11|0x)", flag) for flag in self.flags))
        for name, left in unit.lines.items():
            for line, ids in self._watched[name].items():
                # All of a macro's arguments come out on its first line.
                if not left.isdisjoint([line, *self._texts[name].opened.get(line, ())]):
                    self.record["compiled"] |= ids
        return unit, language == "c++"

    def _rewritten(
        self, source: tuple[Unit, bool] | _Fortran, stem: Path, depth: int
    ) -> tuple[list[str], Parts]:
        if isinstance(source, _Fortran):
            text, covered = fortran.with_probes(source.lines, source.ids, source.width, everywhere=depth > 0)
            path = f"{stem}{'.f' if source.width else '.f90'}"
            words = ["-nocpp", "-ffree-line-length-none", "-I", source.folder, "-x", "none", path]
        else:
            unit, cxx = source
            text, covered = unit.with_probes(cxx=cxx, depth=depth)
            text = f'extern "C" {{\n{self._runtime()}}}\n{text}' if cxx else self._runtime() + text
            path = f"{stem}.i"
            words = ["-x", "c++-cpp-output" if cxx else "cpp-output", path]
        Path(path).write_bytes(text.encode(errors="surrogateescape"))
        return words, covered

    def _runtime(self) -> str:
        text = re.sub(r"(?s)/\*.*?\*/", "", (_HERE / "runtime.c").read_text())
        return text.replace("@LINES@", str(PARTS * self.change["lines"])).replace("@ARCH@", self.arch)

    def _compile(self, words: list[str], *, with_runtime: bool) -> bool:
        steps = [[*words, "-w"]]
        if with_runtime:
            runtime = Path(self.scratch, "runtime.c")
            entry = "void lab_coverage_hit(int line) { __lab_hit(line); }\n"
            runtime.write_text(f'{self._runtime()}__attribute__((weak, visibility("hidden"))) {entry}')
            steps = [
                ["-O2", "-fPIC", "-c", str(runtime), "-o", f"{runtime}.o"],
                [*words, "-w", "-fno-lto"],
            ]
            if "-c" not in words:
                steps[1] += ["-x", "none", f"{runtime}.o"]
            named = [one[1] for one in self.options if one[0] == "-o"]
            objects = named or [f"{Path(self.options[at][0]).stem}.o" for at, _ in self._sources()]
            for name in objects if "-c" in words else ():
                steps += [["-r", "-nostdlib", name, f"{runtime}.o", "-o", f"{runtime}.both.o"]]
                steps += [["-r", "-nostdlib", f"{runtime}.both.o", "-o", name]]
        for command in steps:
            done = subprocess.run([self.compiler, *command], capture_output=True)
            if done.returncode:
                lines = done.stderr.decode(errors="replace").splitlines()
                self.refusal = next((line for line in lines if "error" in line.lower()), "it failed")[:300]
                return False
        return True


class _Fortran:
    """A Fortran file after the preprocessor, with the changed files that it includes in place."""

    def __init__(self, path: str, command: _Command) -> None:
        self._command, flags, suffix = command, command.flags, Path(path).suffix
        self.folder = os.path.dirname(path) or "."
        self.lines: list[str] = []
        self.ids: list[Ids] = []
        forms = [flag == "-ffixed-form" for flag in flags if flag in ("-ffixed-form", "-ffree-form")]
        lengths = [flag.rpartition("-")[2] for flag in flags if flag.startswith("-ffixed-line-length-")]
        length = int(lengths[-1].replace("none", "0")) if lengths else 72
        is_fixed = forms[-1] if forms else suffix.lower() in commands.FIXED_FORTRAN
        self.width = (length or 10_000) if is_fixed else None
        if "-cpp" in flags or ("-nocpp" not in flags and (suffix[1] == "F" or suffix == ".fpp")):
            self._add(path, command._ask("-cpp", "-E", path))
        else:
            self._add(path, Path(path).read_text("utf-8-sig", "surrogateescape"))

    def _add(self, name: str, text: str) -> None:
        number = 1
        for line in text.split("\n"):
            if marker := re.match(r'# *(\d+) "(.*)"', line):
                number, name = int(marker[1]), marker[2]
                continue
            folders = [self.folder, *(one[1] for one in self._command.options if one[0] == "-I")]
            included = _INCLUDE.match(line)
            paths = (Path(folder, included[1]) for folder in folders) if included else ()
            if path := next((path for path in paths if path.is_file()), None):
                self._add(str(path), path.read_text("utf-8-sig", "surrogateescape"))
            else:
                self.lines.append(line.rstrip("\r"))
                self.ids.append(
                    self._command.watched(name).get(number, frozenset()) if line.strip() else frozenset()
                )
            number += 1


def _is_generated(name: str) -> bool:
    """Return whether the build wrote the file. The sources are older than the lab's own files."""
    is_own = not name.startswith("/usr/") and os.path.isfile(name)
    return is_own and os.path.getmtime(name) > os.path.getmtime(_HERE.parent / "names")


def _is_copy(name: str, changed: list[Any]) -> bool:
    """Return whether the file has the very bytes of a `changed` one. A copy may keep its source's time."""
    sources = filter(os.path.isfile, (f"/src/{file['path']}" for file in changed))
    is_in_build = os.path.realpath(name).startswith("/build/") and os.path.isfile(name)
    return is_in_build and any(filecmp.cmp(name, source, shallow=False) for source in sources)


def _options(words: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield each option with its value, and each file. A precompiled header gives way to its source."""
    words = [word for word in words if word != "-Xclang"] if "-include-pch" in words else words
    for option in commands.options(words):
        if option[0].startswith("@") and os.path.isfile(option[0][1:]):
            yield from _options(shlex.split(Path(option[0][1:]).read_text()))
        elif option[0] != "-include-pch":
            yield option


def _is_flag(option: tuple[str, ...]) -> bool:
    """Return whether `option` goes to the preprocessor too. A word that is no file is some option's value."""
    word = option[0]
    return word not in ("-o", "-x", "-c", "-S") if word.startswith("-") else not os.path.isfile(word)


def main() -> None:
    sys.setrecursionlimit(20_000)  # A chain of `else if` nests.
    with tempfile.TemporaryDirectory() as scratch:
        command = _Command(sys.argv[1], sys.argv[2:], scratch)
        is_usable = command.run()
    if command.read_change:
        record = {"parts": command.parts, **{name: sorted(ids) for name, ids in command.record.items()}}
        with open(tempfile.mkstemp(prefix="unit-", dir="/lab/records")[0], "w") as file:
            json.dump({"arch": command.arch, "refusal": "" if is_usable else command.refusal, **record}, file)
    if not is_usable:  # A compile that fails removes its output.
        subprocess.run(sys.argv[1:], capture_output=True, check=True)
