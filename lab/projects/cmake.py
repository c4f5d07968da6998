"""CMake projects."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lab.logs.missing import Need
from lab.projects.build_system import BuildSystem, declares, files, text_of
from lab.projects.conditions import Branches, Truth, enables_tests, truth

_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+")|#\[(=*)\[.*?\]\2\]|#[^\n]*+', re.DOTALL)
_COMMAND = re.compile(r'\b(\w++)[ \t]*+\(((?:"(?:[^"\\]|\\.)*+"|\([^()]*+\)|[^()"])*+)\)', re.DOTALL)
_GUARD = re.compile(
    r"(?is)\bif\s*\(\s*(\w+)\s*\)(?:(?!\b(?:end|else)?if\b|\belse\b).){0,400}?"
    r'\b(?:enable_testing|add_subdirectory\s*\(\s*"?(?:unit_?)?test(?:s|suite)?\b)'
)
_GIVEN = dict.fromkeys(("UNIX", "LINUX", "BUILD_TESTING", "PROJECT_IS_TOP_LEVEL"), "ON") | dict.fromkeys(
    ("WIN32", "MSVC", "MINGW", "CYGWIN", "APPLE", "ANDROID", "EMSCRIPTEN", "CMAKE_CROSSCOMPILING"), "OFF"
)
# Ninja refuses make's variables, and a file that an external project makes without saying so.
_FOR_MAKE_ONLY = r"(?i)^[^#\n]*(\$\(\w+\)|\bExternalProject_Add\s*\()"
_IN_THE_IMAGE = re.compile(r"(?i)threads|openmp|pkgconfig|git|perl|python\w*")


class CMake(BuildSystem):
    """A project that CMake builds."""

    name = "cmake"
    markers = ("CMakeLists.txt",)
    build_files = ("CMakeLists.txt", "*.cmake")

    def has_tests(self, folder: Path) -> bool:
        return declares(folder, self.build_files, r"(?i)^[^#\n]*\b(\w*add_tests?|\w+_discover_tests)\s*\(")

    def facts(self, folder: Path) -> dict[str, object]:
        needs_make = declares(folder, self.build_files, _FOR_MAKE_ONLY)
        return {"options": _test_options(folder), "generator": "Unix Makefiles" if needs_make else "Ninja"}

    def needs(self, folder: Path) -> list[Need]:
        reading = _Reading(folder, _GIVEN | dict.fromkeys(_test_options(folder), "ON"))
        return list(reading.needs(folder / "CMakeLists.txt"))


def _code(file: Path) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", text_of(file))


def _test_options(folder: Path) -> list[str]:
    """Return the options that turn the tests on: by their names, or else by what they guard."""
    top = _code(folder / "CMakeLists.txt")
    project = found[1] if (found := re.search(r'(?i)\bproject\s*\(\s*"?([\w-]+)', top)) else ""
    near = (file for file in files(folder, *CMake.build_files) if _is_near_the_top(file.relative_to(folder)))
    code = "\n".join(map(_code, near)).replace("${PROJECT_NAME}", project)
    options = re.findall(r'(?i)option\s*\(\s*"?([\w-]+)', code)
    options += re.findall(r"(?i)\bset\s*\(\s*([\w-]+)\s+\S+\s+CACHE\s+BOOL\b", code)
    starts = [option.lower().partition("_")[0] for option in set(options)]
    prefixes = {project.lower().replace("-", "_"), *(start for start in starts if starts.count(start) > 1)}
    named = [option for option in options if enables_tests(option, prefixes)]
    guards = [name for name in _GUARD.findall(top.replace("${PROJECT_NAME}", project)) if name in options]
    return list(dict.fromkeys(named or guards))


def _is_near_the_top(file: Path) -> bool:
    return len(file.parts) == 1 or (len(file.parts) == 2 and bool(re.match(r"(?i)cmake|src|test", str(file))))


@dataclass
class _Reading:
    """Follows a project's lists as a default build would."""

    top: Path
    variables: dict[str, str]
    seen: set[Path] = field(default_factory=set)

    def needs(self, file: Path) -> Iterator[Need]:
        """Yield what `file`, and the files that it leads to, surely require."""
        if (file := file.resolve()) in self.seen or not file.is_relative_to(self.top.resolve()):
            return
        self.seen.add(file)
        branches = Branches()
        for command, text in _COMMAND.findall(_code(file)):
            command = command.lower()
            text = re.sub(r"\$\{(\w+)\}", lambda found: self.variables.get(found[1], found[0]), text)
            words = [word.strip('"') for word in re.findall(r'"(?:[^"\\]|\\.)*+"|\S+', text)] or [""]
            if command in ("if", "function", "macro", "foreach", "while"):
                branches.start(truth(text, self._holds) if command == "if" else None)
            elif command in ("elseif", "else"):
                branches.otherwise(truth(text, self._holds) if command == "elseif" else True)
            elif command in ("endif", "endfunction", "endmacro", "endforeach", "endwhile"):
                branches.end()
            elif branches.reached and command == "return":
                return
            elif branches.reached:
                yield from self._command(command, words, file.parent)
            elif command == "set" and not branches.passed_over:
                self.variables.pop(words[0], None)

    def _command(self, command: str, words: list[str], folder: Path) -> Iterator[Need]:
        first = words[0]
        if command == "option":
            self.variables.setdefault(first, words[2] if len(words) > 2 else "OFF")
        elif command == "set" and len(words) > 1 and not ("CACHE" in words and first in self.variables):
            self.variables[first] = words[1]
        elif command == "project":
            self.variables["PROJECT_NAME"] = first
        elif command == "add_subdirectory":
            yield from self.needs(folder / first / "CMakeLists.txt")
        elif command == "include":
            name = Path(first).name.removesuffix(".cmake")
            for place in (folder, folder / "cmake", self.top / "cmake"):
                yield from self.needs(place / f"{name}.cmake")
        elif command == "find_package" and "REQUIRED" in words and not _IN_THE_IMAGE.fullmatch(first):
            yield Need("CMake package", first)
        elif command in ("pkg_check_modules", "pkg_search_module") and "REQUIRED" in words:
            modules = [re.split("[<>=]", word)[0] for word in words[1:] if not word.isupper()]
            yield from (
                Need("pkg-config module", name) for name in modules[: 1 if "search" in command else None]
            )

    def _holds(self, term: str) -> Truth:
        words = [self.variables.get(word.strip('"'), word) for word in term.split()]
        if len(words) == 3 and words[1] == "STREQUAL" and term.split()[0] in self.variables:
            return words[0] == words[2].strip('"')
        if len(words) == 3 and words[1] == "MATCHES" and term.split()[0] in self.variables:
            return words[2].strip('"') in words[0] if words[2].strip('"').isalnum() else None
        value = words[0].upper() if len(words) == 1 else ""
        return (
            True
            if value in ("ON", "TRUE", "YES", "1")
            else False
            if value in ("OFF", "FALSE", "NO", "0")
            else None
        )
