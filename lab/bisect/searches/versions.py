"""`--over versions`: the first release of a wheel, or the first compiler, that fails."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lab.bisect import cells
from lab.bisect.model import Culprit, Inconclusive
from lab.bisect.search import Search, along_history
from lab.bisect.start import Answer, Candidate, Start, edited
from lab.bisect.steps import Steps
from lab.errors import LabError, UsageError, unknown
from lab.images.image import ImageRequest
from lab.images.installer import tail
from lab.results.model import Results
from lab.results.patterns import series

_RELEASES = Path(__file__).parents[1] / "scripts" / "releases.sh"


class _Series(ABC):
    """The versions of one thing, oldest first. They start with the good one if that `is_bounded`."""

    name: str
    versions: list[str]
    is_bounded: bool

    @abstractmethod
    def candidate(self, version: str) -> Candidate: ...


class Versions(Search):
    """Searches the releases of one of the scenario's wheels, or the major versions of its compiler."""

    key = "versions"

    def __init__(self, start: Start) -> None:
        # A replay gets the run's own versions again, and would put them in the place of each step's.
        start = replace(start, spec=start.spec.model_copy(update={"recorded_images": ()}))
        super().__init__(start)
        self._series = _Compilers(start, *ends) if (ends := _compiler_ends(start)) else _Wheel(start)

    @classmethod
    def fits(cls, start: Start) -> bool:
        scenario, good = start.side.scenario, start.question.good
        if _compiler_ends(start) or "==" in (good or ""):
            return True
        return bool(_changed_wheels(start) or (scenario.pip and not scenario.stack))

    def find(self, steps: Steps) -> Answer:
        name, versions, make = self._series.name, self._series.versions, cache(self._series.candidate)
        if not self._series.is_bounded:
            versions = _from_a_good_one(versions, make, steps)
        steps.check_ends(make(versions[0]), make(versions[-1]))
        parents = {version: [before] for before, version in pairwise(versions)}
        found = along_history(steps, parents, make, lambda one: Culprit(name=one, description=name))
        bad, good = make(found.bad), make(found.good[0])
        old, new = (_wheels(steps.run_of(one).results) for one in (good, bad))
        others = [f"{one} {new[one]}" for one in new if old.get(one) != new[one] and one != name]
        return Answer(
            culprits=(Culprit(name=found.bad, description=name),),
            lines=(f"The first version that fails is {bad}. The last that passes is {good}.",),
            failing=bad,
            passing=(good,),
            notes=(f"It also brings {series(others)}, where the fault may be.",) if others else (),
        )


def _from_a_good_one(versions: list[str], make: Callable[[str], Candidate], steps: Steps) -> list[str]:
    """Go back by ever longer strides to a version that passes, and return those from it to a bad one."""
    steps.check_bad_end(make(versions[-1]))
    at = bad = len(versions) - 1
    stride = 1
    while at > 0:
        at, stride = max(0, at - stride), stride * 2
        if (outcome := steps.test(make(versions[at]), 0)) == "good":
            return versions[at : bad + 1]
        bad = at if outcome == "bad" else bad
    raise Inconclusive(
        f"No older version that was tried passes. With the oldest, {make(versions[0])}, "
        f"{steps.describe(make(versions[0]))}.",
        "If you know one that passes, name it with --good.",
    )


class _Compilers(_Series):
    """The major versions of GCC or of Clang between two."""

    is_bounded = True

    def __init__(self, start: Start, good: str, bad: str) -> None:
        self._start = start
        (self.name, first), (_, last) = (one.split("-") for one in (good, bad))
        if int(first) >= int(last):
            raise UsageError(f"the good compiler, {good}, is not older than {bad}", hint="Try --over files.")
        self.versions = [f"{self.name}-{major}" for major in range(int(first), int(last) + 1)]

    def candidate(self, version: str) -> Candidate:
        end = cells.named(self._start, "--good", version)
        return self._start.candidate(version, end.side, end.cell, same_reference=True)


def _compiler_ends(start: Start) -> tuple[str, str] | None:
    """Return the good and the bad compiler, if they are two versions of one."""
    passing = None if start.question.good or not start.side.scenario.stack else cells.passing(start)
    good = start.question.good or (passing and passing.compilers[0])
    bad = start.question.bad or cells.failing(start).compilers[0]
    old, new = (cells.COMPILER.fullmatch(one or "") for one in (good, bad))
    return (
        (old[0], new[0]) if old and new and old[2] and new[2] and old[1] == new[1] and good != bad else None
    )


class _Wheel(_Series):
    """The releases of one entry of `pip` that have a wheel for the target."""

    def __init__(self, start: Start) -> None:
        self._start = start
        question, wheels = start.question, _requirements(start.side.scenario.pip)
        given = {
            canonicalize_name(text.rpartition("==")[0]) for text in (question.good, question.bad) if text
        }
        names = sorted(given - {""} or _changed_wheels(start) or wheels)
        if len(names) != 1:
            choices = " or ".join(f"--good {name}==VERSION" for name in names)
            raise UsageError(
                f"say which wheel to search: {choices}" if names else "there are no versions to search",
                hint=None if names else "It takes a wheel under `pip`, or two versions of one `compiler`.",
            )
        if (name := names[0]) not in wheels:
            raise UsageError(f"--good or --bad: {unknown('wheel', name, wheels)}")
        self.name, self._written = name, wheels[name]
        on_base = _pin(_requirements(start.base.scenario.pip).get(name)) if start.base else None
        bad = _version("--bad", question.bad or _pin(self._written) or _wheels(start.results).get(name, ""))
        good = _version("--good", text) if (text := question.good or on_base) else None
        good = good if question.good or good != bad else None
        if good and good >= bad:
            raise UsageError(f"the good version, {good}, is not older than the bad one, {bad}")
        releases = {Version(one): one for one in self._releases()}
        if question.good and good not in releases and not Version(str(good)).is_prerelease:
            near = [releases[one] for one in sorted(releases) if one < bad]
            raise UsageError(
                f"--good: {name} {good} has no wheel for {start.failure.target}",
                hint=f"These have one: {series(near[::-1], most=30)}." if near else None,
            )
        between = sorted(one for one in releases if one < bad and (not good or one > good))
        self.versions = [releases.get(one, str(one)) for one in (*filter(None, [good]), *between, bad)]
        self.is_bounded = bool(good)

    def candidate(self, version: str) -> Candidate:
        start, target = self._start, ":target" * self._written.endswith(":target")
        extras = ",".join(sorted(Requirement(self._written.removesuffix(":target")).extras))
        pinned = f"{self.name}{f'[{extras}]' * bool(extras)}=={version}{target}"
        pip = [pinned if one == self._written else one for one in start.side.scenario.pip]
        side = edited(start.side, document=start.side.document | {"pip": pip})
        return start.candidate(f"{self.name} {version}", side)

    def _releases(self) -> list[str]:
        start, session = self._start, self._start.session
        arch = start.results.targets[start.failure.target].arch
        env = {
            "WHEEL": self.name,
            "LAB_ARCH": arch if self._written.endswith(":target") else session.runtimes.main.arch,
            "PYTHON_VERSION": start.failure.record.axes.get("PYTHON_VERSION") or "",
        }
        image = session.images.get(ImageRequest(definition=start.side.image, arch=session.runtimes.main.arch))
        with session.progress.doing(f"list the releases of {self.name}"), session.cache.scratch() as out:
            log = session.images.installer.produce(_RELEASES.read_text(), image, out, env, {})
            if log is not None:
                raise LabError(f"can't list the releases of {self.name}:\n{tail(log)}")
            return (out / "releases").read_text().replace(",", " ").split()


def _requirements(pip: tuple[str, ...]) -> dict[str, str]:
    """Return the entries of `pip` by their wheels' names. The target's wins over the build machine's."""
    found: dict[str, str] = {}
    for entry in sorted(pip, key=lambda entry: entry.endswith(":target")):
        with suppress(InvalidRequirement):
            found[canonicalize_name(Requirement(entry.removesuffix(":target")).name)] = entry
    return found


def _pin(entry: str | None) -> str | None:
    specifiers = Requirement(entry.removesuffix(":target")).specifier if entry else ()
    return next((one.version for one in specifiers if one.operator == "==" and "*" not in one.version), None)


def _changed_wheels(start: Start) -> list[str]:
    old, new = (_requirements(side.scenario.pip) for side in (start.base or start.side, start.side))
    return [name for name in new if old.get(name, new[name]) != new[name]]


def _wheels(results: Results) -> dict[str, str]:
    """Return the version of each wheel that a run installed."""
    listed = sorted(item for image in results.images for item in image.packages.items())
    named = ((key.partition(":"), version) for key, version in listed)
    return {
        canonicalize_name(name): version
        for (kind, _, name), version in named
        if kind in ("pip", "pip-target")
    }


def _version(option: str, text: str) -> Version:
    try:
        return Version(text.rpartition("==")[2])
    except InvalidVersion:
        raise UsageError(f"{option}: `{text}` is not a version", hint="Write it like numpy==2.1.0.") from None
