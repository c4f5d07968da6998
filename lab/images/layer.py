"""How one layer of an image is made, and what its failure means."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lab.errors import LabError, UsageError
from lab.images.installer import quoted

_NO_SUCH_PACKAGE = re.compile(
    r"E: (?:Unable to locate package .*|Package .* has no installation candidate)"
    r"|No match for argument: .*|No package matches .*"
)
_NO_WHEEL = re.compile(r"^ERROR: No matching distribution found for (.*)", re.MULTILINE)
# pip says the same when it could not ask.
_NO_INDEX = re.compile(r"Retrying \(Retry\(total=0|Could not fetch URL")
_FROM_SDISTS = "Building from sdists.\n"
_NOT_ON_CONDA = re.compile(r"^conda-forge can't give that: .*", re.MULTILINE)


@dataclass(frozen=True)
class Layer:
    """The script that makes one layer, with its environment and input files."""

    label: str
    script: str
    env: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    written_by_user: bool = True
    emulate: bool = False
    """The script starts programs of the architecture under test."""
    arrange: Callable[[Path, Path], dict[str, str]] | None = None
    """Set if the script runs in the lab's own image. Makes the layer from its /out, and returns versions."""
    needs: tuple[str, ...] = ()
    """What such a script needs from PyPI."""
    python: str | None = None
    """The Python from conda-forge that it needs: the machine's, and with `emulate` the target's too."""
    stands_alone: bool = False
    """It is the same on top of any layers, so that images share it."""

    def error(self, log: str) -> LabError | UsageError:
        if self.written_by_user and (missing := _NO_SUCH_PACKAGE.findall(log)):
            reasons = "; ".join(line.removeprefix("E: ") for line in missing)
            return UsageError(f"can't {self.label}: {reasons}", hint="Correct the name under `packages`.")
        if unsolved := _NOT_ON_CONDA.search(log):
            return LabError(f"can't {self.label}: {unsolved[0]}", hint="Check the name and the version.")
        wheels, _, sdists = log.partition(_FROM_SDISTS)
        if (wheel := _NO_WHEEL.search(wheels)) and not _NO_INDEX.search(log):
            python = re.search(r"^Python (\d+\.\d+)", log, re.MULTILINE)
            wanted = f"{self.env['LAB_ARCH']} and Python {python[1] if python else 3}"
            newest = re.search(r"\(from versions: (?:.*, )?(\d[^,)]*)\)", wheels)
            built = (
                f", and its sdist does not build:{quoted(sdists)}"
                if sdists and wheel[0] not in sdists
                else ""
            )
            return LabError(
                f"`{wheel[1]}` has no wheel for {wanted}{built}",
                hint=(f"The newest version that has one is {newest[1]}. " if newest else "Check its name. ")
                + "`python:` chooses another Python.",
            )
        return LabError(f"can't {self.label}:{quoted(log)}")
