"""Get a Debian source package as a tree, with its patches not yet applied, as a debdiff expects it."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lab.config.mirrors import debian_mirror
from lab.errors import LabError, UsageError
from lab.projects.recipes.expansion import SCRIPTS, Document, Expansion
from lab.sources.debian import SUITES, source_versions
from lab.sources.download import download
from lab.system.files import link_or_copy
from lab.system.text import decode

if TYPE_CHECKING:
    from debian.deb822 import Sources

_NAME = r"[a-z0-9][a-z0-9.+-]+"


@dataclass(frozen=True)
class Package:
    """A source package, as a scenario's source."""

    name: str
    source: Document
    suite: str | None = None
    """The Debian suite that it was fetched from."""


def find(wanted: str, expansion: Expansion) -> Package:
    """Return the package that `NAME[=VERSION]`, a `.dsc` or a folder stands for."""
    path = expansion.folder / Path(wanted).expanduser()
    in_debian = re.fullmatch(rf"({_NAME})(?:=([\w.+~:-]+))?", wanted)
    if in_debian and not wanted.lower().endswith(".dsc"):
        suite, entry = _entry(in_debian[1], in_debian[2], expansion)
        origin = f"Debian {in_debian[1]}={entry['Version']}"
        return Package(in_debian[1], _unpacked(origin, *_fetch(entry, expansion), expansion), suite)
    if path.is_dir():
        changelog = path / "debian/changelog"
        first = (
            re.match(rf"\s*({_NAME}) \(", decode(changelog.read_bytes(), "replace"))
            if changelog.is_file()
            else None
        )
        if not first:
            raise UsageError(f"{changelog}:1: it must start with `NAME (VERSION)`")
        return Package(first[1], {"path": wanted})
    if not path.is_file():
        raise UsageError(f"{path}: no such file", hint="Give NAME, NAME=VERSION, a .dsc file or a folder.")
    from debian.deb822 import Dsc

    lines = decode(path.read_bytes(), "replace").splitlines()
    dsc = Dsc(text := "".join(f"{line.rstrip()}\n" for line in lines))
    if not re.fullmatch(_NAME, dsc.get("Source", "")) or not dsc.get("Files"):
        raise UsageError(f"{path}:1: this is no .dsc file; it needs `Source` and `Files`")
    files = {file["name"]: path.parent / file["name"] for file in dsc["Files"]}
    for name, file in files.items():
        if "/" in name or not name.startswith(f"{dsc['Source']}_") or not file.is_file():
            raise UsageError(
                f"{path} lists {name}, which is not beside it", hint="`dget` fetches all the files."
            )
    return Package(dsc["Source"], _unpacked(path.name, text, files, expansion))


def _entry(name: str, version: str | None, expansion: Expansion) -> tuple[str, "Sources"]:
    seen: list[str] = []
    for suite in dict.fromkeys([expansion.suite, *(SUITES if version else ())]):
        for entry in source_versions(name, suite, expansion.inputs):
            if version in (None, entry["Version"], entry["Version"].partition(":")[2]):
                return suite, entry
            seen.append(entry["Version"])
    if seen:
        raise UsageError(f"Debian has no {name} {version}; choose from {', '.join(dict.fromkeys(seen))}")
    raise UsageError(
        f"Debian {expansion.suite} has no source package `{name}`",
        hint=f"Give the source package's name, or a version from another suite: debian:{name}=VERSION.",
    )


def _fetch(entry: "Sources", expansion: Expansion) -> tuple[str, dict[str, Path]]:
    """Return the text of a `.dsc` and its files. It is made from the index: a mirror may have none."""
    files, inputs = {}, expansion.inputs
    listed = [file for file in entry["Checksums-Sha256"] if not file["name"].endswith((".dsc", ".asc"))]
    for file in listed:
        if not inputs.find(file["sha256"]):
            with expansion.services.fetcher.progress.doing(f"fetch {file['name']}"):
                download(f"{debian_mirror()}/{entry['Directory']}/{file['name']}", file["sha256"], inputs)
        files[Path(file["name"]).name] = inputs.verified(file["sha256"])
    lines = [f"Format: {entry['Format']}", f"Source: {entry['Package']}", f"Version: {entry['Version']}"]
    lines += ["Checksums-Sha256:", *(f" {file['sha256']} {file['size']} {file['name']}" for file in listed)]
    sums = (file for file in entry["Files"] if file["name"] in files)
    lines += ["Files:", *(f" {file['md5sum']} {file['size']} {file['name']}" for file in sums)]
    return "\n".join(lines) + "\n", files


def _unpacked(origin: str, dsc: str, files: Mapping[str, Path], expansion: Expansion) -> Document:
    with expansion.inputs.cache.scratch() as work, expansion.inputs.cache.scratch() as copy:
        (work / "package.dsc").write_text(dsc, encoding="utf-8")
        for name, file in files.items():
            link_or_copy(file, work / name)
        inputs = {"package": work, "scripts": SCRIPTS}
        out = with_dpkg(
            f"unpacking of {origin}", "bash -e /lab/in/scripts/debian_unpack.sh", inputs, expansion
        )
        return {
            "cached": origin,
            "sha256": expansion.inputs.add(shutil.copyfile(out / "result", copy / "tar")),
        }


def with_dpkg(what: str, command: str, inputs: Mapping[str, Path], expansion: Expansion) -> Path:
    """Run `command` in the sandbox with dpkg's tools. Return a folder with what it printed, as `result`."""
    services = expansion.services
    script = f"{command} > $OUT/result 2> /tmp/complaint || mv /tmp/complaint $OUT"
    out = services.made_once(what, script, inputs, services.images.tools(packages=("dpkg-dev",)))
    if (out / "complaint").exists():
        lines = (out / "complaint").read_text(errors="replace").replace("/lab/in/package/", "").splitlines()
        error = LabError if any("No space left" in line for line in lines) else UsageError
        raise error(f"the {what} failed: {' '.join([line for line in lines if 'warning:' not in line][-3:])}")
    return out


def is_quilt(tree: Path) -> bool:
    """Return whether the package has an upstream source apart from `debian/`."""
    format = tree / "debian/source/format"
    return format.is_file() and b"quilt" in format.read_bytes()
