"""`lab exec`."""

import json
import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lab.cli import options as shared
from lab.errors import UsageError

if TYPE_CHECKING:
    from lab.execute.one_command import Answer

_TARGETS = ("x86_64", "aarch64/neoverse-n1", "aarch64/sve*")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="[-- COMMAND]", nargs=-1)
@shared.targets
@shared.installing
@click.option(
    "--compiler", "compilers", multiple=True, metavar="NAME", help="Such as gcc-12; may be repeated."
)
@click.option("--image", metavar="IMAGE", help="As a scenario's `image`.")
@click.option("--timeout", default="30m", metavar="TIME", help="For each target; 30m by default.")
@shared.runtime
@shared.jobs
def command(words: tuple[str, ...], **given: Any) -> int:
    from lab.cli.progress import Lines, shown
    from lab.config.fields import parse_duration
    from lab.execute.one_command import open_shell_in, run_everywhere
    from lab.execute.options import Options
    from lab.execute.session import Session
    from lab.scenario.load import load
    from lab.sources.fetch import Fetcher
    from lab.spec.request import Request
    from lab.spec.resolve import resolve

    folder, script = Path.cwd(), words[0] if len(words) == 1 else shlex.join(words)
    if words and not script.strip():
        raise UsageError("the command is empty", hint="Leave it out for a shell.")
    try:
        parse_duration(given["timeout"])
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    scenario = {
        "name": "exec",
        "targets": _TARGETS if words else ["aarch64"],
        "build_mode": "hybrid",
        "checks": [{"name": "exec", "run": script or "bash", "timeout": given["timeout"]}],
    } | {key: value for key, value in (("image", given["image"]), ("compiler", given["compilers"])) if value}
    loaded = load(Path("lab exec"), json.dumps(scenario, ensure_ascii=False))
    request = Request(targets=shared.target_names(given), packages=given["packages"], pip=given["pip"])
    options = Options(runtime=given["runtime"], jobs=given["jobs"])
    with shown() if words else nullcontext(Lines()) as progress, Session(options, progress) as session:
        plan = session.plan(resolve(loaded, request, Fetcher(session.inputs, progress)))
        with session.cache.scratch() as scratch, session.context(plan.spec, scratch) as context:
            if not words:
                first, *others = sorted(plan.checks.values(), key=lambda cell: not cell.runs)
                if others:
                    progress.say(f"A shell is on one target, so this is the first of {len(others) + 1}.")
                return open_shell_in(first, folder, context)
            answers = run_everywhere(plan, folder, context)
    _show(answers)
    if any(one.failure and not one.problem for one in answers):
        return 1
    return 3 if not answers or any(one.problem for one in answers) else 0


def _show(answers: dict["Answer", list[str]]) -> None:
    from lab.system.text import printable

    for answer, targets in answers.items():
        remark = f"lab error: {answer.problem}" if answer.problem else answer.failure or answer.note
        click.secho(printable(f"== {', '.join(targets)}" + (f" ({remark})" if remark else "")), bold=True)
        if answer.output:
            click.echo(printable(answer.output.decode(errors="backslashreplace")).removesuffix("\n"))
