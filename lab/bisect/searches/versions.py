"""`--over versions`: the first release of a wheel, or the first compiler, that fails."""

import re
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
from lab.images import conda
from lab.images.compilers import Compiler
from lab.images.image import ImageRequest
from lab.images.installer import quoted
from lab.results.model import Results
from lab.results.patterns import series
from lab.targets.platform import Platform

_RELEASES = Path(__file__).parents[1] / "scripts" / "releases.sh"
# How far back conda-forge's compilers go.
_OLDEST = {"gcc": 7, "clang": 8}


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
        self._series = _Compilers(start) if _is_about_compilers(start) else _Wheel(start)

    @classmethod
    def fits(cls, start: Start) -> bool:
        if _is_about_compilers(start):
            old, new = _compiler_ends(start)
            return old is not None and _is_older(old, new)
        scenario, is_named = start.side.scenario, "==" in (start.question.good or "")
        return bool(is_named or _changed_wheels(start) or (scenario.pip and not scenario.stack))

    def find(self, steps: Steps) -> Answer:
        name, versions, make = self._series.name, self._series.versions, cache(self._series.candidate)
        if not self._series.is_bounded:
            versions = _from_a_good_one(versions, make, steps)
        steps.check_ends(make(versions[0]), make(versions[-1]))
        parents = {version: [before] for before, version in pairwise(versions)}
        found = along_history(steps, parents, make, lambda one: Culprit(name=one, description=name))
        bad, good = make(found.bad), make(found.good[0])
        old, new = (_wheels(steps.run_of(one).results, self.start.failure.target) for one in (good, bad))
        others = [f"{one} {new[one]}" for one in new if old.get(one) != new[one] and one != name]
        notes = [f"It also brings {series(others)}, where the fault may be."] if others else []
        if _is_from_conda(steps.run_of(good).results, found.good[0]) != _is_from_conda(
            steps.run_of(bad).results, found.bad
        ):
            notes.append("One is Debian's and one conda-forge's, so the cause may be in how they are set up.")
        return Answer(
            culprits=(Culprit(name=found.bad, description=name),),
            lines=(f"The first version that fails is {bad}. The one before it, {good}, passes.",),
            failing=bad,
            passing=(good,),
            notes=tuple(notes),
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
    """The major versions of GCC or of Clang, up to the one that fails."""

    def __init__(self, start: Start) -> None:
        self._start = start
        good, bad = _compiler_ends(start)
        if not bad.version:
            raise UsageError(
                f"can't tell the version of the run's {bad}", hint=f"Name it like --bad {bad}-14."
            )
        if good and not _is_older(good, bad):
            raise UsageError(
                f"the good compiler, {good}, is not an older version of {bad}", hint="Try --over files."
            )
        first = int(good.version) if good else min(_OLDEST[bad.family], int(bad.version))
        self.name, self.is_bounded = bad.family, bool(good)
        self.versions = [f"{self.name}-{major}" for major in range(first, int(bad.version) + 1)]

    def candidate(self, version: str) -> Candidate:
        end = cells.named(self._start, "--good", version)
        return self._start.candidate(version, end.side, end.cell, same_reference=True)


def _compiler_ends(start: Start) -> tuple[Compiler | None, Compiler]:
    """Return another compiler that passes, if there is one, and the one that fails."""

    def versioned(name: str) -> Compiler:
        compiler = Compiler.named(name.removeprefix("COMPILER="))
        packages = (item for image in start.results.images for item in image.packages.items())
        own = next((version for key, version in packages if key.partition(":")[0] == compiler.family), "")
        return replace(compiler, version=compiler.version or own.rpartition(":")[2].partition(".")[0])

    question, passing = start.question, cells.passing(start)
    bad = versioned(question.bad or cells.failing(start).compiler or "gcc")
    if question.good:
        return versioned(question.good), bad
    good = versioned(passing.compiler or "gcc") if passing else None
    return None if good == bad else good, bad


def _is_from_conda(results: Results, compiler: str) -> bool:
    names = (name for image in results.images for name in image.packages)
    return any(conda.is_its(name, re.escape(compiler)) for name in names)


def _is_older(one: Compiler, other: Compiler) -> bool:
    return one.family == other.family and int(one.version or 999) < int(other.version or 0)


def _is_about_compilers(start: Start) -> bool:
    if given := [text for text in (start.question.good, start.question.bad) if text]:
        return all(cells.COMPILER.fullmatch(text.removeprefix("COMPILER=")) for text in given)
    scenario = start.side.scenario
    return bool(_compiler_ends(start)[0] or (scenario.stack and not scenario.pip))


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
        installed = _wheels(start.results, start.failure.target).get(name, "")
        bad = _version("--bad", question.bad or _pin(self._written) or installed)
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
            "PYTHON_VERSION": cells.failing(start).choice("python") or "",
        }
        native = Platform.of(session.runtimes.main.arch, session.runtimes.main.arch)
        image = session.images.get(ImageRequest(definition=start.side.image, platform=native))
        with session.progress.doing(f"list the releases of {self.name}"), session.cache.scratch() as out:
            log = session.images.installer.produce(_RELEASES.read_text(), image, out, env, {})
            if log is not None:
                raise LabError(f"can't list the releases of {self.name}:{quoted(log)}")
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


def _wheels(results: Results, target: str) -> dict[str, str]:
    """Return the version of each wheel that a run installed for `target`. Its own win over the machine's."""
    images = (image for image in results.images if image.arch == results.targets[target].arch)
    listed = sorted((item for image in images for item in image.packages.items()), reverse=True)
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
