"""`rustc` and `rustdoc`: the machine's, made to answer as the target's."""

import os
import re
import subprocess
import sys
from typing import Any

from . import contents
from .rust_cache import compile_unit
from .rust_command import Command
from .rust_sides import NoTwin, Sides


def main(tool: str, settings: dict[str, Any]) -> int:
    program, rustc = (f"{settings['folder']}/bin/{name}" for name in (tool, "rustc"))
    sides = Sides(rustc, **settings["sides"]) if settings["sides"] else None
    command = _for_the_cpu(Command.parse(sys.argv[1:]), settings["native"])
    if sides and (command.has("-vV", "-Vv", "-V", "--version") or "host-tuple" in command.values("--print")):
        said = subprocess.run([program, *sys.argv[1:]], stdout=subprocess.PIPE, text=True, check=False)
        print(re.sub(r"\w+-unknown-linux-gnu", sides.target, said.stdout), end="")
        return said.returncode
    command = _for_sanitizers(command)
    for_machine = bool(sides and tool == "rustc" and sides.is_for_machine(command))
    try:
        if tool == "rustc" and command.is_cargos:
            return _compile(rustc, command, sides, for_machine=for_machine)
        command = sides.adapted(command, for_machine=for_machine) if sides and command.options else command
    except NoTwin as crate:
        return _give_up(str(crate))
    return os.execv(program, [program, *command.words])


def _for_the_cpu(command: Command, native: list[str] | None) -> Command:
    """Apply `--native`, and replace `target-cpu=native` by `native` if the CPU is emulated."""
    if "=native" in os.environ.get("LAB_CPU_FLAGS", "") and not command.values("-C", "target-cpu="):
        command = command.adding("-C", "target-cpu=native")
    if command.values("-C", "target-cpu=")[-1:] != ["native"]:
        return command
    contents.note("/tmp/.lab-native/used")
    if native is None:
        return command
    if not native:
        contents.note("/tmp/.lab-native/unknown")
    # The command's own features come later, and so win.
    options = [*(["-C", one] for one in native), *command.without("-C", "target-cpu=").options]
    return Command(options, command.cwd, command.env)


def _for_sanitizers(command: Command) -> Command:
    """Link a sanitizer's library where there is C code for it to watch, and nowhere else."""
    flags = command.env.get("LAB_COMPILER_FLAGS", "")
    if "-fsanitize=" in flags and command.values("-L", "native="):
        return command.adding("-C", "default-linker-libraries=yes")
    if "-fsanitize=" in flags:
        os.environ["LAB_COMPILER_FLAGS"] = command.env["LAB_COMPILER_FLAGS"] = re.sub(
            r"-fsanitize=\S+", "", flags
        )
    return command


def _compile(rustc: str, command: Command, sides: Sides | None, *, for_machine: bool) -> int:
    is_probed = "LAB_COVERAGE" in command.env and not command.has("--cap-lints")
    if is_probed:
        command = command.adding("--cap-lints", "allow")
        command.env["LAB_OWN_CRATE"] = "1"
    if sides:
        sides.record(command, for_machine=for_machine)
    adapted = sides.adapted(command, for_machine=for_machine) if sides else command
    if status := compile_unit(rustc, adapted):
        if sides and for_machine and sides.compiles_for_target(command):
            return _give_up(command.values("--crate-name")[0])
        if status < 0:  # Cargo tells by the signal that the compiler was killed.
            os.kill(os.getpid(), -status)
        return status
    if is_probed:
        contents.note("/lab/records/launched-on-copies")
        for name in (name for name in command.inputs()[1] if name.startswith("LAB_PROBE_")):
            arch = "machine" if for_machine else command.env["LAB_TRIPLET"].partition("-")[0]
            contents.note(f"/lab/records/compiled-{arch}-{name.removeprefix('LAB_PROBE_')}")
    if not for_machine and adapted.values("-C", "target-"):
        _note_features(rustc, adapted)
    return 0


def _note_features(rustc: str, command: Command) -> None:
    """Note the features that a program is compiled to require, as `compiler.sh` notes a source's flags."""
    options = [word for one in command.options if one[-1].startswith("target-") for word in one]
    options += [f"--target={one}" for one in command.values("--target")]
    said = subprocess.run([rustc, "--print=cfg", *options], capture_output=True, text=True, check=False)
    features = " ".join(re.findall(r'target_feature="(.*)"', said.stdout))
    contents.note("/tmp/.lab-compiles", f"\t{command.folder}/{command.stem}\t{features}\n")


def _give_up(crate: str) -> int:
    why = f"the crate `{crate}` is needed by the machine's compiler, and compiles only for the target"
    print(f"[lab] ::error {why}; set `build_mode: emulated`", file=sys.stderr)
    return 1
