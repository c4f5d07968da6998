"""The layers that go on top of an image's base: compilers, packages, conda's environments and wheels."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab.config import mirrors
from lab.errors import UsageError
from lab.images import conda, host_tools
from lab.images.compilers import DRIVERS, Compiler
from lab.images.environments import NamedEnvironment
from lab.images.image import CONDA_PYTHON, Image, ImageRequest
from lab.images.installer import script
from lab.images.layer import Layer
from lab.system.digests import digest, file_digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.platform import Platform

_RPM_TOOLS = ("dnf", "microdnf", "yum")

Stage = Callable[[ImageRequest, Image], Layer | None]
"""Returns the next layer for the image so far, if it needs one."""


def _apt(label: str, packages: tuple[str, ...], base: Image, python: str) -> Layer:
    arch = ARCHITECTURES[base.arch]
    names = (
        re.sub(r":target(?==|$)", f":{arch.debian}", name).replace("$TRIPLET", arch.triplet.replace("_", "-"))
        for name in packages
    )
    # `name=1.0:target` is how pip's form reads, and apt wants the architecture first.
    wanted = " ".join(re.sub(r"(=[^ ]*)(:[a-z0-9]+)$", r"\2\1", name) for name in names)
    env = {"PACKAGES": wanted, "DEBIAN_ARCH": arch.debian, "WITH_PYTHON": python}
    return Layer(label, script("apt.sh"), env, written_by_user=not python)


def _dnf(label: str, packages: tuple[str, ...], base: Image) -> Layer:
    if base.platform.is_cross and (foreign := [name for name in packages if ":target" in name]):
        raise UsageError(
            f"can't install {foreign[0]}: {base.name} holds one architecture's packages only",
            hint="Set `build_mode: emulated`.",
        )
    names = (
        name.replace(":target", "").replace("$TRIPLET", ARCHITECTURES[base.arch].triplet) for name in packages
    )
    # A version is written as for apt: `name=1.0`, or `name:arch=1.0`.
    wanted = (re.sub(r":(\w+)=(.*)", r"=\2.\1", name).replace("=", "-") for name in names)
    return Layer(label, script("dnf.sh"), {"PACKAGES": " ".join(wanted)})


def _packages(label: str, packages: tuple[str, ...], base: Image, python: str = "") -> Layer:
    if any(base.has(f"/usr/bin/{tool}") for tool in _RPM_TOOLS) and not base.has("/var/lib/dpkg/status"):
        return _dnf(label, packages, base)
    if base.has("/usr/bin/apt-get"):
        return _apt(label, packages, base, python)
    raise UsageError(
        f"can't {label}: {base.name} has neither apt nor dnf", hint="Install them in a Dockerfile instead."
    )


def _compilers(request: ImageRequest, base: Image) -> Layer:
    """Return the cross compilers' layer. Mirrors often lack rarer architectures, which it can do without."""
    label, names = f"install the compilers for {request.arch}", request.definition.cross
    if not request.definition.suite:
        return _packages(label, names, base, "1")
    env = {"TRIPLET": ARCHITECTURES[base.arch].triplet}
    if _needs_target_packages(request):
        layer, then = _apt(label, names, base, "1"), "sanitizers.sh"
    else:
        layer = _apt(label, tuple(name for name in names if ":target" not in name), base, "")
        env["DEBIAN_ARCH"], then = ARCHITECTURES[base.platform.root].debian, "cross-libraries.sh"
    return Layer(label, script("apt.sh", then), layer.env | env, written_by_user=False)


def _needs_target_packages(request: ImageRequest) -> bool:
    asked = any(":target" in name for name in (*request.packages, *request.pip))
    return asked or request.python or request.sanitizers or request.arch in ("x86_64", "aarch64")


def stages() -> tuple[Stage, ...]:
    """Return the stages in order. What many scenarios share comes first."""
    chosen: tuple[Stage, ...] = (_debian_compiler, _conda_compiler, _chosen_clang_runtime)
    second: list[Stage] = [partial(_for_second_compiler, stage) for stage in chosen]
    return (
        *(_own_packages, _cross_compilers, _drivers_of_gcc, _clang, _clang_runtime, _asked_packages),
        *(_conda_programs, _conda_libraries, _wheels),
        *chosen,
        _drivers,
        *second,
    )


def _for_second_compiler(stage: Stage, request: ImageRequest, image: Image) -> Layer | None:
    return stage(replace(request, compiler=request.second_compiler), image)


def _own_packages(request: ImageRequest, image: Image) -> Layer | None:
    definition = request.definition
    own = (*definition.packages, *(() if request.platform.has_foreign_root else definition.first_tools))
    return (
        _packages(f"install the packages of {definition.name}", own, image)
        if definition.base and own
        else None
    )


def _cross_compilers(request: ImageRequest, image: Image) -> Layer | None:
    return _compilers(request, image) if image.platform.is_cross and request.definition.cross else None


def _clang(request: ImageRequest, image: Image) -> Layer | None:
    is_emulated = request.platform.has_foreign_root and not request.platform.has_foreign_twins
    wanted = request.clang and "clang" in request.definition.tools and not is_emulated
    return _packages(f"install Clang for {request.arch}", ("clang",), image) if wanted else None


def _clang_runtime(request: ImageRequest, image: Image, clang: str = "clang") -> Layer | None:
    has_it = request.definition.suite and image.has(f"/usr/bin/{clang}")
    if not (request.clang and has_it and _needs_target_packages(request)):
        return None
    label = f"install Clang's libraries for {request.arch}"
    env = {"DEBIAN_ARCH": ARCHITECTURES[request.arch].debian, "CLANG": clang}
    return Layer(label, script("clang-runtime.sh"), env, written_by_user=False)


def _chosen_clang_runtime(request: ImageRequest, image: Image) -> Layer | None:
    name = str(request.compiler)
    is_other = name.startswith("clang-") and image.real(f"/usr/bin/{name}") != image.real("/usr/bin/clang")
    return _clang_runtime(request, image, name) if is_other else None


def _asked_packages(request: ImageRequest, image: Image) -> Layer | None:
    label = f"install {', '.join(request.packages)} for {request.arch}"
    return _packages(label, tuple(sorted(request.packages)), image) if request.packages else None


def _wheels(request: ImageRequest, image: Image) -> Layer | None:
    if not request.pip:
        return None
    files = {"host.txt": "", "target.txt": "", "foreign-pip.py": script("foreign-pip.py")}
    for requirement in sorted(request.pip):
        name = "target.txt" if requirement.endswith(":target") else "host.txt"
        files[name] += requirement.removesuffix(":target") + "\n"
    env = {"LAB_ARCH": request.arch, "FOREIGN": "1" if image.platform.is_cross else ""}
    lead = f"{ARCHITECTURES[request.arch].triplet}-"
    compilers = {"CC": f"{lead}gcc", "CXX": f"{lead}g++", "FC": f"{lead}gfortran"}
    # Debian's modules are seen, after the wheels, only where some were asked for.
    env |= {"WITH_DEBIANS": "1"} if any(name.startswith("python3-") for name in request.packages) else {}
    name = "conda-pip.sh" if request.conda_python else "pip.sh"
    if request.conda_python:
        env |= {"PYTHON": CONDA_PYTHON, **(compilers if image.platform.is_cross else {})}
    elif image.platform.is_cross:
        env["TARGET_COMPILERS"] = " ".join(f"{variable}={value}" for variable, value in compilers.items())
    label = f"pip install {', '.join(request.pip)} for {request.arch}"
    return Layer(label, script(name), env, files, emulate=bool(request.conda_python or files["target.txt"]))


def conda_layer(request: ImageRequest, image: Image, environment: conda.Environment) -> Layer | None:
    if not environment.packages:
        return None
    libraries = (version for name, version in image.packages.items() if re.match("(libc6|glibc):", name))
    glibc = re.findall(r"\d+\.\d+|$", next(libraries, "2.17"))[0]
    files = {"environment.json": environment.description(dict(request.conda_pins), glibc)}
    return Layer(
        f"install {', '.join(environment.packages)} for {environment.arch} from conda-forge",
        'SSL_CERT_FILE="$PIP_CERT" python3 /lab/site/install.py',
        {"CHANNEL": mirrors.conda_channel(), "HYBRID": "1" * image.platform.is_hybrid},
        files | {"install.py": script("conda-install.py")},
        arrange=partial(
            environment.arrange, host_loader=environment.arch not in (image.arch, image.platform.root)
        ),
        needs=(conda.INSTALLER,),
        stands_alone=True,
    )


def environment_layers(request: ImageRequest, image: Image) -> Iterator[Layer]:
    machine = image.platform.build
    for environment in request.environments:
        layers = (
            conda_layer(request, image, environment.conda_part(machine)),
            _from_pypi(environment, machine),
        )
        yield from filter(None, layers)


def _from_pypi(environment: NamedEnvironment, machine: str) -> Layer | None:
    if not (environment.wheels or environment.sdists or environment.pip):
        return None
    from lab.sources.pypi import wheel_platforms  # It is slow to load.

    wanted = environment.model_dump(include={"python", "wheels", "sdists", "pip", "arch"})
    wanted |= {"folder": environment.folder, "platforms": wheel_platforms(environment.arch)}
    return Layer(
        f"install {environment.name} for {environment.arch} from PyPI",
        "/usr/bin/python3 /lab/site/wheels.py",
        {"LAB_ARCH": environment.arch},
        {name: script(name) for name in ("wheels.py", "foreign-pip.py")}
        | {"wanted.json": json.dumps(wanted)},
        emulate=bool(environment.sdists) and environment.arch != machine,
        arrange=environment.arrange,
        python=environment.python,
        stands_alone=True,
    )


def _conda_programs(request: ImageRequest, image: Image) -> Layer | None:
    names = tuple(name for name in request.conda if not name.endswith(":target"))
    return conda_layer(request, image, conda.Environment("host", image.platform.tools, names))


def _conda_libraries(request: ImageRequest, image: Image) -> Layer | None:
    names = [name.removesuffix(":target") for name in request.conda if name.endswith(":target")]
    names += [f"python={request.conda_python}", "pip"] if request.conda_python else []
    return conda_layer(request, image, conda.Environment("target", image.arch, tuple(names)))


def _debian_compiler(request: ImageRequest, image: Image) -> Layer | None:
    compiler = request.compiler
    if not compiler or not image.has("/usr/bin/apt-get") or image.has_compiler(compiler):
        return None
    layer = _apt(
        f"install {compiler} for {image.arch}",
        compiler.debian_packages(cross=image.platform.is_cross),
        image,
        "",
    )
    env = layer.env | {"DEBIAN_ARCH": ARCHITECTURES[image.platform.root].debian}
    return Layer(layer.label, script("compiler.sh", "apt.sh"), env, written_by_user=False)


def _conda_compiler(request: ImageRequest, image: Image) -> Layer | None:
    compiler = request.compiler
    if not compiler or image.has_compiler(compiler):
        return None
    first, *others = compiler.conda_packages(image.arch)
    environment = conda.Environment(str(compiler), image.platform.tools, (first,), tuple(others))
    return conda_layer(request, image, environment)


def _drivers_of_gcc(request: ImageRequest, image: Image) -> Layer | None:
    return _drivers(request, image, with_clang=False)


def _drivers(request: ImageRequest, image: Image, *, with_clang: bool = True) -> Layer | None:
    """Return the layer of the target's own drivers, which say what `-march=native` is in a cross build."""
    if not image.platform.is_cross or not request.definition.suite:
        return None
    arch = ARCHITECTURES[image.arch]
    pattern = rf"(?:{arch.triplet}-(?=gcc){'|(?=clang)' * (with_clang and request.clang)})(\w+-\d+)"
    found = (re.fullmatch(pattern, name) for name in sorted(image.names_in("/usr/bin")))
    compilers = (Compiler.named(one[1]) for one in found if one)
    if not (
        names := [str(one) for one in compilers if not image.has(DRIVERS + one.debian_driver(image.arch))]
    ):
        return None
    env = {"COMPILERS": " ".join(names), "TRIPLET": arch.triplet, "DEBIAN_ARCH": arch.debian}
    env["OPTIONAL"] = "" if _needs_target_packages(request) else "1"
    label = f"fetch the compiler drivers of {image.arch}"
    return Layer(label, script("download.sh", "drivers.sh"), env, written_by_user=False)


def host_tools_layer(
    releases: Mapping[str, str], platform: Platform, twins: host_tools.Twins, present: Iterable[str]
) -> Layer:
    """Return the layer of the machine's packages of `releases`, with the libraries that are not `present`."""

    def arrange(unpacked: Path, root: Path) -> dict[str, str]:
        return host_tools.HostTools(root, platform, twins).arrange(unpacked, releases)

    env = {
        "PACKAGES": " ".join(sorted(releases)),
        "RELEASES": " ".join(release for _, release in sorted(releases.items())),
        "HAVE": " ".join(sorted(set(present) - set(releases))),
        "MACHINE": platform.target if platform.is_foreign else "",
        "DEBIAN_ARCH": ARCHITECTURES[platform.build].debian,
        "LAYOUT": digest(file_digest(Path(host_tools.__file__)), repr(twins)),
    }
    return Layer(
        f"fetch this machine's own build tools for the image of {platform.target}",
        script("download.sh", "host-tools.sh"),
        env,
        {name: script(name) for name in ("preload.c", "native-ld.sh")},
        written_by_user=False,
        arrange=arrange,
    )
