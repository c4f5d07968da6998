"""A Debian root file system. Making one takes no root and no subordinate ids, and leaves no mount behind."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Literal

from lab.cache.store import Cache
from lab.config import mirrors
from lab.errors import LabError
from lab.images import oci
from lab.images.definition import REGISTRY, Definition
from lab.images.image import Image
from lab.images.installer import PATH, Installer, environment, script, site_folder, sources_line, tail
from lab.runtimes.job import Bare, Runtime
from lab.runtimes.sandbox import as_administrator
from lab.runtimes.tarballs import inside
from lab.system import process
from lab.targets.architectures import ARCHITECTURES

_DPKG_OPTIONS = (
    "force-unsafe-io",
    *(f"path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")),
)


def mmdebstrap() -> str | None:
    """Its path, unless it is older than Debian 12's, and can't be told to leave its mounts to the lab."""
    if path := shutil.which("mmdebstrap", path=f"{os.environ.get('PATH', '')}:{PATH}"):
        version = re.findall(r"\d+", process.run([path, "--version"], check=False).text)
        return path if [int(part) for part in version] >= [1, 3] else None
    return None


def way(*, in_sandbox: bool) -> Literal["mmdebstrap", "mirror", "registry"]:
    """Where this machine gets Debian from."""
    if in_sandbox and mmdebstrap():
        return "mmdebstrap"
    return "mirror" if shutil.which("gpgv") and not os.environ.get("LAB_DEBIAN_IMAGE") else "registry"


def seed_image() -> str:
    """Debian's container image. The suite is its tag."""
    return REGISTRY + (os.environ.get("LAB_DEBIAN_IMAGE") or "docker.io/library/debian").removeprefix(
        REGISTRY
    )


def _arguments(definition: Definition, packages: tuple[str, ...], arch: str, root: str) -> list[str]:
    return [
        *("--mode=root", "--variant=apt", f"--architectures={ARCHITECTURES[arch].debian}"),
        # Its own mounts of /dev and /proc need more than one user.
        *("--skip=output/dev", "--skip=chroot/mount", "--skip=check/qemu"),
        '--extract-hook=mount --rbind /dev "$1/dev" && mount --rbind /proc "$1/proc"',
        '--customize-hook=umount -l "$1/dev" "$1/proc"',
        *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
        *([f"--include={','.join(packages)}"] if packages else []),
        *(str(definition.suite), root),
    ]


def _finish(definition: Definition, root: Path, complaint: str | None) -> None:
    if complaint is not None:
        raise LabError(
            f"can't build the image {definition.name}:\n{tail(complaint)}",
            hint="`lab doctor` checks this machine; LAB_DEBIAN_MIRROR chooses another mirror.",
        )
    # What was copied from this machine goes: scenario code must not read a proxy's password.
    for name in ("apt/apt.conf.d/99mmdebstrap", "apt/sources.list", "resolv.conf", "hostname"):
        (root / "etc" / name).unlink(missing_ok=True)


def with_mmdebstrap(
    definition: Definition, packages: tuple[str, ...], arch: str, folder: Path, cache: Cache
) -> None:
    """With the machine's own apt, for the machine's own architecture."""
    (folder / "apt.conf").write_text(mirrors.apt_settings())
    (folder / "keys.gpg").write_bytes(mirrors.debian_keys())
    box = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    box += ["--bind", str(folder), "/tmp/image", str(mmdebstrap()), "--aptopt=/tmp/image/apt.conf"]
    box += _arguments(definition, packages, arch, "/tmp/image/root")
    box.append(sources_line(definition, ["/tmp/image/keys.gpg", *_keys_of_own_mirror(definition)]))
    env = {"PATH": f"{PATH}:{os.environ.get('PATH', '')}", "TMPDIR": "/tmp", "HOME": "/tmp"}
    done = as_administrator(box, arch, cache, env)
    _finish(definition, folder / "root", done.complaint if done.status else None)
    (folder / "apt.conf").unlink()
    (folder / "keys.gpg").unlink()


def _keys_of_own_mirror(definition: Definition) -> list[str]:
    """A site may sign its mirror itself, with a key that the machine's apt trusts."""
    if (definition.mirror or mirrors.debian_mirror()) == mirrors.DEFAULT_MIRROR:
        return []
    paths = (Path("/etc/apt/trusted.gpg"), *sorted(Path("/etc/apt/trusted.gpg.d").glob("*")))
    return [str(path) for path in paths if path.is_file() and re.fullmatch(r"[\w.-]+\.(gpg|asc)", path.name)]


def emulated(
    definition: Definition,
    packages: tuple[str, ...],
    arch: str,
    folder: Path,
    tools: Image,
    installer: Installer,
) -> None:
    """In a job, which brings the emulator that the packages' scripts need."""
    arguments = shlex.join([*_arguments(definition, packages, arch, "/out/root"), sources_line(definition)])
    text, files = f"set -- {arguments}\n{script('foreign.sh')}", {"plain-apt.conf": mirrors.apt_settings()}
    _finish(definition, folder / "root", installer.produce(text, tools, folder, {}, files, emulate=arch))


def from_mirror(
    definition: Definition, packages: tuple[str, ...], root: Path, runtime: Runtime, cache: Cache
) -> None:
    """With none of Debian's tools on the machine: the image's own dpkg and apt do the work."""
    from lab.images.archive import unpack_essentials  # Its libraries take a while to import.

    mirror, arch = definition.mirror or mirrors.debian_mirror(), ARCHITECTURES[runtime.arch].debian
    with cache.scratch() as debs:
        unpack_essentials(mirror, str(definition.suite), arch, root, debs, cache)
        _install(definition, packages, root, runtime, cache, debs)


def from_registry(
    definition: Definition, packages: tuple[str, ...], root: Path, runtime: Runtime, cache: Cache
) -> None:
    """Debian's own container image, with the packages added."""
    reference = f"{seed_image()}:{definition.suite}"
    oci.pull(reference, reference, runtime.arch, root, cache)
    _keep_security_sources_only(root, definition)
    _install(definition, packages, root, runtime, cache)


def _install(
    definition: Definition,
    packages: tuple[str, ...],
    root: Path,
    runtime: Runtime,
    cache: Cache,
    essentials: Path | None = None,
) -> None:
    inside(root, "/etc/dpkg/dpkg.cfg.d/lab").write_text("\n".join(_DPKG_OPTIONS) + "\n")
    env = environment({"PACKAGES": " ".join(packages), "DEBIAN_ARCH": ARCHITECTURES[runtime.arch].debian})
    with site_folder(cache, definition, {}) as folder:
        text, inputs = f"{script('apt.sh')}\nrm -rf /tmp/*", {"/lab/site": folder}
        if essentials:
            text, inputs["/lab/debs"] = script("essentials.sh") + text, essentials
        bare = Bare(script=text, root=root, env=env, inputs=inputs, network=True)
        _finish(definition, root, runtime.bare(bare))


def _keep_security_sources_only(root: Path, definition: Definition) -> None:
    """The lab names the mirror itself, but libraries from security updates need headers to match."""
    is_public = (definition.mirror or mirrors.debian_mirror()) == mirrors.DEFAULT_MIRROR
    if (path := inside(root, "/etc/apt/sources.list.d/debian.sources")).exists():
        kept = [part for part in path.read_text().split("\n\n") if is_public and "debian-security" in part]
        path.write_text("\n\n".join(kept))
