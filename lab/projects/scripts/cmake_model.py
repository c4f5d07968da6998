"""A configured CMake project, as its file API describes it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .commands import text_of
from .named_tests import is_named_like_a_test, takes_input

TEST_TARGETS = ("check", "test", "tests", "run_tests", "run-tests", "runtests", "unittest", "unittests")


@dataclass(frozen=True)
class Model:
    """The build folder of a project. Call `request` before CMake configures it."""

    folder: Path

    @property
    def _api(self) -> Path:
        return self.folder / ".cmake/api/v1"

    def request(self) -> None:
        (self._api / "query").mkdir(parents=True, exist_ok=True)
        (self._api / "query/codemodel-v2").touch()

    def _reply(self, name: str) -> Any:
        return json.loads(text_of(self._api / "reply" / name))

    @cached_property
    def _codemodel(self) -> Any:
        index = self._reply(max((self._api / "reply").glob("index-*.json")).name)
        return self._reply(index["reply"]["codemodel-v2"]["jsonFile"])

    @property
    def build_type(self) -> str:
        return str(self._codemodel["configurations"][0]["name"])

    @cached_property
    def targets(self) -> dict[str, Any]:
        """By their ids."""
        listed = self._codemodel["configurations"][0]["targets"]
        return {one["id"]: self._reply(one["jsonFile"]) for one in listed}

    def artifacts(self, target: Any) -> list[Path]:
        return [self.folder / one["path"] for one in target.get("artifacts", ())]

    def source_path(self, source: Any) -> Path:
        return Path(self._codemodel["paths"]["source"], source["path"])

    def below(self, target: Any) -> Iterator[Any]:
        """Yield the targets that `target` depends on."""
        ids = (one["id"] for one in target.get("dependencies", ()))
        return (self.targets[id] for id in ids if id in self.targets)

    @cached_property
    def test_targets(self) -> list[Any]:
        """The custom targets that are named for testing, and depend on a program of the project."""
        named = (one for one in self.targets.values() if one["type"] == "UTILITY")
        return [one for one in named if one["name"] in TEST_TARGETS and self._programs_below(one)]

    def _programs_below(self, target: Any) -> list[Any]:
        found = []
        for one in self.below(target):
            found += self._programs_below(one) if one["type"] == "UTILITY" else [one]
        return found

    @property
    def programs(self) -> list[Any]:
        return [one for one in self.targets.values() if one["type"] == "EXECUTABLE"]

    def guessed_tests(self) -> list[Any]:
        """Return the programs that are named like tests, and need no argument, input or working directory."""
        named = (one for one in self.programs if is_named_like_a_test(one["name"]))
        return [one for one in named if not takes_input(self._compiled(one))]

    def _compiled(self, program: Any) -> Iterator[Path]:
        # A framework's header reads arguments and files, but requires none.
        return (self.source_path(one) for one in program["sources"] if "compileGroupIndex" in one)

    def used_by_tests(self) -> list[Any]:
        """Return the programs and libraries that CTest's files name, or that a test target depends on."""
        files = (*self.folder.rglob("CTestTestfile.cmake"), *self.folder.rglob("*_include*.cmake"))
        text = "\n".join(map(text_of, files))
        found = {one["id"]: one for target in self.test_targets for one in self._programs_below(target)}
        for id, target in self.targets.items():
            signs = [f"{target['name']}_NOT_BUILT"]
            for path in self.artifacts(target):
                signs += [f'{path}"', f"{path} ", f'] "{path.name}"', f'{path.name} "{path.name}"']
            if target["type"] != "UTILITY" and any(sign in text for sign in signs):
                found[id] = target
        return list(found.values())
