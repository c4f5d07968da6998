"""Ask CMake: by its cache, its trace, its file API and CTest."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from .cmake_model import Model
from .commands import answer_of, run, text_of
from .configured import Configured, Question, Switch, turns_asserts_off, with_tests

_BUILD, _TRACE = Path("/build/cmake"), Path("/tmp/trace.json")
_SOUGHT = {"find_library": "library", "find_path": "header", "find_file": "header", "find_program": "program"}
_CALLS = (
    *_SOUGHT,
    "fetchcontent_declare",
    "fetchcontent_populate",
    "externalproject_add",
    "add_custom_target",
    "add_test",
    "file",
    "if",
)
_CALL = re.compile(rf'"cmd":"(?:{"|".join(_CALLS)})"', re.IGNORECASE)
_KEYWORD = re.compile(r"HINTS|PATHS|PATH_SUFFIXES|DOC|REQUIRED|ENV|VALIDATOR|NAMES_PER_DIR|NO_\w+|/.*")
_ASKS_FOR_TESTS = re.compile(r"(?:\w+_)?(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?")
_FALSE = re.compile(r"(?i)|0|off|no|false|n|ignore|(.*-)?notfound")


def ask(question: Question) -> Configured:
    return _Project(question).ask()


class _Project:
    def __init__(self, question: Question) -> None:
        self._question, self._generator = question, "Ninja"
        self._preset = question.settings["preset"] or self._only_preset()
        self._last: list[str] = []
        self._tried: set[str] = set()
        """The words that were given to spare a download, and did not."""
        # CMake would try each download for a minute and a half.
        self._is_disconnected = True

    def _presets(self, tool: str) -> list[str]:
        return re.findall(r'(?m)^ +"(.+?)"', answer_of(tool, "--list-presets", cwd=self._question.source))

    def _only_preset(self) -> str | None:
        names = self._presets("cmake")
        name = names[0] if len(names) == 1 else next((one for one in names if one.lower() == "default"), None)
        return None if f"--preset={name}" in self._question.refused else name

    def ask(self) -> Configured:
        result = with_tests(self._configure, self._question)
        if result.ok and self._preset and result.details["ctest_folders"] == ["."]:
            ctests = [name for name in result.tests if name != result.details["test_target"]]
            result.details |= _test_preset(self._question.source, self._preset, ctests)
        if result.ok and not result.tests and not self._preset:
            result.details["left_off"] = [f"--preset={name}" for name in self._presets("ctest")]
        if not result.ok and not result.guess and self._preset and not self._question.settings["preset"]:
            result.guess = f"--preset={self._preset}"
        return result

    def _unfetchable(
        self, result: Configured, calls: list[dict[str, Any]]
    ) -> Iterator[tuple[str, str | None]]:
        """Yield each download that can't be had, with what turns off the last option tested before it."""
        refused = {one["name"] for one in result.downloads}.intersection(self._question.refused)
        switches, last = {one.name: one for one in result.switches}, None
        for call in calls:
            name, given = call["words"][0], dict(pairwise(call["words"]))
            # An external project is downloaded by the build itself, which has no network.
            is_external = call["name"] == "externalproject_add" and _is_remote(
                given.get("GIT_REPOSITORY") or given.get("URL")
            )
            if call["name"] == "if":
                named = [switches[word] for word in call["words"] if word in switches]
                last = next((one for one in named if one.is_on), next(iter(named), last))
            elif is_external or (call["name"].startswith("fetch") and name in refused):
                is_free = last and last.is_on and last.name not in " ".join(self._question.words)
                yield name, last.word if last and is_free else None

    def _configure(self, options: list[str]) -> Configured:
        # The cache would keep an option that is no longer given.
        if not set(self._last) <= set(options):
            shutil.rmtree(_BUILD, ignore_errors=True)
        self._last, model = options, Model(_BUILD)
        model.request()
        for file in self._question.files:
            run("install", "-Dm644", file, _BUILD / file)
        ran = run(
            *("cmake", "-S", self._question.source, "-B", _BUILD, "-G", self._generator),
            *([f"--preset={self._preset}"] if self._preset else []),
            f"-DFETCHCONTENT_FULLY_DISCONNECTED={self._is_disconnected}",
            *(*options, *self._question.words),
            *("--trace-expand", "--trace-format=json-v1", f"--trace-redirect={_TRACE}"),
        )
        cache, calls = _cache(), list(_calls())
        downloads = list(_downloads(calls, cache if self._is_disconnected else {}, ran.output))
        remote = [one for one in downloads if _is_remote(one["git"] or one["url"])]
        if downloads and not remote and self._is_disconnected:
            self._is_disconnected = False
            return self._configure(options)
        if self._generator == "Ninja" and not remote and _needs_make(ran.ok, ran.output):
            self._generator = "Unix Makefiles"
            shutil.rmtree(_BUILD)
            return self._configure(options)
        result = Configured(ran.ok and not remote, "" if remote else ran.output, options, downloads=remote)
        result.switches = [*_switches(cache, calls), *_choices(cache, self._question.source)]
        lacking = dict(self._unfetchable(result, calls))
        if offs := list(
            dict.fromkeys(word for word in lacking.values() if word and word not in (*options, *self._tried))
        ):
            shutil.rmtree(_BUILD)  # CMake would leave the lists of the tests that are gone.
            without = self._configure([*options, *offs])
            spared = [name for name in lacking if name not in without.details["unfetchable"]]
            # To give up all the tests would turn the lab's trouble into `BUILT`.
            if spared and (without.tests or not any("test" in word.lower() for word in offs)):
                without.details["spared"] = [*spared, *without.details.get("spared", ())]
                return without
            shutil.rmtree(_BUILD)
            self._tried.update(offs)
            return self._configure(options)
        result.downloads += [one for one in _files(calls) if one["file"] not in self._question.files]
        result.lacks = list(_lacks(cache, calls, ran.output))
        result.details = {"generator": self._generator, "preset": self._preset, "unfetchable": list(lacking)}
        if result.ok:
            _add_tests(result, model, calls)
        elif not ran.ok and "No project() command is present" in ran.output:
            result.details["ctest_folders"] = []  # It is only for another project to include.
        return result


def _is_remote(address: str | None) -> bool:
    return ":" in (address or "").removeprefix("file:")


def _test_preset(source: Path, name: str, tests: list[str]) -> dict[str, Any]:
    """Return the details of the test preset `name`, if CTest finds tests by it."""
    with suppress(ValueError, LookupError):
        words = ("--preset", name, "--test-dir", _BUILD, "--show-only=json-v1")
        if chosen := {one["name"] for one in json.loads(answer_of("ctest", *words, cwd=source))["tests"]}:
            return {"test_preset": name, "not_run": [one for one in tests if one not in chosen]}
    return {}


def _needs_make(configured: bool, output: str) -> bool:
    """Return whether the project needs Makefiles in place of Ninja.

    Ninja refuses make's variables, and a file that an external project makes without saying so.
    """
    if configured:
        return not run("ninja", "-C", _BUILD, "-n").ok
    return bool(re.search(r"ninja: error: build\.ninja|Ninja generator does not support", output))


def _cache() -> dict[str, tuple[str, str]]:
    entries = re.findall(r"(?m)^([\w.+-]+):(\w+)=(.*)", text_of(_BUILD / "CMakeCache.txt"))
    return {name: (type, value) for name, type, value in entries}


def _calls() -> Iterator[dict[str, Any]]:
    _TRACE.touch()
    with _TRACE.open(errors="replace") as trace:
        for line in filter(_CALL.search, trace):
            with suppress(ValueError):
                call = json.loads(line)
                words = [word for argument in call["args"] for word in argument.split(";") if word]
                # CMake's own modules look for compilers and tools that no project asked for.
                is_stock = re.match(r"/usr/share/cmake[^/]*/(?:Modules/(?!Find)|Templates)", call["file"])
                if words and not is_stock:
                    yield {"name": call["cmd"].lower(), "words": words, "file": call["file"]}


def _switches(cache: dict[str, tuple[str, str]], calls: list[dict[str, Any]]) -> Iterator[Switch]:
    values = {name: value for name, (type, value) in cache.items() if type == "BOOL"}
    asked = {word for call in calls if call["name"] == "if" for word in call["words"]}
    # Some projects ask for these without declaring them.
    values |= dict.fromkeys(sorted(filter(_ASKS_FOR_TESTS.fullmatch, asked - cache.keys())), "OFF")
    fetched = tuple(f"{call['words'][0].lower()}_" for call in calls if call["name"].startswith("fetch"))
    for name, value in values.items():
        if not name.lower().startswith(("cmake_", "gtest_", "gmock_", "benchmark_", *fetched)):
            is_on = not _FALSE.fullmatch(value)
            yield Switch(name, is_on, f"-D{name}={'OFF' if is_on else 'ON'}")


def _choices(cache: dict[str, tuple[str, str]], source: Path) -> Iterator[Switch]:
    """Yield the other values of each option for tests that is a string."""
    for name, (type, value) in cache.items():
        if (
            type == "STRING"
            and value
            and "test" in name.lower()
            and not name.startswith(("CMAKE_", "CTEST_"))
        ):
            # The trace lacks the conditions that only another value leads to.
            code = "\n".join(map(text_of, source.rglob("CMakeLists.txt")))
            known = re.findall(rf'\b{re.escape(name)}}}?"?\s+STREQUAL\s+"?([\w-]+)', code)
            known += cache.get(f"{name}-STRINGS", ("", ""))[1].split(";")
            others = [one for one in dict.fromkeys(known) if one != value and not _FALSE.fullmatch(one)]
            yield from (Switch(name, False, f"-D{name}={one}", is_one_of_many=True) for one in others)
            if not others and _FALSE.fullmatch(value):
                yield Switch(name, False, f"-D{name}=ON")


def _lacks(
    cache: dict[str, tuple[str, str]], calls: list[dict[str, Any]], output: str
) -> Iterator[tuple[str, str]]:
    packages = re.findall(r"Could NOT find ([\w.+-]+)", output)
    packages += [
        name[:-4] for name, (_, value) in cache.items() if value == f"{name}-NOTFOUND" and _is_dir(name)
    ]
    yield from (("CMake package", name) for name in packages)
    for call in calls:
        variable, *rest = call["words"]
        is_own = call["file"].startswith("/src/")
        if is_own and call["name"] in _SOUGHT and cache.get(variable, ("", ""))[1].endswith("NOTFOUND"):
            names = rest[1:] if rest[:1] == ["NAMES"] else rest[:1]
            names = list(takewhile(lambda word: not _KEYWORD.fullmatch(word), names))
            yield from ((_SOUGHT[call["name"]], name) for name in names[:1])


def _is_dir(variable: str) -> bool:
    return variable.endswith("_DIR") and not re.search("INCLUDE|LIBRARY|ROOT", variable)


def _downloads(
    calls: list[dict[str, Any]], cache: dict[str, tuple[str, str]], output: str
) -> Iterator[dict[str, Any]]:
    """Yield what FetchContent was to get, and did not. Of several declarations of a name, the first holds."""
    for call in (call for call in calls if call["name"].startswith("fetch")):
        name, given = call["words"][0], dict(pairwise(call["words"]))
        # It makes this variable when it comes to get the content.
        was_skipped = cache.get(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}") == ("PATH", "")
        has_failed = re.search(rf"step for {re.escape(name.lower())} failed", output)
        if ("GIT_REPOSITORY" in given or "URL" in given) and (was_skipped or has_failed):
            is_cpm = Path(call["file"]).name.startswith("CPM")
            algorithm, _, sum = given.get("URL_HASH", "").lower().partition("=")
            yield {
                "name": name,
                "git": given.get("GIT_REPOSITORY"),
                "ref": given.get("GIT_TAG"),
                "url": given.get("URL"),
                "sha256": sum if algorithm == "sha256" else None,
                "variable": f"CPM_{name}_SOURCE" if is_cpm else f"FETCHCONTENT_SOURCE_DIR_{name.upper()}",
                "is_patched": "PATCH_COMMAND" in given and not is_cpm,
            }


def _files(calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield what `file(DOWNLOAD)` was to save in the build's folder. A failure leaves an empty file."""
    for words in (call["words"] for call in calls if call["name"] == "file"):
        if words[0] == "DOWNLOAD" and words[2:] and words[1].startswith("http"):
            file = (_BUILD / words[2]).resolve()
            if file.is_relative_to(_BUILD) and not text_of(file):
                place = {"url": words[1], "file": str(file.relative_to(_BUILD))}
                yield {"name": file.name, "may_stand_in": False, **place}


def _add_tests(result: Configured, model: Model, calls: list[dict[str, Any]]) -> None:
    folders: list[str] = []
    # Without `enable_testing()` at the top, CTest has to be started further down.
    having = {file.parent for file in _BUILD.rglob("CTestTestfile.cmake")}
    for folder in sorted(one for one in having if having.isdisjoint(one.parents)):
        is_nested = any((above / "CMakeCache.txt").exists() for above in {folder, *folder.parents} - {_BUILD})
        if not is_nested and (tests := _ctest_tests(folder, model.build_type)):
            folders.append(str(folder.relative_to(_BUILD)))
            result.tests += [test["name"] for test in tests]
    # Before the build, CTest's own listing has no commands.
    added = [call["words"] for call in calls if call["name"] == "add_test"]
    result.details["readers"] = {
        one["name"]: [words[words[0] == "NAME"] for words in added if one["name"] in " ".join(words)]
        for one in result.downloads
    }
    commands = {call["words"][0]: call["words"] for call in calls if call["name"] == "add_custom_target"}
    target = None
    for name in (one["name"] for one in model.test_targets):
        words = commands.get(name, [])
        runs_ctest = any(Path(word).name in ("ctest", "test") for word in words[1:])
        if not runs_ctest and (not folders or "COMMAND" in words):
            target = target or name
    result.tests += [target] if target else []
    result.details |= {"build_type": model.build_type, "ctest_folders": folders, "test_target": target}
    guessed = [] if result.tests else model.guessed_tests()
    others = [one["name"] for one in model.programs if one not in guessed]
    result.details["guessed"] = [one["name"] for one in guessed]
    result.details["unlisted"] = [] if result.tests else others
    result.details["without_asserts"] = sorted(_without_asserts(model, [*model.used_by_tests(), *guessed]))


def _ctest_tests(folder: Path, build_type: str) -> list[Any]:
    with suppress(ValueError, LookupError):
        answer = answer_of(
            "ctest", "--show-only=json-v1", *(["-C", build_type] if build_type else []), cwd=folder
        )
        return list(json.loads(answer)["tests"])
    return []


def _without_asserts(model: Model, targets: list[Any]) -> set[str]:
    """Return the sources of test programs that are compiled with NDEBUG."""
    found = set()
    for target in (one for one in targets if one["type"] == "EXECUTABLE"):
        for group in target.get("compileGroups", ()):
            flags = [f"-D{one['define']}" for one in group.get("defines", ())]
            flags += [one["fragment"] for one in group.get("compileCommandFragments", ())]
            if turns_asserts_off(" ".join(flags)):
                found |= {str(model.source_path(target["sources"][n])) for n in group["sourceIndexes"]}
    return found
