"""Tell a project that its own flags build for a newer CPU from one that is broken on an old one."""

import shlex
from collections.abc import Callable, Collection

from lab.execute.context import RunContext
from lab.plan.model import CheckPlan

_ASKS = "cpuid|getauxval|cpu_supports|HWCAP|ifunc|target_clones|cpuinfo"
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


def required(
    lacked: Collection[str],
    plan: CheckPlan,
    flags: Collection[str],
    ask: Callable[[str], str],
    context: RunContext,
) -> list[str]:
    """Return those `lacked` features that the project is built to require, by its compiles' `flags`.

    Flags on only some files may be for code that it picks at run time, and then it must pick right.
    """
    macros = [
        ask(f"$CC {shlex.join(one.split())} -dM -E -x c /dev/null").split() if one else [] for one in flags
    ]
    enough = all if context.sources_mention(plan.side_spec, _ASKS) else any
    return [name for name in sorted(lacked) if macros and enough(_macro(name, plan) in one for one in macros)]


def _macro(feature: str, plan: CheckPlan) -> str:
    name = feature.upper().replace(".", "_")
    return (
        _MACROS.get(feature, f"__ARM_FEATURE_{name}") if plan.cpu.target.arch == "aarch64" else f"__{name}__"
    )
