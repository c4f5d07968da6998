"""Cargo projects, and the crates that they depend on."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.errors import UsageError
from lab.projects.build_system import (
    BuildSystem,
    Part,
    command,
    declares,
    left_out_modules,
    text_of,
    users_words,
)
from lab.projects.make import COPY
from lab.projects.package_manager import PackageManager, UserSettings, mounted
from lab.projects.survey import Question, Survey, Surveyor, Tooling
from lab.sources.model import Source
from lab.toolchains.languages.rust import Rust

MANIFEST = "Cargo.toml"
_CHOOSES_FEATURES = re.compile(r"--(?:all-|no-default-)?features|-F")
_CRATES_IO = "https://github.com/rust-lang/crates.io-index"
_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")


class Crates(PackageManager):
    """Cargo, as the fetcher of crates."""

    name = "cargo"
    family = Rust.family
    manifests = (MANIFEST,)
    pinning_files = (f"*/{MANIFEST}", "*/Cargo.lock", "*/.cargo/config*")

    def user_settings(self) -> UserSettings:
        home, folders = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo"), list[Path]()
        config, credentials = (_users_file(home, name) for name in ("config", "credentials"))
        for source in config.get("source", {}).values():
            for key in {"directory", "local-registry"} & set(source):
                if not (folder := home.parent / source[key]).is_dir():
                    raise UsageError(
                        f"{home / 'config.toml'}: there is no folder {folder}", hint=f"Correct `{key}`."
                    )
                source[key] = mounted(len(folders))
                folders.append(folder)
        values: dict[str, Any] = {
            "config": {name: config[name] for name in ("source", "registries") if name in config},
            "credentials": credentials,
            "env": {
                name: value for name, value in os.environ.items() if name.startswith("CARGO_REGISTRIES_")
            },
        }
        values["config"]["registry"] = {"global-credential-providers": ["cargo:token"]}
        if proxy := config.get("http", {}).get("proxy"):
            values["config"]["http"] = {"proxy": proxy}
        return UserSettings(values, tuple(folders))

    def addresses(self, tree: Path) -> Iterator[str]:
        def within(value: Any, key: str = "") -> Iterator[str]:
            if isinstance(value, dict | list):
                pairs = value.items() if isinstance(value, dict) else ((key, item) for item in value)
                yield from (address for name, item in pairs for address in within(item, name))
            elif key in ("git", "index", "registry", "registry-index", "source") and ":" in str(value):
                yield re.sub(r"^(?:git|registry|sparse)\+|[?#].*", "", value)

        for file in (file for pattern in self.pinning_files for file in tree.glob(f"*{pattern}")):
            text = text_of(file) if file.resolve().is_relative_to(tree.resolve()) else ""
            try:
                yield from (one for one in within(tomllib.loads(text)) if one != _CRATES_IO)
            except tomllib.TOMLDecodeError:  # Cargo may read more than this parser does.
                yield from (line.strip() for line in text.splitlines() if re.search(r"[:\\]", line))


def _users_file(home: Path, name: str) -> dict[str, Any]:
    return _strictly(home / name if (home / name).is_file() else home / f"{name}.toml")


def _strictly(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}", hint="Correct it, and try again.") from None


def _toml(file: Path) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):  # Cargo says what is wrong with it, in the build.
        return tomllib.loads(text_of(file))
    return {}


class Cargo(BuildSystem):
    """A package or a workspace that Cargo builds."""

    name = "cargo"
    markers = (MANIFEST,)
    build_files = (MANIFEST, ".cargo/config", ".cargo/config.toml", "build.rs")
    test_formats = {r"cargo test\b": "cargo"}  # noqa: RUF012
    manager = Crates()

    def tooling(self, surveyor: Surveyor, below: str = "") -> Tooling:
        folder = surveyor.folder / below
        manifest = os.path.normpath(Path("project", surveyor.within, below, MANIFEST))
        above = [one for one in (folder, *folder.parents) if one.is_relative_to(surveyor.top)]
        channel = next(filter(None, map(_channel, above)), "")
        # `rust-version` is only the least that the library needs. Its tests are run with stable Rust.
        name = "rust-latest"
        source = "crates" if Path(below) == Path() else "more-crates"
        env, placing = {"CARGO_HOME": f"$SRC/{source}"}, [f"lab-use-crates $SRC/{source} $SRC/project"]
        if exact := _VERSION.match(channel):
            name = f"rust-{exact[0]}"
        elif unstable := re.match(r"(?:nightly|beta)[\d-]*", channel):
            env["RUSTC_BOOTSTRAP"] = "1"
            placing.append(
                f"echo '[lab] ::substitute Rust {unstable[0]} => stable Rust, with its features unlocked'"
            )
            placing.append(
                f"echo '[lab] ::fact stand-in stable Rust stands in for {unstable[0]}, and may be at fault'"
            )
        return Tooling((name,), {source: Source(dependencies_of=manifest)}, env, tuple(placing))

    def has_own_tests(self, surveyor: Surveyor) -> bool:
        return declares(surveyor.folder, ("*.rs",), r"^\s*#\[[\w:]*test\b")

    def survey(self, surveyor: Surveyor) -> Survey:
        return surveyor.survey(Question(self.name, tooling=self.tooling(surveyor)))

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        said, given = survey.answer.details, users_words(surveyor, self)
        chooses_packages = "default-members" in _toml(surveyor.folder / MANIFEST).get("workspace", {}) or any(
            re.match("-p|--package|--workspace", word) for word in given
        )
        words = [*["--workspace"] * (said.get("is_workspace", False) and not chooses_packages), *given]
        steps = {
            "copy": COPY,
            "compile": surveyor.inside(command("cargo build -j $JOBS", words)),
            "compile tests": surveyor.inside(command("cargo test --no-run -j $JOBS", words)),
        }
        checks = [_suite(surveyor.inside(command("cargo test --no-fail-fast", words)))]
        if said.get("has_features") and not any(map(_CHOOSES_FEATURES.match, given)):
            steps["compile features"] = surveyor.inside(command("lab-cargo-features build", words))
            checks.append(
                {"name": "features"} | _suite(surveyor.inside(command("lab-cargo-features test", words)))
            )
        built = said.get("default_manifests" if chooses_packages and not given else "manifests")
        return Part(
            steps=steps,
            checks=tuple(checks) if survey.answer.tests or not survey.answer.ok else (),
            tooling=self.tooling(surveyor),
            notes=left_out_modules(surveyor, MANIFEST, built),
        )


def _suite(run: str) -> dict[str, Any]:
    return {"suite": {"run": run, "format": "cargo", "no_tests": "skipped"}}


def _channel(folder: Path) -> str:
    """Return the toolchain that rustup would take in `folder`, if a file there chooses one."""
    for file in (folder / "rust-toolchain", folder / "rust-toolchain.toml"):
        if re.fullmatch(r"[\w.-]+", text := text_of(file).strip()):
            return text
        if channel := _strictly(file).get("toolchain", {}).get("channel"):
            return str(channel)
    return ""
