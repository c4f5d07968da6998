"""What a build made: its programs and libraries, their size, and the CPUs that they are for."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from lab.config.fields import Strict
from lab.sources.archive import EPOCH
from lab.system import elf_header
from lab.system.digests import digest, file_digest
from lab.system.files import walk
from lab.targets.architectures import BY_ELF_MACHINE
from lab.toolchains.commands import PROBE_OUTPUTS
from lab.toolchains.drivers import HOST_TOOL
from lab.toolchains.sanitizers import checks_leaks
from lab.toolchains.wrappers import Compile

# The files of sources are dated from EPOCH on, a second apart.
_AFTER_SOURCES = EPOCH + 10 * 365 * 86400
_PT_LOAD, _SHF_ALLOC, _SHT_NOBITS = 1, 2, 8
_ARCHIVE = b"!<arch>\n"


class Products(Strict):
    """A summary of the programs and libraries that a build made."""

    size: int | None = None
    contents: str | None = None
    """A digest of the programs and libraries, or None if it made none."""
    programs: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The names of the ELF programs and shared libraries, by architecture, but for $HOSTCC's."""
    compiled: bool = False
    """It made machine code, and did not only copy some from its sources."""
    architectures: tuple[str, ...] = ()
    """Those of all its machine code, objects and static libraries too."""
    checks_leaks: bool = False
    warnings: tuple[str, ...] = ()
    native: bool = False
    """Something was compiled with `-march=native` or `-mcpu=native`."""
    compiles: tuple[Compile, ...] = ()


def survey(
    folder: Path, warnings: tuple[str, ...], *, native: bool = False, compiles: tuple[Compile, ...] = ()
) -> Products:
    """Return what a build made in the `build`, `src` and `prefix` of `folder`."""
    found = {part: list(_binaries(folder / part)) for part in ("build", "src", "prefix")}
    everything = [binary for part in found.values() for binary in part]
    programs: dict[str, tuple[str, ...]] = {}
    for arch in {arch for _, arch in everything if arch}:
        paths = (path for path, its_arch in everything if its_arch == arch and not _is_host_tool(path))
        programs[arch] = tuple(sorted({path.name for path in paths}))
    objects = [one for part in found for one in _objects(folder / part)]
    contents = [(str(path.relative_to(folder)), file_digest(path)) for path, _ in everything]
    return Products(
        # What is installed is also in the build's folder, and must not count twice.
        size=sum(_loaded_size(path) for path, _ in found["prefix"] or everything) if everything else None,
        contents=digest(contents) if contents else None,
        programs=programs,
        compiled=any(path.stat().st_mtime > _AFTER_SOURCES for path, _ in (*everything, *objects)),
        architectures=tuple(sorted({*programs, *(arch for _, arch in objects)})),
        checks_leaks=checks_leaks(path for path, arch in everything if arch),
        warnings=warnings,
        native=native,
        compiles=compiles,
    )


def has_machine_code(folder: Path) -> bool:
    """Return whether a build has compiled more than the probes of its configuration."""
    parts = [folder / part for part in ("build", "src", "prefix")]
    found = (path for part in parts for path, _ in chain(_objects(part), _binaries(part)))
    return any(path.stat().st_mtime > _AFTER_SOURCES for path in found)


def _binaries(folder: Path) -> Iterator[tuple[Path, str | None]]:
    """Yield each program and library with its architecture, which is None for a static library."""
    for entry in walk(folder):
        if not entry.is_file(follow_symlinks=False) or any(part in entry.path for part in PROBE_OUTPUTS):
            continue
        if not (entry.stat().st_mode & 0o100 or entry.name.endswith(".a") or ".so" in entry.name):
            continue
        with open(entry.path, "rb") as file:
            head = file.read(elf_header.SIZE)
        if head.startswith(_ARCHIVE):
            yield Path(entry.path), None
        elif (header := elf_header.parse(head)) and header.type in (elf_header.EXECUTABLE, elf_header.SHARED):
            yield Path(entry.path), BY_ELF_MACHINE.get(header.machine)


def _loaded_size(path: Path) -> int:
    """Return the bytes of a file's segments. The file itself grows by 64 KiB of padding at a time."""
    with path.open("rb") as file:
        header = elf_header.parse(head := file.read(4096))
        if head.startswith(_ARCHIVE):
            with (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
                suppress(ValueError, struct.error),
            ):
                return sum(_allocated_size(data, start) for start in _members(data))
    if header and header.is_64_bit:
        order = ">" if header.order == "big" else "<"
        with suppress(struct.error):
            start, size, count = struct.unpack_from(f"{order}Q14xHH", head, 32)
            segments = [struct.unpack_from(f"{order}I28xQ", head, start + n * size) for n in range(count)]
            return sum(length for kind, length in segments if kind == _PT_LOAD)
    return path.stat().st_size


def _members(archive: mmap.mmap) -> Iterator[int]:
    """Yield where each member of a static library starts."""
    at = len(_ARCHIVE)
    while at < len(archive):
        yield at + 60
        size = abs(int(archive[at + 48 : at + 58]))
        at += 60 + size + size % 2


def _allocated_size(data: mmap.mmap, start: int) -> int:
    """Return the bytes of an object's code and data. Its debug information changes with any edit."""
    header = elf_header.parse(data[start : start + elf_header.SIZE])
    if not (header and header.is_64_bit):
        return 0
    order = ">" if header.order == "big" else "<"
    first, size, count = struct.unpack_from(f"{order}Q10xHH", data, start + 40)
    sections = (struct.unpack_from(f"{order}4xIQ16xQ", data, start + first + n * size) for n in range(count))
    return sum(length for kind, flags, length in sections if flags & _SHF_ALLOC and kind != _SHT_NOBITS)


def _is_host_tool(path: Path) -> bool:
    with path.open("rb") as file:
        return HOST_TOOL in file.read(4096)


def _objects(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield each object file with its architecture, and each static library with its first member's."""
    for entry in walk(folder):
        if (
            entry.name.endswith((".o", ".a"))
            and entry.is_file(follow_symlinks=False)
            and entry.stat().st_size
        ):
            with open(entry.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                at = data.find(elf_header.MAGIC)
                header = elf_header.parse(data[at : at + elf_header.SIZE])
                if header and header.machine in BY_ELF_MACHINE:
                    yield Path(entry.path), BY_ELF_MACHINE[header.machine]
