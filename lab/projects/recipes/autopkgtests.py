"""`--upstream-tests` for a Debian package: a check for each of its autopkgtests that needs no root."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lab.projects.build_system import text_of
from lab.projects.recipes.eb_survey import within
from lab.projects.recipes.expansion import SCRIPTS_SOURCE, Expansion, valid_name
from lab.results.patterns import series
from lab.sources.debian import providers
from lab.targets.architectures import ARCHITECTURES

if TYPE_CHECKING:
    from debian.deb822 import Deb822

_SCRIPT = f"$SRC/{SCRIPTS_SOURCE}/debian_autopkgtest.sh"
# With any other, a test needs root, a machine of its own, or the network.
_CAN_BE_MET = {
    "allow-stderr",
    "build-needed",
    "needs-recommends",
    "rw-build-tree",
    "skippable",
    "superficial",
}
_CAN_BE_MET |= {"skip-not-installable", "skip-foreign-architecture"}


def add_autopkgtests(expansion: Expansion, name: str, tree: Path) -> None:
    """Add checks of the build `name`, whose packages they find installed, for the tests that `tree` lists."""
    binaries = {one["Package"]: one for one in _paragraphs(tree, "debian/control") if "Package" in one}
    left_out = []
    for number, entry in enumerate(_paragraphs(tree, "debian/tests/control"), 1):
        restrictions = set(_words(entry.get("Restrictions", "")))
        arches = [arch for arch in expansion.arches if _is_for(entry.get("Architecture", "any"), arch)]
        for test, command in _commands(entry, number):
            if unmet := sorted(restrictions - _CAN_BE_MET):
                left_out.append(f"{test} ({unmet[0]})")
            elif arches:
                words = shlex.join([" ".join(sorted(restrictions)), command])
                expansion.upstream_checks.append(
                    {
                        "name": valid_name(f"autopkgtest-{test}"),
                        "build": name,
                        "run": {"script": f"bash {_SCRIPT} $SRC/{name} {words}", "skip_status": 77},
                        "packages": [
                            f"{one} [{arch}]"
                            for arch in arches
                            for one in _packages(entry, binaries, arch, expansion)
                        ],
                        "only": [{"arch": arch} for arch in arches],
                        "timeout": "3h",
                    }
                )
    expansion.builds[name]["over_root"] = bool(expansion.upstream_checks)
    if left_out:
        expansion.notes.append(f"These autopkgtests were not run: {series(left_out)}.")
    elif not expansion.upstream_checks:
        expansion.notes.append("--upstream-tests found no tests in debian/tests/control.")


def _paragraphs(tree: Path, name: str) -> list["Deb822"]:
    from debian.deb822 import Deb822

    file = within(tree, tree / name)
    lines = (line for line in (text_of(file) if file else "").splitlines() if not line.startswith("#"))
    return list(Deb822.iter_paragraphs("\n".join(line.rstrip() for line in lines), use_apt_pkg=False))


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _commands(entry: "Deb822", number: int) -> Iterator[tuple[str, str]]:
    """Yield the name and the shell command of each test of one paragraph."""
    if command := entry.get("Test-Command"):
        named = re.search(r"test-name=([^\s,]+)", entry.get("Features", ""))
        yield named[1] if named else f"command{number}", command
    for test in _words(entry.get("Tests", "")):
        path = shlex.quote(f"./{entry.get('Tests-Directory', 'debian/tests')}/{test}")
        yield test, f"chmod +x {path} && {path}"


def _is_for(listed: str, arch: str) -> bool:
    """Return whether a list of architectures, such as `amd64 arm64` or `!s390x`, takes in `arch`."""
    debian, words = ARCHITECTURES[arch].debian, listed.split()
    is_named = any(word.lstrip("!") in (debian, f"any-{debian}", "any", "all", "linux-any") for word in words)
    return is_named != any(word.startswith("!") for word in words)


def _packages(entry: "Deb822", binaries: dict[str, "Deb822"], arch: str, expansion: Expansion) -> list[str]:
    """Return what a test depends on, with what the source's own packages do in place of those."""
    known = providers(expansion.suite, ARCHITECTURES[arch].debian, expansion.inputs)
    pending, seen, found = entry.get("Depends", "@").split(","), set(), set()
    while pending:
        if (relation := pending.pop().strip()) in seen:
            continue
        seen.add(relation)
        alternatives = (re.match(r"\s*([@\w.+-]+)[^[]*(?:\[(.*?)\])?", one) for one in relation.split("|"))
        names = [one[1] for one in alternatives if one and _is_for(one[2] or "any", arch)]
        if own := list(binaries) if names == ["@"] else [name for name in names if name in binaries]:
            fields = (binaries[name].get(field, "") for name in own for field in ("Pre-Depends", "Depends"))
            pending += ",".join(fields).replace("${python3:Depends}", "python3").split(",")
        elif name := next((name for name in names if name in known), None):
            found.add(known[name][0])
    return sorted(found)
