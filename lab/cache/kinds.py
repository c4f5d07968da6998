"""The kinds of entry. `LAB_CACHE` may name a folder with other things in it, so nothing else is pruned."""

import re

PURPOSES = {
    "builds": "a build",
    "bundles": "an opened bundle",
    "ccache": "compiled objects",
    "checkouts": "a commit of a pull request",
    "copies": "a local copy of an entry",
    "derived": "a note of what was made from what",
    "histories": "a clone of a repository",
    "images": "a layer of an image",
    "incremental": "the folder of an incremental build",
    "indexes": "a registry's index",
    "inputs": "a download, or a part of a folder",
    "installs": "the packages that a project needs",
    "made": "a helper of a check",
    "partial": "an interrupted download",
    "portable": "the lab, for other hosts",
    "sources": "an unpacked source",
    "tags": "the image that a tag named",
    "times": "how long checks took",
    "tools": "the lab's own programs",
    "unfinished": "an interrupted build",
}


def is_key(name: str) -> bool:
    """Return whether the lab could have given an entry this name: a digest or a commit."""
    return bool(re.fullmatch(r"[0-9a-f]{24,64}", name))
