"""`lab run`."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lab.cli import options as shared
from lab.cli import publish as publishing
from lab.errors import UsageError
from lab.system.text import printable

if TYPE_CHECKING:
    from lab.results.folder import Run

_CONVERTED = {"targets", "checks", "cases", "side", "axes", "sources"}


@click.command()
@click.argument("scenarios", metavar="SCENARIO|FOLDER|RECIPE...", nargs=-1, type=click.Path())
@click.option("--kind", metavar="KIND", help="A folder's build system, if it has several.")
@shared.building
@shared.selecting
@click.option("--skip-case", "skipped_cases", multiple=True, metavar="GLOB", help="Leave these cases out.")
@click.option(
    "--dependencies", metavar="HOW", help="For easyconfigs: stand-ins, build, or a folder of modules."
)
@click.option("--upstream-tests", is_flag=True, help="For recipes: run the software's own tests too.")
@click.option("--allow-fetch", is_flag=True, help="For easyconfigs: let Bazel download, before the build.")
@shared.installing
@click.option("--base", metavar="REF", help="The change is what the working tree did since it left REF.")
@click.option("--patch", "patches", multiple=True, metavar="[SOURCE=]FILE", help="The change; - is stdin.")
@click.option("--pr", "pulls", multiple=True, metavar="[SOURCE=]URL", help="A pull request to test.")
@click.option("--trust-pr", "trust_pulls", is_flag=True, help="Grant what its edits to the scenario ask for.")
@click.option("--publish", is_flag=True, help="Post the report on the pull request.")
@publishing.uploading
@click.option("--source", "sources", multiple=True, metavar="NAME=PATH", help="Use your own checkout.")
@click.option(
    "--no-infer",
    "infer",
    flag_value=False,
    default=True,
    help="Run every cell, even where the result can't differ.",
)
@click.option("--native", is_flag=True, help="Build each target for its own CPU.")
@click.option("--incremental", is_flag=True, help="Go on from the last build of your checkout.")
@click.option(
    "--instrument",
    "instruments",
    multiple=True,
    metavar="NAME",
    help="coverage, profile, guard-pages, address, undefined, thread, kernels or none.",
)
@shared.running
@shared.hosts
@click.option("--detach", is_flag=True, help="Start the work on the hosts, and leave it to --resume.")
@click.option("--shard", metavar="I/N", help="Run only the I-th of N parts, for `lab merge`.")
@click.option("--times", metavar="RUN", type=click.Path(), help="Divide the work by that run's times.")
@shared.out_folder
@click.option(
    "--fail-on",
    type=click.Choice(["failure", "regression"]),
    default="failure",
    help="With regression, exit 1 only for what the change broke.",
)
@click.option("--budget", metavar="TIME", help="End with the best report that fits, such as in 10m.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Replace the scenario's seed.")
@click.option(
    "--resume",
    metavar="[RUN]",
    type=click.Path(),
    is_flag=False,
    flag_value="",
    help="Do what an interrupted run has left; by default, the latest.",
)
@click.option("--dry-run", is_flag=True, help="Show the cells, and which builds are cached.")
def command(
    scenarios: tuple[str, ...], out: Path | None, resume: str | None, dry_run: bool, **given: Any
) -> int:
    from lab import api
    from lab.cli.progress import shown
    from lab.reports.terminal import show
    from lab.spec.subjects import outline, read_all

    options = shared.options(given)
    sources = shared.paths("--source", given["sources"])
    # Every other option that has the name of one of a request's fields goes there as it is.
    keys = ({field.name for field in fields(api.Request)} & given.keys()) - _CONVERTED
    request = shared.request(given, sources=sources, **{key: given[key] for key in keys})
    if resume is not None:
        if scenarios or out or dry_run or given["publish"] or request != api.Request():
            raise UsageError(
                "--resume goes on with a run as it was; give it only options such as --jobs and --mount"
            )
        with shown() as progress:
            run = api.resume(api.open_run(resume or None), options, progress=progress)
        show(run)
        return exit_status([run])
    if not (loaded := read_all(scenarios, request)):
        raise UsageError(
            "name a scenario to run, or a project's folder",
            hint="`lab run .` tests the project in this folder, and `lab list` shows the bundled scenarios.",
        )
    names = [outline(scenario).name for scenario in loaded]
    if given["publish"]:
        publishing.check_before_run(request.pulls, given["upload"])
    elif given["upload"] is not None:
        raise UsageError("--upload and --comment-only go with --publish")
    if dry_run or len(loaded) > 1:
        # So that a mistake in the last scenario's selection is found before the first is built.
        previews = [api.preview(scenario, request, options) for scenario in loaded]
        if dry_run:
            click.echo(printable("\n".join(line for lines in previews for line in lines)))
            return 0
    runs, published, command_line = [], True, shared.command_line()
    for number, (scenario, name) in enumerate(zip(loaded, names, strict=True), 1):
        subfolder = name if names.count(name) == 1 else f"{name}-{number}"
        folder = out / subfolder if out and len(names) > 1 else out
        with shown() as progress:
            run = api.run(scenario, request, options, out=folder, progress=progress, command=command_line)
        runs.append(run)
        show(run)
        if given["publish"]:
            published &= publishing.send_after_run(run, request.pulls, given["upload"])
        if run.results.result == "interrupted":
            break
    return exit_status(runs) or (0 if published else 3)


def exit_status(runs: Iterable["Run"]) -> int:
    from lab.results.conclusion import EXIT_CODES

    results = {run.results.result for run in runs}
    return next((EXIT_CODES[result] for result in ("interrupted", "failed", "error") if result in results), 0)
