"""The variables and toolchain files that steps and checks get."""

import re
import shlex
from collections.abc import Mapping

from lab.images import conda
from lab.images.host_tools import HOST
from lab.images.image import CONDA_PYTHON, Image
from lab.sources.archive import EPOCH
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import Cpu
from lab.targets.model import Target
from lab.toolchains import drivers, time_limits, wrappers
from lab.toolchains.bazel import BAZELRC, bazel_files
from lab.toolchains.templates import filled

_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump")
_PYTHON = "/opt/lab/python/bin/python3"


def _path(image: Image) -> tuple[str, ...]:
    """Return the image's own folders of programs, in order."""
    own = tuple(image.env["PATH"].split(":")) if "PATH" in image.env else _PATH
    host, target = (
        (f"{conda.FOLDER}/{name}/bin",) if any(conda.is_its(one, name) for one in image.packages) else ()
        for name in ("host", "target")
    )
    return (*target, *host, *own) if image.conda_python else (*host, *own, *target)


def _python(image: Image) -> str:
    if image.conda_python:
        return CONDA_PYTHON
    return _PYTHON if image.has(_PYTHON) or image.arch != image.own_arch else "python3"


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
    env = {
        **image.env,
        "PATH": ":".join(["/lab/bin", *programs, wrappers.FOLDER, *_path(image)]),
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
        **drivers.names(image),
        **{tool.upper(): lead + tool for tool in _BINUTILS},
        **dict.fromkeys(("HOSTCC", "CC_FOR_BUILD"), f"{host}gcc"),
        **dict.fromkeys(("HOSTCXX", "CXX_FOR_BUILD"), f"{host}g++"),
        "CMAKE_TOOLCHAIN_FILE": "/lab/toolchain.cmake",
        "MESON_CROSS_FILE": "/lab/cross.ini",
        "LAB_BAZELRC": BAZELRC,
        "PYTHON": _python(image),
        "HOSTPYTHON": f"{HOST}/interpreters/python3" if image.hybrid else "/usr/bin/python3",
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
    if image.hybrid and image.is_foreign:
        # What bash and make were compiled for, unless they are told.
        system = triplet.replace("-", "-unknown-" if image.arch != "s390x" else "-ibm-", 1)
        env |= {"HOSTTYPE": triplet.partition("-")[0], "MACHTYPE": system, "MAKE_HOST": system}
    if image.links_conda:
        for name, folder in (("CMAKE_PREFIX_PATH", ""), ("PKG_CONFIG_PATH", "/lib/pkgconfig")):
            env[name] = ":".join(filter(None, [env.get(name), f"{conda.FOLDER}/target{folder}"]))
    chosen = {"COMPILER": image.compiler, "PYTHON_VERSION": image.conda_python}
    env |= {name: str(value) for name, value in chosen.items() if value}
    if target:
        env |= {"LAB_TARGET": target.name, "LAB_MARCH": target.march}
        if target.march and "sve" in target.features:
            env["LAB_SVE_FLAGS"] = f"-march={target.march}"
    return env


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
    files |= wrappers.files(image, _path(image), env, cpu.target.qemu if cpu and cpu.emulated else None)
    bazel = conda.version_of("bazel", image.packages)
    files |= bazel_files(
        arch=image.arch, own_arch=image.own_arch, image_digest=image.digest, env=env, installed=bazel
    )
    if image.is_foreign or (cpu and cpu.emulated):
        files |= time_limits.cmake_modules(image)
    if bazel:
        files["/lab/bin/bazel"] = filled("conda-bazel.sh", {"PREFIX": f"{conda.FOLDER}/host"})
    if image.arch != image.own_arch:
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
