"""Tell a project that its own flags build for a newer CPU from one that is broken on an old one."""

import shlex
from collections.abc import Collection
from functools import cache
from pathlib import PurePosixPath

from lab.checks.kind import Cell
from lab.checks.machinecode.record import Record
from lab.execute.executed import tests_of
from lab.results.model import CheckResult
from lab.toolchains.languages import rust
from lab.toolchains.wrappers import Compile

ASKS = "cpuid|getauxval|cpu_supports|HWCAP|ifunc|target_clones|cpuinfo"
"""What the sources of a project mention if it picks code at run time."""
# Where the compilers' macro is not named after the feature.
_MACROS = {
    "lse": "__ARM_FEATURE_ATOMICS",
    "rdm": "__ARM_FEATURE_QRDMX",
    "fp16": "__ARM_FEATURE_FP16_SCALAR_ARITHMETIC",
    "fp16fml": "__ARM_FEATURE_FP16_FML",
    "fcma": "__ARM_FEATURE_COMPLEX",
    "jscvt": "__ARM_FEATURE_JCVT",
    "i8mm": "__ARM_FEATURE_MATMUL_INT8",
    "bf16": "__ARM_FEATURE_BF16_VECTOR_ARITHMETIC",
}


def required(record: Record, compiles: Collection[Compile], cell: Cell, *, may_pick: bool) -> list[str]:
    """Return the features that the CPU lacked, if each program that wanted one was compiled to require it.

    In a project that `may_pick` code at run time, flags on only some of a program's sources require nothing.
    """

    @cache
    def macros(flags: str) -> list[str]:
        return cell.ask(f"$CC {shlex.join(flags.split())} -dM -E -x c /dev/null").split() if flags else []

    def requires(file: str, feature: str) -> bool:
        # rustc compiles a whole program at once, and names its features itself.
        if whole := [one for one in compiles if not one.source and one.output == file]:
            return all(rust.FEATURES.get(feature, feature) in one.flags.split() for one in whole)
        macro = _macro(feature, record.arch)
        sources = [_compiles_of(source, file, compiles) for source in record.functions(file).sources]
        answers = [all(macro in macros(one.flags) for one in found) for found in sources if found]
        return any(answers) and (all(answers) or not may_pick)

    lacked = {one for usage in record.cases.values() for one in usage.lacked}
    return sorted({feature for _, feature in lacked}) if all(requires(*one) for one in lacked) else []


def fails_otherwise(check: CheckResult, record: Record) -> bool:
    """Return whether a test failed that is known to have met no instruction which the CPU lacks."""
    met = {
        name for names, usage in record.cases.items() if names and usage.lacked for name in names.split("\t")
    }
    known = {name for names in record.cases if names for name in names.split("\t")}
    failed = (tests_of(case.name) for case in check.cases if case.outcome == "failed")
    return any(met.isdisjoint(tests) and not known.isdisjoint(tests) for tests in failed)


def _compiles_of(source: str, file: str, compiles: Collection[Compile]) -> list[Compile]:
    """Return the compiles that may have put `source` in `file`. Objects' folders may be named for it."""
    name = PurePosixPath(file).name
    found = [one for one in compiles if one.source == source]
    own = [one for one in found if {name, f"{name}.dir", f"{name}.p"} & set(PurePosixPath(one.output).parts)]
    return own or found


def _macro(feature: str, arch: str) -> str:
    name = feature.upper().replace(".", "_")
    return _MACROS.get(feature, f"__ARM_FEATURE_{name}") if arch == "aarch64" else f"__{name}__"
