"""Make a `$CARGO_HOME` with the crates that a workspace needs."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .commands import Ran, answer_of, run, text_of
from .debian_crates import REGISTRY, DebianCrates
from .fetching import TREE, Request, begin, finish, is_in_reach, keep, required

_HOME = Path("/tmp/cargo")
_VENDORED = "vendored-sources"


def dotted(table: dict[str, Any], above: str = "") -> Iterator[str]:
    """Yield a line of TOML for each value of `table`."""
    for name, value in table.items():
        key = above + json.dumps(name)
        yield from dotted(value, f"{key}.") if isinstance(value, dict) else [f"{key} = {json.dumps(value)}\n"]


def merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    both = {name for name in below.keys() & above.keys() if type(below[name]) is type(above[name]) is dict}
    return below | above | {name: merged(below[name], above[name]) for name in both}


def own_settings(manifest: Path) -> dict[str, Any]:
    """Cut the project's settings down to where crates come from. The others can name programs to run."""
    found: dict[str, Any] = {}
    for file in (
        folder / ".cargo" / name for folder in manifest.parents[::-1] for name in ("config.toml", "config")
    ):
        if file.is_file():
            read: dict[str, Any] = {}
            with suppress(ValueError):  # The build reports it.
                read = tomllib.loads(text_of(file).removeprefix("\ufeff"))
            kept: dict[str, Any] = {name: read[name] for name in ("source", "patch") if name in read}
            indexes = read.get("registries", {}).items()
            kept["registries"] = {name: {"index": one["index"]} for name, one in indexes if "index" in one}
            file.write_text("".join(dotted(kept)))
            found = merged(found, kept)
    return found


def registry_address(settings: dict[str, Any]) -> str:
    """Return the address that stands for crates.io, or nothing if that is a folder."""
    name, sources = "crates-io", settings.get("source", {})
    for _ in sources:
        name = sources.get(name, {}).get("replace-with", name)
    index = sources.get(name, {}).get("registry") or settings.get("registries", {}).get(name, {}).get(
        "index", ""
    )
    return "https://index.crates.io/" if name == "crates-io" else str(index).removeprefix("sparse+")


def cargo(request: Request, settings: dict[str, Any], *words: str) -> Ran:
    # These win, so that a project can't have the user's token sent to its own server.
    (_HOME / "given.toml").write_text("".join(dotted(settings)))
    given = ["--config", str(_HOME / "given.toml")] if settings else []
    return run("cargo", *given, *words, cwd=request.manifest.parent)


def used_registries(request: Request, lock: str) -> dict[str, Any]:
    """Return those of the user's registries that `lock` has crates from. The manifests know them by name."""
    user = request.user
    indexes = {name: one.get("index") for name, one in user["config"].get("registries", {}).items()}
    for variable, index in user["env"].items():
        if name := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", variable):
            indexes |= dict.fromkeys((name[1].lower(), name[1].lower().replace("_", "-")), index)
    return {name: {"index": index} for name, index in indexes.items() if index and index in lock}


def write_home(request: Request, said: str, own: dict[str, Any], lock: str) -> None:
    sources = tomllib.loads(said[said.index("[source.") :]).get("source", {}) if "[source." in said else {}
    sources[_VENDORED] = {"directory": f"{request.place}/vendor"}
    # The project's own choice of a mirror would come before this file's.
    for name in {"crates-io", *own.get("source", {})} - {_VENDORED}:
        if name == "crates-io" or "registry" in own["source"][name]:
            sources[name] = {"replace-with": _VENDORED}
    (TREE / "vendor").mkdir(exist_ok=True)
    settings = {"net": {"offline": True}, "source": sources, "registries": used_registries(request, lock)}
    (TREE / "config.toml").write_text("".join(dotted(settings)))


def stop_if_unsolvable(ran: Ran, own: str = r"[^`]+") -> None:
    """Leave it to the build to fail, if the manifests ask of a crate that is there what it can't give."""
    if not ran.ok and re.search(
        rf"failed to select a version for `({own})`|(?s:failed to select.*location searched: /src/)",
        ran.output,
    ):
        (TREE / "error").write_text(
            "error: " + re.sub(r"\n\s*\n", "\n", ran.output[ran.output.find("failed to select") :])
        )
        finish("now")


def main() -> None:
    request = begin()
    folder, user = request.manifest.parent, request.user
    _HOME.mkdir()
    (TREE / "config.toml").write_text("net.offline = true\n")
    os.environ |= {"CARGO_HOME": str(_HOME), "CARGO_HTTP_CAINFO": os.environ["SSL_CERT_FILE"], **user["env"]}
    # Without a lock file, the newest crates would often need a newer compiler.
    os.environ["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "fallback"
    own = own_settings(request.manifest)
    # A manifest may name the user's registries. Their mirror would hide whether it has its crates itself.
    (_HOME / "config.toml").write_text("".join(dotted({"registries": user["config"].get("registries", {})})))
    listed = answer_of("cargo", "metadata", "--format-version=1", "--no-deps", "--offline", cwd=folder)
    if not listed:
        finish("now")  # The build reports what is wrong with it.
    workspace = json.loads(listed)
    locked = text_of(lock := Path(workspace["workspace_root"], "Cargo.lock"))
    if run("cargo", "fetch", "--offline", cwd=folder).ok:
        finish("always")  # It has no dependencies, or has them in its own folder.

    (_HOME / "credentials.toml").write_text("".join(dotted(user["credentials"])))
    is_reached = is_in_reach(registry_address(merged(own, user["config"])))
    os.environ |= {} if is_reached else {"CARGO_NET_RETRY": "0"}
    vendor = ("vendor", "--respect-source-config", "--versioned-dirs", str(TREE / "vendor"))
    if (ran := cargo(request, user["config"], *vendor)).ok or is_reached:
        stop_if_unsolvable(ran)
        write_home(request, required(ran), own, text_of(lock))
        if not locked:
            keep(lock)
        finish("always" if text_of(lock) == locked else "today")

    lock.unlink(missing_ok=True)
    debian = DebianCrates(workspace, locked)
    settings = {"source": {"crates-io": {"replace-with": "debian"}, "debian": {"directory": str(REGISTRY)}}}
    while not (ran := cargo(request, settings, "generate-lockfile")).ok and debian.supply(ran.output):
        pass
    # Debian's crates may lack what the real ones have.
    needs = (one for package in workspace["packages"] for one in package["dependencies"])
    stop_if_unsolvable(ran, "|".join(re.escape(one["name"]) for one in needs if "path" in one))
    write_home(request, required(ran), own, text_of(lock))
    debian.move(text_of(lock), TREE / "vendor")
    keep(lock)
    finish("today", debian.stand_ins(text_of(lock)))


main()
