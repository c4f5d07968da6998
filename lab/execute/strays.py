"""Watch for programs of another architecture than the target's, wherever a job gets them from."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from lab.images.image import Image
from lab.results.exit import Stray
from lab.results.model import Fact
from lab.runtimes.job import Mount, StrayWatch
from lab.system import elf_header
from lab.targets.architectures import BY_ELF_MACHINE
from lab.toolchains.bazel import OWN_PROGRAMS

_NOT_LOADED = re.compile(r"([^\s:'\"]+): cannot open shared object file")
_NOT_LINKED = re.compile(
    r"skipping incompatible (\S+) when"
    r"|(\S+?):? (?:error adding symbols: file in wrong format|is incompatible with (?:aarch|elf))"
)
_LIBRARY_FOLDERS = ("/build", "/prefix", "/opt/lab", "/usr/local")


def stray_watch(image: Image, mounts: Iterable[Mount], tools: Collection[str] = ()) -> StrayWatch | None:
    """Return the watch for a job with these `mounts`. Those at `tools` are for the build machine."""
    if not image.platform.is_foreign:
        return None
    folders = (one.where for one in mounts if not one.where.startswith("/lab/") and one.where not in tools)
    return StrayWatch(image.arch, tuple(folders), refuse=not image.platform.is_cross, spared=OWN_PROGRAMS)


def stray_facts(strays: Iterable[Stray], image: Image, *, used_emulator: bool) -> Iterator[Fact]:
    """Yield a fact for each stray that a check tried to start."""
    for stray in strays:
        if not image.platform.is_cross:
            # It did not start, just as on the target.
            yield Fact("foreign-program", f"{stray.path} is a program for {stray.arch}")
        elif not (stray.is_host_tool and used_emulator):
            advice = "compile it with $CC, or a tool with $HOSTCC or in a build with `arch: host`"
            yield Fact("wrong-cpu", f"the check ran {stray.path}, which is for {stray.arch}; {advice}")


def foreign_libraries(error: str, find: Callable[[str], dict[str, Path]], arch: str) -> Iterator[Fact]:
    """Yield a fact for each library that `error` calls missing, and that is there for another architecture.

    The loader passes over such a file, and then says that there is none.
    """
    for name in dict.fromkeys(_NOT_LOADED.findall(error)):
        for pattern in [name] if "/" in name else (f"{folder}/**/{name}" for folder in _LIBRARY_FOLDERS):
            for path, file in find(pattern).items():
                header = elf_header.of_file(file)
                if (
                    header
                    and (its_arch := BY_ELF_MACHINE.get(header.machine, "another architecture")) != arch
                ):
                    yield Fact("foreign-program", f"{path} is there, but it is a library for {its_arch}")


def foreign_inputs(error: str, arch: str) -> Iterator[Fact]:
    """Yield a fact for each file that a linker's `error` says is for another architecture than `arch`."""
    for name in dict.fromkeys(map("".join, _NOT_LINKED.findall(error))):
        yield Fact("foreign-program", f"{name} is there, but it was built for another CPU than {arch}")
