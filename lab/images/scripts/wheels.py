"""Install the Python packages that /lab/site/wanted.json lists, in /out/environment.

This runs natively. Only an sdist with compiled parts is built by the target's Python, under QEMU.
"""
# mypy: ignore-errors

import json
import os
import re
import subprocess
import sys
from pathlib import Path

WANTED = json.loads(Path("/lab/site/wanted.json").read_text())
PREFIX, WHEELS = Path("/out/environment"), Path("/tmp/wheels")
PACKAGES = PREFIX / f"lib/python{WANTED['python']}/site-packages"
TARGETS_PYTHON, MACHINES_PYTHON = (Path(f"/opt/lab/conda/{name}/bin/python3") for name in ("target", "host"))
NATIVE_PYTHON = MACHINES_PYTHON if MACHINES_PYTHON.exists() else TARGETS_PYTHON
# A wheel such as PyTorch's links these even where no GPU is used.
GPU_LIBRARY = re.compile(r"(?m)^Requires-Dist: ((?:nvidia|cuda)[-_](?:(?!extra ==).)*)$")

os.environ |= {"PIP_ROOT_USER_ACTION": "ignore", "PIP_NO_CACHE_DIR": "1", "PIP_PROGRESS_BAR": "off"}
os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"


def passes(*command, **options):
    return not subprocess.run(command, **options).returncode


def download(*words):
    options = ["--only-binary=:all:", f"--python-version={WANTED['python']}", f"--dest={WHEELS}"]
    options += [f"--platform={platform}" for platform in WANTED["platforms"]]
    return passes(sys.executable, "/lab/site/foreign-pip.py", WANTED["arch"], "download", *options, *words)


def build(requirement):
    """Make a wheel of an sdist, and return whether that worked."""
    before = set(WHEELS.iterdir())
    words = ("-m", "pip", "wheel", "--no-deps", f"--wheel-dir={WHEELS}")
    if not passes(NATIVE_PYTHON, *words, requirement):
        return False
    (wheel,) = set(WHEELS.iterdir()) - before
    if wheel.stem.endswith(("-any", WANTED["arch"])):
        return True
    wheel.unlink()
    compilers = {"CC": f"{WANTED['arch']}-linux-gnu-gcc", "CXX": f"{WANTED['arch']}-linux-gnu-g++"}
    return passes(TARGETS_PYTHON, *words, requirement, env=os.environ | compilers)


def install():
    """Install the wheels that have come, and delete them."""
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile

    for wheel in sorted(WHEELS.iterdir()):
        with WheelFile.open(wheel) as source:
            headers = PREFIX / f"include/python{WANTED['python']}" / source.distribution
            places = {"purelib": PACKAGES, "platlib": PACKAGES, "scripts": PREFIX / "bin", "data": PREFIX}
            scheme = {name: str(path) for name, path in (places | {"headers": headers}).items()}
            destination = SchemeDictionaryDestination(scheme, "/bin/python", "posix", overwrite_existing=True)
            installer.install(source, destination, {"INSTALLER": b"lab"})
        wheel.unlink()


def main():
    for folder in (WHEELS, PACKAGES):
        folder.mkdir(parents=True)
    if not passes(sys.executable, "-m", "pip", "install", "--target=/tmp/tools", "installer==1.0.0"):
        sys.exit(1)
    sys.path.append("/tmp/tools")
    others = [other for sdist, other in WANTED["sdists"] if not build(sdist) and other]
    if (wheels := [*WANTED["wheels"], *others]) and not download("--no-deps", *wheels):
        sys.exit(1)
    if WANTED["pip"] and not download(*WANTED["pip"]) and not sum(map(download, WANTED["pip"])):
        sys.exit(1)
    install()
    texts = (file.read_text(errors="replace") for file in PACKAGES.glob("*.dist-info/METADATA"))
    if libraries := [found for text in texts for found in GPU_LIBRARY.findall(text)]:
        if not download(*libraries):
            sys.exit(1)
        install()
    # They were chosen one by one, so `pip check` is to judge only what is installed on top of them.
    for file in PACKAGES.glob("*.dist-info/METADATA"):
        file.write_bytes(re.sub(rb"(?m)^Requires-Dist:(?!.*extra ==).*\n", b"", file.read_bytes()))
    for file in filter(Path.is_file, PREFIX.glob("bin/*")):
        file.write_bytes(re.sub(rb"\A#!/bin/python", b"#!/usr/bin/env python", file.read_bytes()))
    # By their sums, since a copy of the image on another host may have other times.
    place = f"{WANTED['folder']}/{PACKAGES.relative_to(PREFIX)}"
    options = ("-qq", "-j0", "--invalidation-mode=unchecked-hash", "-d", place)
    passes(NATIVE_PYTHON, "-Wignore", "-m", "compileall", *options, "-x", "/tests?/", PACKAGES)


main()
