"""The base class of languages."""

from collections.abc import Mapping
from typing import ClassVar

from lab.images.host_tools import Twins
from lab.images.image import Image
from lab.targets.model import Target


class Language:
    """What jobs get for one language: variables, files, and the tools that have native twins."""

    twins: ClassVar[Twins] = Twins()

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        """Return its variables. `target` is None in a build that serves a whole architecture."""
        return {}

    def files(self, image: Image, env: Mapping[str, str], qemu_cpu: str | None) -> dict[str, str]:
        """Return its scripts and settings by path, for a job with the variables `env`."""
        return {}
