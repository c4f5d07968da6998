"""The variables and toolchain files that steps and checks get."""

import re
import shlex
from collections.abc import Mapping

from lab.images import conda
from lab.images.image import Image
from lab.sources.archive import EPOCH
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu
from lab.targets.model import Target
from lab.toolchains import time_limits, wrappers
from lab.toolchains.bazel import BAZELRC, bazel_files
from lab.toolchains.languages import LANGUAGES
from lab.toolchains.templates import filled

_COMPRESSORS = ("gzip", "xz", "unxz", "lzma", "unlzma", "bzip2", "bunzip2")


def prefix_variable(build: str) -> str:
    return "PREFIX_" + re.sub(r"\W", "_", build, flags=re.ASCII)


def variables(image: Image, builds: dict[str, bool], target: Target | None, seed: int) -> dict[str, str]:
    """Return the variables that the lab sets, before any axis or `env`.

    `builds` are those whose prefixes can be seen, in order, each with whether it is for the target.
    """
    triplet = ARCHITECTURES[image.arch].triplet
    libraries = [f"/prefix/{name}" for name in reversed(builds) if builds[name]]
    programs = [f"/prefix/{name}/bin" for name in reversed(builds)]
    env = {
        **image.env,
        "PATH": ":".join(["/lab/bin", *programs, wrappers.FOLDER, *image.path]),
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
        "CMAKE_TOOLCHAIN_FILE": "/lab/toolchain.cmake",
        "MESON_CROSS_FILE": "/lab/cross.ini",
        "LAB_BAZELRC": BAZELRC,
        # Or `__DATE__` alone would make the two sides' programs differ.
        "SOURCE_DATE_EPOCH": str(EPOCH),
        **{prefix_variable(name): f"/prefix/{name}" for name in reversed(builds)},
    }
    for language in LANGUAGES:
        env |= language.variables(image, target)
    if image.platform.is_cross:
        env["PKG_CONFIG_LIBDIR"] = f"/usr/lib/{triplet}/pkgconfig:/usr/share/pkgconfig"
        env["host_alias"] = triplet  # What `./configure --host` sets.
    if libraries:
        folders = [f"{prefix}/{lib}" for prefix in libraries for lib in ("lib", "lib64", f"lib/{triplet}")]
        env["CMAKE_PREFIX_PATH"] = ":".join(libraries)
        env["LD_LIBRARY_PATH"] = ":".join(folders)
        env["PKG_CONFIG_PATH"] = ":".join(f"{folder}/pkgconfig" for folder in folders)
        for name in {"CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"} & image.env.keys():
            env[name] += f":{image.env[name]}"
    if image.links_conda:
        for name, folder in (("CMAKE_PREFIX_PATH", ""), ("PKG_CONFIG_PATH", "/lib/pkgconfig")):
            env[name] = ":".join(filter(None, [env.get(name), f"{conda.FOLDER}/target{folder}"]))
    return env | ({"LAB_TARGET": target.name} if target else {})


def toolchain_files(
    image: Image, env: Mapping[str, str], cpu: Cpu | None = None, *, for_check: bool = False
) -> dict[str, str]:
    """Return the CMake, Meson and Bazel files and the wrappers for a job whose variables are `env`.

    `cpu` is what `-march=native` means.
    """
    arch = ARCHITECTURES[image.arch]
    facts = {"ARCH": image.arch, "TRIPLET": arch.triplet, "FAMILY": arch.meson_family, "ENDIAN": arch.endian}
    facts |= {name: _meson_list(env.get(name, "")) for name in ("CC", "CXX", "FC", "AR", "STRIP")}
    files = {"/lab/toolchain.cmake": "", "/lab/cross.ini": filled("cross.ini", facts)}
    for language in LANGUAGES:
        files |= language.files(image, env, cpu.target if cpu and cpu.emulated else None)
    for name in _COMPRESSORS:
        if program := next(filter(image.has, (f"{folder}/{name}" for folder in image.path)), None):
            files[f"{wrappers.FOLDER}/{name}"] = filled("compressor.sh", {"NAME": name, "PROGRAM": program})
    bazel = conda.version_of("bazel", image.packages)
    files |= bazel_files(
        arch=image.arch, own_arch=image.platform.root, image_digest=image.digest, env=env, installed=bazel
    )
    if image.platform.is_foreign or (cpu and cpu.emulated):
        files |= time_limits.cmake_modules(image)
    if bazel:
        files["/lab/bin/bazel"] = filled("conda-bazel.sh", {"PREFIX": f"{conda.FOLDER}/host"})
    if image.platform.is_cross:
        files["/lab/toolchain.cmake"] = filled("toolchain.cmake", facts)
        if for_check:
            files |= dict.fromkeys(("/lab/bin/uname", "/lab/bin/arch"), filled("uname.sh", facts))
    return files


def _meson_list(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    quoted = (word.replace("\\", "\\\\").replace("'", "\\'") for word in words or ["false"])
    return "[" + ", ".join(f"'{word}'" for word in quoted) + "]"
