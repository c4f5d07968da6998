"""Execute a plan, and again for as long as its failures suggest packages to install."""

from dataclasses import replace
from typing import Any

from lab.errors import UsageError
from lab.execute.installs import remember_installs, to_install
from lab.execute.session import Session
from lab.hosts.executor import Executor
from lab.plan.model import Plan
from lab.results.model import Results
from lab.results.patterns import series
from lab.results.recorder import Recorder
from lab.runs import folders

_MOST_REPEATS = 20
_NOTHING_FOUND: dict[str, Any] = dict.fromkeys(
    ("builds", "checks", "unfinished", "images", "problems", "coverage", "diffs"), ()
)


def execute_and_install(
    plan: Plan, left: Plan, executor: Executor, session: Session, recorder: Recorder
) -> None:
    """Execute what is `left` of `plan`. An install repeats all of it, and only the last results count."""
    executor.execute(left, recorder, until_need=True)
    for repeat in range(1, _MOST_REPEATS + 1):
        if not (more := to_install(before := recorder.results)):
            remember_installs(plan.spec, session.cache)
            return
        names = series(dict.fromkeys(one.package for one in more))
        session.progress.say(f"...     trying again with {names}")
        spec = plan.spec.model_copy(update={"installed": (*plan.spec.installed, *more)})
        again = executor.plan(spec).part(plan.checks, plan.builds)
        _start_again(again, session, recorder)
        try:
            executor.execute(again, recorder, until_need=repeat < _MOST_REPEATS)
            trouble = _lost_image(before, recorder.results)
        except UsageError as error:
            trouble = error.message
        if trouble:
            _start_again(plan, session, recorder)
            recorder.extend("notes", [f"The lab could not install {names}: {trouble}"])
            executor.execute(plan, recorder)
            return
        plan = again


def _start_again(plan: Plan, session: Session, recorder: Recorder) -> None:
    spec = plan.spec
    folders.keep_spec(spec, recorder.folder, session.inputs)
    fresh = replace(recorder.results, installed=spec.installed, notes=spec.scenario.notes, **_NOTHING_FOUND)
    recorder.reset(fresh)


def _lost_image(before: Results, after: Results) -> str | None:
    """Return why an architecture that had an image has none with the new packages."""
    lost = {image.arch for image in before.images} - {image.arch for image in after.images}
    reasons = [build.reason for build in after.builds if build.arch in lost]
    reasons += [target.error for target in after.targets.values() if target.arch in lost]
    return next(filter(None, reasons), None)
