"""Notes that qualify a whole run's result, such as a change that no build exercised."""

from collections.abc import Iterator

from lab.results.key import RecordKey
from lab.results.model import BuildResult, Results, has_fact
from lab.results.patterns import series


def caveats(results: Results) -> Iterator[str]:
    if any(build.incremental for build in results.builds):
        yield "This run is incremental: its builds went on from earlier ones. Confirm it with a clean run."
    watched = {
        check.name for check in results.checks if "thread" in (*check.instruments, *check.idle_instruments)
    }
    passed = (check for check in results.checks if check.outcome == "passed" and check.side != "base")
    if names := {check.name for check in passed if has_fact(check, "shares-atomics")} - watched:
        yield (
            f"The threads of {series(sorted(names), most=3)} share atomics, and emulation does not test "
            "Arm's memory order; `--instrument thread` looks for races."
        )
    failed = [build for build in results.builds if build.outcome == "failed" and build.side != "base"]
    crossed = {_same_work(one) for one in results.builds if (one.mode, one.outcome) == ("cross", "passed")}
    # One that passes for another target shows that the project can be cross-compiled.
    doubtful = {build.arch for build in failed if _same_work(build) not in crossed}
    if doubtful and all(build.mode == "cross" for build in failed):
        yield (
            f"The build for {', '.join(sorted(doubtful))} was a cross build, which many "
            "projects can't do. `build_mode: hybrid` tells whether it also fails on such a machine."
        )
    base = {RecordKey.of(build).unsided: build for build in results.builds if build.side == "base"}
    patched = (build for build in results.builds if build.side == "patched")
    pairs = [(base.get(RecordKey.of(build).unsided), build) for build in patched]
    same = all(b and b.outcome == p.outcome == "passed" and b.contents == p.contents for b, p in pairs)
    # A check that tells the sides apart has met the change by another way, such as a variable or a script.
    told_apart = any(check.verdict not in (None, "unchanged", "still-failing") for check in results.checks)
    # A sanitizer has builds of its own, which may differ where these don't.
    is_rebuilt = any({"address", "undefined", "thread"} & {*check.instruments} for check in results.checks)
    if same and any(build.contents for _, build in pairs) and not (told_apart or is_rebuilt):
        yield (
            "The change was not exercised by the builds: both sides' programs and libraries are identical. "
            "Only a check that reads its files or variables directly has tested it."
        )


def _same_work(build: BuildResult) -> object:
    return build.name, build.arch, build.side, frozenset(build.axes.items())
