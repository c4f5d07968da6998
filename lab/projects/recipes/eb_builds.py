"""Turn easyconfigs into builds: one for each, and one for each dependency that has no stand-in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from lab.errors import LabError, UsageError
from lab.projects.kind import Services
from lab.projects.recipes.eb_files import Finder, Found, forge_hosts
from lab.projects.recipes.eb_graph import Graph
from lab.projects.recipes.eb_outline import outline
from lab.projects.recipes.eb_stand_ins import Rules
from lab.projects.recipes.eb_survey import (
    EASYCONFIGS,
    VERSION,
    File,
    Node,
    Surveyor,
    Toolbox,
    easyconfig_text,
)
from lab.projects.recipes.eb_upstream import UpstreamTests, add_upstream_tests
from lab.projects.recipes.expansion import Document, Expansion, packed, valid_name
from lab.runtimes.job import Mount
from lab.scenario.load import Loaded
from lab.scenario.recipes.easybuild import BUILD, STAND_INS, Easyconfigs
from lab.sources.archive import is_archive
from lab.sources.pinned import NOT_FETCHED
from lab.toolchains.environment import prefix_variable

# What EasyBuild needs, then stand-ins that every image has anyway: most easyconfigs thus share one layer.
_PACKAGES = ("lmod", "bzip2", "unzip", "binutils", "gzip", "m4", "perl", "perl-base", "zlib1g-dev")
# Debian's names among the alternatives that easyconfigs give under `osdependencies`.
_SYSTEM_PACKAGES = ("libssl-dev", "libibverbs-dev", "libpam0g-dev", "openssl")


@dataclass
class _Easyconfig:
    """One easyconfig to build, with what the survey found on each architecture that needs it."""

    path: Path
    under_test: bool
    nodes: dict[str, Node] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Its build's name. Only those under test keep their `.eb`."""
        return valid_name(re.sub(r"(?i)\.eb$", "", self.path.name) + (".eb" if self.under_test else ""))


def expand(loaded: Loaded, recipe: Easyconfigs, services: Services) -> Loaded:
    expansion = Expansion(loaded, services)
    checkouts = (
        expansion.folder / Path(one).expanduser() if one else None
        for one in (recipe.easyconfigs, recipe.easyblocks)
    )
    toolbox = Toolbox(services, recipe.version or VERSION, *(one and one.resolve() for one in checkouts))
    paths = list(dict.fromkeys(toolbox.locate(name, expansion.folder) for name in recipe.easybuild))
    if len({path.name for path in paths}) < len(paths):
        raise UsageError("two of the easyconfigs have one name", hint="Test them in separate runs.")
    if (
        not toolbox.easyconfigs
        and (top := _checkout_of(paths[0]))
        and toolbox.find(paths[0].name) != paths[0]
    ):
        toolbox = Toolbox(services, toolbox.version, top, toolbox.easyblocks)
    dependencies = services.asked.dependencies or recipe.dependencies
    surveyor = Surveyor(toolbox, paths, dependencies, _mounts(dependencies, expansion))
    _Builds(expansion, recipe, surveyor).add()
    return expansion.finish(
        "eb_install.py",
        "eb_hooks.py",
        "eb_modules.py",
        "eb_templates.py",
        "eb_trace.py",
        "eb_upstream.py",
        "eb_bazel.sh",
        "UpstreamLayout.pm",
    )


def _checkout_of(easyconfig: Path) -> Path | None:
    """Return the checkout of easybuild-easyconfigs that `easyconfig` is in, whose dependencies it means."""
    return easyconfig.parents[4] if easyconfig.match(f"*/{EASYCONFIGS}/?/*/*") else None


def _comes_with_easyconfig(file: File) -> bool:
    """Return whether `file` is a patch of the packager's own, by EasyBuild's way of naming those."""
    is_named_so = file.name.lower().startswith(file.software.lower())
    return file.name.endswith(".patch") and (is_named_so or not file.urls)


def _place(found: Found | LabError) -> str | None:
    if isinstance(found, LabError):
        return found.message
    return None if found.sha256 == NOT_FETCHED else "at hand"


def _mounts(dependencies: str, expansion: Expansion) -> tuple[Mount, ...]:
    """Return the mounts that an existing stack is in, and have the builds get them too."""
    if dependencies in (STAND_INS, BUILD):
        return ()
    if not dependencies.startswith("/"):
        raise UsageError(
            "--dependencies: give `stand-ins`, `build`, or the absolute path of a folder of modules"
        )
    asked, wanted = expansion.services.asked, expansion.loaded.scenario.mounts
    if asked.dependencies:
        # Modules name their software by absolute paths, so each folder stays where it is.
        expansion.mounts = {name: str(path.absolute()) for name, path in asked.mounts.items()}
    places = expansion.mounts | wanted
    holder = next((name for name, where in places.items() if Path(dependencies).is_relative_to(where)), None)
    if holder is None or holder not in asked.mounts:
        raise UsageError(
            f"no folder that the run may see holds {dependencies}",
            hint="Grant one with --mount NAME=PATH. A scenario must list it under `mounts` too.",
        )
    folder = asked.mounts[holder] / Path(dependencies).relative_to(places[holder])
    if not any(Path(str(folder).replace("$LAB_ARCH", arch)).is_dir() for arch in expansion.arches):
        raise UsageError(f"there is no folder of modules {dependencies}")
    return (Mount(places[holder], (asked.mounts[holder].resolve(),)),)


class _Builds:
    """Adds the sources, builds and checks of some easyconfigs to an expansion."""

    def __init__(self, expansion: Expansion, recipe: Easyconfigs, surveyor: Surveyor) -> None:
        self._expansion, self._recipe, self._surveyor = expansion, recipe, surveyor
        asked = expansion.services.asked
        untrusted = asked.pulls and not asked.trust_pulls
        self._finder = Finder(expansion.services.fetcher, forge_hosts(asked.pulls) if untrusted else None)
        self._found: dict[tuple[File, Path], Found | LabError] = {}
        self._easyconfigs = {path: _Easyconfig(path, True) for path in surveyor.easyconfigs}
        self._graphs: dict[str, Graph] = {}
        services = expansion.services
        for arch in expansion.arches:
            rules = Rules(services.online, expansion.suite, arch, services.runtime.arch, expansion.arches)
            with services.fetcher.progress.doing(f"choose the stand-ins for {arch}"):
                graph = self._graphs[arch] = Graph(surveyor, rules, recipe.build, not untrusted).resolve()
            for node in (*graph.roots, *graph.built.values()):
                path = surveyor.on_this_machine(node.path)
                self._easyconfigs.setdefault(path, _Easyconfig(path, False)).nodes[arch] = node

    def add(self) -> None:
        self._refuse_mistakes()
        expansion = self._expansion
        expansion.install(_PACKAGES)
        for part in ("framework", "easyblocks"):
            expansion.sources[f"easybuild-{part}"] = self._surveyor.toolbox.source(part)
        by_name = {one.name: one for one in self._easyconfigs.values()}
        needs = {name: self._builds_needed(one) for name, one in by_name.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise UsageError(f"these easyconfigs need each other: {', '.join(error.args[1][1:])}") from None
        for name in order:
            self._add_build(by_name[name], needs[name])
        for one in (one for one in by_name.values() if one.under_test):
            command = expansion.command("eb_install.py", one.name, "--sanity-check-only")
            expansion.checks.append({"name": one.name, "build": one.name, "run": command, "timeout": "6h"})
        places = {file.name: _place(found) for (file, _), found in self._found.items()}
        tested = [graph for arch, graph in self._graphs.items() if arch in expansion.tested_arches]
        expansion.services.outline_with(lambda: outline(tested, places))

    def _refuse_mistakes(self) -> None:
        """Refuse what the user can mend before anything is built. In a change, it is one row's failure."""
        tested = [one for one in self._easyconfigs.values() if one.under_test]
        if not (self._recipe.easyconfigs or self._recipe.easyblocks):
            for one in tested:
                if all(node.problem and not node.module for node in one.nodes.values()):
                    node = next(iter(one.nodes.values()))
                    problem = (node.problem or "").removeprefix(f"Failed to process easyconfig {node.path}: ")
                    raise UsageError(f"{one.path}: {problem.replace(node.path, one.path.name)}")
        nodes = [node for one in tested for node in one.nodes.values()]
        names = {name for node in nodes for name in node.patches}
        names |= {
            need.name
            for one in tested
            for arch, node in one.nodes.items()
            for need in self._graphs[arch].needs(node)
            if self._can_be_left_out(need, arch)
        }
        for text in self._recipe.without:
            if text not in names and not any(text in option for node in nodes for option in node.options):
                raise UsageError(
                    f"{self._expansion.loaded.path}: `without`: base can't go without `{text}`",
                    hint="Give a patch, text from `configopts`, or a dependency that the image lacks.",
                )

    def _can_be_left_out(self, need: Node, arch: str) -> bool:
        if not (choice := self._graphs[arch].choice(need)):
            return self._graphs[arch].is_built(need)
        return not {*_PACKAGES, *self._expansion.image.packages}.intersection(choice.packages[:1])

    def _builds_needed(self, easyconfig: _Easyconfig) -> list[str]:
        paths = []
        for arch, node in easyconfig.nodes.items():
            graph = self._graphs[arch]
            paths += [
                self._surveyor.on_this_machine(one.path)
                for one in filter(graph.is_built, graph.closure(node))
            ]
        return sorted({self._easyconfigs[path].name for path in paths})

    def _add_build(self, easyconfig: _Easyconfig, needs: list[str]) -> None:
        expansion, name = self._expansion, easyconfig.name
        files: dict[str, Path | str] = {}
        sources = [name, "easybuild-framework", "easybuild-easyblocks"]
        plans: dict[str, Document | None] = dict.fromkeys(expansion.arches)
        for arch, node in easyconfig.nodes.items():
            plans[arch] = self._plan(easyconfig, node, arch, files, sources)
        tests = self._upstream_tests(easyconfig)
        for arch, plan in plans.items():
            if plan and tests:
                plan["upstream_tests"] = tests.settings(arch)

        def source(origin: str, without: tuple[str, ...]) -> Document:
            whole = {arch: plan and plan | {"without": without} for arch, plan in plans.items()}
            return packed(origin, files | {"plan.json": json.dumps(whole, indent=1)}, expansion.inputs)

        toolbox, without = self._surveyor.toolbox, self._recipe.without if easyconfig.under_test else ()
        is_released = not toolbox.easyconfigs and easyconfig.path.is_relative_to(self._surveyor.folders[-1])
        origin = f"EasyBuild {toolbox.version}" if is_released else easyconfig.path.name
        expansion.sources[name] = source(
            f"{origin}, without {', '.join(without)}" if without else origin, without
        )
        if without:
            expansion.changed[name] = source(f"{origin}, with {', '.join(without)}", ())
        steps: list[Document] = [
            {"name": "eb", "run": expansion.command("eb_install.py", name), "timeout": "7d"}
        ]
        stand_ins = (one for plan in plans.values() if plan for one in plan["stand_ins"].values())
        if expansion.services.asked.allow_fetch and any(one["name"] == "Bazel" for one in stand_ins):
            fetch = expansion.command("eb_install.py", name, "--fetch")
            steps.insert(0, {"name": "bazel fetch", "run": fetch, "fetch": True})
        steps += tests.steps if tests else ()
        expansion.builds[name] = {"sources": list(dict.fromkeys(sources)), "needs": needs, "steps": steps}

    def _upstream_tests(self, easyconfig: _Easyconfig) -> UpstreamTests | None:
        """Add the checks of `--upstream-tests` for an easyconfig that has no tests of its own."""
        wanted = self._recipe.upstream_tests or self._expansion.services.asked.upstream_tests
        node = next(iter(easyconfig.nodes.values()))
        if not (wanted and easyconfig.under_test) or node.has_tests or node.problem:
            return None
        name = node.source or (node.own_extension and node.own_extension[1])
        found = next((self._get(file, easyconfig.path) for file in node.files if file.name == name), None)
        if not isinstance(found, Found) or found.sha256 == NOT_FETCHED:
            return None
        graphs = {
            self._graphs[arch].rules.arch: (self._graphs[arch], one) for arch, one in easyconfig.nodes.items()
        }
        return add_upstream_tests(self._expansion, easyconfig.name, found, graphs)

    def _plan(
        self, easyconfig: _Easyconfig, node: Node, arch: str, files: dict[str, Path | str], sources: list[str]
    ) -> Document:
        """Return what `eb_install.py` needs on `arch`, and add what that names to `files` and `sources`."""
        for seen in (*node.read, node.path):
            path = self._surveyor.on_this_machine(seen)
            files[f"easyconfigs/{path.name}"] = easyconfig_text(path)
        graph = self._graphs[arch]
        closure = graph.closure(node)
        absent = (need for need in closure if need.origin == "nowhere" and not graph.choice(need))
        lacking = [f"no easyconfig provides {need.module}" for need in absent]
        placed: dict[str, tuple[str | None, str | None]] = {}
        software = None
        for file in node.files:
            found = self._get(file, easyconfig.path)
            if isinstance(found, LabError):
                # A patch that is not with its easyconfig is the recipe's fault, and eb says so.
                lacking += [] if _comes_with_easyconfig(file) else [found.message]
            elif file.name == node.source:
                archive = valid_name(f"{node.name}-{found.sha256[:8]}-{Path(file.name).name}")
                self._expansion.sources[archive] = found.place | {"unpack": False, "auxiliary": True}
                software = self._software(node, found) if easyconfig.under_test else None
                placed[file.name], sources[len(sources) :] = (archive, None), [archive, *(software or ())]
            elif found.sha256 != NOT_FETCHED:
                files[f"files/{found.sha256}"] = self._expansion.inputs.verified(found.sha256)
                placed[file.name] = (None, f"files/{found.sha256}")
        self._expansion.install(
            (name for names in node.system for name in names if name in _SYSTEM_PACKAGES), arch
        )
        return {
            "module": node.module or easyconfig.path.name,
            "path": f"easyconfigs/{easyconfig.path.name}",
            "prefix": prefix_variable(easyconfig.name),
            "under_test": easyconfig.under_test,
            "is_released": self._is_released(easyconfig, node, graph),
            "own_easyblocks": bool(self._surveyor.toolbox.easyblocks),
            "lacking": "; ".join(lacking),
            "was_read": not node.problem,
            "files": placed,
            "test_scripts": {
                one.name: one.software for one in node.files if one.is_test and one.name in placed
            },
            "software": software,
            "stand_ins": dict(self._stand_ins(closure, arch, easyconfig.under_test)),
            "modules": self._surveyor.modules(arch),
        }

    def _get(self, file: File, easyconfig: Path) -> Found | LabError:
        if (key := (file, easyconfig.parent)) not in self._found:
            collection = self._surveyor.folders[-1]
            top = collection if easyconfig.is_relative_to(collection) else easyconfig.parent
            try:
                self._found[key] = self._finder.get(file, (easyconfig.parent, collection), (top, collection))
            except LabError as error:
                self._found[key] = error
        return self._found[key]

    def _stand_ins(self, closure: list[Node], arch: str, under_test: bool) -> Iterator[tuple[str, Document]]:
        graph = self._graphs[arch]
        for node in closure:
            loads = [need.module for need in graph.needs(node)]
            about = {"name": node.name, "version": node.version, "loads": loads}
            if graph.only_loads(node):
                yield node.module, about
            elif choice := graph.choice(node):
                side = ("patched",) if under_test and node.name in self._recipe.without else ()
                self._expansion.install(choice.packages, arch, *side)
                self._expansion.environments.update(filter(None, [choice.environment]))
                yield node.module, about | choice.description() | {"is_unknown": node.origin == "nowhere"}

    def _is_released(self, easyconfig: _Easyconfig, node: Node, graph: Graph) -> bool:
        """Return whether EasyBuild's maintainers have seen it pass. That matters only with stand-ins."""
        has_stand_ins = any(map(graph.choice, graph.closure(node)))
        return easyconfig.under_test and has_stand_ins and graph.is_released(node)

    def _software(self, node: Node, archive: Found) -> tuple[str, str] | None:
        """Add the first source unpacked, twice, if something may change it. Return the names of the two."""
        expansion = self._expansion
        asked, change = expansion.services.asked, expansion.loaded.scenario.change
        if not (asked.patches or asked.sources or (change and (change.patches or change.sources))):
            return None
        if (file := expansion.inputs.find(archive.sha256)) and not is_archive(file):
            return None
        name = valid_name(node.name)
        if expansion.sources.get(name, archive.place) != archive.place:
            name = valid_name(f"{node.name}-{node.version}-{archive.sha256[:8]}")
        expansion.sources |= {name: archive.place, f"{name}.orig": archive.place | {"auxiliary": True}}
        return f"{name}.orig", name
