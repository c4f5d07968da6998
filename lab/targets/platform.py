"""Where code is built, what it is built for, and how."""

from dataclasses import dataclass
from typing import Literal, Self

BuildMode = Literal["cross", "hybrid", "emulated"]


@dataclass(frozen=True)
class Platform:
    """The build machine's architecture, the architecture under test, and the build mode between them."""

    build: str
    target: str
    mode: BuildMode | Literal["native"]

    @classmethod
    def of(cls, build: str, target: str, wanted: BuildMode = "cross", *, emulates_cpu: bool = False) -> Self:
        """Resolve a scenario's `build_mode`. `emulates_cpu` means that the build runs as an emulated CPU."""
        needs_mode = build != target or (wanted == "hybrid" and emulates_cpu)
        return cls(build, target, wanted if needs_mode else "native")

    @property
    def is_native(self) -> bool:
        return self.mode == "native"

    @property
    def is_cross(self) -> bool:
        return self.mode == "cross"

    @property
    def is_hybrid(self) -> bool:
        return self.mode == "hybrid"

    @property
    def is_foreign(self) -> bool:
        """Whether the target's architecture is not the build machine's."""
        return self.target != self.build

    @property
    def root(self) -> str:
        """The architecture of the image's own packages."""
        return self.build if self.is_cross else self.target

    @property
    def has_foreign_root(self) -> bool:
        return self.root != self.build

    @property
    def has_foreign_twins(self) -> bool:
        """Whether the image's tools have native twins of another architecture than theirs."""
        return self.is_hybrid and self.is_foreign

    @property
    def tools(self) -> str:
        """The architecture that the compilers run on."""
        return self.target if self.mode == "emulated" else self.build
