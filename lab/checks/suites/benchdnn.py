"""oneDNN's benchdnn. A case's name is its `__REPRO` line: the options that run that problem alone."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from lab.checks.suites.parsing import Output, ParsedRun, failure, lines, one_line
from lab.checks.suites.runner import PART, Command, Runner, is_one_command
from lab.results.model import Case, Metrics

_DRIVER = re.compile(
    r"(?<!\S)--(?:binary|bnorm|brgemm|concat|conv|deconv|eltwise|gnorm|graph|ip|lnorm|lrn|matmul|pool|prelu"
    r"|reduction|reorder|resampling|rnn|sdpa|shuffle|softmax|sum|zeropad)(?!\S)"
)
_VARIABLE_OPTION = re.compile(r'(?<!\S)"?--"?\$\{?(?P<name>\w+)\}?"?(?!\S)')
_PROGRAM = re.compile(r"""benchdnn["']?(?= +-)""")
# With these, a list of problems no longer says what a run would do.
_UNLISTABLE = re.compile(r"--mode=(?![Cc]\s)|--mode-modifier|--start=|--repeats-per-prb|--canonical|\$[@*]")
_RESULT = re.compile(r"(\d{1,9}):([A-Z_]++)(.*?) __REPRO: (?:--mode=L )?(.*)")
_KERNEL = re.compile(r"(?<!\S)--impl=(\S++) ")
_TIME = re.compile(r" ?\((\d{1,12}+) ms\)")
_SUMMARY = re.compile(r"tests:(\d{1,9}) passed:")
_ERRORS = re.compile(r"\(errors:(\d{1,18}) total:(\d{1,18})\)")
_DIFFERENCE = re.compile(r"\[ *\d+\].* diff: *(\S+) rdiff: *(\S+)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]\d\d)?")
_EXECUTED = re.compile(r"(?:onednn|dnnl)_verbose,.*?\bexec,\w+,(\w+),([^,]+),")
# `--reset` leaves the common options as they are, and a repro line names only those that aren't the default.
_COMMON_DEFAULTS = {
    "--fast-ref=": "true",
    "--mem-check=": "true",
    "--allow-enum-tags-only=": "true",
    "--attr-same-pd-check=": "false",
    "--check-ref-impl=": "false",
}


def with_driver(script: str, env: Mapping[str, str]) -> str:
    """Write out a driver that a variable names, as a matrix does with `--$DRIVER`."""

    def written(word: re.Match[str]) -> str:
        option = f"--{env.get(word['name'])}"
        return option if _DRIVER.fullmatch(option) and f"{word['name']}=" not in script else word[0]

    return _VARIABLE_OPTION.sub(written, script)


@dataclass
class Benchdnn(Runner):
    """Runs benchdnn. It acts on each argument in turn, so the lab's options go before the driver's name."""

    script: str
    listed: list[str] = field(default_factory=list)
    batch_size = 2_000_000

    def _driver(self) -> re.Match[str] | None:
        drivers = list(_DRIVER.finditer(self.script))
        usable = len(drivers) == 1 and is_one_command(self.script) and not _UNLISTABLE.search(self.script)
        return drivers[0] if usable else None

    def listing(self, folder: Path) -> Command | None:
        if self._driver() is None:
            return None
        return Command(_DRIVER.sub(r"--mode=L \g<0>", re.sub(r"--mode=[Cc]\s", "", self.script)))

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        script, driver = self.script, self._driver()
        if driver and names is not None:
            used = [key + value for key, value in _COMMON_DEFAULTS.items() if any(key in n for n in names)]
            reset = " ".join(["--reset", *used])
            (folder / "problems").write_text("".join(f"{reset} {_DRIVER.sub('', name)}\n" for name in names))
            script = f"{script[: driver.end()]} --batch=/lab/in/{PART}/problems"
        # Level 1 names a problem before it runs, and level 5 its kernel. A later -v of the user's wins.
        if driver and not _PROGRAM.search(script):
            return Command(_DRIVER.sub(r"-v5 \g<0>", script))
        return Command(_PROGRAM.sub(r"\g<0> -v5", script))

    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        parsed = read_benchdnn(lines(output), names, self.listed)
        self.listed = self.listed or parsed.listed
        return parsed


def read_benchdnn(
    output: Iterable[str], asked: Sequence[str] | None = None, listed: Sequence[str] = ()
) -> ParsedRun:
    """Parse benchdnn's output. Problems that were `asked` for are named by their index in that list."""
    parsed, printed = ParsedRun(), Output()
    current = kernel = None
    results = created = promised = 0
    whole, recapping = True, False

    def named(index: int, problem: str) -> str:
        if asked and index < len(asked):
            return asked[index]
        # Newer versions announce a problem without its driver and the common options.
        return listed[index] if index < len(listed) and listed[index].endswith(f" {problem}") else problem

    for line in output:
        if line.startswith(("create: ", "run: ")):
            current, whole = line.partition(" ")[2].strip(), False
            created += line.startswith("create: ")
        elif line.startswith("oneDNN implementation: "):
            # Problems that are created side by side print their kernels in any order.
            kernel = line.partition(": ")[2] if created <= 1 else None
        elif executed := _EXECUTED.match(line):
            if kernel is None and (executed[1] != "reorder" or "--reorder " in named(results, current or "")):
                kernel = executed[2]
        elif line.startswith("= Failed cases summary"):
            recapping = True
        elif "__REPRO: " in line and not recapping and (result := _RESULT.match(line)):
            problem, added = result[4].strip(), None
            if result[2] != "LISTED":
                problem, added = _without_kernel(problem, current or "")
            name, state, detail = named(int(result[1]), problem), result[2], _TIME.sub("", result[3]).strip()
            if state == "LISTED":
                parsed.listed.append(name)
            else:
                seconds = int(time[1]) / 1000 if (time := _TIME.search(result[3])) else None
                parsed.cases.add(
                    replace(_case(name, state, detail, printed, added or kernel), seconds=seconds)
                )
            current, kernel, printed = None, None, Output()
            results, created, whole = results + 1, 0, False
        elif summary := _SUMMARY.match(line):
            promised, whole, recapping = promised + int(summary[1]), True, False
        else:
            printed.add(line)
    if current is not None and not whole:
        parsed.running[named(results, current)] = str(printed)
    if not whole or results < promised:
        parsed.problem = f"ended after {results} problems, without a summary that agrees"
    return parsed


def _without_kernel(repro: str, announced: str) -> tuple[str, str | None]:
    """Split from `repro` the `--impl=` that newer versions add. The user's own is in `announced` too."""
    for option in _KERNEL.finditer(repro):
        problem = repro[: option.start()] + repro[option.end() :]
        if problem.endswith(announced) and repro.count("--impl=") > announced.count("--impl="):
            return problem, option[1]
    return repro, None


@lru_cache(maxsize=1024)
def _kernel_metrics(kernel: str | None) -> Metrics | None:
    """Return one shared mapping for all the cases of a kernel, of which there may be 100,000."""
    return {"impl": kernel} if kernel else None


def _case(name: str, state: str, detail: str, printed: Output, kernel: str | None) -> Case:
    metrics = _kernel_metrics(kernel)
    if state in ("PASSED", "EXECUTED"):
        return Case(name=name, outcome="passed", metrics=metrics)
    if state == "SKIPPED":
        return Case(name=name, outcome="skipped", reason=one_line(detail.partition(")")[0].lstrip("(")))
    if state in ("MISTRUSTED", "INITIALIZED"):
        reason = (
            "mistrusted: too many zeros to prove anything" if state == "MISTRUSTED" else "only initialized"
        )
        return Case(name=name, outcome="skipped", reason=reason, metrics=metrics)

    text, metrics = str(printed), dict(metrics or {})
    reason = cause = state.lower().replace("_", " ")
    if errors := _ERRORS.search(detail):
        metrics |= {"errors": int(errors[1]), "total": int(errors[2]), **_largest_differences(text)}
        reason = f"{errors[1]} of {errors[2]} values are wrong"
        # A matmul's and a convolution's are two faults.
        cause = f"wrong values from {name.partition(' ')[0]}"
    elif detail:
        reason = cause = f"{reason} {detail}"
    if kernel:
        reason += f" in {kernel}"
    return failure(name, text, reason=reason, cause=cause, metrics=metrics or None)


def _largest_differences(printed: str) -> Metrics:
    """Return the largest errors among the wrong values printed, which are only the first few."""
    pairs = [match.groups() for line in printed.split("\n") if (match := _DIFFERENCE.match(line))]
    finite = [(float(a), float(b)) for a, b in pairs if all(map(_NUMBER.fullmatch, (a, b)))]
    if not finite:
        return {}
    return {"max_diff": max(a for a, _ in finite), "max_rdiff": max(b for _, b in finite)}
