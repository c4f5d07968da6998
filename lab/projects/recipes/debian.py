"""Debian source packages."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lab.config.fields import Strict
from lab.errors import UsageError
from lab.projects.kind import Project, RecipeKind, Services
from lab.projects.recipes import debian_source
from lab.projects.recipes.autopkgtests import add_autopkgtests
from lab.projects.recipes.expansion import SCRIPTS, Document, Expansion, scenario_text, valid_name
from lab.scenario.load import Loaded
from lab.scenario.recipes.debian import DebianPackage
from lab.sources import trees
from lab.sources.debian import providers
from lab.sources.model import Patch, Source
from lab.sources.pinned import Pinned
from lab.targets.architectures import ARCHITECTURES

_CLEAN_IMAGES = {"debian-12": "debian-12-buildd", "debian-13": "debian-13-buildd"}
_WITH_ALL = "LAB_DEBIAN_ALL"
"""Set to build the packages for `Architecture: all` too, which autopkgtests expect."""
_PREFIX = "debian:"
_PACKAGERS_FILES = ("patches", "gbp.conf", "salsa-ci.yml", "upstream")


class Needs(Strict):
    """What `debian/control` asks for on one architecture."""

    build: str
    """For `dpkg-buildpackage --build`, or empty if it has no package for the architecture."""
    depends: tuple[tuple[str, ...], ...]
    """Each with its alternatives."""
    needs_root: str


class Debian(RecipeKind[DebianPackage]):
    """A Debian source package, built by the real `dpkg-buildpackage`."""

    model = DebianPackage
    name = model.key

    def takes_name(self, name: str) -> bool:
        return name.startswith(_PREFIX) or name.lower().endswith(".dsc")

    def takes_folder(self, folder: Path) -> bool:
        return all((folder / "debian" / name).is_file() for name in ("control", "rules", "changelog"))

    def rank(self, folder: Path, *, in_git: bool) -> int:
        # Upstream's own checkout may have a debian/ too, which its users don't build.
        is_packaging = any((folder / "debian" / name).exists() for name in _PACKAGERS_FILES)
        return 1 if is_packaging or not in_git else -1

    def scenario(self, project: Project, services: Services) -> str:
        name = next(iter(project.names), ".")
        if not self.takes_name(name):
            return scenario_text(project.title, {"debian": "."})
        if project.change:
            raise UsageError(f"a change to {name} is given with --patch", hint="Or leave the name out.")
        package = name.removeprefix(_PREFIX)
        return scenario_text(valid_name(re.sub(r"(?i)\.dsc$", "", Path(package).name)), {"debian": package})

    def expand(self, recipe: DebianPackage, loaded: Loaded, services: Services) -> Loaded:
        expansion = Expansion(loaded, services, _CLEAN_IMAGES.get(loaded.scenario.image, ""))
        package = debian_source.find(recipe.debian, expansion)
        name, source = package.name, package.source
        expansion.sources[name] = source
        with_all = recipe.upstream_tests or services.asked.upstream_tests
        sides = dict(_sides(name, Source.model_validate(source), expansion))
        plans = {side: _needs(name, pinned, expansion, with_all) for side, pinned in sides.items()}
        for arch in expansion.arches:
            packages = {side: _packages(plan[arch], arch, expansion) for side, plan in plans.items()}
            common = set.intersection(*packages.values())
            expansion.install(common, arch)
            for side, names in packages.items():
                expansion.install(names - common, arch, side)
        step: Document = {
            "name": "dpkg-buildpackage",
            "run": expansion.command("debian_build.py", name),
            "timeout": "7d",
        }
        if package.suite not in (None, expansion.suite):
            step["env"] = {"LAB_OTHER_SUITE": f"Debian {package.suite} => Debian {expansion.suite}"}
        expansion.builds[name] = {"sources": [name], "steps": [step]}
        if with_all:
            step["env"] = step.get("env", {}) | {_WITH_ALL: "1"}
            last = trees.layer(name, [*sides.values()][-1], expansion.inputs) / name
            add_autopkgtests(expansion, name, last)
        check = expansion.command("debian_build.py", name, "--verify")
        expansion.checks.append({"name": name, "build": name, "run": check})
        return expansion.finish("debian_*")


def _sides(name: str, source: Source, expansion: Expansion) -> Iterator[tuple[str, Pinned]]:
    """Yield the package on each side, since a change may be to its build dependencies."""
    fetcher, asked, change = (
        expansion.services.fetcher,
        expansion.services.asked,
        expansion.loaded.scenario.change,
    )
    if name in asked.sources and asked.sources[name].is_dir():
        source = Source(path=str(asked.sources[name].absolute()))
    yield "base", (base := fetcher.pin(name, source, expansion.folder))
    with suppress(UsageError):  # The resolver says what is wrong with a patch.
        if asked.patches:
            patches = [Patch(file=text.removeprefix(f"{name}=")) for text in asked.patches]
            yield "patched", fetcher.patch(name, base, patches, Path())
        elif change and not asked.pulls:
            other = (
                fetcher.pin(name, change.sources[name], expansion.folder) if name in change.sources else base
            )
            yield "patched", fetcher.patch(name, other, change.patches.get(name, ()), expansion.folder)


def _needs(name: str, source: Pinned, expansion: Expansion, with_all: bool) -> dict[str, Needs]:
    """Have dpkg's own parser read `debian/control`, in the sandbox."""
    tree = trees.layer(name, source, expansion.inputs) / name
    control = tree / "debian/control"
    if not control.is_file() or not control.resolve().is_relative_to(tree.resolve()):
        raise UsageError(f"{source.origin} has no debian/control")
    if [path.name for path in tree.iterdir() if not path.name.startswith(".")] == [
        "debian"
    ] and debian_source.is_quilt(tree):
        raise UsageError(f"{source.origin} has only debian/", hint="Unpack the upstream source beside it.")
    arches = {ARCHITECTURES[arch].debian: arch for arch in expansion.arches}
    with expansion.inputs.cache.scratch() as work:
        (work / "control").write_bytes(control.read_bytes())
        script = f"{_WITH_ALL}={'1' * with_all} perl /lab/in/scripts/debian_needs.pl"
        script += f" /lab/in/package/control {' '.join(arches)}"
        inputs = {"package": work, "scripts": SCRIPTS}
        out = debian_source.with_dpkg("reading of debian/control", script, inputs, expansion)
    found = json.loads((out / "result").read_bytes())
    return {arch: Needs.model_validate(found[debian]) for debian, arch in arches.items()}


def _packages(needs: Needs, arch: str, expansion: Expansion) -> set[str]:
    """Return the packages to install. Of alternatives, that is the first that the suite has."""
    known = providers(expansion.suite, ARCHITECTURES[arch].debian, expansion.inputs)
    choices = ([known[name][0] for name in names if name in known] for names in needs.depends)
    # The build names what is lacking, so that the other architectures still get a verdict.
    chosen = {"build-essential", *(names[0] for names in choices if names)}
    is_rootless = needs.needs_root == "no" or (not needs.needs_root and expansion.suite != "bookworm")
    return chosen if is_rootless else chosen | {"fakeroot"}
