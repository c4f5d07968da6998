"""Meson projects."""

import re
from collections.abc import Iterator
from pathlib import Path

from lab.logs.missing import Need, What
from lab.projects.build_system import BuildSystem, declares, text_of
from lab.projects.conditions import Branches, Truth, enables_tests, truth

_COMMENT = re.compile(r"'''.*?'''|('(?:[^'\\\n]|\\.)*+')|#[^\n]*+", re.DOTALL)
_ARGUMENTS = r"((?:'[^'\n]*+'|\([^()]*+\)|[^()'])*+)\)"
_STATEMENT = re.compile(
    r"^[ \t]*+(if|elif|else|endif|foreach|endforeach)\b([^\n]*+)"
    r"|\b(subdir_done)\b"
    rf"|\b(subdir|dependency|find_library|find_program)\s*\(\s*'([^'\n]+)'{_ARGUMENTS}",
    re.MULTILINE,
)
_GUARD = re.compile(
    r"\bif\s+get_option\('([\w-]+)'\)[^\n]*\n(?:(?!\s*(?:endif|else))[^\n]*\n){0,5}?\s*subdir\('test"
)
_EXIT = re.compile(
    r"\bif\s+(?=not\b|.*false|.*disabled)(?:not\s+)?get_option\('([\w-]+)'\).*\n\s*subdir_done"
)
_WHAT: dict[str, What] = {
    "dependency": "pkg-config module",
    "find_library": "library",
    "find_program": "program",
}
_IN_THE_IMAGE = re.compile(r"threads|openmp|m|dl|rt|python\w*|git|perl|(?:ba)?sh")
_VALUES = {"true": True, "enabled": True, "false": False, "disabled": False}


class Meson(BuildSystem):
    """A project that Meson builds."""

    name = "meson"
    markers = ("meson.build",)
    build_files = ("meson.build",)

    def has_tests(self, folder: Path) -> bool:
        return declares(folder, self.build_files, r"^[^#\n]*\btest\s*\(")

    def facts(self, folder: Path) -> dict[str, object]:
        return {"options": _test_options(folder)}

    def needs(self, folder: Path) -> list[Need]:
        return list(_needs(folder, folder, _defaults(folder) | _test_options(folder)))


def _code(file: Path) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", text_of(file))


def _defaults(folder: Path) -> dict[str, str]:
    code = _code(folder / "meson.options") or _code(folder / "meson_options.txt")
    defaults = {}
    for name, rest in re.findall(rf"\boption\s*\(\s*'([\w-]+)'{_ARGUMENTS}", code):
        value = re.search(r"\bvalue\s*:\s*'?(\w+)", rest)
        defaults[name] = value[1] if value else "true" if "'boolean'" in rest else "auto"
    return defaults


def _test_options(folder: Path) -> dict[str, str]:
    """Return the options that keep the tests off by default, with the values that turn them on."""
    defaults = _defaults(folder)
    names = [name for name in defaults if enables_tests(name, set())]
    on = {"false": "true", "disabled": "enabled"}
    names = names or _GUARD.findall(_code(folder / "meson.build"))
    tests = _code(folder / "tests/meson.build") or _code(folder / "test/meson.build")
    # An option that is asked about after the first test only adds more of them.
    names = names or _EXIT.findall(re.split(r"\b(?:test|subdir)\s*\(", tests)[0])
    return {name: on[defaults[name]] for name in names if defaults.get(name) in on}


def _needs(folder: Path, top: Path, options: dict[str, str]) -> Iterator[Need]:
    """Yield what the folder's file, and those that it leads to, surely require."""

    def holds(term: str) -> Truth:
        found = re.fullmatch(r"get_option\('([\w-]+)'\)(?:\.(\w+)\(\)|\s*==\s*(true|false))?", term)
        if not found or not (value := options.get(found[1])):
            return _VALUES.get(term)
        states = {
            "allowed": value != "disabled",
            "enabled": value == "enabled",
            "disabled": value == "disabled",
        }
        return value == found[3] if found[3] else states.get(found[2]) if found[2] else _VALUES.get(value)

    branches = Branches()
    for word, condition, done, function, name, rest in _STATEMENT.findall(_code(folder / "meson.build")):
        if word in ("if", "foreach"):
            branches.start(truth(condition, holds) if word == "if" else None)
        elif word in ("elif", "else"):
            branches.otherwise(truth(condition, holds) if word == "elif" else True)
        elif word:
            branches.end()
        elif done:
            if not branches.passed_over:
                return
        elif branches.reached and function == "subdir":
            if (folder / name).resolve().parent.is_relative_to(folder.resolve()):
                yield from _needs(folder / name, top, options)
        elif branches.reached and not _IN_THE_IMAGE.fullmatch(name) and not (folder / name).is_file():
            required = re.search(r"\brequired\s*:\s*([^,\n]+)", rest)
            fallback = re.search(r"\bfallback\s*:[\s[]*'([^']+)", rest)
            bundled = (top / "subprojects" / (fallback[1] if fallback else name) / "meson.build").is_file()
            if not bundled and (not required or truth(required[1], holds)):
                yield Need(_WHAT[function], name)
