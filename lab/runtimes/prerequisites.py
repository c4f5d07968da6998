"""What can keep the sandbox from working on a machine, found by trying it, and the command that fixes it."""

import os
import platform
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.system import process
from lab.system.file_systems import file_system

NAMESPACES = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--uid", "0", "--gid", "0", "--cap-add", "ALL"),
    *("--die-with-parent", "--new-session"),
)

_TRIAL = Path(__file__).with_name("overlay_trial.sh")
_INSTALLERS = {
    "apt-get": "sudo apt-get install",
    "dnf": "sudo dnf install",
    "zypper": "sudo zypper install",
    "pacman": "sudo pacman -S",
    "brew": "brew install",
}
_APPARMOR_FIX = (
    "echo 'abi <abi/4.0>, profile lab-bwrap {bwrap} flags=(unconfined) {{ userns, }}'"
    " | sudo tee /etc/apparmor.d/lab-bwrap && sudo apparmor_parser -r /etc/apparmor.d/lab-bwrap"
)
# Two profiles can't have one path, and Flatpak should keep the strict one.
_OWN_COPY = "/usr/local/bin/bwrap"
_SWITCHES = {"user.max_user_namespaces": 15000, "user.max_net_namespaces": 15000}
_SWITCHES["kernel.unprivileged_userns_clone"] = 1


def how_to_install(package: str) -> str:
    command = next((command for tool, command in _INSTALLERS.items() if shutil.which(tool)), None)
    rootless = f"conda install -c conda-forge {package}"
    if command is None:
        return rootless
    on_conda_forge = package in ("bubblewrap", "skopeo", "git")
    return f"{command} {package}" + (f"    # or, without root: {rootless}" if on_conda_forge else "")


def _in_namespaces(*words: str | Path) -> process.Completed:
    box = ["bwrap", *NAMESPACES, "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    return process.run([*box, *words], check=False, timeout=120)


def _setting(name: str, settings: Path) -> str:
    with suppress(OSError):
        return (settings / name.replace(".", "/")).read_text().strip()
    return ""


def why_no_namespaces(output: str, settings: Path = Path("/proc/sys")) -> LabError:
    for name, value in _SWITCHES.items():
        if _setting(name, settings) == "0":
            return LabError(
                f"user namespaces are turned off by {name}",
                hint=f"sudo sysctl -w {name}={value}    # or, without root: module load apptainer",
            )
    if _setting("kernel.apparmor_restrict_unprivileged_userns", settings) == "1":
        return LabError(
            "AppArmor forbids user namespaces to programs that have no profile",
            hint=_APPARMOR_FIX.format(bwrap=os.path.realpath(shutil.which("bwrap") or "/usr/bin/bwrap")),
        )
    return LabError(
        f"bubblewrap can't make namespaces here: {output}",
        hint="In a container, start it with --security-opt seccomp=unconfined --security-opt "
        "apparmor=unconfined --security-opt systempaths=unconfined. Or use --runtime docker.",
    )


def namespace_problem() -> LabError | None:
    if sys.platform != "linux":
        return LabError("the sandbox needs Linux", hint="Start Docker or Podman, or use the Vagrantfile.")
    if not shutil.which("bwrap"):
        return LabError("bubblewrap is not installed", hint=how_to_install("bubblewrap"))
    done = _in_namespaces("sh", "-c", "cat /proc/self/attr/apparmor/current 2> /dev/null || true")
    return why_no_namespaces(done.complaint) if done.status else profile_problem(done.text)


def profile_problem(label: str) -> LabError | None:
    """Return the problem if `label`, a sandboxed program's AppArmor label, is Ubuntu 25.04's strict one."""
    if not label.endswith("unpriv_bwrap (enforce)"):
        return None
    return LabError(
        "AppArmor's profile bwrap-userns-restrict lets no program in bubblewrap mount anything",
        hint=f"sudo cp /usr/bin/bwrap {_OWN_COPY} && {_APPARMOR_FIX.format(bwrap=_OWN_COPY)}",
    )


def has_private_binfmt() -> bool:
    return not _in_namespaces("mount", "-t", "binfmt_misc", "none", "/tmp").status


def case_problem(cache: Cache) -> LabError | None:
    """Return the problem if the cache's disk ignores case: Debian has names that differ only in that."""
    with cache.scratch() as folder:
        (folder / "a").touch()
        if not (folder / "A").exists():
            return None
    return LabError(
        f"the cache at {cache.root} is on a disk that ignores the case of names",
        hint="diskutil apfs addVolume disk3 APFSX lab && export LAB_CACHE=/Volumes/lab    # disk3, say",
    )


def overlay_problem(cache: Cache) -> LabError | None:
    with cache.scratch() as folder:
        script = ("sh", "-ec", _TRIAL.read_text())
        if not (done := _in_namespaces("--bind", folder, "/tmp", *script)).status:
            return None
    if (in_memory := _in_namespaces("--tmpfs", "/tmp", *script, "sh", "mount-only")).status:
        return LabError(
            f"Linux {platform.release()} does not let a user mount overlayfs: {in_memory.complaint}",
            hint="It takes Linux 5.11, or a kernel with this backported. On those: sudo modprobe overlay",
        )
    kind = file_system(cache.job_cache.root) or done.complaint
    return LabError(
        f"the cache at {cache.job_cache.root} is on a file system ({kind}) "
        "that can't take overlayfs's changes",
        hint="export LAB_SCRATCH=/var/tmp    # any local disk; in a container, a volume",
    )


def sandbox_problem(cache: Cache) -> LabError | None:
    return namespace_problem() or overlay_problem(cache)
