"""The `lab` command: its subcommands, its signals, and how an error ends it."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from lab import __version__
from lab.errors import Error, Hangup, unknown
from lab.system.text import printable

# Each is `command` in the module of its name, imported only when it is called, so that --help is quick.
COMMANDS = {
    "run": "Build and check scenarios, and print the test report.",
    "runs": "List past runs, with short ids that name them in other commands.",
    "report": "Print a run's report.",
    "publish": "Post a run's report on its pull request.",
    "bot": "Test pull requests when a comment asks for it.",
    "repro": "Replay a run, and say whether it fails in the same way.",
    "shell": "Open a failing cell or build in a shell or a debugger.",
    "bisect": "Find the commit, hunk, flag, function or version that causes a failure.",
    "exec": "Run a command in this folder on each target, or open a shell on one.",
    "merge": "Make one run of the shards of a scenario.",
    "bundle": "Pack a run into one file that replays anywhere.",
    "init": "Write a scenario for the project in this folder.",
    "validate": "Check scenario files without building anything.",
    "list": "List the bundled scenarios.",
    "targets": "List the CPUs to test on.",
    "doctor": "Say what this machine lacks or forbids, and how to fix it.",
    "schema": "Print the scenario format's JSON Schema, for editors.",
    "cache": "Show the cache's size, or prune it.",
    "completion": "Print the shell's completion script.",
}


class _Commands(click.Group):
    """The group of subcommands, which imports each one only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(unknown("command", cmd_name, COMMANDS))
        command: click.Command = import_module(f"lab.cli.{cmd_name}").command
        command.help = command.help or COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="lab %(version)s")
def lab() -> None:
    """Build software with and without a change, and check it on CPUs that you don't own."""


def _interrupt(received: int, _: object) -> None:
    """Raise for the first signal only, so that a second Ctrl-C does not cut short the saving of results."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    raise Hangup if received == signal.SIGHUP else KeyboardInterrupt


def _fail(message: object, status: int) -> NoReturn:
    with suppress(OSError):  # A closed terminal must not change the status.
        os.write(2, f"lab: {printable(str(message))}\n".encode(errors="replace"))
    sys.exit(status)


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":
        # Names in scenarios and archives are UTF-8, whatever the locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Imports and results make many objects that all stay in use, so looking for garbage only costs time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` asks for the run to go on.
        signal.signal(signal.SIGHUP, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(errors="replace")
    try:
        sys.exit(lab.main(prog_name="lab", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except Error as error:
        _fail(error, error.exit_code)
    except OSError as error:
        from lab.system.file_systems import explain

        _fail(explain(error), 3)
    except Exception as error:
        # Python's own exit status for this, 1, would blame the software under test.
        if os.environ.get("LAB_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        _fail(f"internal error: {error!r}\nThis is a bug in the lab; LAB_TRACEBACK=1 shows where.", 3)
