"""What the scripts that fetch dependencies share. They have the network and the user's settings for it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

from .commands import Ran, answer_of, run

TREE = Path("/out/tree")


@dataclass(frozen=True)
class Request:
    """What `lab/spec/dependencies.py` asks for."""

    manifest: Path
    place: str
    """Where builds will see what is left in TREE."""
    user: dict[str, Any]


def begin() -> Request:
    # A link could have a tool quote the user's settings in its error.
    for link in (path for path in Path("/src").rglob("*") if path.is_symlink()):
        if not Path(os.path.realpath(link)).is_relative_to("/src"):
            link.unlink()
    os.environ["SSL_CERT_FILE"] = os.environ["GIT_SSL_CAINFO"] = os.environ["PIP_CERT"]
    (TREE / "tree").mkdir(parents=True)
    given = json.loads(Path("/lab/site/question.json").read_text())
    return Request(Path(given["manifest"]), given["place"], given["user"])


def finish(
    lasts: Literal["always", "today", "now"], stand_ins: Iterable[tuple[str, str, bool]] = ()
) -> NoReturn:
    """Each of `stand_ins` is what was wanted, what was used, and whether the manifest allows that."""
    listed = [{"wanted": wanted, "used": used, "fits": fits} for wanted, used, fits in stand_ins]
    Path("/out/answer.json").write_text(json.dumps({"lasts": lasts, "stand_ins": listed}))
    sys.exit()


def keep(file: Path) -> None:
    """Add a file of the project to the folder `tree`, which a build lays over the project."""
    (kept := TREE / "tree" / Path(*file.parts[3:])).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, kept)


def required(ran: Ran) -> str:
    return ran.output if ran.ok else sys.exit(ran.output)


def is_in_reach(url: str) -> bool:
    """Return whether a server gives any answer. A folder counts as one."""
    if not url.startswith("http"):
        return True
    try:
        urllib.request.urlopen(re.sub(r"(?<=://)[^/@]*@", "", url), timeout=20).close()
    except urllib.error.HTTPError:
        return True
    except OSError:
        return False
    return True


class Debian:
    """The packages of one suite whose names start with `prefix`. They hold the sources of libraries."""

    @classmethod
    def suites(cls, prefix: str) -> list["Debian"]:
        """Return the image's own suite, and then the unstable one if the mirror has that."""
        own = Path("/lab/site/sources.list").read_text()
        with ThreadPoolExecutor() as pool:
            stable, unstable = pool.map(partial(cls, prefix), (own, re.sub(r"\S+(?= main)", "sid", own)))
        required(stable.update)
        return [stable, unstable] if unstable.update.ok else [stable]

    def __init__(self, prefix: str, source: str) -> None:
        (folder := Path(tempfile.mkdtemp())).joinpath("lists/partial").mkdir(parents=True)
        (folder / "sources.list").write_text(source)
        places = {
            "Etc::SourceList": "sources.list",
            "State::Lists": "lists",
            "State::status": "none",
            "Cache": "",
        }
        self._options = [f"-oDir::{name}={folder / path}" for name, path in places.items()]
        self.update = run("apt-get", *self._options, "update", "-q", "--error-on=any")
        paragraphs = (
            one
            for one in answer_of("apt-cache", *self._options, "dumpavail").split("\n\n")
            if one.startswith(f"Package: {prefix}")
        )
        self._entries = {
            fields["Package"]: fields
            for fields in (dict(re.findall(r"(?m)^(\w+): (.*)", one)) for one in paragraphs)
        }
        self._providers = {
            name: package
            for package, fields in self._entries.items()
            for name in _names(fields.get("Provides", ""))
        } | {name: name for name in self._entries}

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self._entries if re.fullmatch(pattern, name)]

    def version(self, package: str) -> str:
        return str(self._entries[package]["Version"])

    def unpack(self, packages: Iterable[str]) -> dict[str, Path]:
        """Unpack `packages`, and all of their kind that they need, and return the folder of each."""
        names = list(dict.fromkeys(packages))
        for name in names:
            needs = filter(None, map(self._providers.get, _names(self._entries[name].get("Depends", ""))))
            names += dict.fromkeys(one for one in needs if one not in names)
        folder = Path(tempfile.mkdtemp())
        if names:
            required(run("apt-get", *self._options, "download", "-q", *names, cwd=folder))
        for file in sorted(folder.iterdir()):
            subprocess.run(["dpkg", "-x", file, folder / file.name.partition("_")[0]], check=True)
        return {name: folder / name for name in names}


def _names(relations: str) -> list[str]:
    """Return the first alternative of each relation, without its version."""
    return re.findall(r"(?:^|, )([\w.+-]+)", relations)
