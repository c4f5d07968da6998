"""`--upstream-tests`: the software's own tests, found as for a folder, for an easyconfig that runs none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lab.images.environments import NamedEnvironment
from lab.projects import python, requirements
from lab.projects.folder import systems_in
from lab.projects.kind import Project
from lab.projects.recipes.eb_files import Found
from lab.projects.recipes.eb_graph import Graph
from lab.projects.recipes.eb_survey import Node, Package
from lab.projects.recipes.expansion import Document, Expansion, valid_name
from lab.projects.survey import Surveyor
from lab.results.model import Installed
from lab.results.patterns import series
from lab.sources import trees
from lab.sources.model import Source

_FOLDER = "/build/lab-upstream"
"""As in `scripts/eb_upstream.py`."""
_THERE = f"cd -P {_FOLDER}/build && . {_FOLDER}/env.sh && "
_SYSTEMS = {"cmake": ("cmake",), "meson": ("meson",), "make": ("autotools", "make")}


@dataclass(frozen=True)
class UpstreamTests:
    """What an easyconfig's build must do for them."""

    steps: list[Document]
    extension: str | None = None
    tools: Mapping[str, str] = field(default_factory=dict)
    """For Python's, the folder of pytest and of what else they need, on each architecture."""

    def settings(self, arch: str) -> Document:
        return {"is_python": bool(self.tools), "extension": self.extension, "tools": self.tools.get(arch)}


def add_upstream_tests(
    expansion: Expansion, build: str, source: Found, nodes: Mapping[str, tuple[Graph, Node]]
) -> UpstreamTests | None:
    """Add the checks that run the tests in `source` against the `build`, or a note that there are none."""
    pinned = expansion.services.online.pin("software", Source.model_validate(source.place), Path())
    folder = trees.layer("software", pinned, expansion.inputs) / "software"
    _, node = next(iter(nodes.values()))
    is_python = node.build_system == "python"
    checks, tests = (
        _of_python(expansion, build, folder, nodes) if is_python else _compiled(expansion, folder, node)
    )
    if not checks:
        expansion.notes.append(f"--upstream-tests found no tests in the source of {build}.")
        return None
    for number, check in enumerate(checks, 1):
        name = f"{build.removesuffix('.eb')}-tests" + f"-{number}" * (number > 1)
        expansion.upstream_checks.append({"name": valid_name(name), "build": build, "timeout": "6h"} | check)
    return tests


def _of_python(
    expansion: Expansion, build: str, folder: Path, nodes: Mapping[str, tuple[Graph, Node]]
) -> tuple[list[Document], UpstreamTests]:
    options, notes = python.pytest_options(folder)
    tools = {}
    for arch, (graph, node) in nodes.items():
        if options is not None and (version := graph.python_of(node)):
            packages = (package for one in (node, *graph.loaded_with(node)) for package in one.packages)
            had = {requirements.name_in(name) for package in packages for name in package.names}
            listed = requirements.for_tests(folder)
            wanted = [text for text in listed if requirements.name_in(text) not in had]
            wanted += expansion.services.asked.pip
            name = valid_name(f"tests-of-{build}")
            environment = NamedEnvironment(name=name, arch=arch, python=version, pip=("pytest", *wanted))
            expansion.environments.add(environment)
            tools[arch] = f"{environment.folder}/lib/python{version}/site-packages"
    expansion.notes += notes
    if others := [one.names[0] for one in node.packages if _is_another(one, node)]:
        expansion.notes.append(f"--upstream-tests leaves out the other extensions: {series(others)}.")
    step = {
        "name": "prepare tests",
        "run": f"cd -P {_FOLDER}/build && lab-use-installed $PREFIX/software/*/*/lib/python*/site-packages",
    }
    check = {
        "pytest": (options or {}) | {"folder": f"{_FOLDER}/build/"},
        "env": {"PYTHON": f"{_FOLDER}/python"},
    }
    extension = node.own_extension[0] if node.own_extension and not node.source else None
    return [check] if tools else [], UpstreamTests([step], extension, tools)


def _is_another(extension: Package, node: Node) -> bool:
    own = node.name if node.source or not node.own_extension else node.own_extension[0]
    return requirements.name_in(own) not in map(requirements.name_in, extension.names)


def _compiled(expansion: Expansion, folder: Path, node: Node) -> tuple[list[Document], UpstreamTests]:
    """Ask the build system that the easyblock uses, and have it build the tests in EasyBuild's own folder."""
    names = _SYSTEMS.get(node.build_system or "", ())
    if not (system := next((one for one in systems_in(folder) if one.name in names), None)):
        return [], UpstreamTests([])
    surveyor = Surveyor(Project(folder=folder, title=valid_name(node.name)), expansion.services)
    part = system.part(survey := system.survey(surveyor), surveyor)
    expansion.install(survey.packages)
    expansion.services.installed.extend(
        Installed(package=package.split()[0], arch=survey.arch, needed_by=need)
        for package, need in survey.packages.items()
    )
    commands = [
        *filter(None, [part.reconfigure]),
        *(run for name, run in part.steps.items() if name.startswith("compile")),
    ]
    script = " && ".join(f"{{ {command}; }}" for command in commands or ["true"])
    # The recipe's own result is in by now, and tests that are not built fail in their check.
    step = {
        "name": "compile tests",
        "run": f"{_THERE}{script} || echo '[lab] ::note The upstream tests did not build.'",
    }
    suites = (check["suite"] for check in part.checks)
    checks = [
        {"suite": one | {"run": _THERE + re.sub(r"^cd .* --preset .*", "ctest", one["run"])}}
        for one in suites
    ]
    return checks, UpstreamTests([step])
