"""What a package manager does for `spec/dependencies.py`, which fetches a project's dependencies with it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from lab.images.toolchains import Family


@dataclass(frozen=True)
class UserSettings:
    """How the user's own tool reaches its registry. They may hold a password, and so are never stored."""

    values: Mapping[str, Any] = field(default_factory=dict)
    """For the manager's script."""
    folders: tuple[Path, ...] = ()
    """Local mirrors. The script sees each where `mounted` says."""


def mounted(number: int) -> str:
    return f"/lab/mirrors/{number}"


class PackageManager(ABC):
    """The tool that fetches what a kind of manifest lists."""

    name: ClassVar[str]
    """Its script is `scripts/fetch_NAME.py`."""
    family: ClassVar[Family]
    manifests: ClassVar[tuple[str, ...]]
    """The names of the files that a source's `dependencies_of` can end in."""
    pinning_files: ClassVar[tuple[str, ...]]
    """Globs for the paths of all the files that decide what it fetches."""

    @abstractmethod
    def user_settings(self) -> UserSettings: ...

    def addresses(self, tree: Path) -> Iterator[str]:
        """Yield each server that the project in `tree` has it contact, beside the user's own registry."""
        yield from ()
