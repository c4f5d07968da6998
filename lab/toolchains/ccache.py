"""Settings under which ccache never gives a compile the object of a different one.

ccache's direct mode compares only the files that a compile read last time, so it misses a new header that
shadows an old one. It is therefore used only between builds that differ in nothing but the text of existing C
and C++ files. Other builds share objects by their preprocessed text. The scripts leave out of the cache the
compiles that read or write files which ccache does not see.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab.cache.store import Cache
from lab.system.digests import digest, tree_digest
from lab.system.files import files_in, same_bytes
from lab.toolchains.bazel import OUTPUT_ROOT
from lab.toolchains.commands import CXX, HEADERS, C
from lab.toolchains.templates import template

PREPROCESSED = (*C, *CXX, ".S", *HEADERS)
"""The suffixes of the files whose text ccache follows."""
_SCRIPTS = {"CCACHE_COMPILERCHECK": "identity", "CCACHE_PREFIX_CPP": "preprocess", "CCACHE_PREFIX": "compile"}


def variables(toolchain: str, scope: str) -> dict[str, str]:
    """Return ccache's variables. Objects are shared within a `toolchain`, direct hits within a `scope`."""
    return {
        **{name: f"/lab/ccache/{file}" for name, file in _SCRIPTS.items()},
        "CCACHE_COMPILERCHECK": "/lab/ccache/identity %compiler%",
        "LAB_TOOLCHAIN": digest(toolchain, files()),
        # ccache hashes this in direct mode only, and only Objective-C++ compilers read it.
        "OBJCPLUS_INCLUDE_PATH": f"/lab/ccache/{scope}",
        "CCACHE_DIR": "/lab/cache/ccache",
        # Where this is on an overlay, as a patch's cache is, ccache hashes every header again for each file.
        "CCACHE_TEMPDIR": "/tmp/.lab-ccache",
    }


def files() -> dict[str, str]:
    return {f"/lab/ccache/{name}": template(f"ccache-{name}.sh") for name in _SCRIPTS.values()}


def drop_copies(changes: Path, below: Sequence[Path]) -> None:
    """Remove from an overlay's `changes` the files that it has unchanged from the layers `below`.

    ccache touches each entry that it reads, which makes overlayfs copy it.
    """
    with suppress(OSError):
        for name, entry in files_in(changes).items():
            hidden = next(filter(os.path.lexists, (layer / name for layer in below)), None)
            if hidden and entry.is_file(follow_symlinks=False) and same_bytes(entry.path, hidden):
                os.unlink(entry)


def layout(layer: Path, cache: Cache) -> str:
    """Return a digest of all in a source's layer but the text of its C and C++ files."""

    def make(folder: Path) -> None:
        (folder / "digest").write_text(tree_digest(layer, but=PREPROCESSED))

    return (cache.entry("derived", digest("tree layout", layer.parent.name), make) / "digest").read_text()


def generated_headers(folder: Path, layers: Sequence[Path]) -> list[str]:
    """Return the names of the headers that a build in `folder` made, beside those in its source `layers`."""
    endings = (*HEADERS, ".inc", ".def", ".gch", ".pch")
    made = [f"{part}/{name}" for part in ("build", "prefix") for name in files_in(folder / part)]
    made += [name for name in files_in(folder / "src") if not any(os.path.lexists(x / name) for x in layers)]
    # Bazel uses no ccache, and what it leaves in its sandboxes differs from one build to the next.
    return [name for name in made if name.endswith(endings) and not name.startswith(f"build/{OUTPUT_ROOT}/")]


def is_in_scope(key: str, headers: list[str], cache: Cache, *, finished: bool) -> bool:
    """Return whether a build generated the `headers` that the first one with its `key` did.

    An edit to a generator that is written in C can add a header, which is known only afterwards.
    """

    def record(folder: Path) -> None:
        (folder / "headers").write_text(json.dumps(headers))

    first = set(json.loads((cache.entry("ccache", key, record) / "headers").read_text()))
    return first == set(headers) if finished else first >= set(headers)
