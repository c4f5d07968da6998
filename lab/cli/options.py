"""Options that several commands share."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lab.errors import UsageError

if TYPE_CHECKING:
    from lab.execute.options import Options
    from lab.spec.request import Request

Command = TypeVar("Command", bound=Callable[..., Any])


def _combined(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _complete_target(_context: object, _parameter: object, start: str) -> list[str]:
    from lab.targets.table import known_targets

    return [name for name in ("x86_64", "aarch64", *known_targets()) if name.startswith(start)]


targets = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="GLOB",
    shell_complete=_complete_target,
    help="CPUs to use in place of the usual ones.",
)
selecting = _combined(
    targets,
    click.option("--check", "checks", multiple=True, metavar="GLOB", help="Only these checks."),
    click.option("--case", "cases", multiple=True, metavar="GLOB", help="Only these cases of the checks."),
    click.option("--side", type=click.Choice(["base", "patched"]), help="Only one side of the change."),
    click.option("--set", "axes", multiple=True, metavar="AXIS=V1,V2", help="Replace an axis's values."),
)
runtime = click.option(
    "--runtime",
    type=click.Choice(["auto", "sandbox", "docker", "apptainer", "vm"]),
    default="auto",
    envvar="LAB_RUNTIME",
    help="What holds the image.",
)
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Cores to use; all by default."
)
running = _combined(
    runtime,
    click.option("--mount", "mounts", multiple=True, metavar="NAME=PATH", help="Grant a read-only folder."),
    jobs,
)
installing = _combined(
    click.option("--package", "packages", multiple=True, metavar="NAME", help="Add a Debian package."),
    click.option("--pip", multiple=True, metavar="REQUIREMENT", help="Add a Python package."),
)
building = _combined(
    click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="An option of CMake or Meson."),
    click.option(
        "--build-option",
        "build_options",
        multiple=True,
        metavar="WORD",
        help="A word for configure, make, pip, cargo or go.",
    ),
    click.option("--preset", metavar="NAME", help="A CMake preset."),
    click.option("--test-command", metavar="COMMAND", help="Run this in place of the tests that are found."),
)
hosts = click.option(
    "--host", "hosts", multiple=True, metavar="HOST", help="ssh://…, slurm://…, local, or a name of yours."
)
out_folder = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The run's folder. It replaces an earlier run, but no other files.",
)
including = click.option(
    "--include",
    multiple=True,
    metavar="GLOB",
    help="Put these untracked or ignored files in the bundle too.",
)
stored_run = click.argument("reference", metavar="[RUN]", required=False, type=click.Path())
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def pairs(option: str, texts: Iterable[str], form: str) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in texts]
    for name, equals, _ in parts:
        if not (name and equals):
            raise UsageError(f"{option} {name}{equals}: write it as {form}")
    return [(name, value) for name, _, value in parts]


def parsed(option: str, parse: Callable[[Any], Any], text: str | None) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def paths(option: str, texts: Iterable[str]) -> dict[str, Path]:
    return {name: Path(path).expanduser() for name, path in pairs(option, texts, "NAME=PATH")}


def target_names(given: dict[str, Any]) -> tuple[str, ...]:
    return tuple(name.strip() for text in given["targets"] for name in text.split(","))


def request(given: dict[str, Any], **more: Any) -> "Request":
    """Return the Request for the values of the `selecting` options."""
    from lab.spec.request import Request

    axes: dict[str, tuple[str | None, ...]] = {}
    for axis, text in pairs("--set", given["axes"], "AXIS=V1,V2"):
        axes[axis] = (*axes.get(axis, ()), text)
    return Request(
        targets=target_names(given),
        checks=given["checks"],
        cases=given["cases"],
        side=given["side"],
        axes=axes,
        **more,
    )


def options(given: dict[str, Any]) -> "Options":
    """Return the Options for the values of the `running` options."""
    from lab.config.fields import parse_duration
    from lab.execute.options import Options

    remote: dict[str, Any] = {key: given[key] for key in ("hosts", "detach") if key in given}
    if given.get("budget") is not None:
        remote["budget"] = parsed("--budget", parse_duration, given["budget"])
    return Options(
        runtime=given["runtime"], jobs=given["jobs"], mounts=paths("--mount", given["mounts"]), **remote
    )


def command_line() -> tuple[str, ...]:
    return ("lab", *sys.argv[1:])
