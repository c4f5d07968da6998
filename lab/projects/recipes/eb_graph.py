"""The modules that some easyconfigs need on one architecture, and how each is to be had."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from lab.projects.recipes.eb_stand_ins import PYTHON, Choice, Rules, minor
from lab.projects.recipes.eb_survey import Node, Surveyor, easyconfig_text
from lab.scenario.recipes.easybuild import BUILD


@dataclass
class Graph:
    """Each module is built, has a stand-in, only loads others, or is in a mounted stack."""

    surveyor: Surveyor
    rules: Rules
    always_built: Collection[str] = ()
    """The file names of the easyconfigs that the change touches."""
    is_trusted: bool = True
    roots: tuple[Node, ...] = ()
    built: dict[str, Node] = field(default_factory=dict)
    """The dependencies that have no stand-in."""
    _nodes: dict[str, Node] = field(default_factory=dict)
    _choices: dict[str, Choice | None] = field(default_factory=dict)

    def resolve(self) -> "Graph":
        """Survey again for as long as more dependencies turn out to need building, since those need more."""
        while True:
            known = self.built
            self.survey()
            if self.built.keys() <= known.keys() or self.surveyor.dependencies == BUILD:
                return self

    def survey(self) -> None:
        found = self.surveyor.survey(self.rules.arch, self.built)
        self.roots = found.roots
        self._nodes = {node.module: node for node in (*found.dependencies, *found.roots)}
        needs = (need for root in found.roots for need in self.closure(root))
        self.built = {one.module: one for one in needs if self.is_built(one) and not self.is_under_test(one)}

    def is_under_test(self, node: Node) -> bool:
        return any(node is root for root in self.roots)

    def is_built(self, node: Node) -> bool:
        return node.origin == "easyconfig" and not self.only_loads(node) and not self.choice(node)

    def only_loads(self, node: Node) -> bool:
        has_stand_ins = self.surveyor.dependencies != BUILD
        return has_stand_ins and node.only_loads and not self.is_under_test(node) and not self.choice(node)

    def choice(self, node: Node) -> Choice | None:
        if node.module not in self._choices:
            self._choices[node.module] = self._choose(node)
        return self._choices[node.module]

    def _choose(self, node: Node) -> Choice | None:
        if self.is_under_test(node) or node.origin == "site" or self.surveyor.dependencies == BUILD:
            return None
        path = self.surveyor.on_this_machine(node.path) if node.path else None
        if path and path.name in self.always_built:
            return None
        is_users_own = bool(path and not path.is_relative_to(self.surveyor.folders[-1]))
        sdists = self.is_trusted or (node.path != "" and self.is_released(node))
        # An sdist is built where no library is installed, so one that links any is left to EasyBuild.
        sdists &= node.name == PYTHON or not any(map(self._is_library, self._needs(node)))
        return self.rules.choose(
            node, self.python_of(node), sdists=sdists, tabled_only=is_users_own or node.only_loads
        )

    def _is_library(self, node: Node) -> bool:
        return bool((choice := self.choice(node)) and any(name.endswith("-dev") for name in choice.packages))

    def is_released(self, node: Node) -> bool:
        """Return whether EasyBuild's release has this very easyconfig."""
        path = self.surveyor.on_this_machine(node.path)
        released = self.surveyor.toolbox.release.find(path.name)
        return bool(released and easyconfig_text(released) == easyconfig_text(path))

    def python_of(self, node: Node) -> str | None:
        """Return the version, like 3.11, of the Python that `node` gets."""
        for need in self._walk(node, self._needs):
            if need.name == PYTHON or need.module.startswith(f"{PYTHON}/"):
                version = choice.conda[1] if (choice := self.choice(need)) and choice.conda else need.version
                return minor(version) if version.startswith("3.") else None
        return None

    def needs(self, node: Node) -> list[Node]:
        """Return the modules that `node` loads.

        A stand-in brings the libraries that it links. So it loads only what is quick to get: Python's
        packages, and the table's.
        """
        needs = self._needs(node)
        if not self.choice(node):
            return needs
        return [one for one in needs if self._is_at_hand(one)]

    def _is_at_hand(self, node: Node) -> bool:
        if choice := self.choice(node):
            return not choice.is_by_name or bool(choice.offers)
        is_changed = node.path.rpartition("/")[2] in self.always_built
        return node.origin == "site" or self.is_under_test(node) or is_changed or self.only_loads(node)

    def closure(self, node: Node) -> list[Node]:
        """Return all that `node` needs, directly or not."""
        return list(self._walk(node, self.needs))

    def loaded_with(self, node: Node) -> list[Node]:
        """Return the closure of `node` without its build dependencies."""
        return self.closure(node.model_copy(update={"needs": node.loads}))

    def _needs(self, node: Node) -> list[Node]:
        return [self._nodes.get(module) or Node(module=module, origin="nowhere") for module in node.needs]

    def _walk(self, node: Node, needs: Callable[[Node], list[Node]]) -> Iterator[Node]:
        seen, pending = set(), needs(node)
        while pending:
            if (need := pending.pop(0)).module not in seen:
                seen.add(need.module)
                yield need
                pending += needs(need)
