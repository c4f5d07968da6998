"""The shell and GDB scripts that run in jobs."""

from functools import cache
from pathlib import Path


@cache
def script(name: str) -> str:
    return (Path(__file__).with_name("scripts") / name).read_text()
