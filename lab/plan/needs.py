"""The optional parts of an image that a scenario calls for without listing them."""

import re
from dataclasses import dataclass

from lab.config.fields import texts_in
from lab.scenario.variables import mentioned
from lab.spec.model import Selection, SideSpec

_SANITIZER = re.compile(r"(?i)sanitiz|(?<![a-z])(a|ub|t)san")


@dataclass(frozen=True)
class ImplicitNeeds:
    """Whether a side's scripts, variables, compilers or packages name `$PYTHON`, Clang and a sanitizer."""

    python: bool
    clang: bool
    sanitizers: bool

    @classmethod
    def of(cls, side: SideSpec, selection: Selection) -> "ImplicitNeeds":
        scenario = side.scenario
        tools = (*scenario.compiler, *scenario.packages, *scenario.conda)
        variables = (
            *scenario.env,
            *scenario.matrix.axes,
            *(name for one in scenario.checks for name in one.env),
        )
        text = "\n".join([*scenario.code, *tools, *variables, *texts_in([side.env, selection.axes])])
        return cls(
            python="PYTHON" in mentioned(text),
            clang=bool(re.search(r"\bclang", text)),
            sanitizers=bool(_SANITIZER.search(text)),
        )
