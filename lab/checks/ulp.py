"""`ulp`: the error of a shared library's functions, against MPFR."""

import math
import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lab.checks.kind import Cell, CheckKind
from lab.checks.numerics import floats
from lab.checks.numerics.accuracy import Function, Interval
from lab.checks.numerics.names import Abi, Type, abi_features, infer, references
from lab.checks.numerics.ulp_findings import Accuracy, Measured, Unmeasured, judge_accuracy, summary
from lab.config.fields import Duration, Many
from lab.errors import unknown
from lab.results.finding import Finding
from lab.targets.table import is_glob

_SYMBOL = re.compile(r"[\w.]{1,500}", re.ASCII)
_EVERYTHING = (-math.inf, math.inf)


def _known(name: str) -> str:
    if name not in references():
        raise ValueError(unknown("reference", name, references()))
    return name


def _number(text: Any) -> float:
    """Parse a number. Hex floats are accepted so that a reported input can be pasted in; so is `.inf`."""
    word = str(text).strip().lower().replace(".inf", "inf")
    try:
        value = float.fromhex(word) if "0x" in word else float(word)
    except (ValueError, OverflowError):
        value = math.nan
    if math.isnan(value):
        raise ValueError(f"`{text}` is not a number; write it like -1.5, 1e-5, 0x1p-3 or inf")
    return value


def _intervals(value: Any) -> Any:
    nested = isinstance(value, list | tuple) and all(isinstance(item, list | tuple) for item in value)
    pairs = value if nested else [value]
    if len(pairs) not in (1, 2) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise ValueError(
            "write the domain as [low, high], or as [[low, high], [low, high]] for two arguments"
        )
    intervals = [(_number(low), _number(high)) for low, high in pairs]
    for low, high in intervals:
        if low > high:
            raise ValueError(f"the domain [{low:g}, {high:g}] is empty; write the lower end first")
    # [0, -0] is in order as numbers, but not as bit patterns.
    return [(-0.0, 0.0) if low == high == 0 else (low, high) for low, high in intervals]


class _CannotMeasure(Exception):
    """Neither the options nor the name say how to measure a function."""


class Ulp(CheckKind[Accuracy]):
    """Checks the error of a library's math functions, in units in the last place."""

    key = "ulp"
    has_cases = True

    library: Annotated[str, Field(min_length=1)]
    function: Many[str] = ()
    functions: Many[str] = ()
    reference_function: Annotated[Annotated[str, AfterValidator(_known)] | None, Field(alias="reference")] = (
        None
    )
    max: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    type: Type | None = None
    abi: Abi | None = None
    domain: Annotated[tuple[Interval, ...], BeforeValidator(_intervals)] = (_EVERYTHING,)
    samples: Annotated[int, Field(ge=1, le=20_000_000)] = 10_000
    exhaustive: bool = False
    ftz: bool = False
    stall: Duration = 10.0

    @model_validator(mode="after")
    def _measurable(self) -> Self:
        if not self.function + self.functions:
            raise ValueError("say what to measure: add `function`, with a name, a glob or a list")
        for name in self.function + self.functions:
            if not is_glob(name) and "$" not in name:
                try:
                    self._describe(name, "x86_64")
                except _CannotMeasure as error:
                    raise ValueError(f"`{name}`: {error}") from None
        return self

    def collect(self, cell: Cell) -> Accuracy:
        from lab.checks.numerics.harness import Harness

        if self.ftz and cell.target.arch not in ("x86_64", "aarch64"):
            return Accuracy(lab_error=f"`ftz` is for x86_64 and aarch64, not {cell.target.arch}")
        library, notes = self._locate(cell)
        harness = Harness(cell, library, ftz=self.ftz, stall=self.stall)
        patterns = [cell.expand(name) for name in self.function + self.functions]
        symbols = harness.symbols() if any(map(is_glob, patterns)) else []
        if harness.failure:
            return Accuracy(failure=harness.failure)

        plan = {
            name: item for name, item in self._plan(patterns, symbols, cell).items() if cell.cases.wants(name)
        }
        functions = [item for item in plan.values() if isinstance(item, Function)]
        if self.exhaustive:
            measurements = [harness.sweep(function) for function in functions]
        else:
            measurements = harness.sample(functions, self.samples) if functions else []
        measured = {f.symbol: Measured(f, m) for f, m in zip(functions, measurements, strict=True)}
        items = tuple(item if isinstance(item, Unmeasured) else measured[name] for name, item in plan.items())
        evidence = Accuracy(items=items, failure=harness.failure, notes=notes)
        for line in summary(evidence):
            cell.log(line)
        return evidence

    def judge(self, evidence: Accuracy, reference: Accuracy | None) -> Finding:
        return judge_accuracy(evidence)

    def _locate(self, cell: Cell) -> tuple[str, tuple[str, ...]]:
        """Return the path for dlopen, and any notes. dlopen searches the image for a name without a slash."""
        path = cell.expand(self.library)
        if "/" in path:
            return path, ()
        if cell.find(self.library):
            return f"./{path}", ()
        return path, (f"{path} is not in the build's folder, so the dynamic loader looked for it",)

    def _plan(self, patterns: list[str], symbols: list[str], cell: Cell) -> dict[str, Function | Unmeasured]:
        """Match `patterns` to functions. A glob skips those that can't be measured, unless that is all."""
        plan: dict[str, Function | Unmeasured] = {}
        for pattern in filter(is_glob, patterns):
            found = {name: self._choose(name, cell) for name in symbols if fnmatchcase(name, pattern)}
            if not found:
                plan[pattern] = Unmeasured(pattern, "failed", "the library has no function that matches")
            usable = any(isinstance(item, Function) for item in found.values())
            for name, item in found.items():
                if usable and isinstance(item, Unmeasured):
                    plan.setdefault(name, Unmeasured(name, "skipped", item.reason))
                else:
                    plan[name] = item
        return plan | {name: self._choose(name, cell) for name in patterns if not is_glob(name)}

    def _choose(self, symbol: str, cell: Cell) -> Function | Unmeasured:
        target = cell.target
        try:
            function = self._describe(symbol, target.arch)
        except _CannotMeasure as error:
            return Unmeasured(symbol, "error", str(error))
        for feature in abi_features(function.abi) + infer(symbol, target.arch).features:
            if feature not in target.features:
                reason = f"it needs {feature}, which the target lacks; see `only: {{feature: {feature}}}`"
                return Unmeasured(symbol, "failed", reason)
        return function

    def _describe(self, symbol: str, arch: str) -> Function:
        if not _SYMBOL.fullmatch(symbol):
            raise _CannotMeasure("this is not a function's name")
        traits = infer(symbol, arch)
        reference, type = self.reference_function or traits.reference, self.type or traits.type
        abi, bound = self.abi or traits.abi, traits.bound if self.max is None else self.max
        if abi is None and not symbol.startswith(("Sleef_", "_ZGV")):
            abi = "scalar"
        if reference is None or type is None or abi is None or bound is None:
            given = {"reference": reference, "type": type, "abi": abi, "max": bound}
            absent = ", ".join(f"`{key}`" for key, value in given.items() if value is None)
            raise _CannotMeasure(f"its name does not tell how to measure it; give {absent}")
        if references()[reference] < len(self.domain):
            raise _CannotMeasure(f"{reference} takes one argument, but `domain` has two intervals")
        if self.exhaustive and (type != "f32" or references()[reference] != 1):
            raise _CannotMeasure("`exhaustive` is for f32 functions of one argument; use `samples`")
        x, y = self.domain[0], self.domain[-1]
        if type == "f32":
            x, y = floats.inside(*x), floats.inside(*y)
            if x[0] > x[1] or y[0] > y[1]:
                raise _CannotMeasure("`domain` holds no f32 value; widen it")
        lanes = traits.lanes if (abi, type) == (traits.abi, traits.type) and abi != "sve" else None
        return Function(
            symbol=symbol, reference=reference, type=type, abi=abi, lanes=lanes, bound=bound, domain=(x, y)
        )
