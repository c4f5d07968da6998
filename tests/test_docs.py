"""The docs' examples work, and the reference is complete."""

import dataclasses
import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import click
import pytest
import yaml
from pydantic import BaseModel

from lab import api
from lab.checks import KINDS
from lab.cli.main import COMMANDS
from lab.cli.main import lab as command_line
from lab.scenario import model
from lab.scenario.recipes import RECIPES
from lab.targets.table import Row
from tests.conftest import ROOT

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[!.]*/README.md"), *DOCS.glob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    """The language, the file that it is to be saved as, and the text."""
    return re.findall(r"^```(\w*)(?: title=(\S+))?\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_guides_work_as_they_are_written(lab):
    env = lab.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    said = ""
    for page in ("start.md", "reproducing.md", "python-api.md"):
        for language, title, text in blocks(DOCS / page):
            if title:
                lab.write(title, text)
            elif language == "text":
                assert not {line.rstrip() for line in text.splitlines()} - set(said.splitlines()), said
            else:
                said = ""
                for line in text.splitlines() if language == "sh" else [f"python -c {shlex.quote(text)}"]:
                    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
                    done = subprocess.run(line, shell=True, cwd=lab.folder, env=env, **streams)
                    assert done.returncode == int("# exit 1" in line), (line, done.stdout, done.stderr)
                    said += done.stdout


def subcommand(name):
    return command_line.get_command(click.Context(command_line), name)


@each_page
def test_every_command_in_it_is_understood(page):
    for line in (
        line
        for language, _, text in blocks(page)
        if language == "sh"
        for line in text.replace("\\\n", " ").splitlines()
    ):
        words = shlex.split(re.split(r" [>|]", line)[0], comments=True)
        if words[:1] in (["lab"], ["scripts/lab"]):
            subcommand(words[1]).make_context(words[1], words[2:])


@each_page
def test_every_scenario_in_it_has_known_keys(page):
    for language, title, text in blocks(page):
        if language == "yaml" and not title:
            model.Scenario.model_validate(
                {"name": "example"} | yaml.load(textwrap.dedent(text), yaml.BaseLoader)
            )


@each_page
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_of_commands_is_what_their_help_says():
    made = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["page"]()
    assert (DOCS / "commands.md").read_text() == made
    options = {option for name in COMMANDS for p in subcommand(name).params for option in p.opts}
    assert [option for option in options if option.startswith("-") and option not in made] == []


def test_the_references_name_every_key_and_function():
    text = (DOCS / "scenario-format.md").read_text()
    models = [one for one in vars(model).values() if isinstance(one, type) and issubclass(one, BaseModel)]
    keys = {field.alias or name for one in (*models, Row) for name, field in one.model_fields.items()}
    assert [key for key in keys - KINDS.keys() if not re.search(rf"`{key}`|\b{key}:", text)] == []
    text = (DOCS / "recipes.md").read_text()
    assert [
        key for one in RECIPES for key in one.model_fields if not re.search(rf"`{key}`|\b{key}:", text)
    ] == []
    introduction, *sections = (DOCS / "checks.md").read_text().split("\n## ")
    for key, kind in KINDS.items():
        page = next((one for one in sections if one.startswith(f"`{key}`")), introduction)
        assert [name for name, f in kind.model_fields.items() if f"`{f.alias or name}" not in page] == [], key

    page = (DOCS / "python-api.md").read_text()
    assert [name for name in api.__all__ if not re.search(rf"`{name}[`(]", page)] == []
    for name in filter(lambda name: inspect.isfunction(getattr(api, name)), api.__all__):
        (written,) = re.findall(rf"^\| `{name}\((.*?)\)`", page, re.MULTILINE)
        assert re.findall(r"\w+", written) == [*inspect.signature(getattr(api, name)).parameters], name
    for kind in (api.Request, api.Options):
        (row,) = re.findall(rf"^\| `{kind.__name__}` \|(.*)", page, re.MULTILINE)
        assert re.findall(r"`(\w+)`", row) == [field.name for field in dataclasses.fields(kind)]
