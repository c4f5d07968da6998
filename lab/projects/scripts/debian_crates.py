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
_NO_FEATURE = re.compile(r"`([\w-]+)` does not have (?:that|these) feature")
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
        names = "|".join(re.escape(name.lower().replace("_", "-")) for name in self._required)
        REGISTRY.mkdir()
        for debian in Debian.suites("librust-"):
            packages = debian.unpack(debian.matching(rf"librust-(?:{names})(?:-[\d.]+)?(?:\+.*)?-dev"))
            for folder in (
                one for top in packages.values() for one in top.glob("usr/share/cargo/registry/*")
            ):
                if not (REGISTRY / folder.name).exists():
                    _unchecked(folder.rename(REGISTRY / folder.name))

    def _with_features(self, folder: Path) -> bool:
        """Give a crate the features that the workspace asks of it. Debian drops those that it can't build."""
        manifest = tomllib.loads(text := (folder / "Cargo.toml").read_text())
        name, version = manifest["package"]["name"], manifest["package"]["version"]
        known = set(manifest.get("features", {}))
        for table in (manifest, *manifest.get("target", {}).values()):
            optional = (one for one, given in table.get("dependencies", {}).items() if "optional" in given)
            known.update(one for one in optional if f'"dep:{one}"' not in text)
        if lacking := sorted(self._features[name] - known):
            text += "" if "\n[features]\n" in text else "\n[features]\n"
            added = "".join(f"{json.dumps(one)} = []\n" for one in lacking)
            (folder / "Cargo.toml").write_text(text.replace("\n[features]\n", f"\n[features]\n{added}"))
            self._made_up.setdefault(
                (name, version), f"Debian's {folder.name}, without its {', '.join(lacking)}"
            )
        return bool(lacking)

    def supply(self, error: str) -> bool:
        """Make up the crate or feature that Cargo's `error` asks for. Return whether there was one."""
        if featureless := _NO_FEATURE.search(error):
            return sum(map(self._with_features, _copies(featureless[1]))) > 0
        if not (unmet := _UNMET.search(error)):
            return False
        name = unmet[1] or unmet[2]
        version = _one_that_meets(unmet[3] or self._required.get(name, ""))
        if (folder := REGISTRY / f"{name}-{version}").exists():
            return False
        others = [one for one in _copies(name) if (name, one.name[len(name) + 1 :]) not in self._made_up]
        if others:
            later = [one for one in others if _numbers(one) > _numbers(folder)]
            nearest = min(later, key=_numbers) if later else max(others, key=_numbers)
            text = (shutil.copytree(nearest, folder, symlinks=True) / "Cargo.toml").read_text()
            text, used = (
                re.sub(r'(?m)^version = ".*"', f'version = "{version}"', text, count=1),
                f"Debian's {nearest.name}",
            )
        else:
            folder.mkdir()
            (folder / "lib.rs").touch()
            text, used = (
                f'[package]\nname = "{name}"\nversion = "{version}"\n[lib]\npath = "lib.rs"\n',
                "an empty crate",
            )
        (folder / "Cargo.toml").write_text(text)
        _unchecked(folder)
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


def _one_that_meets(requirement: str) -> str:
    first = requirement.partition(",")[0].strip()
    numbers = [int(one) for one in re.findall(r"\d+", first)[:3]]
    if re.match("<[^=]", first) and any(numbers):
        numbers[max(place for place, one in enumerate(numbers) if one)] -= 1
    elif re.match(">[^=]", first):
        numbers[-1] += 1
    return ".".join(map(str, [*numbers, 0, 0, 0][:3]))


def _copies(name: str) -> list[Path]:
    return [one for one in REGISTRY.iterdir() if re.fullmatch(rf"{re.escape(name)}-\d+\.\d+\..*", one.name)]


def _numbers(crate: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", crate.name)]


def _unchecked(crate: Path) -> None:
    (crate / ".cargo-checksum.json").write_text('{"files": {}, "package": null}')


def _versions(lock: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, version in re.findall(r'name = "(.*)"\s+version = "(.*)"\s+source', lock):
        found[name].append(version)
    return dict(found)
