"""A Debian root file system. Making one takes no root and no subordinate ids, and leaves no mount behind."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.cache.store import Cache
from lab.config import mirrors
from lab.errors import LabError
from lab.images import oci
from lab.images.definition import REGISTRY, Definition
from lab.images.host_tools import HOST
from lab.images.image import PATH, Image
from lab.images.installer import Installer, environment, quoted, script, site_folder, sources_line
from lab.runtimes.job import BootstrapJob, Mount, Runtime
from lab.runtimes.sandbox import as_administrator
from lab.runtimes.tarballs import inside
from lab.system import process
from lab.targets.architectures import ARCHITECTURES

_LEFT_OUT = tuple(f"/usr/share/{name}/*" for name in ("doc", "man", "locale"))
_DPKG_FILE = "/etc/dpkg/dpkg.cfg.d/lab"
_DPKG_OPTIONS = ("force-unsafe-io", *(f"path-exclude={one}" for one in _LEFT_OUT))


def mmdebstrap() -> str | None:
    """Return mmdebstrap's path, if it is Debian 12's or later. Older ones can't leave mounts to the lab."""
    if path := shutil.which("mmdebstrap", path=f"{os.environ.get('PATH', '')}:{PATH}"):
        version = re.findall(r"\d+", process.run([path, "--version"], check=False).text)
        return path if [int(part) for part in version] >= [1, 3] else None
    return None


def method(*, in_sandbox: bool) -> Literal["mmdebstrap", "mirror", "registry"]:
    """Return where this machine gets Debian from."""
    if in_sandbox and mmdebstrap():
        return "mmdebstrap"
    return "mirror" if shutil.which("gpgv") and not os.environ.get("LAB_DEBIAN_IMAGE") else "registry"


def seed_image() -> str:
    """Return the reference of Debian's container image, without its tag."""
    name = os.environ.get("LAB_DEBIAN_IMAGE") or "docker.io/library/debian"
    return REGISTRY + name.removeprefix(REGISTRY)


@dataclass(frozen=True)
class Bootstrap:
    """Makes `folder`/root a Debian system for `arch` with `packages`. Each public method is one way."""

    definition: Definition
    packages: tuple[str, ...]
    arch: str
    folder: Path
    cache: Cache

    def with_mmdebstrap(self) -> None:
        """Use the machine's own apt, for the machine's own architecture."""
        (self.folder / "apt.conf").write_text(mirrors.apt_settings())
        (self.folder / "keys.gpg").write_bytes(mirrors.debian_keys())
        box = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        box += ["--chdir", "/tmp", "--bind", str(self.folder), "/tmp/image"]
        box += [str(mmdebstrap()), "--aptopt=/tmp/image/apt.conf", *self._arguments("/tmp/image/root")]
        box.append(sources_line(self.definition, ["/tmp/image/keys.gpg", *self._keys_of_own_mirror()]))
        env = {"PATH": f"{PATH}:{os.environ.get('PATH', '')}", "TMPDIR": "/tmp", "HOME": "/tmp"}
        done = as_administrator(box, self.arch, self.cache, env)
        self._finish(done.complaint if done.status else None)
        (self.folder / "apt.conf").unlink()
        (self.folder / "keys.gpg").unlink()

    def emulated(self, tools: Image, installer: Installer, host_tools: Path) -> None:
        """Run mmdebstrap in a job, which has the emulator that foreign packages' scripts need."""
        arguments = shlex.join([*self._arguments("/out/root"), sources_line(self.definition)])
        text = f"set -- {arguments}\n{script('foreign.sh')}"
        files = {"plain-apt.conf": mirrors.apt_settings()}
        inputs = [Mount(HOST, (host_tools,))]
        self._finish(installer.produce(text, tools, self.folder, {}, files, self.arch, inputs))

    def from_mirror(self, runtime: Runtime) -> None:
        """Use the image's own dpkg and apt, for a machine that has neither."""
        from lab.images.archive import unpack_essentials  # Its libraries take a while to import.

        mirror, suite, root = self.definition.mirror_url, str(self.definition.suite), self.folder / "root"
        with self.cache.scratch() as debs:
            unpack_essentials(mirror, suite, ARCHITECTURES[self.arch].debian, root, debs, self.cache)
            self._install(runtime, debs)

    def from_registry(self, runtime: Runtime) -> None:
        """Unpack Debian's own container image, and add the packages."""
        reference, root = f"{seed_image()}:{self.definition.suite}", self.folder / "root"
        oci.pull(reference, reference, self.arch, root, self.cache)
        # The lab names the mirror itself, but libraries from security updates need headers to match.
        is_public = self.definition.mirror_url == mirrors.DEFAULT_MIRROR
        if (path := inside(root, "/etc/apt/sources.list.d/debian.sources")).exists():
            parts = path.read_text().split("\n\n")
            path.write_text("\n\n".join(part for part in parts if is_public and "debian-security" in part))
        self._install(runtime)

    def _arguments(self, root: str) -> list[str]:
        return [
            *("--mode=root", "--variant=apt", f"--architectures={ARCHITECTURES[self.arch].debian}"),
            # Its own mounts of /dev and /proc need more than one user.
            *("--skip=output/dev", "--skip=chroot/mount", "--skip=check/qemu"),
            '--extract-hook=mount --rbind /dev "$1/dev" && mount --rbind /proc "$1/proc"',
            '--customize-hook=umount -l "$1/dev" "$1/proc"',
            # With --dpkgopt, each essential package would go through a filter in Python.
            f'--extract-hook=printf "%s\\n" {shlex.join(_DPKG_OPTIONS)} > "$1"{_DPKG_FILE}',
            "--extract-hook=rm -rf " + " ".join(f'"$1"{one}' for one in _LEFT_OUT),
            *([f"--include={','.join(self.packages)}"] if self.packages else []),
            *(str(self.definition.suite), root),
        ]

    def _keys_of_own_mirror(self) -> list[str]:
        """Return the keys that the machine's apt trusts, since a site may sign its own mirror."""
        if self.definition.mirror_url == mirrors.DEFAULT_MIRROR:
            return []
        paths = (Path("/etc/apt/trusted.gpg"), *sorted(Path("/etc/apt/trusted.gpg.d").glob("*")))
        return [str(key) for key in paths if key.is_file() and re.fullmatch(r"[\w.-]+\.(gpg|asc)", key.name)]

    def _install(self, runtime: Runtime, essentials: Path | None = None) -> None:
        root, debian_arch = self.folder / "root", ARCHITECTURES[self.arch].debian
        inside(root, _DPKG_FILE).write_text("\n".join(_DPKG_OPTIONS) + "\n")
        env = environment({"PACKAGES": " ".join(self.packages), "DEBIAN_ARCH": debian_arch})
        with site_folder(self.cache, self.definition, {}) as site:
            text, inputs = f"{script('apt.sh')}\nrm -rf /tmp/*", {"/lab/site": site}
            if essentials:
                text, inputs["/lab/debs"] = script("essentials.sh") + text, essentials
            job = BootstrapJob(script=text, root=root, env=env, inputs=inputs, network=True)
            self._finish(runtime.run_bootstrap(job))

    def _finish(self, failure_log: str | None) -> None:
        if failure_log is not None:
            raise LabError(
                f"can't build the image {self.definition.name}:{quoted(failure_log)}",
                hint="`lab doctor` checks this machine; LAB_DEBIAN_MIRROR chooses another mirror.",
            )
        # What was copied from this machine goes: scenario code must not read a proxy's password.
        for name in ("apt/apt.conf.d/99mmdebstrap", "apt/sources.list", "resolv.conf", "hostname"):
            (self.folder / "root/etc" / name).unlink(missing_ok=True)
