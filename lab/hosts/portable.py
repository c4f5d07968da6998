"""The lab as it is installed on another machine: its code, and a self-contained Python and bubblewrap."""

import shutil
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from lab.config.places import bundled
from lab.errors import LabError
from lab.execute.session import Session
from lab.images.installer import quoted, script
from lab.system.digests import digest, file_digest
from lab.system.files import walk
from lab.targets.architectures import ARCHITECTURES

_PACKAGE = Path(__file__).parents[1]
_NOT_NEEDED_THERE = ("fabric", "rich", "click")


def python_for(arch: str, session: Session) -> Path:
    """Return a cache entry with `bin/lab-python` for `arch`, which has this Python's library versions."""
    if arch not in ("x86_64", "aarch64"):
        raise LabError(f"the lab runs on x86_64 and aarch64, and this host is {arch}")
    required = map(Requirement, metadata.requires("archlab") or ())
    names = [one.name for one in required if not one.marker]
    pins = "".join(f"{name}=={metadata.version(name)}\n" for name in names if name not in _NOT_NEEDED_THERE)
    facts = ARCHITECTURES[arch]
    env = {"LAB_ARCH": arch, "DEBIAN_ARCH": facts.debian, "TRIPLET": facts.triplet}
    text = script("unpack.sh", "portable.sh")

    def make(folder: Path) -> None:
        tools = session.images.tools()
        with session.progress.doing(f"pack the lab for {arch} hosts (once)"):
            printed = session.images.installer.produce(text, tools, folder, env, {"requirements.txt": pins})
        if printed is not None:
            raise LabError(f"can't pack the lab for {arch} hosts:{quoted(printed)}")

    return session.cache.entry("portable", digest(text, env, pins), make, verify=False)


def code(session: Session) -> Path:
    """Return a cache entry with the lab's code, for `lab-python` to run."""
    files = {"__main__.py": _PACKAGE / "hosts/remote/__main__.py"}
    for name, folder in (("lab", _PACKAGE), ("lab/data/images", bundled("images"))):
        for path in (Path(entry.path) for entry in walk(folder) if entry.is_file()):
            if not {"__pycache__", "data"} & set(path.relative_to(folder).parts):
                files[f"{name}/{path.relative_to(folder)}"] = path

    def make(folder: Path) -> None:
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)

    key = digest({name: file_digest(path) for name, path in files.items()})
    return session.cache.entry("portable", key, make, verify=False)
