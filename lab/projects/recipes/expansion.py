"""What every kind of recipe does to become an ordinary scenario."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from lab import toolchains
from lab.errors import UsageError, unknown
from lab.images.definition import load_definition
from lab.images.environments import NamedEnvironment
from lab.projects.kind import Services
from lab.results.model import RecipeInfo
from lab.results.patterns import series
from lab.scenario.load import Loaded
from lab.scenario.model import Scenario
from lab.sources import archive
from lab.sources.inputs import Inputs
from lab.system import elf_header
from lab.system.files import link_or_copy
from lab.targets.table import matching

SCRIPTS = Path(__file__).with_name("scripts")
SCRIPTS_SOURCE = "lab-scripts"
_SHARED_SCRIPTS = (
    SCRIPTS / "directives.py",
    Path(elf_header.__file__),
    Path(toolchains.__file__).with_name("files") / "conda-bazel.sh",
)

Document = dict[str, Any]


def script_files(*globs: str) -> dict[str, Path]:
    """Return the scripts that `globs` match, and the modules that scripts import, by their names."""
    matched = [path for glob in globs for path in SCRIPTS.glob(glob)]
    return {path.name: path for path in (*matched, *_SHARED_SCRIPTS)}


def scenario_text(name: str, recipe: Document) -> str:
    document = {
        "name": name,
        "recipe": recipe,
        "targets": ["x86_64", "aarch64/neoverse-n1", "aarch64/sve256"],
    }
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=100)


def valid_name(text: str) -> str:
    """Return `text` as a name for a source or a build. The end of a long one tells more than its start."""
    return re.sub(r"[^\w.+-]+", "-", text, flags=re.ASCII)[-90:].lstrip(".+-") or "recipe"


def packed(origin: str, files: Mapping[str, Path | str], inputs: Inputs) -> Document:
    """Return an auxiliary source that holds `files`, each given as a path or as its text."""
    with inputs.cache.scratch() as work:
        for name, content in files.items():
            (path := work / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content, encoding="utf-8")
            else:
                link_or_copy(content, path)
        archive.pack(work / "tree", files, work / "tar")
        return {"cached": origin, "sha256": inputs.add(work / "tar"), "auxiliary": True}


@dataclass
class Expansion:
    """The sources, builds and checks that take the place of a scenario's `recipe`."""

    loaded: Loaded
    services: Services
    image_name: str = ""
    """In place of the scenario's."""
    sources: dict[str, Document] = field(default_factory=dict)
    builds: dict[str, Document] = field(default_factory=dict)
    checks: list[Document] = field(default_factory=list)
    changed: dict[str, Document] = field(default_factory=dict)
    """The sources that the patched side has instead."""
    mounts: dict[str, str] = field(default_factory=dict)
    environments: set[NamedEnvironment] = field(default_factory=set)
    upstream_checks: list[Document] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _packages: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.inputs = self.services.fetcher.inputs
        self.folder = self.loaded.path.parent
        self.image_name = self.image_name or self.loaded.scenario.image
        self.image = load_definition(self.image_name, self.folder)
        if not self.image.suite:
            raise UsageError(
                f"{self.loaded.path}: a recipe needs a Debian image with a `suite`, such as debian-13"
            )
        self.suite = self.image.suite

    @property
    def arches(self) -> list[str]:
        """The usual two are always there, so that a choice of targets changes no build's key."""
        return sorted({"x86_64", "aarch64", *self._arches_of(()), *self.tested_arches})

    @property
    def tested_arches(self) -> set[str]:
        return self._arches_of(self.services.asked.targets)

    def _arches_of(self, patterns: Iterable[str]) -> set[str]:
        """Return the architectures of `patterns`, or else of the scenario's own targets."""
        patterns = list(patterns) or [row.name for row in self.loaded.scenario.targets]
        return {target.arch for pattern in patterns for target in matching(pattern, self.loaded.targets)}

    def install(self, packages: Iterable[str], *only: str) -> None:
        """Add `packages` to the image, perhaps `only` for one architecture or side."""
        suffix = f" [{' '.join(only)}]" if only else ""
        self._packages.update(name + suffix for name in packages if name not in self.image.packages)

    def command(self, script: str, source: str, *options: str) -> str:
        """Return the command that runs one of the lab's `scripts` on a source."""
        return " ".join(
            [f'"${{HOSTPYTHON:-python3}}" -B $SRC/{SCRIPTS_SOURCE}/{script} $SRC/{source}', *options]
        )

    def finish(self, *scripts: str) -> Loaded:
        """Return the ordinary scenario. Each build also gets the `scripts` that these globs match."""
        self.sources[SCRIPTS_SOURCE] = packed("the lab", script_files(*scripts), self.inputs)
        written, scenario = dict(self.loaded.document), self.loaded.scenario
        del written["recipe"]
        if added := self.services.asked.packages:
            self.notes.append(f"--package added {series(added)}, which the recipe may need to declare.")
        for build in self.builds.values():
            build["sources"] = [*build["sources"], SCRIPTS_SOURCE, *scenario.sources]
            build["axes"] = list(scenario.matrix.axes)
        if self.changed:
            change = written.get("change") or {}
            written["change"] = change | {"sources": self.changed | change.get("sources", {})}
        document = {"build_mode": "hybrid", "build_per": "target", "instrument": ["coverage"]} | written
        document |= {
            "packages": [*scenario.packages, *sorted(self._packages)],
            "sources": self.sources | written.get("sources", {}),
            "mounts": self.mounts | scenario.mounts,
            "builds": self.builds,
            "environments": [
                one.model_dump(mode="json", exclude_defaults=True)
                for one in (*scenario.environments, *sorted(self.environments, key=repr))
            ],
            "notes": [*scenario.notes, *self.notes],
            "image": self.image_name,
            "checks": [*self.checks, *self.upstream_checks, *_as_list(written.get("checks", []))],
        }
        expanded = Scenario.model_validate(document)
        self._check_names(expanded)
        assert scenario.recipe
        recipe = RecipeInfo(kind=scenario.recipe.key, checks=tuple(check["name"] for check in self.checks))
        return replace(self.loaded, scenario=expanded, document=document, recipe=recipe)

    def _check_names(self, scenario: Scenario) -> None:
        """Refuse the names that could not be checked before the recipe was read."""
        software = [name for name, source in scenario.sources.items() if not source.auxiliary]
        changed = [*scenario.change.patches, *scenario.change.sources] if scenario.change else []
        names = [check.name for check in scenario.checks]
        problems = [
            *(unknown("source", name, software) for name in changed if name not in scenario.sources),
            *(
                unknown("build", check.build, self.builds)
                for check in scenario.checks
                if check.build and check.build not in self.builds
            ),
            *(
                f"the recipe has a check `{name}`; rename yours"
                for name in set(names)
                if names.count(name) > 1
            ),
        ]
        if problems:
            raise UsageError("\n".join(f"{self.loaded.path}: {problem}" for problem in problems))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
