"""How compilers, linkers, build systems and shells say that something is not installed.

All of it only suggests an experiment. `results/blame.py` says what that is worth.
"""

import re
from typing import Literal, NamedTuple

What = Literal[
    "header", "library", "program", "pkg-config module", "CMake package", "macro", "Python module", "locale"
]


class Need(NamedTuple):
    """Something that a project needs from the system, by the name that the project has for it."""

    what: What
    name: str


_NAME = r"([\w+][\w.+-]{0,80})"
_PATH = r"(\w[\w./+-]{0,120})"
# configure tries many things that it can do without, so only the last one before its error counts.
_THEN_GIVES_UP = r"\.\.\. (?:no|not found)\n(?:configure: WARNING.*\n)*configure: error"
_SAYINGS: dict[What, tuple[str, ...]] = {
    "header": (
        rf"fatal error: {_PATH}: No such file or directory",
        rf"fatal error: '{_PATH}' file not found",
        rf"ERROR: C\S* header '{_PATH}' not (?:found|usable)",
        rf"checking for (\w[\w./+-]{{0,120}}\.h\w{{0,2}})(?: presence)?{_THEN_GIVES_UP}",
    ),
    "library": (
        rf"(?:cannot find|unable to find library) -l{_NAME}",
        r"cannot (?:find|open) \S*/lib(clang_rt)\.",
        r": lib(\w+san)\.so\.\d: cannot open shared",
        rf"ERROR: C\S* (?:shared or static |shared |static )?library '{_NAME}' not found",
        rf"checking for \w+ in -l{_NAME}{_THEN_GIVES_UP}",
    ),
    "pkg-config module": (
        rf"(?:No package '|Package '){_NAME}'(?: found|, required by '[^']*', not found| not found)",
        rf"required packages were not found:\s+- {_NAME}",
        rf"""ERROR: Dependency ["']{_NAME}["'] (?:not found|is required but not found)""",
        rf"dependency {_NAME} found: NO.*\n(?:.*\n){{0,4}}.*ERROR: Automatic wrap-based",
    ),
    "CMake package": (
        rf"Could NOT find {_NAME}",
        rf'Could not find a package configuration file provided by\s+"{_NAME}"',
    ),
    "macro": (
        r"(?:possibly undefined|undefined or overquoted) macro: (\w+)",
        r"configure: line \d+: `\s*(A[XM]_\w+)\(",
    ),
    "Python module": (r"ModuleNotFoundError: No module named '(\w+)'",),
    "locale": (
        r"(?:(?i:locale)\b.{0,40}\b|\b(?=\w{5}\.(?:UTF|utf|ISO)))([a-z]{2}_[A-Z]{2})\b",
        r"unsupported (locale) setting",
        r"_S_create_c_(locale) name",
    ),
    "program": (
        rf"(?m): (?:line )?\d+(?:: eval)?: {_NAME}: (?:command )?not found$",
        rf"(?m)^g?make(?:\[\d+\])?: {_NAME}: (?:No such file or directory|Command not found)$",
        rf"(?m)^(?:/usr/bin/)?env: .{_NAME}.: No such file or directory$",
        rf"(?:child_exception_type|subprocess\.py)(?s:.{{0,600}}?)No such file or directory: '{_NAME}'",
        rf"(?m)^Could not find executable {_NAME}$",
        r"Could NOT find \S+ \(missing: ([a-z][a-z0-9-]*)[ )]",
        rf"ERROR: Program '{_NAME}[^']*' not found",
        rf"""Can't exec "{_NAME}": No such file""",
        rf"checking for {_NAME}{_THEN_GIVES_UP}",
    ),
}
# pytest knows only the option or the fixture that a plug-in would have brought.
_PYTEST_PLUGINS = {
    "pytest_benchmark": r"unrecognized arguments:.* --benchmark|fixture 'benchmark' not found",
    "pytest_cov": r"unrecognized arguments:.* --cov",
    "pytest_doctestplus": r"unrecognized arguments:.* --doctest-(?:rst|plus)",
    "pytest_mock": r"fixture 'mocker' not found",
    "pytest_timeout": r"unrecognized arguments:.* --timeout|Unknown config option: timeout",
    "xdist": r"unrecognized arguments:.* (?:-n|--numprocesses|--dist)",
}
_UNKNOWN_MARK = re.compile(r"'(\w+)' not found in `markers`")
_CMAKES_NAMES = re.compile(r"Could not find \w+ using the following names:\s+([\w.+-]+(?:,\s+[\w.+-]+)*)")
_COMPILER_ERROR = re.compile(
    r":\d+:\d+: error: |(?:cc|cc1\w*|\+\+|clang): error: un|: undefined reference to "
)
_NO_FILE = re.compile(
    r"([\w./+*-]+)['\"`]?:? (?:No such file|file not found|does not exist|no matching files)"
    r"|(?:No rule to make target|No such file or directory:|Cannot find source file:|requested file:"
    r"|, create file)"
    r"\s+['\"]?([\w./+-]+)"
)
_STATUS = re.compile(r"(?m)^-- .*")
_VERSION = re.compile(
    r"(?:CMake|Autoconf version) [\d.]+ or higher is required|require Automake [\d.]+, but have [\d.]*\d"
    r"|Meson version is \S+ but project requires .*|requires a different Python: .*"
    r"|Package '\S+' has version '\S+', required version is '[^']*'|Invalid version, need .*'"
    r"|\S+ requires (?:rustc|go >=) [\d.]*\d"
    r'|Could NOT find \S+ Found unsuitable version "[^"]*"'
)
_DECLARED = re.compile(r"CMake Error|configure: error|meson\.build:\d+:\d+: ERROR")
_DOWNLOAD = re.compile(
    r"Could(?: not|n.t) resolve host|Temporary failure in name resolution|Network is unreachable"
    r"|unable to resolve host address|Unknown ?[Hh]ost"
)
# As CTest, Meson and pytest-timeout put it.
_TOO_SLOW = re.compile(r"\*\*\*Timeout|\sTIMEOUT\s+\d+\.\d+s|Failed: Timeout")
_OTHER_FAILURE = re.compile(r"\*\*\*(?:Failed|Exception)|\s(?:FAIL|ERROR)\s+\d+\.\d+s|(?m:^E +assert)")
_NO_MEMORY = re.compile(
    r"error: (?:unable to execute command: )?Killed|terminated with signal 9\b|\.o\] Killed"
    r"|out of memory allocating|virtual memory exhausted|LLVM ERROR: out of memory"
)
_EMULATOR_LIMIT = re.compile(r"(?i)ptrace|[ur]limit|not implemented")
# Many builds ask git and go on without an answer, so its complaint counts only if the build stops at it.
_NO_REPOSITORY = r"fatal: (?:not a git repository|No names found).*(?:\nStopping at filesystem boundary.*)?"
_STOPPED_BY_GIT = re.compile(
    rf"{_NO_REPOSITORY}\n(?:g?make.*Error 128|ninja: build stopped"
    r"|CMake Error .*(?:\((?:execute_process|string|list|math)\)|\n.*\b[Gg]it\b))"
    r"|Command \W+(?:\S*/)?git\b.* status 128"
)


def needs_in(excerpt: str) -> list[Need]:
    """Return what a failure's excerpt says could not be found, but for what the build went on without."""
    if _COMPILER_ERROR.search(excerpt):
        return [Need("header", name) for saying in _SAYINGS["header"] for name in re.findall(saying, excerpt)]
    # CMake reports an optional package too, in a line of status. Its error may then speak of it.
    error = excerpt.partition("CMake Error")[2].lower()
    tried = [need for line in _STATUS.findall(excerpt) for need in _said(line)]
    blamed = [need for need in tried if need.name.lower().rstrip("0123456789.-") in error]
    blamed += tried[-1:] if "a required package was not found" in error else []
    return list(dict.fromkeys((*_said(_STATUS.sub("", excerpt)), *blamed)))


def is_compilers(excerpt: str) -> bool:
    """Return whether a failure's excerpt is an error of a compiler or a linker."""
    return bool(
        _COMPILER_ERROR.search(excerpt) or any(re.search(one, excerpt) for one in _SAYINGS["header"][:2])
    )


def module_skipped_for(reason: str) -> Need | None:
    """Return the Python module whose absence is a skipped test's `reason`."""
    absent = r"(?:^|, )(\w+) (?:is )?not (?:installed|available)"
    found = re.search(rf"could not import '(\w+)|No module named '(\w+)|{absent}", reason)
    return Need("Python module", "".join(found.groups(""))) if found else None


def files_in(excerpt: str) -> list[str]:
    """Return the paths that a failure's excerpt says are not there."""
    return [path for found in _NO_FILE.findall(excerpt) for path in found if path]


def too_old(excerpt: str) -> str | None:
    """Return the words in which a failure's excerpt asks for another version of a tool or library."""
    found = None if _COMPILER_ERROR.search(excerpt) else _VERSION.search(_STATUS.sub("", excerpt))
    return " ".join(found[0].split()) if found else None


def _said(excerpt: str) -> list[Need]:
    found = (
        Need(what, name)
        for what, sayings in _SAYINGS.items()
        for saying in sayings
        for name in re.findall(saying, excerpt)
    )
    plugins = (
        Need("Python module", name) for name, sign in _PYTEST_PLUGINS.items() if re.search(sign, excerpt)
    )
    # A plug-in is named for the mark that it brings.
    marks = (Need("Python module", f"pytest_{name}") for name in _UNKNOWN_MARK.findall(excerpt))
    listed = " ".join(_CMAKES_NAMES.findall(excerpt)).replace(",", " ").split()
    kinds: tuple[What, ...] = ("library", "program")
    return [*found, *(Need(what, name) for what in kinds for name in listed), *plugins, *marks]


def configure_error(excerpt: str) -> str:
    """Return the build system's own error, which may go on for several lines, or nothing if there is none."""
    found = _DECLARED.search(excerpt)
    return excerpt[found.start() :] if found else ""


def is_declared(need: Need, excerpt: str) -> bool:
    """Return whether the build system itself asked for `need`, and not a compiler or a shell."""
    return need.what in ("pkg-config module", "macro") or bool(_DECLARED.search(excerpt))


def wants_network(output: str) -> bool:
    return _DOWNLOAD.search(output) is not None


def wants_subproject(excerpt: str) -> bool:
    return "subproject downloading is disabled" in excerpt


def only_timed_out(output: str) -> bool:
    """Return whether the only failures that a test runner's `output` shows are its own time limits."""
    return bool(_TOO_SLOW.search(output)) and not _OTHER_FAILURE.search(output)


def wants_memory(output: str) -> bool:
    """Return whether a compiler was killed or ran out of memory, and found no fault with the code."""
    return bool(_NO_MEMORY.search(output)) and not _COMPILER_ERROR.search(output)


def mentions_emulator_limit(output: str) -> bool:
    return _EMULATOR_LIMIT.search(output) is not None


def wants_history(excerpt: str, status: int) -> bool:
    """Return whether a step that ended with `status` failed because git found no repository."""
    if _COMPILER_ERROR.search(excerpt):
        return False
    ended_with_git = status == 128 and re.search(rf"{_NO_REPOSITORY}\s*\Z", excerpt)
    return bool(ended_with_git or _STOPPED_BY_GIT.search(excerpt))
