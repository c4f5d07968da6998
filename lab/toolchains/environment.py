"""The variables and toolchain files that steps and checks get."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from lab.images.image import Image
from lab.sources.archive import EPOCH
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target
from lab.toolchains.bazel import BAZELRC, bazel_files

_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_CCACHE = ("/usr/lib/ccache", "/usr/lib64/ccache")
_COMPILERS = {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
_BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump")
_PYTHON = "/opt/lab/python/bin/python3"


@cache
def template(name: str) -> str:
    return (Path(__file__).with_name("files") / name).read_text()


def prefix_variable(build: str) -> str:
    return "PREFIX_" + re.sub(r"\W", "_", build, flags=re.ASCII)


def variables(image: Image, builds: dict[str, bool], target: Target | None, seed: int) -> dict[str, str]:
    """What the lab sets, before any axis or `env`.

    `builds` are those whose prefixes can be seen, in order, each with whether it is for the target.
    """
    triplet = ARCHITECTURES[image.arch].triplet
    cross = image.arch != image.own_arch
    lead = f"{triplet}-" if cross else ""
    # By its full name, so that a build that calls `gcc` in place of $CC can be told from one that means to.
    host = f"{ARCHITECTURES[image.own_arch].triplet}-"
    host = host if cross and image.has(f"/usr/bin/{host}gcc") else ""
    libraries = [f"/prefix/{name}" for name in reversed(builds) if builds[name]]
    programs = [f"/prefix/{name}/bin" for name in reversed(builds)]
    path = image.env["PATH"].split(":") if "PATH" in image.env else _PATH
    env = {
        **image.env,
        "PATH": ":".join(["/lab/bin", *programs, *_CCACHE, *path]),
        "HOME": "/home/lab",
        "USER": "lab",
        "LOGNAME": "lab",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "SRC": "/src",
        "BUILD": "/build",
        "OUT": "/out",
        "JOBS": "1",
        "LAB_ARCH": image.arch,
        "LAB_TRIPLET": triplet,
        "LAB_SEED": str(seed),
        **{name: lead + compiler for name, compiler in _COMPILERS.items()},
        **{tool.upper(): lead + tool for tool in _BINUTILS},
        **dict.fromkeys(("HOSTCC", "CC_FOR_BUILD"), f"{host}gcc"),
        **dict.fromkeys(("HOSTCXX", "CXX_FOR_BUILD"), f"{host}g++"),
        "CMAKE_TOOLCHAIN_FILE": "/lab/toolchain.cmake",
        "MESON_CROSS_FILE": "/lab/cross.ini",
        "LAB_BAZELRC": BAZELRC,
        "PYTHON": _PYTHON if image.has(_PYTHON) or image.arch != image.own_arch else "python3",
        # Or `__DATE__` alone would make the two sides' programs differ.
        "SOURCE_DATE_EPOCH": str(EPOCH),
        "CCACHE_DISABLE": "1",
        **{prefix_variable(name): f"/prefix/{name}" for name in reversed(builds)},
    }
    if cross:
        env["PKG_CONFIG_LIBDIR"] = f"/usr/lib/{triplet}/pkgconfig:/usr/share/pkgconfig"
        env["host_alias"] = triplet  # What `./configure --host` sets.
    if libraries:
        folders = [f"{prefix}/{lib}" for prefix in libraries for lib in ("lib", "lib64", f"lib/{triplet}")]
        env["CMAKE_PREFIX_PATH"] = ":".join(libraries)
        env["LD_LIBRARY_PATH"] = ":".join(folders)
        env["PKG_CONFIG_PATH"] = ":".join(f"{folder}/pkgconfig" for folder in folders)
        for name in {"CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"} & image.env.keys():
            env[name] += f":{image.env[name]}"
    if target:
        env |= {"LAB_TARGET": target.name, "LAB_MARCH": target.march}
    return env


def toolchain_files(image: Image, env: Mapping[str, str], *, for_check: bool = False) -> dict[str, str]:
    """Return the CMake, Meson and Bazel files and the wrappers for a job whose variables are `env`."""
    arch = ARCHITECTURES[image.arch]
    facts = {"ARCH": image.arch, "TRIPLET": arch.triplet, "FAMILY": arch.meson_family, "ENDIAN": arch.endian}
    facts |= {name: _meson_list(env.get(name, "")) for name in (*_COMPILERS, "AR", "STRIP")}

    def filled(name: str) -> str:
        return re.sub(r"@([A-Z]+)@", lambda match: facts[match[1]], template(name))

    files = {"/lab/toolchain.cmake": "", "/lab/cross.ini": filled("cross.ini")}
    files |= bazel_files(arch=image.arch, own_arch=image.own_arch, image_digest=image.digest, env=env)
    if image.arch != image.own_arch:
        files["/lab/toolchain.cmake"] = filled("toolchain.cmake")
        files |= {
            f"/lab/bin/{name}": filled("clang.sh")
            for name in ("clang", "clang++")
            if image.has(f"/usr/bin/{name}")
        }
        if for_check:
            files |= dict.fromkeys(("/lab/bin/uname", "/lab/bin/arch"), filled("uname.sh"))
    return files


def _meson_list(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    quoted = (word.replace("\\", "\\\\").replace("'", "\\'") for word in words or ["false"])
    return "[" + ", ".join(f"'{word}'" for word in quoted) + "]"
