"""Whether a project needs a build for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.projects.build_system import BuildSystem, declares, files, text_of
from lab.projects.survey import Survey, Surveyor
from lab.toolchains.ccache import PREPROCESSED

_SOURCES = tuple(f"*{suffix}" for suffix in (*PREPROCESSED, ".inc", ".in"))
_CPU_FLAG = r"^[^#\n]*-m(arch|cpu)="
_ASKS_THE_CPU = (
    r"^[^#\n]*(-m(arch|cpu)=native|=\s*native\b|/proc/cpuinfo|\blscpu\b|\barchspec\b|_feature_detected!)"
)
_RUNS_A_PROBE = r"(?i)\btry_run\b|_source_runs\b|\bAC_(RUN_IFELSE|TRY_RUN)\b|\b(cc|cpp|cxx|compiler)\.run\("
_MOST_FILES = 30


@dataclass(frozen=True)
class CpuFlags:
    """How a project's build depends on the CPU."""

    asks_the_cpu: bool
    sve: frozenset[str]
    """`scalable` if SVE's flag wakes code, and `fixed` if a fixed length does."""


def asks_the_cpu(sides: Sequence[Path], build_files: tuple[str, ...], words: tuple[str, ...]) -> bool:
    def either(declaration: str) -> bool:
        return any(declares(side, build_files, declaration) for side in sides)

    has_flags = any("-march=" in word or "-mcpu=" in word for word in words) or either(_CPU_FLAG)
    probes = has_flags and either(_RUNS_A_PROBE)
    return probes or any("=native" in word for word in words) or either(_ASKS_THE_CPU)


def dormant_sve(system: BuildSystem, survey: Survey, surveyor: Surveyor) -> frozenset[str]:
    """Configure and preprocess the project with and without SVE, and return what its SVE code needs."""
    if system.manager or not survey.question or not surveyor.services.tests_sve:
        return frozenset()
    found = (file for file in files(surveyor.folder, *_SOURCES) if "__ARM_FEATURE_SVE" in text_of(file))
    paths = [f"/src/project/{Path(surveyor.within, file.relative_to(surveyor.folder))}" for file in found]
    may_probe = declares(surveyor.folder, system.build_files, r"(?i)(?<![a-z])sve")
    if not (paths or may_probe):
        return frozenset()
    env = {**survey.question.env, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
    on_arm = survey.model_copy(update={"arch": "aarch64"})

    def tried(paths: list[str], flags: str) -> dict[str, Any]:
        assert survey.question
        settings = {**survey.question.settings, "sve_files": paths}
        question = replace(survey.question, settings=settings, env=env | {"LAB_CPU_FLAGS": flags})
        return dict(surveyor.ask(question, on_arm).answer.details["sve"])

    with surveyor.services.online.progress.doing(f"try {surveyor.project.title} with SVE on"):
        plain = tried(paths[:_MOST_FILES], "")
        if plain["needs"] or plain["has_own"] or not may_probe:
            return frozenset(plain["needs"])
        return frozenset({"scalable"} if tried([], "-march=armv9-a")["sum"] != plain["sum"] else ())
