"""Have bash list what it runs of a test command: `pretestopts = 'true || '` lets none of the tests start."""
# mypy: ignore-errors

import os
import shlex
import tempfile
from pathlib import Path

_IDLE = {":", "true", "echo", "printf", "export", "unset", "cd", "exit"}
# The trap ends in "$_", so that the next command finds that as it was.
_START = """\
: > {log}
{restore}
set -T
trap 'printf "%s\\0%.0s" "$BASH_COMMAND" "$_" >> {log}' DEBUG
"""


class Trace:
    """Watches the next bash that starts, and none of its children."""

    def __init__(self, preparation):
        self._preparation, self._before = preparation, os.environ.get("BASH_ENV")
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        self._log, start = Path(self._folder.name, "commands"), Path(self._folder.name, "start")
        restore = f'BASH_ENV={shlex.quote(self._before)}; . "$BASH_ENV"' if self._before else "unset BASH_ENV"
        start.write_text(_START.format(log=self._log, restore=restore))
        os.environ["BASH_ENV"] = str(start)

    def finish(self):
        """Return whether bash was seen to run nothing but the preparation and idle commands."""
        del os.environ["BASH_ENV"]
        if self._before:
            os.environ["BASH_ENV"] = self._before
        with self._folder:
            if not self._log.exists():
                return False
            commands = self._log.read_text(errors="replace").split("\0")[:-1]
        left = "".join(self._preparation.split())  # bash spaces a command in its own way.
        for words in map(str.split, commands):
            if words and words[0] not in _IDLE and "".join(words) not in left:
                return False
            left = left.replace("".join(words), "", 1)
        return True
