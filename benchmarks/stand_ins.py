"""How many easyconfigs of 2023a or later plan on aarch64 with no dependency left to build.

`python -m benchmarks.stand_ins [SEED [COUNT]]` draws a sample of those that need no GPU or vendor compiler.
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator

from lab.execute.options import Options
from lab.execute.services import SessionServices
from lab.execute.session import Session
from lab.projects.recipes.eb_graph import Graph
from lab.projects.recipes.eb_stand_ins import Rules
from lab.projects.recipes.eb_survey import Node, Surveyor, Toolbox

RECENT = re.compile(r"-(?:GCC(?:core)?-(?:12\.3|1[3-9]\.)|(?:foss|gfbf|gompi)-202[3-9])")
VENDORS = re.compile(r"CUDA|ROCm|NVHPC|nvidia|'imkl|'intel")
_TO_BUILD = {"module": "", "origin": "site"}
"""Keeps an easyconfig of the sample from getting a stand-in itself."""
_GOAL = 80


class _Sample(Graph):
    """Many easyconfigs in one survey, of which none is to be built for another."""

    def is_under_test(self, node: Node) -> bool:
        return False


def measure(seed: int = 1, count: int = 300) -> Iterator[str]:
    with Session(Options(), None) as session:
        services = SessionServices(session, dry=True)
        toolbox = Toolbox(services)
        recent = (path for path in toolbox.collection.glob("?/*/*.eb") if RECENT.search(path.name))
        every = sorted(path for path in recent if not VENDORS.search(path.name + path.read_text()))
        rules = Rules(services.online, "trixie", "aarch64", services.runtime.arch, ("aarch64", "x86_64"))
        graph = _Sample(Surveyor(toolbox, random.Random(seed).sample(every, count)), rules)
        graph.survey()
        lacking = []
        for root in graph.roots:
            needs = [one for one in graph.closure(root.model_copy(update=_TO_BUILD)) if not graph.choice(one)]
            needs = [one for one in needs if not graph.only_loads(one)]
            lacking.append({"(unreadable)"} if root.problem else {one.name for one in needs})
    whole = lacking.count(set())
    yield f"{whole} of {count} ({100 * whole / count:.0f}%), drawn from {len(every):,}; the goal is {_GOAL}%"
    commonest = Counter(name for names in lacking for name in names).most_common(40)
    yield "Most often left to build: " + ", ".join(f"{name} {times}" for name, times in commonest)


if __name__ == "__main__":
    print(*measure(*map(int, sys.argv[1:])), sep="\n")
