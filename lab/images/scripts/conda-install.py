"""Make the conda environment that /lab/site/environment.json describes, and copy it to /out."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found]
from rattler import exceptions

WANTED = json.loads(Path("/lab/site/environment.json").read_text())


async def solve(packages: list[str]) -> list[object]:
    system = {"__unix": "0", "__linux": "5.10", "__glibc": WANTED["glibc"]}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in system.items()
    ]
    channel, platforms = os.environ["CHANNEL"], [WANTED["platform"], "noarch"]
    return list(await rattler.solve([channel], packages, platforms=platforms, virtual_packages=virtual))


async def main() -> None:
    try:
        try:
            records = await solve(WANTED["packages"] + WANTED["optional"])
        except exceptions.SolverError:
            records = await solve(WANTED["packages"])
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        sys.exit(f"conda-forge can't give that: {' '.join(str(error).split())[:600]}")
    platform = rattler.Platform(WANTED["platform"])
    await rattler.install(records, WANTED["prefix"], "/tmp/conda", platform=platform, show_progress=False)
    subprocess.run(["cp", "-a", WANTED["prefix"], "/out/"], check=True)
    os._exit(0)  # The library's threads can crash an interpreter that shuts down.


asyncio.run(main())
