"""The layers that go on top of an image's base: cross compilers, packages and wheels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lab.errors import LabError, UsageError
from lab.images.image import Image, ImageRequest
from lab.images.installer import script, tail
from lab.targets.architectures import ARCHITECTURES

_NO_SUCH_PACKAGE = re.compile(
    r"E: (?:Unable to locate package .*|Package .* has no installation candidate)"
    r"|No match for argument: .*|No package matches .*"
)
_NO_WHEEL = re.compile(r"^ERROR: No matching distribution found for (.*)", re.MULTILINE)
# pip says the same when it could not ask.
_NO_INDEX = re.compile(r"Retrying \(Retry\(total=0|Could not fetch URL")
_RPM_TOOLS = ("dnf", "microdnf", "yum")


@dataclass(frozen=True)
class Layer:
    """The script that makes one layer, with its environment and input files."""

    label: str
    script: str
    env: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    written_by_user: bool = True

    def error(self, log: str) -> LabError | UsageError:
        if self.written_by_user and (missing := _NO_SUCH_PACKAGE.findall(log)):
            reasons = "; ".join(line.removeprefix("E: ") for line in missing)
            return UsageError(f"can't {self.label}: {reasons}", hint="Correct the name under `packages`.")
        if (wheel := _NO_WHEEL.search(log)) and not _NO_INDEX.search(log):
            python = re.search(r"^Python (\d+\.\d+)", log, re.MULTILINE)
            wanted = f"{self.env['LAB_ARCH']} and Python {python[1] if python else 3}"
            newest = re.search(r"\(from versions: (?:.*, )?(\d[^,)]*)\)", log)
            return LabError(
                f"`{wheel[1]}` has no wheel for {wanted}",
                hint=(f"The newest version that has one is {newest[1]}. " if newest else "Check its name. ")
                + "Another `image` has another Python.",
            )
        return LabError(f"can't {self.label}:\n{tail(log)}")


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
    if base.arch != base.own_arch and (foreign := [name for name in packages if ":target" in name]):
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
        env["DEBIAN_ARCH"], then = ARCHITECTURES[base.own_arch].debian, "cross-libraries.sh"
    return Layer(label, script("apt.sh", then), layer.env | env, written_by_user=False)


def _needs_target_packages(request: ImageRequest) -> bool:
    asked = any(":target" in name for name in (*request.packages, *request.pip))
    return asked or request.python or request.sanitizers or request.arch in ("x86_64", "aarch64")


def layers(request: ImageRequest, base: Image) -> Iterator[Layer]:
    definition, foreign = request.definition, request.arch != base.own_arch
    own = (*definition.packages, *(() if request.emulated else definition.tools))
    if definition.base and own:
        yield _packages(f"install the packages of {definition.name}", own, base)
    if foreign and definition.cross:
        yield _compilers(request, base)
    if request.clang and definition.suite and base.has("/usr/bin/clang") and _needs_target_packages(request):
        label = f"install Clang's libraries for {request.arch}"
        env = {"DEBIAN_ARCH": ARCHITECTURES[request.arch].debian}
        yield Layer(label, script("clang-runtime.sh"), env, written_by_user=False)
    if request.packages:
        label = f"install {', '.join(request.packages)} for {request.arch}"
        yield _packages(label, tuple(sorted(request.packages)), base)
    if request.pip:
        files = {"host.txt": "", "target.txt": "", "foreign-pip.py": script("foreign-pip.py")}
        for requirement in sorted(request.pip):
            name = "target.txt" if requirement.endswith(":target") else "host.txt"
            files[name] += requirement.removesuffix(":target") + "\n"
        env = {"LAB_ARCH": request.arch, "FOREIGN": "1" if foreign else ""}
        yield Layer(f"pip install {', '.join(request.pip)} for {request.arch}", script("pip.sh"), env, files)
