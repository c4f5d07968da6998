"""Python."""

import re

from lab.images.host_tools import HOST, Twins
from lab.images.image import CONDA_PYTHON, Image
from lab.targets.model import Target
from lab.toolchains.languages.language import Language

_WITH_WHEELS = "/opt/lab/python/bin/python3"
_SCRIPTS = """
    meson pip pip3 __pip-runner__.py cython cythonize venv compileall py_compile py_compile.py py3compile
    py3clean sphinx-build"""
# Debian asks these for each package that it installs, and each takes half a second under QEMU.
_COMMANDS = (
    "import importlib.util; print(importlib.util.MAGIC_NUMBER)",
    "import sys; print(sys.implementation.cache_tag)",
)


class Python(Language):
    """The target's interpreter, and the build machine's for the tools that are written in Python."""

    twins = Twins(
        packages=(r"python3\.\d+-minimal", r"libpython3\.\d+-(minimal|stdlib)"),
        scripts={r"python3\.\d+": (*_SCRIPTS.split(), *_COMMANDS)},
    )

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        host = host_python(image)
        if image.conda_python:
            return {"HOSTPYTHON": host, "PYTHON": CONDA_PYTHON, "PYTHON_VERSION": image.conda_python}
        has_own = image.has(_WITH_WHEELS) or image.platform.is_cross
        return {"HOSTPYTHON": host, "PYTHON": _WITH_WHEELS if has_own else "python3"}


def host_python(image: Image) -> str:
    """Return the machine's Python. An image for Debian packages has it only under its version."""
    if image.platform.is_hybrid:
        return f"{HOST}/interpreters/python3"
    names = () if image.has("/usr/bin/python3") else sorted(image.names_in("/usr/bin"))
    return "/usr/bin/" + next((name for name in names if re.fullmatch(r"python3\.\d+", name)), "python3")
