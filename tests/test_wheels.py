"""The lab installs with no compiler on each machine that it supports."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# glibc 2.28 is that of RHEL 8.
PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-apple-darwin", "aarch64-apple-darwin"]
PYTHONS = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))


def resolve(requirements, platform, python, *options):
    command = [find_uv_bin(), "pip", "compile", "--quiet", "--only-binary=:all:", "-", *options]
    command += [f"--python-platform={platform}", f"--python-version={python}"]
    command += [f"--python={sys.executable}", "--no-python-downloads"]
    return subprocess.run(command, input="\n".join(requirements), cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("python", [PYTHONS[0], PYTHONS[-1]])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_dependency_has_a_wheel(platform, python):
    """At the locked versions: left free, uv would go back to an old release with a wheel, as pip does not."""
    done = resolve(PROJECT["dependencies"], platform, python, "--constraints=requirements.lock")
    assert (done.returncode, "pydantic-core==" in done.stdout) == (0, True), done.stderr


def test_a_package_with_no_wheel_for_arm_is_noticed():
    failed = [one for one in PLATFORMS if resolve(["iced-x86==1.21.0"], one, PYTHONS[0]).returncode]
    assert failed == ["aarch64-manylinux_2_28", "aarch64-apple-darwin"]


def test_the_lab_imports_nothing_that_only_the_tests_install():
    imported = set()
    for node in (
        node for file in ROOT.glob("lab/**/*.py") for node in ast.walk(ast.parse(file.read_bytes()))
    ):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
            imported.update(name.partition(".")[0] for name in names)
    providers = metadata.packages_distributions()
    used = {canonicalize_name(one) for name in imported - {"lab"} for one in providers.get(name, ())}
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    # These come with a declared dependency, but for pytest, which the plug-in finds in the user's own image.
    assert used - declared <= {"paramiko", "pydantic-core", "markupsafe", "requests", "urllib3", "pytest"}
