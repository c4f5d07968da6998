"""The end of `conda-install` for a machine that has no conda. It must run on Python 3.8."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder, *packages):
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
# The library's own threads can crash an interpreter that is shutting down.
os._exit(0)
