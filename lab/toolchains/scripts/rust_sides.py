"""Compile each crate for the target or for the build machine, while Cargo sees only the target.

A procedural macro is loaded by the compiler, so it must be the machine's. A build script is the machine's
too, unless it could tell the difference. A library is compiled for the side that is likely to want it, and
again for the other side if that turns out to.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from . import contents
from .rust_cache import compile_unit
from .rust_command import MARK, Command

_OTHER = "other-side"
_SEES_THE_CPU = re.compile(
    rb"target_(?:arch|feature)|consts::(?:ARCH|[{*])|feature_detected|c_char|asm!|(?:core|std)::arch"
    rb"|\.(?:a?(?:sin|cos|tan)h?|exp2?|ln|log(?:2|10)?|powf|cbrt|hypot)\("
)
_READS_MORE = re.compile(rb"\bmod \w+;|include!")


class NoTwin(Exception):
    """A crate that compiles for one side does not compile for the other."""


@dataclass(frozen=True)
class Sides:
    """The settings that `languages/rust.py` gives for a target whose architecture is not the machine's."""

    compiler: str
    target: str
    target_options: list[str]
    machine_options: list[str]
    """Those of `-C`."""
    alike: bool
    """Whether the two have one byte order."""

    def is_for_machine(self, command: Command) -> bool:
        if command.has("--target", "--print", "--test"):
            return False
        if "proc-macro" in command.values("--crate-type"):
            return True
        is_for_build = command.is_cargos and MARK in command.values("-C", "codegen-units=")
        return is_for_build and self.alike and _is_portable(command)

    def adapted(self, command: Command, *, for_machine: bool) -> Command:
        """Return `command` for one side, with that side's copies of the crates that it uses."""
        if command.values("--target") not in ([], [self.target]):
            return command
        options = []
        for name, *value in command.options:
            crate, _, path = value[0].partition("=") if name == "--extern" else ("", "", "")
            options.append([name, f"{crate}={self._crate(path, for_machine)}"] if path else [name, *value])
        folders = (f"{folder}/{_OTHER}" for folder in command.values("-L", "dependency="))
        command = replace(command, options=options)
        command = command.adding("-L", *(f"dependency={one}" for one in folders if os.path.isdir(one)))
        if not for_machine:
            own = [] if command.values("-C", "linker=") else self.target_options
            return command.without("--target").adding("--target", self.target).adding("-C", *own)
        for start in ("target-cpu=", "target-feature=", "link", "incremental="):
            command = command.without("-C", start)
        return command.adding("-C", *self.machine_options)

    def record(self, command: Command, *, for_machine: bool) -> None:
        """Note how a library is compiled, before Cargo hears of it."""
        stem = f"{command.folder}/{_OTHER}/lib{command.stem}"
        os.makedirs(os.path.dirname(stem), exist_ok=True)
        for suffix in (".rlib", ".rmeta", ".done"):
            with suppress(FileNotFoundError):
                os.unlink(stem + suffix)
        with open(f"{stem}.json", "w") as file:
            json.dump({"command": asdict(command), "for_machine": for_machine}, file)

    def _crate(self, path: str, for_machine: bool) -> str:
        """Return the file of the crate at `path` for one side, which is compiled now if need be."""
        if not (record := _record(path)) or record["for_machine"] == for_machine:
            return path
        folder, name = os.path.split(path)
        stem = f"{folder}/{_OTHER}/{os.path.splitext(name)[0]}"
        with open(f"{stem}.json") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(f"{stem}.done"):
                command = self.adapted(Command(**record["command"]), for_machine=for_machine)
                command = command.without("--out-dir").without("--json").without("-C", "incremental=")
                command.env.pop("CARGO_MAKEFLAGS", None)
                if compile_unit(self.compiler, command.adding("--out-dir", f"{folder}/{_OTHER}")):
                    raise NoTwin(command.values("--crate-name")[0])
                contents.note(f"{stem}.done")
        return f"{folder}/{_OTHER}/{name}"

    def compiles_for_target(self, command: Command) -> bool:
        """Return whether a macro that has failed for the machine would have served the target's compiler."""
        trial = self.adapted(command, for_machine=False).without("--out-dir").without("-C", "incremental=")
        folder = f"{command.folder}/{_OTHER}/{command.stem}"
        words = [self.compiler, *trial.adding("--out-dir", folder).words]
        status = subprocess.call(words, stderr=subprocess.DEVNULL, close_fds=False)
        shutil.rmtree(folder, ignore_errors=True)
        return status == 0


def _record(path: str) -> dict[str, Any] | None:
    folder, name = os.path.split(path)
    stem, suffix = os.path.splitext(name)
    if suffix == ".so" or not os.path.exists(record := f"{folder}/{_OTHER}/{stem}.json"):
        return None
    with open(record) as file:
        return dict(json.load(file))


def _is_portable(command: Command) -> bool:
    """Return whether a crate has no way to tell its CPU. To say no in error only costs time."""
    records = filter(None, map(_record, command.externs))
    if command.has("-l") or not all(record["for_machine"] for record in records):
        return False
    is_script = command.stem.startswith("build_script_")
    for path in [command.root] if is_script else contents.files(os.path.dirname(command.root), (".rs",)):
        with open(path, "rb") as file:
            text = file.read()
        if _SEES_THE_CPU.search(text) or (is_script and _READS_MORE.search(text)):
            return False
    return True
