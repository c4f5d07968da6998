"""Debian's crates, in place of a registry that can't be reached."""

import json
import re
import shutil
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .fetching import Debian

REGISTRY = Path("/tmp/registry")
_UNPACKED = Path("/tmp/debian")
_UNMET = re.compile(
    r'no matching package (?:named `|found\nsearched package name: `)([\w-]+)|requirement `([\w-]+) = "(.*?)"'
)


class DebianCrates:
    """A folder of crates for one workspace.

    Cargo must find every dependency, even one that is optional or for another system. So what Debian has
    only in another version is given the wanted one, and what it lacks is an empty crate.
    """

    def __init__(self, workspace: dict[str, Any], locked: str) -> None:
        self._locked = _versions(locked)
        self._required: dict[str, str] = {}
        self._features: dict[str, set[str]] = defaultdict(set)
        self._made_up: dict[tuple[str, str], str] = {}
        for package in workspace["packages"]:
            enabled = " ".join(name for names in package["features"].values() for name in names)
            for one in (
                one for one in package["dependencies"] if (one["source"] or "").startswith("registry")
            ):
                self._required[one["name"]] = one["req"]
                by_features = re.findall(
                    rf"(?<!\S){re.escape(one['rename'] or one['name'])}\??/(\S+)", enabled
                )
                self._features[one["name"]].update(one["features"], by_features)
        self._debian = Debian("librust-")
        names = "|".join(re.escape(name.lower().replace("_", "-")) for name in self._required)
        self._debian.unpack(
            self._debian.matching(rf"librust-(?:{names})(?:-[\d.]+)?(?:\+.*)?-dev"), _UNPACKED
        )
        REGISTRY.mkdir()
        for folder in _UNPACKED.glob("*/usr/share/cargo/registry/*"):
            self._add(folder.rename(REGISTRY / folder.name))

    def _add(self, folder: Path) -> None:
        """Give a crate the features that the workspace asks of it. Debian drops those that it can't build."""
        text = (file := folder / "Cargo.toml").read_text()
        manifest = tomllib.loads(text)
        tables = (manifest, *manifest.get("target", {}).values())
        known = {
            *manifest.get("features", {}),
            *(name for one in tables for name in one.get("dependencies", {})),
        }
        if lacking := sorted(self._features[manifest["package"]["name"]] - known):
            text += "" if "\n[features]\n" in text else "\n[features]\n"
            added = "".join(f"{json.dumps(name)} = []\n" for name in lacking)
            file.write_text(text.replace("\n[features]\n", f"\n[features]\n{added}"))
            self._made_up[manifest["package"]["name"], manifest["package"]["version"]] = (
                f"Debian's {folder.name}, which lacks its {', '.join(lacking)}"
            )
        (folder / ".cargo-checksum.json").write_text('{"files": {}, "package": null}')

    def supply(self, error: str) -> bool:
        """Make up the crate that Cargo's `error` asks for. Return whether there is one to try."""
        if not (unmet := _UNMET.search(error)):
            return False
        name = unmet[1] or unmet[2]
        numbers = re.findall(r"\d+", (unmet[3] or self._required.get(name, "")).partition(",")[0])
        version = ".".join([*numbers, "0", "0", "0"][:3])
        if (folder := REGISTRY / f"{name}-{version}").exists():
            return False
        others = [one for one in REGISTRY.glob(f"{name}-[0-9]*") if (one / "src").is_dir()]
        if others:
            newest = max(others, key=lambda one: [int(number) for number in re.findall(r"\d+", one.name)])
            text = (shutil.copytree(newest, folder, symlinks=True) / "Cargo.toml").read_text()
            text, used = (
                re.sub(r'(?m)^version = ".*"', f'version = "{version}"', text, count=1),
                f"Debian's {newest.name}",
            )
        else:
            folder.mkdir()
            (folder / "lib.rs").touch()
            text, used = (
                f'[package]\nname = "{name}"\nversion = "{version}"\n[lib]\npath = "lib.rs"\n',
                "an empty crate",
            )
        (folder / "Cargo.toml").write_text(text)
        self._add(folder)
        self._made_up[name, version] = used
        return True

    def move(self, lock: str, folder: Path) -> None:
        """Move the crates that `lock` lists to `folder`."""
        wanted = _versions(lock)
        for crate in sorted(REGISTRY.iterdir()):
            package = tomllib.loads((crate / "Cargo.toml").read_text())["package"]
            if package["version"] in wanted.get(package["name"], ()):
                shutil.move(crate, folder)

    def stand_ins(self, lock: str) -> Iterator[tuple[str, str, bool]]:
        """Yield what stands in for each of the workspace's own dependencies, given the new `lock`."""
        for name, versions in _versions(lock).items():
            wanted = f"{name} {', '.join(self._locked.get(name, ())) or self._required.get(name, '')}".strip()
            for version in versions:
                if used := self._made_up.get((name, version)):
                    yield wanted, used, False
                elif name in self._required:
                    yield wanted, f"Debian's {name}-{version}", True


def _versions(lock: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, version in re.findall(r'name = "(.*)"\s+version = "(.*)"\s+source', lock):
        found[name].append(version)
    return dict(found)
