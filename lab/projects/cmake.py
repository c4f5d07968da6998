"""CMake projects."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lab.projects.build_system import BuildSystem, Part, command, loses_asserts, suite, text_of, users_words
from lab.projects.survey import Question, Survey, Surveyor
from lab.results.patterns import series


class CMake(BuildSystem):
    """A project that CMake builds."""

    name = "cmake"
    markers = ("CMakeLists.txt",)
    build_files = ("CMakeLists.txt", "*.cmake", "CMakePresets.json")
    takes_defines = True

    def survey(self, surveyor: Surveyor) -> Survey:
        settings = {"preset": surveyor.services.asked.preset}
        question = Question(self.name, users_words(surveyor, self), settings)
        survey = surveyor.survey(question)
        # Tests may be a project of their own, which takes the library in.
        for below in ("test", "tests") if survey.answer.ok and not survey.answer.tests else ():
            if re.search(r"(?im)^\s*project\s*\(", text_of(surveyor.folder / below / "CMakeLists.txt")):
                other = surveyor.survey(replace(question, below=below))
                return other if other.answer.tests else survey
        return survey

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        said, source = survey.answer.details, f"{surveyor.place}/{survey.below}".rstrip("/")
        preset = surveyor.services.asked.preset or said.get("preset")
        # The programs of a test target are cases only if make runs them.
        words = ["-G", "Unix Makefiles" if said.get("test_target") else said.get("generator", "Ninja")]
        words += [*_option("--preset", preset), *survey.answer.options, *users_words(surveyor, self)]
        downloads = " ".join(filter(None, (one.option() for one in survey.fetched)))
        steps = {"configure": command(f"cmake -S {source} -B .", words, downloads)}
        # CMake empties such a file whenever it runs and tries to download it again.
        if files := [one.placing(surveyor.place) or "" for one in survey.fetched if one.download.file]:
            steps["put downloads back"] = " && ".join(files)
        steps["compile"] = "cmake --build . -j $JOBS"
        # A test of an empty file would pass, and say nothing.
        starved = [test for name in survey.refused for test in said.get("readers", {}).get(name, ())]
        if checks := tuple(_checks(said, source, starved)):
            build = command("lab-build-tests", ["--guess"] if said.get("guessed") else [], "-j $JOBS")
            steps["compile tests"] = " && ".join([build, *files])
        note = f"These tests read a file that could not be fetched, and were left out: {series(starved)}."
        # Nobody runs numerical code as it is compiled with no build type.
        flags = ("CFLAGS", "CXXFLAGS", "FFLAGS") if said.get("build_type") == "" else ()
        return Part(
            steps=steps,
            reconfigure=command("cmake .", survey.answer.options, downloads),
            checks=checks,
            guesses_tests=bool(said.get("guessed")),
            env=dict.fromkeys(flags, "-O2"),
            notes=(note,) if starved else (),
            loses_asserts=loses_asserts(survey, surveyor),
        )


def _checks(said: dict[str, Any], source: str, left_out: list[str]) -> Iterator[dict[str, Any]]:
    without = ["-E", f"^({'|'.join(map(re.escape, left_out))})$"] if left_out else []
    if preset := said.get("test_preset"):
        yield suite(
            command(f"cd {source} && ctest --preset", [preset, *without], "--test-dir $BUILD"), "ctest"
        )
    for folder in () if preset else said.get("ctest_folders", ["."]):
        words = [*_option("--test-dir", folder), *_option("-C", said.get("build_type")), *without]
        yield suite(command("ctest", words), "ctest")
    if said.get("guessed"):
        yield suite("ctest --test-dir lab-tests", "ctest")
    if target := said.get("test_target"):
        yield suite(command("make -k", [target]), "make")


def _option(name: str, value: str | None) -> list[str]:
    return [name, value] if value and value != "." else []
