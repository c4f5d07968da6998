"""A pull request may edit its scenario, but not so as to get at the machine that tests it.

Builds and checks run in a sandbox. What is checked here is what the lab does outside it on a scenario's word:
it reads files, fetches sources, and installs packages with the network on.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from lab.errors import UsageError
from lab.projects.folder import manager_of
from lab.scenario.load import Loaded
from lab.scenario.model import Limits, Scenario
from lab.sources.model import Patch, Place

HINT = "Read the pull request. If it can be trusted with that, test it with `lab run --trust-pr`."

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9.+-]*(?:=[\w.+~:-]+)?(?::target)?(?: \[[\w ]+\])?")
_REQUIREMENT = re.compile(r"([\w.-]+(?:\[[\w,.-]*\])?)(?: *[<>=!~]=? *[\w.*+!]+,?)*(?::target)?")


def check_edits(edited: Loaded, checkout: Path, trusted: Sequence[Loaded], forge: str) -> None:
    """Raise UsageError if `edited` asks for more than `trusted`, whose first sets network, mounts, limits."""
    requests = [
        *_grants(edited.scenario, trusted[0].scenario if trusted else None),
        *_packages(edited.scenario, [one.scenario for one in trusted]),
        *_image(edited, trusted),
        *(
            f"a dependency from `{one}`"
            for one in sorted(_servers(edited).difference(*map(_servers, trusted)))
        ),
        *_inputs(edited, checkout, [one.scenario for one in trusted], forge),
    ]
    if requests:
        lines = "".join(f"\n  {request}" for request in dict.fromkeys(requests))
        name = edited.path.relative_to(checkout)
        raise UsageError(f"as the pull request has it, {name} asks for more than it had:{lines}", hint=HINT)


def _grants(edited: Scenario, trusted: Scenario | None) -> Iterator[str]:
    if edited.network and not (trusted and trusted.network):
        yield "the network"
    elif _fetches(edited) and not (trusted and (trusted.network or _fetches(trusted))):
        yield "the network, for a step with `fetch`"
    yield from (f"the mount `{name}`" for name in edited.mounts if not trusted or name not in trusted.mounts)
    for name, limit in trusted.limits if trusted else Limits():
        wanted = getattr(edited.limits, name)
        if limit is not None and (wanted is None or wanted > limit):
            yield f"a higher limit on {name}"


def _fetches(scenario: Scenario) -> bool:
    return any(step.fetch for build in scenario.stack.values() for step in build.steps)


def _packages(edited: Scenario, trusted: list[Scenario]) -> Iterator[str]:
    listed = {*edited.packages, *(package for check in edited.checks for package in check.packages)}
    for package in listed.difference(*(one.packages for one in trusted)):
        if not _PACKAGE.fullmatch(package):
            yield f"`{package}`, which is not the name of a package"
    # Anyone can put a package on PyPI, and installing it runs its code.
    known = {found[1] for one in trusted for text in one.pip if (found := _REQUIREMENT.fullmatch(text))}
    for text in sorted(set(edited.pip).difference(*(one.pip for one in trusted))):
        if not (found := _REQUIREMENT.fullmatch(text)) or found[1] not in known:
            yield f"the Python package `{text}`"
    for environment in edited.environments:
        if not any(environment in one.environments for one in trusted):
            yield f"the environment `{environment.name}`, which is new or changed"


def _image(edited: Loaded, trusted: Sequence[Loaded]) -> Iterator[str]:
    def definition(loaded: Loaded) -> bytes | str:
        file = loaded.path.parent / loaded.scenario.image
        return file.read_bytes() if file.is_file() else loaded.scenario.image

    name = edited.scenario.image
    file = edited.path.parent / name
    bundled = "://" not in name and not file.exists()
    if not bundled and definition(edited) not in map(definition, trusted):
        yield f"the image `{name}`, which is new or changed"


def _servers(loaded: Loaded) -> set[str]:
    """Return the addresses that a package manager would contact for the scenario's local sources."""
    found: set[str] = set()
    for manifest in filter(None, (one.dependencies_of for one in loaded.scenario.sources.values())):
        owner, manager = loaded.scenario.sources.get(manifest.partition("/")[0]), manager_of(manifest)
        if manager and owner and owner.path is not None:
            found.update(manager.addresses(loaded.path.parent / owner.path))
    return found


def _places(scenario: Scenario) -> Iterator[Place]:
    """Yield every place that the scenario's sources and patches come from."""
    change = scenario.change
    sources = [*scenario.sources.values(), *(change.sources.values() if change else ())]
    patches: list[Patch] = [patch for source in sources for patch in source.patches]
    patches += [patch for group in (change.patches.values() if change else ()) for patch in group]
    yield from (place for source in sources for place in source.places)
    yield from (Place(path=path) for path in (scenario.recipe.paths if scenario.recipe else ()))
    yield from (Place(url=one.file) if "://" in one.file else Place(path=one.file) for one in patches)


def _server(url: str) -> tuple[str, str] | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return (parts.scheme, parts.netloc.lower()) if parts.scheme in ("http", "https") else None


def _inputs(edited: Loaded, checkout: Path, trusted: list[Scenario], forge: str) -> Iterator[str]:
    known = [place for scenario in trusted for place in _places(scenario)]
    servers = {_server(url) for url in (forge, *(place.url or place.git or "" for place in known))} - {None}
    for place in _places(edited.scenario):
        if place.path is not None:
            fixed = place.path.startswith(("/", "~"))
            if fixed and any(place.path == one.path for one in known):
                continue
            if fixed or not (edited.path.parent / place.path).resolve().is_relative_to(checkout):
                yield f"`{place.path}`, which is outside the repository"
        elif place.git is not None:
            # git would log in with the user's own keys, so even a known server is not enough.
            if ":" not in place.git or all(place.git != one.git for one in known):
                yield f"the git repository `{place.git}`"
        elif place.url and _server(place.url) not in servers and all(place.url != one.url for one in known):
            yield f"`{place.url}`, on a server that it did not use"
