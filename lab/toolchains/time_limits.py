"""How a project's own time limits grow where its programs are emulated."""

import re
from math import log10
from pathlib import Path

from lab.images import conda
from lab.images.image import Image

SLOWDOWN = 100
"""Scalar code is some 10 to 30 times slower under QEMU, and vector arithmetic up to this."""
EXPONENT = f"e{round(log10(SLOWDOWN))}"
"""CMake has no arithmetic on fractions, but reads a limit as C does. So this suffix multiplies one."""

_DISCOVERY_LIMIT = re.compile(r"\bTIMEOUT \$\{(\w*DISCOVERY_TIMEOUT)\}")
_by_layers: dict[tuple[Path, ...], dict[str, str]] = {}


def cmake_modules(image: Image) -> dict[str, str]:
    """Return the image's script for `gtest_discover_tests`, with a longer limit on the discovery."""
    if image.layers not in _by_layers:
        found = {}
        for layer in reversed(image.layers):
            for prefix in ("usr", f"{conda.FOLDER[1:]}/host"):
                for file in layer.glob(f"{prefix}/share/cmake*/Modules/GoogleTestAddTests.cmake"):
                    if file.is_file() and file.resolve().is_relative_to(layer.resolve()):
                        longer = _DISCOVERY_LIMIT.sub(
                            r"TIMEOUT ${\1}" + EXPONENT, file.read_text(errors="replace")
                        )
                        found[f"/{file.relative_to(layer)}"] = longer
        _by_layers[image.layers] = found
    return _by_layers[image.layers]
