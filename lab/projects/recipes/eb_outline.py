"""What `--dry-run` says of easyconfigs: their dependencies, their sources, and how long they will take."""

from collections.abc import Iterator, Mapping, Sequence

from lab.projects.recipes.eb_graph import Graph
from lab.projects.recipes.eb_survey import Node
from lab.results.patterns import series
from lab.system.text import plural

# Each of these takes an hour or more on a few cores.
_LONG = """
    Arrow Bazel Boost Clang CP2K GCCcore GDAL GROMACS jax LAMMPS LLVM Mesa NWChem OpenCV OpenFOAM
    ParaView PETSc PyTorch Qt5 Qt6 QuantumESPRESSO R Rust SciPy-bundle TensorFlow Trilinos VTK WRF"""
_MANY_BUILDS, _MANY_PACKAGES = 10, 100


def outline(graphs: Sequence[Graph], files: Mapping[str, str | None]) -> Iterator[str]:
    """`files` has where each source and patch is, or None if it is still to be downloaded."""
    trees: dict[tuple[str, ...], list[str]] = {}
    for graph in graphs:
        lines = tuple(line for root in graph.roots for line in _tree(graph, root, 1, set()))
        trees.setdefault(lines, []).append(graph.rules.arch)
    for lines, arches in trees.items():
        yield f"Dependencies on {series(arches)}"
        yield from lines
    yield from ["Sources"] if files else []
    for name, place in files.items():
        yield f"  {name}: {place or 'to download'}"
    yield f"Time: {_estimate(graphs)}"


def _tree(graph: Graph, node: Node, depth: int, shown: set[str]) -> Iterator[str]:
    """Yield each module once, under the first that needs it directly."""
    yield f"{'  ' * depth}{node.module or node.path.rpartition('/')[2]}: {_how(graph, node)}"
    needs = [need for need in graph.needs(node) if need.module not in shown]
    shown.update(need.module for need in needs)
    for need in needs:
        yield from _tree(graph, need, depth + 1, shown)


def _how(graph: Graph, node: Node) -> str:
    if choice := graph.choice(node):
        return graph.rules.summary(choice) + "; no easyconfig provides it" * (node.origin == "nowhere")
    if node.origin != "easyconfig":
        return "from the mounted stack" if node.origin == "site" else "no easyconfig provides it"
    if node.problem:
        return f"can't be read: {node.problem}"
    return "only loads others" if graph.only_loads(node) else "to build"


def _is_long(graph: Graph, node: Node) -> bool:
    # Bazel compiles a project's dependencies too.
    uses_bazel = any(need.name == "Bazel" for need in graph.needs(node))
    return uses_bazel or node.name in _LONG.split() or len(node.packages) > _MANY_PACKAGES


def _estimate(graphs: Sequence[Graph]) -> str:
    built = [(graph, node) for graph in graphs for node in (*graph.roots, *graph.built.values())]
    modules, long = (
        {node.module for _, node in built},
        {node.name for graph, node in built if _is_long(graph, node)},
    )
    if long:
        return f"hours on each target, for {series(sorted(long))}"
    time = "hours" if len(modules) > _MANY_BUILDS else "minutes"
    return f"{time}, for {plural(len(modules), 'easyconfig')} to build"
