"""The requirements of a Python project, from its standard files and its backend's metadata."""

import codecs

import pytest

from lab.errors import UsageError
from lab.projects.requirements import requirements

SAVED = {
    "plain": str.encode,
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}
SIX = 'six; os_name == "posix"'
PYPROJECT = f"""[project]
name = "My.Tool"
dependencies = ["numpy>=2"]
optional-dependencies.test = ["my-tool[extra]"]
optional-dependencies.extra = ['{SIX}']
"""


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"pyproject.toml": PYPROJECT}, {}),
        (
            {
                "requirements.txt": "numpy>=2 \\\n  --hash=sha256:0\n-e .\n\n# no\n",
                "requirements-test.txt": f"{SIX}  # why\n",
            },
            {},
        ),
        ({}, {"requires_dist": ["numpy>=2", 'sphinx; extra == "doc"', f'{SIX} and extra == "test"']}),
    ],
)
def test_each_way_to_declare_them(tmp_path, saved, files, said):
    for name, text in files.items():
        (tmp_path / name).write_bytes(SAVED[saved](text))
    assert requirements(tmp_path, said) == ["pip", "setuptools", "numpy>=2", SIX]


def test_a_line_that_is_no_requirement_is_named(tmp_path):
    (tmp_path / "requirements.txt").write_text("numpy\n\nscipy 1.0\n")
    with pytest.raises(UsageError, match=r"requirements\.txt:3: 'scipy 1\.0'"):
        requirements(tmp_path, {})


def test_toxs_dependencies_are_those_of_every_environment(tmp_path):
    text = "[testenv]\ndeps =\n  six>=1  # why\n  py27: mock\n  {[x]deps}\n  -rmore.txt\n"
    (tmp_path / "tox.ini").write_text(text + "[testenv:docs]\ndeps = sphinx\n")
    assert requirements(tmp_path, {}) == ["pip", "setuptools", "six>=1"]
