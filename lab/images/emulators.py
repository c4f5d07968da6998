"""The QEMU that targets run on: Debian's backport, and a build of its source that has the lab's plugin."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError, UsageError, unknown
from lab.images.installer import quoted, script
from lab.images.store import LIBEXEC, Images
from lab.runtimes.job import Mount
from lab.system.digests import digest, tree_digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target

_PLUGIN = LIBEXEC.with_name("plugin")
_BUILT_TOGETHER = ("aarch64", "x86_64")
"""Most runs need both, and they share most of their code."""
_HINT = "With LAB_QEMU=stable the lab uses Debian's older QEMU, which records nothing."


def wants_backport() -> bool:
    choice, choices = os.environ.get("LAB_QEMU") or "backport", ("backport", "stable")
    if choice not in choices:
        raise UsageError(unknown("LAB_QEMU", choice, choices))
    return choice == "backport"


def folder_for(target: Target, entry: Path) -> Path:
    """Return the folder of a cache `entry` whose emulator has the model of `target`."""
    lacks_sm4 = (target.qemu or "").startswith("neoverse-n2") and bool(target.forbidden_among(("sm4",)))
    return entry / ("bin-no-sm4" if lacks_sm4 else "bin")


@dataclass(frozen=True)
class Emulators:
    """Makes each cache entry at its first use."""

    images: Images

    def backport(self) -> Path:
        label, env = "fetch QEMU from Debian's backports", {"GUESTS": " ".join(ARCHITECTURES)}
        return self._made(
            label, ("backports.sh", "qemu.sh", "qemu-models.sh"), env, lambda: {"/lab/in": LIBEXEC}
        )

    def with_plugin(self, arch: str) -> Path:
        backport, guests = self.backport(), _BUILT_TOGETHER if arch in _BUILT_TOGETHER else (arch,)
        env = {"GUESTS": " ".join(guests), "VERSION": (backport / "version").read_text().strip()}

        def inputs() -> dict[str, Path]:
            label, scripts = (
                "build QEMU with plugins (once; it takes minutes)",
                ("backports.sh", "qemu-objects.sh"),
            )
            objects = self._made(label, scripts, env, lambda: {"/lab/qemu": backport})
            return {"/lab/in": LIBEXEC, "/lab/plugin": _PLUGIN, "/lab/qemu": objects}

        label = "link QEMU with the lab's plugin"
        return self._made(
            label, ("qemu-link.sh", "qemu-models.sh"), env | {"PLUGIN": tree_digest(_PLUGIN)}, inputs
        )

    def _made(
        self, label: str, scripts: tuple[str, ...], env: dict[str, str], inputs: Callable[[], dict[str, Path]]
    ) -> Path:
        machine, text = self.images.machine, script(*scripts)
        env = env | {"DEBIAN_ARCH": ARCHITECTURES[machine].debian}

        def make(folder: Path) -> None:
            # Another machine's emulators are cross-compiled, since that would take hours under QEMU.
            here = self.images.for_machine(self.images.runtime().arch)
            tools, mounts = here.tools(machine), [Mount(where, (one,)) for where, one in inputs().items()]
            cross = {"CROSS": f"{ARCHITECTURES[machine].triplet}-" if tools.platform.is_cross else ""}
            with self.images.announce(label):
                log = here.installer.produce(text, tools, folder, env | cross, {}, None, mounts)
            if log is not None:
                raise LabError(f"can't {label.partition(' (')[0]}:{quoted(log)}", hint=_HINT)

        return self.images.cache.entry(
            "tools", digest(text, env), make, about="the lab's QEMU, or a part of it"
        )
