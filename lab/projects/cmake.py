"""CMake projects."""

import re
from dataclasses import replace

from lab.projects.build_system import BuildSystem, Part, command, loses_asserts, suite, text_of, users_words
from lab.projects.survey import Question, Survey, Surveyor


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
        answer, said = survey.answer, survey.answer.details
        build_type, target = said.get("build_type"), said.get("test_target")
        preset = surveyor.services.asked.preset or said.get("preset")
        # The target's programs are cases only if make runs them.
        words = ["-G", "Unix Makefiles" if target else said.get("generator", "Ninja")]
        words += [*(["--preset", preset] if preset else []), *answer.options, *users_words(surveyor, self)]
        downloads = " ".join(filter(None, (one.option() for one in survey.fetched)))
        checks = [
            suite(command("ctest", [*_option("--test-dir", folder), *_option("-C", build_type)]), "ctest")
            for folder in said.get("ctest_folders", ["."])
        ]
        source = f"{surveyor.place}/{survey.below}".rstrip("/")
        if test_preset := said.get("test_preset"):
            checks = [
                suite(command(f"cd {source} && ctest --preset", [test_preset], "--test-dir $BUILD"), "ctest")
            ]
        checks += [suite(command("make -k", [target]), "make")] if target else []
        steps = {
            "configure": command(f"cmake -S {source} -B .", words, downloads),
            "compile": "cmake --build . -j $JOBS",
        }
        return Part(
            steps=steps | ({"compile tests": "lab-build-tests -j $JOBS"} if checks else {}),
            checks=tuple(checks),
            # Nobody runs numerical code as it is compiled with no build type.
            env=dict.fromkeys(("CFLAGS", "CXXFLAGS", "FFLAGS"), "-O2") if build_type == "" else {},
            loses_asserts=loses_asserts(survey, surveyor),
        )


def _option(name: str, value: str | None) -> list[str]:
    return [name, value] if value and value != "." else []
