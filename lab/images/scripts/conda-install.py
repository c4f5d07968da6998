"""Make the conda environment that /lab/site/environment.json describes, and copy it to /out."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import rattler  # type: ignore[import-not-found]
from rattler import exceptions

WANTED = json.loads(Path("/lab/site/environment.json").read_text())


async def solve(packages: list[str]) -> list[Any]:
    system = {"__unix": "0", "__linux": "5.10", "__glibc": WANTED["glibc"]}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in system.items()
    ]
    channel, platforms = os.environ["CHANNEL"], [WANTED["platform"], "noarch"]
    return list(await rattler.solve([channel], packages, platforms=platforms, virtual_packages=virtual))


async def in_one_version(packages: list[str]) -> list[str]:
    """Pin `packages` to the newest version that all have reached. Not all declare that they must match."""
    names = [re.split("[>=]", one)[0] for one in packages]
    newest = []
    for name, package in zip(names, packages, strict=True):
        newest += [one.version for one in await solve([package]) if one.name.normalized == name]
    return [f"{name}=={min(newest)}" for name in names]


async def main() -> None:
    try:
        if WANTED["is_toolchain"] and not WANTED["pins"]:
            WANTED["packages"] = await in_one_version(WANTED["packages"])
        try:
            records = await solve(WANTED["packages"] + WANTED["optional"])
        except exceptions.SolverError:
            records = await solve(WANTED["packages"])
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        sys.exit(f"conda-forge can't give that: {' '.join(str(error).split())[:600]}")
    platform = rattler.Platform(WANTED["platform"])
    await rattler.install(records, WANTED["prefix"], "/tmp/conda", platform=platform, show_progress=False)
    if WANTED["is_toolchain"]:
        shutil.rmtree(f"{WANTED['prefix']}/share/doc", ignore_errors=True)
    subprocess.run(["cp", "-a", WANTED["prefix"], "/out/"], check=True)
    os._exit(0)  # The library's threads can crash an interpreter that shuts down.


asyncio.run(main())
