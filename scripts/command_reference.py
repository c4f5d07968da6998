"""Prints docs/commands.md, from the commands' own help."""

import click

from lab.cli.main import COMMANDS, lab

HEAD = """\
# Commands

<!-- Made by scripts/command_reference.py. Edit the commands' help. -->

In a checkout, `scripts/lab` is `lab`. RUN is a run's folder, its `results.json` or its bundle, and the latest
run by default. Reports go to standard output, and progress to standard error. An option with `...` may be
repeated. [Results](results.md) has the exit statuses.
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _spelling(option: click.Option, context: click.Context) -> str:
    written, _ = option.get_help_record(context) or ("", "")
    return f"`{written}{'...' if option.multiple else ''}`"


def page() -> str:
    """Return a table of the commands, and one of the options with the commands that take each."""
    lines = [HEAD, _row("command", "does"), _row("---", "---")]
    takers: dict[tuple[str, str], list[str]] = {}
    for name, summary in COMMANDS.items():
        command = lab.get_command(click.Context(lab), name)
        assert command
        context = click.Context(command)
        arguments = command.collect_usage_pieces(context)[1:]
        lines.append(_row(f"`{' '.join(['lab', name, *arguments])}`", summary))
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                takers.setdefault((_spelling(option, context), option.help or ""), []).append(name)
    lines += ["", _row("option", "of", "meaning"), _row("---", "---", "---")]
    lines += [_row(spelling, ", ".join(names), meaning) for (spelling, meaning), names in takers.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
