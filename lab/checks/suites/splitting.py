"""Divide a suite's cases between cores."""

from collections.abc import Mapping, Sequence

_STRIPE = 16
"""The most tests that go to a core at a time: neighbours share fixtures, and cost about the same."""
_LEAST = 0.001


def split_cases(names: Sequence[str], parts: int, seconds: Mapping[str, float]) -> list[list[str]]:
    """Return `parts` lists, each in the suite's order, that are about even by the known `seconds`."""
    costs = [seconds.get(name, 0) + _LEAST for name in names]
    most = sum(costs) / (2 * parts)
    stripes: list[list[int]] = [[]]
    for index, cost in enumerate(costs):
        if len(stripes[-1]) == _STRIPE or cost + sum(costs[one] for one in stripes[-1]) > most:
            stripes.append([])
        stripes[-1].append(index)
    shares: list[list[int]] = [[] for _ in range(parts)]
    loads = [0.0] * parts
    for stripe in sorted(stripes, key=lambda stripe: -sum(costs[index] for index in stripe)):
        idlest = loads.index(min(loads))
        shares[idlest] += stripe
        loads[idlest] += sum(costs[index] for index in stripe)
    return [[names[index] for index in sorted(share)] for share in shares]
