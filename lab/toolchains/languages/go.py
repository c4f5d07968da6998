"""Go."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lab.images.image import Image
from lab.images.toolchains import Family
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target
from lab.toolchains import commands, launchers
from lab.toolchains.languages.language import Language
from lab.toolchains.languages.python import host_python

if TYPE_CHECKING:
    from lab.toolchains.statements import Statements

# A feature that sets each level apart, from the highest down.
_LEVELS = {"avx512f": "GOAMD64=v4", "avx2": "GOAMD64=v3", "sse4.2": "GOAMD64=v2"}


class Go(Language):
    """The `go` command. For another architecture it is the machine's, and passes for the target's."""

    family = Family(
        name="go",
        debian_package="golang-go",
        debian_script=Path(__file__).parents[1] / "files/debian-go.sh",
        conda_package="go-nocgo",
    )
    suffixes = (".go",)

    def statements(self, text: bytes) -> "Statements":
        from lab.toolchains.languages.go_statements import GoStatements

        return GoStatements(text)

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        if not (target and image.toolchain(self.family)):
            return {}
        if arm := re.match(r"armv(\d)(\.\d)?", target.march):
            return {"LAB_GO_LEVEL": f"GOARM64=v{arm[1]}{arm[2] or '.0'}"}
        levels = (level for name, level in _LEVELS.items() if name in target.features)
        return next(({"LAB_GO_LEVEL": level} for level in levels), {})

    def files(self, image: Image, env: Mapping[str, str], emulated: Target | None) -> dict[str, str]:
        if not (folder := image.toolchain(self.family)):
            return {}
        # Go turns cgo off in a cross build.
        own = {"GOARCH": _goarch(image.arch), "CGO_ENABLED": "1", "GOTOOLCHAIN": "local"}
        # Debian's packaging asks dpkg who owns each file that was compiled.
        if folder == self.family.folders[0] and (debians := image.real("/usr/bin/go")):
            own["GOROOT"] = debians.removesuffix("/bin/go")
        settings = {
            "folder": folder,
            "machine": _goarch(image.platform.tools),
            "env": own,
            "c_suffixes": (*commands.CODE, *commands.HEADERS, ".inc", ".def", ".a", ".so"),
        }
        return launchers.wrapped("go", ["go"], settings, host_python(image)) | launchers.plain(
            folder, ["gofmt"]
        )


def _goarch(arch: str) -> str:
    return ARCHITECTURES[arch].debian.replace("ppc64el", "ppc64le")
