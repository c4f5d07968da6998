"""An image's compilers, and which of them each name means once `compiler:` has chosen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lab.images import conda
from lab.images.compilers import DRIVERS, Compiler
from lab.images.image import Image
from lab.targets.architectures import ARCHITECTURES

HOST_TOOL = b"lab-host-program"
"""The build id of a program that a cross build made for the build machine on purpose."""

_ROLES = {
    **dict.fromkeys(("gcc", "cc", "clang"), "CC"),
    **dict.fromkeys(("g++", "c++", "clang++"), "CXX"),
    **dict.fromkeys(("gfortran", "f77", "f95"), "FC"),
}
_NAME = re.compile(
    rf"(?P<lead>(?:\w+-){{2,3}})?(?P<tool>{'|'.join(map(re.escape, _ROLES))})(?P<version>-\d+)?"
)


@dataclass(frozen=True, kw_only=True)
class Driver:
    """One compiler's program for one language, and what it must be told to serve the target."""

    name: str
    path: str
    """Where the image offers it. A driver takes its language from this name."""
    real: str
    """The file that `path` is or links to."""
    for_target: bool
    own_driver: str = ""
    """The same compiler's driver that runs on the target."""
    options: tuple[str, ...] = ()
    link_options: tuple[str, ...] = ()

    @property
    def family(self) -> str:
        return "clang" if "clang" in self.real.rpartition("/")[2] else "gcc"


def names(image: Image) -> dict[str, str]:
    """Return the values of $CC, $CXX and $FC."""
    lead = f"{ARCHITECTURES[image.arch].triplet}-" if image.platform.is_cross else ""
    found = {role: lead + tool for role, tool in Compiler("gcc").drivers.items()}
    if chosen := image.compiler:
        lead = lead if chosen.family == "gcc" else ""
        found |= {role: lead + tool + chosen.suffix for role, tool in chosen.drivers.items()}
    return found


def installed(image: Image, folders: Sequence[str]) -> dict[str, Driver]:
    """Return the compilers in `folders`, which are the image's PATH, by name."""
    found = {driver.name: driver for folder in reversed(folders) for driver in _in_folder(image, folder)}
    if image.compiler and not image.has_compiler(image.compiler):
        found |= {driver.name: driver for driver in _from_conda(image, image.compiler)}
    if image.links_conda:
        prefix = f"{conda.FOLDER}/target"
        for name, one in found.items():
            options = (*one.options, "-isystem", f"{prefix}/include")
            linking = (*one.link_options, f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib")
            found[name] = replace(one, options=options, link_options=linking) if one.for_target else one
    if image.second_compiler:
        other = replace(image, compiler=image.second_compiler, second_compiler=None)
        found |= {
            name: one for name, one in installed(other, folders).items() if name in names(other).values()
        }
    return found


def meanings(image: Image, drivers: dict[str, Driver]) -> dict[str, Driver]:
    """Return what each name starts. A build that calls `gcc` or `cc` gets the chosen compiler too."""
    if not (chosen := image.compiler):
        return drivers
    by_role = {
        role: drivers[name]
        for role, name in names(image).items()
        if role in chosen.drivers and name in drivers
    }
    plain = [name for name, driver in drivers.items() if driver.for_target]
    plain += chosen.drivers.values() if chosen.family == "clang" else ()
    result = dict(drivers)
    for parts in filter(None, map(_NAME.fullmatch, plain)):
        is_other_clang = "clang" in parts["tool"] and chosen.family == "gcc"
        if not parts["version"] and not is_other_clang and (driver := by_role.get(_ROLES[parts["tool"]])):
            result[parts[0]] = driver
    return result


def _in_folder(image: Image, folder: str) -> Iterator[Driver]:
    triplet, cross = ARCHITECTURES[image.arch].triplet, image.platform.is_cross
    machine = f"{ARCHITECTURES[image.platform.root].triplet}-"
    for parts in filter(None, map(_NAME.fullmatch, sorted(image.names_in(folder)))):
        name, lead = parts[0], parts["lead"]
        if not (real := image.real(path := f"{folder}/{name}")) or real.endswith("/ccache"):
            continue
        # One Clang compiles for every architecture, and unless told it picks the build machine's.
        told = (
            cross and not lead and "clang" in name and (not parts["version"] or name in names(image).values())
        )
        for_target = lead.startswith(triplet.partition("-")[0]) if lead else told or not cross
        own = real
        if cross or (image.platform.has_foreign_twins and real.startswith(conda.FOLDER)):
            version = re.search(r"^/usr/(?:bin/.*|lib/llvm)-(\d+)", real)
            compiler = version and Compiler("clang" if "clang" in real else "gcc", version[1])
            own = DRIVERS + compiler.debian_driver(image.arch) if compiler else ""
        options = (f"--target={triplet}",) if told else ()
        # Only $HOSTCC and its kin name the build machine, so what they link is meant for it.
        linking = (f"-Wl,--build-id=0x{HOST_TOOL.hex()}",) if cross and lead == machine else ()
        yield Driver(
            name=name,
            path=path,
            real=real,
            for_target=for_target,
            own_driver=own,
            options=options,
            link_options=linking,
        )


def _from_conda(image: Image, compiler: Compiler) -> Iterator[Driver]:
    """Yield conda-forge's compilers, set to use the image's C library and packages in place of their own."""
    prefix, triplet = f"{conda.FOLDER}/{compiler}", ARCHITECTURES[image.arch].triplet
    programs, libraries = image.names_in(f"{prefix}/bin"), f"/usr/lib/{triplet}"
    for role, tool in compiler.drivers.items():
        if compiler.family == "clang":
            program, linking = tool if tool in programs else None, tuple[str, ...]()
            options: tuple[str, ...] = (f"--target={triplet}", "--sysroot=/", "--gcc-toolchain=/usr")
            options += ("--no-default-config",) if int(compiler.version or 16) >= 16 else ()
        else:
            program = max((name for name in programs if name.endswith(f"-linux-gnu-{tool}")), default=None)
            options = ("--sysroot=/", "-idirafter", f"/usr/include/{triplet}", f"-B{libraries}")
            own = f"{prefix}/{(program or '').removesuffix(f'-{tool}')}/lib"
            linking = (f"-Wl,-rpath-link,{libraries}", f"-Wl,-rpath,{own}")
        if program:
            path = f"{prefix}/bin/{program}"
            runs_there = image.platform.tools == image.arch
            yield Driver(
                name=names(image)[role],
                path=path,
                real=path,
                for_target=True,
                own_driver=path if runs_there else "",
                options=options,
                link_options=linking,
            )
