"""`lab exec`: one command, or a shell, on each target, in a writable view of the user's folder."""

import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lab.errors import LabError
from lab.execute.build import Builder
from lab.execute.cell import LiveCell
from lab.execute.context import RunContext
from lab.execute.log import Log
from lab.execute.scheduler import Task
from lab.execute.shell import as_shell
from lab.execute.suggestions import Suggestions
from lab.execute.view import Files, writable
from lab.logs.excerpt import excerpt_of
from lab.plan.model import CheckPlan, Plan
from lab.results.blame import blame
from lab.results.exit import Exit
from lab.results.model import Fact
from lab.runtimes.job import Job
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.sources.model import Source
from lab.system import elf_header
from lab.system.file_systems import explain
from lab.targets.architectures import ARCHITECTURES

_MOST_OUTPUT = 64 << 20
# What the linker says of an object that the user's own build left.
_UNUSABLE = re.compile(r"([\w./+-]+): error adding symbols")


@dataclass(frozen=True)
class Answer:
    """What the command printed on one target, and how it ended."""

    output: bytes = b""
    failure: str | None = None
    problem: str | None = None
    """Why it says nothing about the target."""
    note: str | None = None


def run_everywhere(plan: Plan, folder: Path, context: RunContext) -> dict[Answer, list[str]]:
    """Run the plan's one check in each cell, and return each distinct answer with the cells that gave it."""
    cells = [cell for cell in plan.checks.values() if cell.runs or cell.cpu.named]
    layer, answers = _as_layer(folder, context), {}

    def run(cell: CheckPlan, _: int) -> None:
        try:
            answers[cell] = _answer(cell, layer, context)
        except (LabError, OSError) as error:
            answers[cell] = Answer(problem=str(explain(error)))

    context.scheduler.run([Task(partial(run, cell)) for cell in cells])
    groups: dict[Answer, list[str]] = {}
    for cell in cells:
        groups.setdefault(answers[cell], []).append(str(cell.id).removeprefix(f"{cell.id.name} "))
    return groups


def open_shell_in(cell: CheckPlan, folder: Path, context: RunContext) -> int:
    with _opened(cell, "", _as_layer(folder, context), context) as (live, job):
        return live.runtime.interact(as_shell(job, cell.id.where, cell.id.where, context))


def _as_layer(folder: Path, context: RunContext) -> Path:
    """Return `folder`, or a copy without the cache where an overlay can't write inside its own layer."""
    linux = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    can_nest = context.runtime.name == "sandbox" and linux >= (5, 13)
    if can_nest or not context.cache.root.resolve().is_relative_to(folder):
        return folder
    inputs = Inputs(context.cache)
    pinned = Fetcher(inputs, context.progress).pin("folder", Source(path="."), folder)
    return trees.layer("folder", pinned, inputs) / "folder"


@contextmanager
def _opened(cell: CheckPlan, script: str, layer: Path, context: RunContext) -> Iterator[tuple[LiveCell, Job]]:
    if cell.cpu.unavailable:
        raise LabError(f"{cell.cpu.name} can't run here: {cell.cpu.unavailable}")
    with ExitStack() as stack:
        scratch = stack.enter_context(context.cache.scratch())
        log = stack.enter_context(closing(Log(scratch / "log")))
        live = LiveCell.open(cell, context, Builder(context), stack, log, scratch / "unused")
        yield live, live.job(script, view=writable({"/build": (layer,), "/out": ()}, scratch))


def _answer(cell: CheckPlan, layer: Path, context: RunContext) -> Answer:
    command, output = cell.check.kind.command() or "", bytearray()
    # A reproducer is written for a shell that goes on after a failure.
    with (
        context.progress.doing(cell.id.where, brief=True),
        _opened(cell, f"set +e +o pipefail; {command}", layer, context) as (live, job),
    ):
        exit = live.runtime.run(replace(job, max_output=_MOST_OUTPUT), output.extend)
        facts = list(_facts(exit, output[-20_000:].decode(errors="replace"), job, live, context))
    problem = "; ".join(dict.fromkeys(fact.text for fact in blame(facts, failed=not exit.ok)))
    idle = cell.cpu.emulated and not exit.used_emulator and exit.ok and not problem
    note = f"no {cell.cpu.target.arch} program ran" if idle else None
    return Answer(bytes(output), exit.reason, problem or None, note)


def _facts(exit: Exit, output: str, job: Job, cell: LiveCell, context: RunContext) -> Iterator[Fact]:
    # The folder is as the user's own build left it, so its files for another CPU are no fault of the command.
    arch, own = cell.target.arch, (one.path.removeprefix("/build/") for one in exit.strays)
    foreign = [path for path in own if Files(job.mounts).glob(f"/build/{path}")]
    foreign += [] if exit.ok else _foreign_objects(_UNUSABLE.findall(output), job, arch)
    for path in foreign[:1]:
        yield Fact(
            "wrong-cpu", f"{path} is not for {arch}; compile it in the command, or make it with `make -B`"
        )
    if not exit.ok:
        yield from Suggestions(
            context=context,
            side_spec=cell.plan.side_spec,
            image=cell.image,
            used_emulator=exit.used_emulator,
            wanted_network=exit.wanted_network,
            status=exit.status,
        ).of(excerpt_of(output))


def _foreign_objects(paths: Iterable[str], job: Job, arch: str) -> Iterator[str]:
    """Yield those of the folder's files `paths` that are machine code for another CPU."""
    files, wanted = Files(job.mounts), ARCHITECTURES[arch]
    for word in paths:
        for program in files.glob(f"/build/{word}").values():
            if (header := elf_header.of_file(program)) and header.machine != wanted.elf_machine:
                yield word
