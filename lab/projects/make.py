"""Projects with a plain Makefile."""

import re
from pathlib import Path

from lab.projects.build_system import BuildSystem, declares, files, text_of

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TARGETS = ("check", "test", "tests", "run-tests", "run_tests", "runtests")
_LINT = re.compile(
    r"\b(?:py|cpp)?lint|clang-(?:format|tidy)|cppcheck|\bstyle|spell|flake8|(?<!W)\b(?:ruff|mypy|format)\b"
)
_PROGRAMS = ("*[_-]test", "test[_-]*")


class Make(BuildSystem):
    """A project that `make` alone builds."""

    name = "make"
    markers = _MAKEFILES
    build_files = (*_MAKEFILES, "Makefile.*", "*.mk")

    def has_tests(self, folder: Path) -> bool:
        return test_command(folder) is not None or _builds_test_programs(folder)

    def facts(self, folder: Path) -> dict[str, object]:
        return {"command": test_command(folder), "programs": _PROGRAMS}


def test_command(folder: Path, makefiles: tuple[str, ...] = _MAKEFILES) -> str | None:
    """Return the command that makes the project's test target, in its top folder or that of its tests."""
    for place in ("", "tests", "test"):
        text = _with_includes(folder / place, makefiles)
        rules = re.findall(r"(?m)^([^\s#=:.][^\n#=:]*)::?(?![:=])(?![^\n;#]*=)", text)
        targets = [name for name in _TARGETS if name in " ".join(rules).split()]
        if not targets:
            continue
        target = next((name for name in targets if not _only_lints(_rule(text, name))), targets[0])
        make = f"make -k -C {place}" if place else "make -k"
        if _only_links_itself(folder / place, text, target):
            return f"{make} --eval 'run-{target}: {target}; ./{target}' run-{target}"
        if re.search(rf"(?m)^\.PHONY\s*:.*\s{target}(\s|$)", text):
            return f"{make} {target}"
        # A folder or a program of the same name would have make think that there is nothing to do.
        return f"{make} --eval '.PHONY: {target}' {target}"
    return None


def _rule(text: str, target: str) -> str:
    """Return the prerequisites and recipes of `target`."""
    return "\n".join(re.findall(rf"(?m)^{target}[ \t]*:(.*(?:\n\t.*)*)", text))


def _only_lints(rule: str) -> bool:
    lines = (line.partition("#")[0].strip("@- \t") for line in rule.splitlines())
    work = [line for line in lines if line and not line.startswith(("echo", "printf"))]
    return bool(work) and all(map(_LINT.search, work))


def _only_links_itself(folder: Path, text: str, target: str) -> bool:
    """Return whether `target` is a program that its rule does not run, and that waits for no input."""
    rule = _rule(text, target)
    links = re.search(rf"\s-o\s*(\$@|{target})(?!\S)[^\n;&]*\Z", rule) and not re.search(
        r"\./(\$@|test|check)", rule
    )
    return bool(links) and not declares(folder, (f"{target}.*",), r"\b(stdin|cin|scanf|getchar)\b")


def _with_includes(folder: Path, makefiles: tuple[str, ...]) -> str:
    text = next(filter(None, (text_of(folder / name) for name in makefiles)), "")
    listed = " ".join(re.findall(r"(?m)^[-s]?include\s+(.*)", text)).split()
    included = (text_of(folder / re.sub(r"^\$[({]\w+[)}]/|^/", "", name)) for name in listed)
    return re.sub(r"\\\r?\n", " ", "\n".join((text, *included)))


def _builds_test_programs(folder: Path) -> bool:
    text = _with_includes(folder, _MAKEFILES)
    sources = files(
        folder, *(f"{name}.{ending}" for name in _PROGRAMS for ending in ("c", "cc", "cpp", "f90"))
    )
    return any(re.search(rf"\b{re.escape(source.stem)}(?![\w.])", text) for source in sources)
