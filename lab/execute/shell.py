"""Open one cell, or one failed build, on the user's terminal."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from lab.checks.kind import Cell
from lab.checks.observer import FailedCommand, Observer
from lab.errors import LabError, UsageError
from lab.execute.build import Builder
from lab.execute.cell import LiveCell
from lab.execute.check import Checker
from lab.execute.conditions import Conditions, all_but
from lab.execute.context import RunContext
from lab.execute.crash import GDB, Backtraces, Crash, suspected_signal
from lab.execute.script_files import script
from lab.execute.tools import input_mounts
from lab.plan.model import BuildPlan, CheckPlan, Plan
from lab.results.model import Case, CheckResult
from lab.runtimes.job import Job
from lab.spec.model import selects
from lab.system.cores import usable_cores

_FOREVER = 1e9
_OWN = "/build/"
_NOT_STOPPED = 99


def open_shell(
    plan: Plan, chosen: BuildPlan | CheckPlan, context: RunContext, *, gdb: bool, record: CheckResult | None
) -> int:
    """Open a shell or GDB, and return its exit status. `record` is the check's in the stored run."""
    with ExitStack() as stack:
        builder = Builder(context, keep_failed=True)
        for build in chosen.builds if isinstance(chosen, CheckPlan) else (*chosen.needs, chosen):
            built = builder.obtain(build, context.options.jobs or usable_cores())
            if built.failing_job:
                if gdb:
                    raise UsageError(
                        f"the build {build.id} fails, so there is no crash to debug; leave out --gdb"
                    )
                return context.runtime.interact(
                    as_shell(built.failing_job, str(build.id), build.id.where, context)
                )
            if not built.ok:
                raise LabError(f"can't build {build.id}: {built.record.reason}")
        if isinstance(chosen, BuildPlan):
            raise UsageError(
                f"the build {chosen.id} does not fail now", hint="Open one of its checks with --check."
            )
        if chosen.cpu.unavailable:
            raise LabError(f"{chosen.cpu.name} can't run here: {chosen.cpu.unavailable}")
        if gdb and not context.image(chosen.image).has("/usr/bin/gdb-multiarch"):
            packages = (*chosen.image.packages, "gdb-multiarch")
            chosen = replace(chosen, image=replace(chosen.image, packages=packages))
        case = _failed_case(record, plan.spec.selection.cases) if gdb and record else None
        conditions = Conditions()
        if case and record:
            conditions = Conditions(cases=frozenset([case.name]), spared=all_but([case.name], record))
        cell = Checker(context, plan, builder).open(
            replace(chosen, reference=None), "shell", stack, conditions
        )
        job, crash = _command_of(cell, context)
        if not gdb:
            return cell.runtime.interact(
                as_shell(
                    job or cell.job(chosen.check.kind.command() or ""),
                    str(chosen.id),
                    chosen.id.where,
                    context,
                )
            )
        if job is None:
            what = "what --case selects" if cell.cases.narrowed else f"the check {chosen.id.name}"
            raise UsageError(f"{what} does not fail, so GDB has no command to run; leave out --gdb")
        program = crash.program if crash else record.crashed_program if record else None
        stored = case or record
        crashes = bool(crash or (stored and stored.signal))
        if not crashes:
            what = f"{case.name} of {chosen.id}" if case else str(chosen.id)
            context.progress.say(
                f"{what} did not crash, so GDB waits for it to start a program of the build."
            )
        status = cell.runtime.interact(_under_gdb(job, cell, program, crashes=crashes))
        if status == _NOT_STOPPED:
            why = "no program crashed" if crashes else "it started no compiled program of the build"
            raise UsageError(f"GDB did not stop: {why}", hint="Leave out --gdb for a shell in this cell.")
        return status


def _failed_case(record: CheckResult, globs: tuple[str, ...]) -> Case | None:
    """Return the first of the selected cases that crashed, or else that failed."""
    failed = (case for case in record.cases if case.outcome == "failed" and selects(globs, case.name))
    return min(failed, key=lambda case: not case.signal, default=None)


class _FailedJob(Observer[Job | None]):
    """Keeps a command to run again: the first that crashed, or else the last that failed."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._has_crashed = folder, False
        self._job: Job | None = None

    def on_failure(self, cell: Cell, command: FailedCommand) -> None:
        if self._has_crashed:
            return
        self._has_crashed = bool(command.signal or suspected_signal(command.exit.status, command.error))
        kept = Path(mkdtemp(dir=self._folder))
        inputs = {name: shutil.copytree(path, kept / name) for name, path in command.inputs.items()}
        self._job = replace(command.job, mounts=(*command.job.mounts, *input_mounts(inputs)))

    def read(self, cell: Cell, log: Path, records: Path) -> Job | None:
        return self._job


def _command_of(cell: LiveCell, context: RunContext) -> tuple[Job | None, Crash | None]:
    """Return the user's command, or the failing one among those that the lab makes, as for `--case`."""
    kind = cell.plan.check.kind
    if (command := kind.command()) and not (cell.cases.narrowed and kind.has_cases):
        return cell.job(command), None
    failed, backtraces = _FailedJob(context.cache.new_folder()), Backtraces(context, cell.plan.image)
    kind.collect(watched := cell.watched_by([failed, backtraces]))
    seen = watched.observations()
    return seen[failed], seen[backtraces]


def as_shell(job: Job, what: str, prompt: str, context: RunContext) -> Job:
    """Return `job` with a shell in place of its script."""
    context.progress.say(f"This is {what}. What you change here is thrown away.")
    if job.script:
        context.progress.say(f"Its command is in the history, and in $LAB_COMMAND:\n{job.script.strip()}")
    return replace(
        job,
        script="exec bash --rcfile /lab/shellrc",
        files={**job.files, "/lab/shellrc": script("shellrc.sh")},
        env={**job.env, "LAB_COMMAND": job.script.strip(), "LAB_CELL": prompt, "TERM": "xterm-256color"},
        timeout=_FOREVER,
    )


def _under_gdb(job: Job, cell: LiveCell, program: str | None, *, crashes: bool) -> Job:
    env = {**job.env, "LAB_CRASHING": job.script, "TERM": "xterm-256color"}
    files = {**job.files, "/lab/continue.gdb": script("continue.gdb" if crashes else "start.gdb")}
    if job.emulation is None:
        first = "-ex frame" if crashes else "-x /lab/continue.gdb"
        command = f'/lab/libexec/catch "$LAB_CRASHING" {GDB} {first} -p'
        env |= {} if crashes else {"LAB_STOP_IN": _OWN}
    else:
        command, files["/lab/debug"] = script("debug.sh"), (crashes and program) or _OWN
    return replace(job, script=command, env=env, files=files, timeout=_FOREVER)
