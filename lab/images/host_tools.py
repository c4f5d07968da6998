"""The build machine's own programs, which a hybrid image runs in place of the target's.

The target's root stays whole. Each host tool lies at its twin's path under /lab/host, where `libexec/exec.c`
looks before it starts QEMU. Their loader and libraries are there too, under other names, so that a build
finds nothing of the machine's architecture, and a stray program for it fails as it would on the target.
"""

import os
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lab.system import elf_header
from lab.system.files import walk
from lab.targets.architectures import ARCHITECTURES
from lab.targets.platform import Platform

HOST = "/lab/host"
LABEL = "host"
"""What their packages' names start with, among an image's versions."""

_PT_INTERP = 3
_NATIVE_LD = Path(__file__).with_name("scripts") / "native-ld.sh"
# `ar` and `nm` read LTO objects with the plugins here, and pass over those of another architecture.
_PLUGINS = "/usr/lib/bfd-plugins"
# Most of these compute in `long double`, which is another type on each architecture.
_LEFT_TO_THE_TARGET = re.compile(r"od|printf|seq|numfmt|stdbuf|perl5.*")
_NAMES_ITS_ARCH = re.compile(r"dpkg(-(?!deb|split).*)?")
INSTALLERS = "bash dash coreutils sed grep findutils diffutils tar dpkg perl-base ^python3\\.[0-9]+-minimal$"
"""What installing packages keeps busy."""


@dataclass(frozen=True)
class Twins:
    """The tools that get a native twin, as regular expressions. `toolchains/languages` lists them."""

    packages: tuple[str, ...] = ()
    cross_packages: tuple[str, ...] = ()
    """Those whose twin is the cross tool, which has the target's triplet at the end of its name."""
    scripts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each interpreter, the scripts, modules and commands that its twin may run."""

    def has(self, package: str) -> bool:
        plain = re.sub(r"-(?:x86-64|\w+)-linux-gnu$", "", package)
        return _is_among(package, self.packages) or _is_among(plain, self.cross_packages)


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def wanted(packages: Mapping[str, str], platform: Platform, twins: Twins) -> dict[str, str]:
    """Return the package of each twin that `packages` need, with the upstream release that it must have."""
    target, machine = (
        ARCHITECTURES[arch].triplet.replace("_", "-") for arch in (platform.target, platform.build)
    )
    found = {}
    for package, version in packages.items():
        name, _, kind = package.partition(":")
        # The machine's own GCC is no twin of a cross compiler for the machine: it has other files.
        compiles_for_machine = platform.is_foreign and name.endswith(machine)
        if kind == ARCHITECTURES[platform.target].debian and twins.has(name) and not compiles_for_machine:
            is_cross = platform.is_foreign and _is_among(name, twins.cross_packages)
            found[f"{name}-{target}" if is_cross else name] = _release(version)
    return found


def among(packages: Mapping[str, str]) -> list[str]:
    """Return the names of the machine's packages among an image's."""
    return [name.partition(":")[2] for name in packages if name.startswith(f"{LABEL}:")]


def _release(version: str) -> str:
    """Return a version without Debian's revision, in which a cross compiler differs from its native twin."""
    return re.sub(r"(-[^-]*|\+b\d+)$", "", version)


def with_own_loader(program: bytes) -> bytes:
    """Return a dynamic program of the machine's, changed to start by the host tools' loader."""
    if not program.startswith(b"\x7fELF\2\1"):
        return program
    (table,), (size, count) = struct.unpack_from("<Q", program, 32), struct.unpack_from("<HH", program, 54)
    for number in range(count):
        kind, start, length = struct.unpack_from("<I4xQ16xQ", program, table + number * size)
        if kind == _PT_INTERP:
            return program[:start] + f"{HOST}/ld.so".encode().ljust(length, b"\0") + program[start + length :]
    return program


def marked(program: bytes) -> bytes:
    """Return `program` with the mark that keeps it from QEMU where the machine's architecture is emulated."""
    return program[:15] + b"\1" + program[16:]


@dataclass(frozen=True)
class HostTools:
    """Lays out the build machine's unpacked packages in `root`, which becomes a layer of a hybrid image."""

    root: Path
    platform: Platform
    twins: Twins

    def arrange(self, unpacked: Path, releases: Mapping[str, str]) -> dict[str, str]:
        """Move in what `host-tools.sh` left in `unpacked`, and return the packages' versions."""
        versions = dict(line.split() for line in (unpacked / "versions").read_text().splitlines())
        for name, version in versions.items():
            # Another release could behave otherwise, so the target's own program runs then.
            fits = releases.get(name, "") in ("", _release(version))
            for path, file in _files(unpacked / name):
                if self.platform.is_foreign and path.startswith(f"/usr/lib/{self._own_triplet}/"):
                    self._add_library(file, self._relocated(path.encode()).decode())
                elif name in releases or self.twins.has(name):
                    self._place(path.replace("/gcc-cross/", "/gcc/"), file, fits)
        if self.platform.is_foreign:
            self._add_loader(unpacked / "preload.so")
        return {f"{LABEL}:{name}": version for name, version in versions.items()}

    @property
    def _triplet(self) -> str:
        return ARCHITECTURES[self.platform.target].triplet

    @property
    def _own_triplet(self) -> str:
        return ARCHITECTURES[self.platform.build].triplet

    @property
    def _libraries(self) -> str:
        """The machine's library folder. Its name is as long as the one that it replaces in programs."""
        return f"{HOST}/usr/lib/" + "machine".ljust(len(self._own_triplet) - len(HOST), "_")

    def _relocated(self, data: bytes) -> bytes:
        old, new = f"/usr/lib/{self._own_triplet}".encode(), self._libraries.encode()
        return data.replace(old, new).replace(old.removeprefix(b"/usr"), new.replace(b"/usr", b""))

    def _add_library(self, file: Path, path: str) -> None:
        self._move(file, path)
        # Programs of both architectures send fakeroot's daemon the same messages, if their byte order agrees.
        same_order = ARCHITECTURES[self.platform.target].endian == ARCHITECTURES[self.platform.build].endian
        if file.name == "libfakeroot-sysv.so" and same_order:
            self._link(f"{self._libraries}/{file.name}", path)
            self._link(f"{HOST}/preloadable/{file.name}", path)

    def _place(self, path: str, file: Path, fits: bool) -> None:
        folder, _, name = path.rpartition("/")
        if is_program(file) and not _LEFT_TO_THE_TARGET.fullmatch(name):
            self._add_program(path, file.read_bytes() if fits else b"")
        elif not self.platform.is_foreign:
            return
        elif name == "liblto_plugin.so" and not file.is_symlink():
            self._move(file, f"{folder}/liblto_onhost.so")
            self._link(f"{_PLUGINS}/host-gcc-{folder.rpartition('/')[2]}.so", f"{folder}/liblto_onhost.so")
            self._show_gcc_the_root(folder.rpartition("/")[2])
        elif folder.endswith("/lib-dynload"):
            self._move(
                file, path
            )  # Their names hold the architecture, so the target's Python passes them by.
        elif name.startswith("_sysconfigdata_"):
            self._link(path, name.replace(self._own_triplet, self._triplet))
        elif re.fullmatch(r"/usr/lib/llvm-\d+/lib", folder) and ".so" in name:
            self._move(file, HOST + path)
            if name == "LLVMgold.so":
                self._link(f"{_PLUGINS}/host-{folder.split('/')[3]}.so", HOST + path)

    def _add_program(self, path: str, program: bytes) -> None:
        folder, _, name = path.rpartition("/")
        for interpreter, scripts in self.twins.scripts.items():
            if re.fullmatch(interpreter, name):
                path = f"/interpreters/{name}"
                for one in scripts:
                    self._link(f"{HOST}/scripts/{name}/{one}", HOST + path)
                self._link(f"{HOST}/interpreters/{name.partition('.')[0]}", name)
        if self.platform.is_foreign and program:
            program = self._as_native(path, self._relocated(with_own_loader(program)))
            if name.endswith("-ld.bfd"):
                self._write(HOST + path, _NATIVE_LD.read_bytes(), 0o755)
                path = f"{folder}/cross/{name}"
        self._write(HOST + path, program and marked(program), 0o755 if program else 0o644)

    def _as_native(self, path: str, program: bytes) -> bytes:
        """Return `program` with the defaults that its twin has, and add the files that give it others."""
        if path == "/usr/bin/make":  # Where it looks for a prerequisite such as -lm.
            old = self._libraries.encode() + b"\0"
            new = f"/lib/{self._triplet}".encode()
            if len(new) >= len(old):
                self._link(f"{HOST}/target", f"/usr/lib/{self._triplet}")
                new = f"{HOST}/target".encode()
            return program.replace(old, new.ljust(len(old), b"\0"))
        if _NAMES_ITS_ARCH.fullmatch(path.rpartition("/")[2]):
            old, new = (
                ARCHITECTURES[arch].debian.encode() for arch in (self.platform.build, self.platform.target)
            )
            return program.replace(old, new) if len(old) == len(new) else b""
        if path == "/usr/bin/apt-get":
            setting = f'APT::Architecture "{ARCHITECTURES[self.platform.target].debian}";\n'
            self._write("/etc/apt/apt.conf.d/00architecture", setting.encode(), 0o644)
        if clang := re.fullmatch(r"(/usr/lib/llvm-(\d+))/bin/clang", path):
            for part in ("include", "lib/clang"):
                self._link(f"{HOST}{clang[1]}/{part}", f"{clang[1]}/{part}")
            options = [f"--target={self._triplet}", f"-resource-dir={clang[1]}/lib/clang/{clang[2]}"]
            # Before Clang 16 the folder has the whole version in its name, and the link finds it.
            self._write(
                f"{HOST}{path}.options", "\n".join(options[: 1 + (int(clang[2]) >= 16)]).encode(), 0o644
            )
        # The linker loads this plugin, so GCC must name the machine's.
        return program.replace(b"liblto_plugin.so", b"liblto_onhost.so")

    def _show_gcc_the_root(self, version: str) -> None:
        """Lead a cross GCC to the native one's headers and libraries. It names them by their real paths."""
        triplet = self._triplet
        self._link("/usr/lib/gcc-cross", "gcc")
        self._link("/usr/libexec/gcc-cross", "gcc")
        self._link(f"/usr/{triplet}/include/c++", "../../include/c++")
        self._link(f"/usr/include/c++/{version}/{triplet}", f"../../{triplet}/c++/{version}")
        self._link(f"/usr/local/include/{triplet}", ".")

    def _add_loader(self, preload: Path) -> None:
        for loader in self._at(self._libraries).glob("ld-linux-*"):
            data = loader.read_bytes().replace(b"/etc/ld.so.preload", f"{HOST}/preloads".encode())
            self._write(f"{HOST}/ld.so", data, 0o755)
            self._write(f"{HOST}/preloads", f"{HOST}/preload.so\n".encode(), 0o644)
            self._move(preload, f"{HOST}/preload.so")
            self._link(f"{HOST}/lib", "usr/lib")

    def _move(self, file: Path, path: str) -> None:
        if file.is_symlink():
            self._link(path, self._relocated(os.fsencode(os.readlink(file))).decode())
        else:
            self._write(path, self._relocated(file.read_bytes()), file.stat().st_mode & 0o755)

    def _write(self, path: str, data: bytes, mode: int) -> None:
        place = self._vacated(path)
        place.write_bytes(data)
        place.chmod(mode)

    def _link(self, path: str, to: str) -> None:
        if path.rpartition("/")[2] != to:
            self._vacated(path).symlink_to(to)

    def _vacated(self, path: str) -> Path:
        place = self._at(path)
        # A package may hold a link that leads out of the layer, and then a file below it.
        if not place.parent.resolve().is_relative_to(self.root.resolve()):
            raise OSError(f"{path} lies outside the image")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)
        return place

    def _at(self, path: str) -> Path:
        return self.root / path.lstrip("/")


def _files(package: Path) -> Iterator[tuple[str, Path]]:
    """Yield each file and link of an unpacked package, with its path where /bin and /lib are in /usr."""
    for entry in walk(package):
        if not entry.is_dir(follow_symlinks=False):
            path = entry.path.removeprefix(str(package))
            yield re.sub(r"^(?=/(s?bin|lib)/)", "/usr", path), Path(entry.path)


def is_program(file: Path) -> bool:
    if file.is_symlink() or ".so" in file.name or not file.stat().st_mode & 0o100:
        return False
    return elf_header.of_file(file) is not None
