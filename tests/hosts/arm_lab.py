"""The lab as an aarch64 program: its wheels for Arm and the Python that `--host` sends there, under QEMU."""

import shutil
import subprocess
import sys
from importlib import metadata

from uv import find_uv_bin

from lab.execute.options import Options
from lab.execute.session import Session
from lab.hosts import portable
from tests.conftest import ROOT


def python_command():
    with Session(Options()) as session:
        usr, qemu = (
            portable.python_for("aarch64", session) / "root/usr",
            session.images.libexec() / "qemu-aarch64",
        )
    libraries = usr / "lib/aarch64-linux-gnu"
    loader = [libraries / "ld-linux-aarch64.so.1", "--library-path", libraries]
    return [qemu, "-cpu", "neoverse-n1", *loader, usr / "bin/python3.13", "-I", "-X", "utf8"]


def install(folder):
    """Returns `folder`, which Python can run."""
    options = ["--python-platform=aarch64-manylinux_2_28", "--python-version=3.13", "--only-binary=:all:"]
    options += [f"--python={sys.executable}", "--no-binary=archlab", f"--target={folder}"]
    options += ["--refresh-package=archlab", "--constraints=-"]
    # This Python's versions, so that the host is sent the same libraries as in the other tests.
    pins = "".join(
        f"{one.name}=={one.version}\n" for one in metadata.distributions() if one.name != "archlab"
    )
    command = [find_uv_bin(), "pip", "install", "--quiet", *options, "."]
    subprocess.run(command, input=pins, text=True, cwd=ROOT, check=True)
    shutil.copy(ROOT / "lab/__main__.py", folder)
    return folder
