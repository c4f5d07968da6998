"""Shells, make, and the tools that every kind of build runs."""

from lab.images.host_tools import Twins
from lab.images.image import Image
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target
from lab.toolchains.languages.language import Language


class Shell(Language):
    """Only tools whose answers don't depend on their own architecture have twins: not pkgconf, ldd or awk."""

    twins = Twins(
        packages=(
            "bash|dash|coreutils|sed|grep|findutils|diffutils|tar|gzip|xz-utils|unzip|patch|file|git",
            "make|m4|cmake|ninja-build|doxygen|gettext|apt|sqv|gpgv|dpkg|libfakeroot",
        )
    )

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        if not image.platform.has_foreign_twins:
            return {}
        # Bash and make name the system that they were compiled for, unless they are told another.
        triplet = ARCHITECTURES[image.arch].triplet
        system = triplet.replace("-", "-unknown-" if image.arch != "s390x" else "-ibm-", 1)
        return {"HOSTTYPE": triplet.partition("-")[0], "MACHTYPE": system, "MAKE_HOST": system}
