"""Whether a project needs a build for each target."""

from dataclasses import dataclass
from pathlib import Path

from lab.projects.build_system import declares
from lab.toolchains.ccache import PREPROCESSED

_SOURCES = tuple(f"*{suffix}" for suffix in (*PREPROCESSED, ".inc", ".in"))
_CPU_FLAG = r"^[^#\n]*-m(arch|cpu)="
_ASKS_THE_CPU = r"^[^#\n]*(-m(arch|cpu)=native|=\s*native\b|/proc/cpuinfo|\blscpu\b|\barchspec\b)"
_RUNS_A_PROBE = r"(?i)\btry_run\b|_source_runs\b|\bAC_(RUN_IFELSE|TRY_RUN)\b|\b(cc|cpp|cxx|compiler)\.run\("
_SVE_CODE = r"^[ \t]*#[ \t]*(el)?if(.*\\\n)*.*__ARM_FEATURE_SVE"


@dataclass(frozen=True)
class CpuFlags:
    """What a project's files show of how its build depends on the CPU."""

    asks_the_cpu: bool
    dormant_sve: bool
    """It has SVE code, and no flag that turns that on."""


def cpu_flags(sides: list[Path], build_files: tuple[str, ...], words: tuple[str, ...]) -> CpuFlags:
    """Look at both `sides`. Unless they are built alike, the lab's flags pass for the change's effect."""

    def either(patterns: tuple[str, ...], declaration: str) -> bool:
        return any(declares(side, patterns, declaration) for side in sides)

    has_flags = any("-march=" in word or "-mcpu=" in word for word in words) or either(build_files, _CPU_FLAG)
    probes = has_flags and either(build_files, _RUNS_A_PROBE)
    return CpuFlags(
        asks_the_cpu=probes or any("=native" in word for word in words) or either(build_files, _ASKS_THE_CPU),
        dormant_sve=not has_flags and either(_SOURCES, _SVE_CODE),
    )
