"""What this machine has, lacks and forbids. Nothing is installed, built or downloaded to find out."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.errors import LabError
from lab.images import bootstrap
from lab.runtimes import apptainer, prerequisites
from lab.runtimes.entry import binfmt_method
from lab.runtimes.machine import KVM, has_kvm

_ROOM_FOR_AN_IMAGE = 4 << 30
_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_WAYS = {
    "kernel": "kernel: each job has a binfmt_misc table of its own",
    "ptrace": "ptrace: the lab catches each exec, so jobs that emulate can't use ptrace themselves",
}


@dataclass(frozen=True)
class Item:
    """The result of one of the doctor's tests, and the command that fixes a problem."""

    name: str
    status: Literal["ok", "note", "problem"]
    """A problem stops every run. A note stops only the runs that need that thing."""
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """All that `lab doctor` found, with the runtime and binfmt method that a run would use."""

    runtime: str | None
    binfmt: str | None
    items: tuple[Item, ...]

    @property
    def ready(self) -> bool:
        return all(item.status != "problem" for item in self.items)


def examine(wanted: str) -> Diagnosis:
    try:
        cache = Cache(cache_root())
    except LabError as error:
        return Diagnosis(None, None, (_tried("cache", error),))
    with cache:
        problem = prerequisites.sandbox_problem(cache)
        docker, engine_kernel = _docker(cache)
        runtimes = [_tried("sandbox", problem, "bubblewrap and overlayfs work"), docker]
        if wanted == "apptainer" or shutil.which("apptainer"):
            runtimes.append(_tried("apptainer", apptainer.problem(cache), "it starts containers"))
        working = [item.name for item in runtimes if item.status == "ok"]
        main = {"auto": [*working, "sandbox"][0], "vm": "sandbox"}.get(wanted, wanted)
        items = [_machine(), _room(cache), *(one if one.name == main else _optional(one) for one in runtimes)]
        way = None
        if main == "apptainer" and main in working:
            items.append(_binfmt(way := "ptrace", private=False))
        elif main in working:
            private = (
                _release(engine_kernel) >= (6, 7) if main == "docker" else prerequisites.has_private_binfmt()
            )
            way = binfmt_method() if binfmt_method() != "auto" else "kernel" if private else "ptrace"
            items.append(_binfmt(way, private))
        items += [] if problem else [_vm()]
        items += [_debian(in_sandbox=main == "sandbox" or (main == "docker" and not problem)), *_programs()]
    runtime = "vm" if wanted == "vm" else main
    return Diagnosis(runtime if main in working else None, way, tuple(items))


def _tried(name: str, problem: LabError | None, detail: str = "") -> Item:
    return Item(name, "problem", problem.message, problem.hint) if problem else Item(name, "ok", detail)


def _optional(item: Item) -> Item:
    return replace(item, status="note") if item.status == "problem" else item


def _release(kernel: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", kernel)[:2]))


def _machine() -> Item:
    detail = f"{platform.system()} {platform.release()} on {platform.machine()}"
    if platform.machine() in ("x86_64", "aarch64", "arm64"):
        return Item("machine", "ok", detail)
    fix = "lab run --host ssh://…"
    return Item("machine", "problem", f"{detail}; the lab runs on x86_64 and aarch64", fix)


def _room(cache: Cache) -> Item:
    free, elsewhere = shutil.disk_usage(cache.root).free, "export LAB_CACHE=/another/disk/lab"
    detail = f"{cache.root}, {free / (1 << 30):.0f} GiB free"
    if problem := prerequisites.case_problem(cache):
        return _tried("cache", problem)
    if free < _ROOM_FOR_AN_IMAGE:
        return Item("cache", "note", f"{detail}, and an image takes up to 4", elsewhere)
    return Item("cache", "ok", detail)


def _docker(cache: Cache) -> tuple[Item, str]:
    from lab.runtimes.engine import Engine, EngineForbidden

    try:
        engine = Engine(cache)
    except LabError as error:
        fix = "start Docker, or: systemctl --user start podman.socket"
        if isinstance(error, EngineForbidden):
            fix = "sudo usermod -aG docker $USER    # then log in again"
        return Item("docker", "problem", error.message, fix), ""
    engine.close()
    detail = f"{engine.title} at {engine.address}, Linux {engine.kernel} on {engine.arch}"
    return Item("docker", "ok", detail), engine.kernel


def _binfmt(way: str, private: bool) -> Item:
    if way == "kernel" and not private:
        return Item("binfmt", "problem", "a job's own binfmt_misc needs Linux 6.7", "unset LAB_BINFMT")
    if way == "ptrace" and _PTRACE_SCOPE.exists() and _PTRACE_SCOPE.read_text().strip() == "3":
        fix = "echo kernel.yama.ptrace_scope=2 | sudo tee /etc/sysctl.d/99-ptrace.conf    # then reboot"
        return Item("binfmt", "problem", "emulation needs ptrace here, and Yama forbids it", fix)
    return Item("binfmt", "ok", _WAYS[way])


def _vm() -> Item:
    if has_kvm():
        return Item("vm", "ok", "KVM runs this machine's own CPU, and QEMU emulates the others")
    fix = "sudo usermod -aG kvm $USER    # then log in again" if os.path.exists(KVM) else None
    return Item("vm", "note", f"{KVM} can't be used, so a VM can only be an emulated target", fix)


def _debian(*, in_sandbox: bool) -> Item:
    way = bootstrap.method(in_sandbox=in_sandbox)
    if way == "mmdebstrap":
        return Item("debian", "ok", "mmdebstrap makes the Debian images")
    if way == "mirror":
        return Item("debian", "ok", "the lab makes the Debian images, and gpgv checks the mirror's signature")
    if shutil.which("skopeo"):
        return Item("debian", "ok", f"the Debian images start from {bootstrap.seed_image()}")
    is_debian = shutil.which("apt-get") and not os.environ.get("LAB_DEBIAN_IMAGE")
    fix = prerequisites.how_to_install("gpgv" if is_debian else "skopeo")
    return Item("debian", "problem", "there is nothing to make a Debian image with", fix)


def _programs() -> Iterator[Item]:
    install = prerequisites.how_to_install
    uses = {"skopeo": "docker:// images, Dockerfiles and archives", "git": "git sources and --pr"}
    for program, use in uses.items():
        if shutil.which(program):
            yield Item(program, "ok", f"for {use}")
        else:
            yield Item(program, "note", f"not installed; it is needed for {use}", install(program))
