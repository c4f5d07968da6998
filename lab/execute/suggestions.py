"""What a failure's output suggests that the software lacked, as facts for `results/blame.py` to weigh."""

import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lab.errors import LabError
from lab.execute.absent_files import absent_files
from lab.execute.context import RunContext
from lab.images.image import Image
from lab.logs import excerpt_rules, missing
from lab.logs.excerpt import Excerpt
from lab.logs.missing import Need
from lab.results.model import Case, Fact
from lab.sources.contents import Contents
from lab.sources.debian import BinaryPackages
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.sources.pinned import veiled
from lab.spec.model import SideSpec
from lab.system.files import walk
from lab.targets.architectures import ARCHITECTURES

_MOST_NEEDS = 8
_MADE_UP_HISTORY = re.compile(r"lab@localhost|The sources under test|fatal: path .* but not in '")
"""What shows that a program has read the commits of `projects/scripts/checkout.py`."""
_EMULATOR_FAILURES = {
    excerpt_rules.QEMU: "QEMU itself failed",
    excerpt_rules.SHADOW_MEMORY: (
        "this sanitizer can't run under QEMU; give the check `only: {native: true}`, or use `--skip-case`"
    ),
    excerpt_rules.LEAK_SANITIZER: (
        "LeakSanitizer can't run under QEMU; keep `detect_leaks=0` in $LSAN_OPTIONS"
    ),
}


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    """Reads the failures of one build or check, given what was seen of its commands."""

    context: RunContext
    side_spec: SideSpec
    image: Image
    used_emulator: bool
    wanted_network: bool
    status: int
    case: Case | None = None
    """The case that it reads. One that ends for want of a tool says nothing of the software."""

    def of(self, excerpt: Excerpt) -> Iterator[Fact]:
        text = excerpt.text
        if self.used_emulator and excerpt.rule in _EMULATOR_FAILURES:
            yield Fact("emulator-failed", f"{_EMULATOR_FAILURES[excerpt.rule]} ({excerpt.headline})")
        if "Invalid cross-device link" in (excerpt.message or ""):
            why = "$SRC, $BUILD and /tmp are separate file systems in the lab"
            yield Fact("cross-device", f"it links or renames a file from one folder to another, and {why}")
        if _MADE_UP_HISTORY.search(excerpt.said or ""):
            yield Fact("made-up-history", "it reads git's history, which the lab makes up; use `--skip-case`")
        if wanted := missing.too_old(text):
            advice = "set `image`, `conda` or `python`"
            yield Fact("declared-version", f"the project needs another version ({wanted}); {advice}")
        # The examples of a crate's documentation are compiled only by its check.
        misfits = (one for one in self.side_spec.stand_ins if not one.fits)
        for one in misfits if self.case and excerpt.rule is excerpt_rules.RUSTC else ():
            yield Fact("stand-in", f"{one.used} stands in for {one.wanted}, and may be at fault")
        needs = missing.needs_in(text)[:_MOST_NEEDS]
        # The lines around an error name much that it is not about, unless it says that something is lacking.
        is_recognised = excerpt.rule and excerpt.rule.rank != excerpt_rules.Rank.SUMMARY
        error = missing.configure_error(text) or excerpt.headline or ""
        yield from self._files(error if is_recognised and not needs else text)
        yield from self._uncopied_files(text)
        yield from self._packages(needs, text)
        if any(source.commit for source in self.side_spec.sources.values()) and missing.wants_history(
            text, self.status
        ):
            advice = "fetch the checkout's tags, or give it its version in a scenario"
            yield Fact("git-history", f"it reads git's history, which the lab's copy lacks; {advice}")

    def of_skip(self, reason: str) -> Iterator[Fact]:
        """Yield the package that would let a skipped test run, unless that is too large to add unasked."""
        if need := missing.module_skipped_for(reason):
            yield from (replace(fact, kind="optional-package") for fact in self._if_small(need, reason))

    def of_command(self, name: str) -> Iterator[Fact]:
        """Yield the package of a command that a failed test looked for, unless that is too large."""
        return self._if_small(Need("program", name), "")

    def _if_small(self, need: Need, text: str) -> Iterator[Fact]:
        image = self.image
        for fact in self._packages([need], text):
            with suppress(LabError):
                arch, have = (
                    ARCHITECTURES[image.arch].debian,
                    {name.partition(":")[0] for name in image.packages},
                )
                binaries = BinaryPackages.of(image.definition.suite or "", arch, Inputs(self.context.cache))
                if fact.packages and all(binaries.is_small(name, have) for name in fact.packages):
                    yield fact

    def of_network(self, output: str) -> Iterator[Fact]:
        if self.wanted_network and missing.wants_network(output):
            yield Fact("network", "it tries to reach the network; a scenario can grant `network: true`")

    def _files(self, error: str) -> Iterator[Fact]:
        absent, on_base = self._absent(self.side_spec), self._absent(self.context.spec.sides[0])
        for name, advice in absent.items():
            if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", error):
                # A change that adds such a file has declared it.
                yield Fact("missing-file" if name in on_base else "declared-file", advice)

    def _uncopied_files(self, error: str) -> Iterator[Fact]:
        paths = [Path(path) for path in missing.files_in(error)]
        sought = {path.name for path in paths}
        for name, source in self.side_spec.sources.items():
            elsewhere = (name for name in sorted(sought) if veiled(name) in source.withheld)
            for file in (*(file for file in source.withheld if Path(file).name in sought), *elsewhere):
                yield Fact("declared-file", f"the bundle lacks {file}; its maker can add that with --include")
            top = (self.context.spec.folder or Path()) / Path(source.path or "").expanduser()
            inside = (file for path in paths for file in _in_ignored_folders(path, source.left_behind, top))
            for file in (*(file for file in source.left_behind if Path(file).name in sought), *inside):
                if self._has_lost_its_source(name, Path(file)):
                    continue
                advice = "add it with `git add -f`, or have the build make it"
                yield Fact("missing-file", f"git ignores {file}, so a clean checkout lacks it; {advice}")

    def _has_lost_its_source(self, source: str, file: Path) -> bool:
        """Return whether the change deletes a file of the same stem, from which `file` was made."""

        def namesakes(side: SideSpec) -> set[str]:
            layers = self.context.source_layers(side, side.sources.keys() & {source})
            pattern = f"{glob.escape(str(source / file.with_suffix('')))}.*"
            return {one.name for layer in layers for one in layer.glob(pattern)}

        return bool(namesakes(self.context.spec.sides[0]) - namesakes(self.side_spec))

    def _absent(self, side_spec: SideSpec) -> dict[str, str]:
        layers = self.context.source_layers(side_spec, side_spec.sources)
        return self.context.memo.get(("absent files", side_spec.side), partial(absent_files, layers))

    def _packages(self, needs: list[Need], excerpt: str) -> Iterator[Fact]:
        context, suite = self.context, self.image.definition.suite
        if not needs or not suite:
            return
        arch, fetcher = (
            ARCHITECTURES[self.image.arch].debian,
            Fetcher(Inputs(context.cache), context.progress),
        )
        contents = context.memo.get(("contents", suite, arch), partial(Contents, fetcher, suite, arch))
        own = context.memo.get("own names", partial(_own_names, context))
        for need in (need for need in needs if not _is_own(need, own)):
            try:
                advice, packages = self._supply(need, contents, excerpt)
            except LabError as error:
                advice, packages = f"the lab can't tell whether Debian has it: {error.message}", ()
            if advice:
                kind = "declared-package" if missing.is_declared(need, excerpt) else "missing-package"
                # A recipe lists its own dependencies, and to add one would hide that it forgot it.
                lacks = f"the image lacks the {need.what} `{need.name}`"
                yield Fact(kind, f"{lacks}; {advice}", () if self.side_spec.recipe else packages)

    def _supply(self, need: Need, contents: Contents, excerpt: str) -> tuple[str, tuple[str, ...]]:
        """Return how to supply `need`, and what the lab may install. Both are empty if nothing has it."""
        packages, image = contents.packages_with(need), self.image
        if not packages:
            ended_it = (case := self.case) and (
                case.exit_status == 127 or f"'{need.name}'" in (case.reason or "")
            )
            if ended_it and need.what == "program":
                return "Debian has none, so add it with `--pip` or `conda`, or use `--skip-case`", ()
            return "", ()
        # Some package or other has a "simd.h" or a "common.h", which is not the one that was meant.
        if need.what == "header" and f'"{need.name}"' in excerpt and not _is_named_for(need, packages[0]):
            return "", ()
        target = ":target" if self.side_spec.scenario.build_mode == "cross" else ""
        recipe = self.side_spec.recipe
        if need.what == "Python module" and recipe and self.side_spec.scenario.environments:
            wheel = contents.distribution_of(packages[0]) or need.name
            return f"declare it as a dependency, or give the upstream tests `--pip {wheel}`", ()
        has_wheels = any(name.startswith("pip-target:") for name in image.packages)
        if need.what == "Python module" and has_wheels and (image.platform.is_cross or image.conda_python):
            # Anyone can put a package on PyPI, so a name that is only a guess is never installed.
            wheel = contents.distribution_of(packages[0]) or need.name
            return f"add `--pip {wheel}{target}`, or list it under `pip`", ()
        is_for_target = need.what not in ("program", "macro", "Python module", "locale")
        arch = ARCHITECTURES[image.arch if is_for_target else image.platform.root].debian
        # A Python that has wheels sees Debian's modules only once one has been asked for.
        may_be_unseen = need.what == "Python module" and has_wheels
        is_there = any(f"{name}:{kind}" in image.packages for name in packages for kind in (arch, "all"))
        # The compiler misses the architecture's own headers when it is told to compile for another, by -m32.
        if (
            is_there
            and arch == "amd64"
            and contents.is_of_one_abi(need)
            and "g++-multilib:amd64" not in image.packages
        ):
            packages = ["g++-multilib"]
        elif is_there and not may_be_unseen:
            return "", ()
        package = packages[0] + target * is_for_target
        if recipe and recipe.kind == "debian":
            return f"add {package} to Build-Depends, or to the test's Depends", (package,)
        return f"add `--package {package}`, or list it under `packages`", (package,)


def _in_ignored_folders(path: Path, ignored: tuple[str, ...], top: Path) -> Iterator[str]:
    """Yield the user's file that the relative `path` means, if it lies in one of the `ignored` folders."""
    for folder in (Path(one) for one in ignored if one.endswith("/") and not path.is_absolute()):
        if folder.name in path.parts[:-1]:
            file = folder.joinpath(*path.parts[path.parts.index(folder.name) + 1 :])
            yield from [str(file)] if any(top.glob(str(file))) else ()


def _is_named_for(header: Need, package: str) -> bool:
    return re.split(r"[/._-]", header.name.lower())[0] in package


def _own_names(context: RunContext) -> set[str]:
    """Return the names in the sources of both sides, so that a file that the change removes is among them."""
    layers = {layer for side in context.spec.sides for layer in context.source_layers(side, side.sources)}
    paths = (Path(entry.path.lower()) for layer in layers for entry in walk(layer))
    # Wrappers such as FindZLIB.cmake and zlib.wrap are named for what the project does not have.
    names = {path.name for path in paths if path.suffix not in (".cmake", ".wrap", ".m4")}
    return names | {context.spec.scenario.name.lower()}


def _is_own(need: Need, own: set[str]) -> bool:
    """Return whether the project should provide `need` itself, though Debian may have a copy of it too."""
    name = need.name.lower().rpartition("/")[2]
    if need.what == "header":
        return not own.isdisjoint(name + ending for ending in ("", ".in", ".cmakein"))
    if need.what in ("pkg-config module", "CMake package", "macro"):
        return f"{name}.pc.in" in own
    endings = ("", ".c", ".cc", ".cpp", ".py", ".pyx", ".pyi", ".sh", ".in", ".pc.in")
    return not own.isdisjoint(start + name + ending for start in ("", "lib") for ending in endings)
