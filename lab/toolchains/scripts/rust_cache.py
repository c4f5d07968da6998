"""Reuse what an earlier build compiled, by contents. Cargo's own test goes by files' times.

Build scripts always run again, since few of them declare all that they read. A procedural macro may read any
file unseen, so the project's own crates are never taken from the cache once there is one.
"""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

from . import contents
from .rust_command import Command

# These differ between like builds. One that a crate reads is compared all the same.
_VOLATILE = re.compile(
    r"LAB_(?!TOOLCHAIN|COMPILER_FLAGS).*|CCACHE_.*|OBJCPLUS_.*|(CARGO_)?MAKEFLAGS|JOBS|_|SHLVL"
)


def compile_unit(compiler: str, command: Command) -> int:
    """Do one of Cargo's commands, and return its exit status."""
    cache = contents.build_cache("rust")
    if cache and command.values("-C", "incremental="):
        # That is rustc's own cache, which it checks by contents and after it has expanded the macros.
        command = command.without("-C", "incremental=").adding("-C", f"incremental={cache}/incremental")
    elif cache and (key := _key(command)):
        return _through_cache(compiler, command, f"{cache}/{key}")
    return subprocess.call([compiler, *command.words], cwd=command.cwd, env=command.env, close_fds=False)


def _key(command: Command) -> str | None:
    env = command.env
    # Cargo caps the lints of a dependency, which is a folder that stands alone.
    if command.values("--cap-lints") and "LAB_OWN_CRATE" not in env:
        sources = contents.of_folder(env["CARGO_MANIFEST_DIR"])
    elif any(glob.glob(f"{glob.escape(one)}/*.so") for one in command.values("-L", "dependency=")):
        return None
    else:
        sources = contents.digest(list(contents.files(os.path.dirname(command.root), (".rs",))))
    searched = (value.rpartition("=")[2] for value in command.values("-L") if "dependency=" not in value)
    folders = (env.get("OUT_DIR"), *(os.path.join(command.cwd, one) for one in searched))
    linked = [*command.externs, *re.findall(r"[\w./+-]+", " ".join(command.values("-C", "link-arg")))]
    return contents.digest(
        command.options,
        command.cwd,
        sorted(item for item in env.items() if not _VOLATILE.fullmatch(item[0])),
        sources,
        [contents.of_file(os.path.join(command.cwd, path)) for path in linked],
        [contents.of_folder(folder) for folder in folders if folder and not folder.startswith("/usr/")],
    )


def _state(command: Command, paths: list[str], variables: list[str]) -> str:
    return contents.digest(list(map(contents.of_file, paths)), list(map(command.env.get, variables)))


def _through_cache(compiler: str, command: Command, folder: str) -> int:
    for entry in glob.glob(f"{folder}/*"):
        with open(f"{entry}/record") as file:
            inputs, messages = json.load(file)
        if _state(command, *inputs) == os.path.basename(entry):
            for name in os.listdir(f"{entry}/outputs"):
                with suppress(FileNotFoundError):  # Cargo may have linked it to another name.
                    os.unlink(f"{command.folder}/{name}")
                shutil.copy(f"{entry}/outputs/{name}", command.folder)
            sys.stderr.write("".join(messages))
            return 0
    words, messages = [compiler, *command.words], []
    with subprocess.Popen(
        words, cwd=command.cwd, env=command.env, stderr=subprocess.PIPE, close_fds=False, errors="replace"
    ) as process:
        # Cargo starts the next crates as soon as it is told of this one's metadata.
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
            messages.append(line)
    if process.returncode == 0:
        with suppress(OSError):  # The disk is full, or another job has stored the same.
            _store(command, messages, folder)
    return process.returncode


def _store(command: Command, messages: list[str], folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    os.mkdir(outputs := tempfile.mkdtemp(prefix=".", dir=folder) + "/outputs")
    for name in os.listdir(command.folder):
        if re.fullmatch(rf"(lib)?{command.stem}(\.\w+)?", name):
            shutil.copy(f"{command.folder}/{name}", outputs)
    inputs, entry = command.inputs(), os.path.dirname(outputs)
    with open(f"{entry}/record", "w") as file:
        json.dump([inputs, messages], file)
    os.rename(entry, f"{folder}/{_state(command, *inputs)}")
