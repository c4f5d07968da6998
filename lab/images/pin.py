"""Pin an image: a tag becomes a digest, and files become inputs that a run's bundle carries."""

import re
import shutil
import tarfile
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from lab.cache.store import Cache
from lab.errors import LabError
from lab.images import oci
from lab.images.definition import REGISTRY, Definition, checked_reference, is_dockerfile
from lab.images.dockerfile import Dockerfile, parse
from lab.sources.inputs import Inputs
from lab.system.digests import digest, file_digest
from lab.system.text import decode


def pin(definition: Definition, inputs: Inputs, *, offline: bool = False) -> Definition:
    """Return `definition` pinned. `offline` leaves a tag as it is, unless an earlier run has looked it up."""
    if definition.base is None:
        return definition
    if definition.base.startswith(REGISTRY):
        return definition.model_copy(update={"base": _reference(definition.base, inputs.cache, offline)})
    path, more = Path(definition.base), dict[str, object]()
    with inputs.cache.scratch() as folder:
        if is_dockerfile(path):
            # The text is part of the image's key, which must not depend on line endings.
            text = re.sub(r"\r\n?", "\n", decode(path.read_bytes(), "replace"))
            dockerfile = parse(text, path.name)
            names = {name: checked_reference(REGISTRY + name) for name in dockerfile.parents()}
            parents = {name: _reference(tagged, inputs.cache, offline) for name, tagged in names.items()}
            _pack_context(dockerfile, path.parent, folder / "file")
            archive = inputs.add(folder / "file")
            more = {"dockerfile": text, "parents": tuple(parents.items())}
            (folder / "all").write_text(repr((text, sorted(parents.items()), archive)))
            sha256 = file_digest(folder / "all")
        else:
            if not inputs.find(sha256 := file_digest(path)):
                oci.archive_transport(path)
                sha256 = inputs.add(Path(shutil.copyfile(path, folder / "file")))
            archive = sha256
    return definition.model_copy(update={"base": f"{path.name}@sha256:{sha256}", "archive": archive, **more})


def _reference(reference: str, cache: Cache, offline: bool) -> str:
    """Return `reference` with its digest: the last known one, if the registry can't be reached."""
    if "@" in reference:
        return reference
    with cache.locked(f"tags-{digest(reference)}"):
        note = cache.find("tags", digest(reference))
        known = (note / "reference").read_text() if note else None
        try:
            pinned = known or reference if offline else oci.with_digest(reference, cache)
        except LabError:
            if known is None:
                raise
            return known
        if pinned not in (known, reference):
            with cache.scratch() as folder:
                (folder / "reference").write_text(pinned)
                cache.store("tags", digest(reference), folder)
    return pinned


def _pack_context(dockerfile: Dockerfile, folder: Path, archive: Path) -> None:
    """Pack only what `dockerfile` copies, so that no other file rebuilds the image or leaves the machine."""
    from docker.utils.build import exclude_paths

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    globs = [str(PurePosixPath("/", glob)).strip("/") or "*" for glob in dockerfile.copied()]
    rules = folder / ".dockerignore"
    lines = decode(rules.read_bytes()).splitlines() if rules.exists() else []
    ignored = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    with tarfile.open(archive, "w") as tar:
        for name in sorted(exclude_paths(str(folder), ignored)) if globs else ():
            if any(fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}/*") for glob in globs):
                tar.add(folder / name, name, recursive=False, filter=plain)
