"""The files that a build read, as far as its dependency files say. It is a guess, and only orders steps."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable


class Dependencies:
    """Paths as a build's tools wrote them: absolute, or relative to some folder of the build."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            tail = re.sub(r"^(?:\.\./|/)*", "/", posixpath.normpath(path))
            self._by_name[posixpath.basename(path)].add(tail)

    def __contains__(self, file: str) -> bool:
        """Return whether `file`, a path in a source, may be one of them."""
        known = self._by_name.get(posixpath.basename(file), ())
        return any(path.endswith(f"/{file}") or f"/{file}".endswith(path) for path in known)
