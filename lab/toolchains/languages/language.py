"""The base class of languages."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from lab.images.host_tools import Twins
from lab.images.image import Image
from lab.images.toolchains import Family
from lab.targets.model import Target

if TYPE_CHECKING:  # A parser is slow to load.
    from lab.toolchains.statements import Statements


class Language:
    """What jobs get for one language: variables, files, and the tools that have native twins."""

    twins: ClassVar[Twins] = Twins()
    family: ClassVar[Family | None] = None
    """Set if it has a toolchain of its own, which `compiler` and `toolchains` can name."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """Those of the files that such a toolchain compiles."""

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        """Return its variables. `target` is None in a build that serves a whole architecture."""
        return {}

    def files(self, image: Image, env: Mapping[str, str], emulated: Target | None) -> dict[str, str]:
        """Return its scripts and settings by path, for a job with the variables `env`.

        `emulated` is the CPU that `native` means, unless that is the machine's own.
        """
        return {}

    def statements(self, text: bytes) -> "Statements":
        """Return a file that has one of its `suffixes`, parsed for coverage."""
        raise NotImplementedError
