"""lab-checkout NAME: make the source NAME a clean checkout, with the user's edits.

The history that it gets is made up of one tag and empty commits. The real one may be private.
"""

import json
import os
import stat
import subprocess
import sys
import zlib
from pathlib import Path

from .commands import text_of
from .leftovers import leftovers

_PACKS, _MANY_FILES, _LARGE_FILE = 64, 2000, 1 << 20
_CODE = (".h", ".hpp", ".c", ".cc", ".cpp", ".f90")
_WHO = {"NAME": "lab", "EMAIL": "lab@localhost", "DATE": f"@{os.environ['SOURCE_DATE_EPOCH']} +0000"}


def pack(top: Path) -> None:
    """Store the small files of a large tree in a few packs, of which an edit changes one."""
    groups: dict[int, list[str]] = {}
    for folder, below, names in os.walk(top):
        below[:] = (name for name in below if name != ".git")
        groups.setdefault(zlib.crc32(os.fsencode(folder)) % _PACKS, []).extend(
            f"{folder}/{name}" for name in names
        )
    # Else malloc gives zlib's memory back to the kernel after each file, which is most of the time.
    env = os.environ | {"MALLOC_TOP_PAD_": str(4 << 20)}
    for paths in groups.values() if sum(map(len, groups.values())) > _MANY_FILES else ():
        command = ["git", "-c", "pack.compression=1", "fast-import", "--quiet", "--depth=0"]
        with subprocess.Popen(command, cwd=top, env=env, stdin=subprocess.PIPE) as packer:
            assert packer.stdin
            for path in sorted(paths):
                if stat.S_ISREG((status := os.lstat(path)).st_mode) and status.st_size < _LARGE_FILE:
                    with open(path, "rb", buffering=0) as file:
                        packer.stdin.write(b"blob\ndata %d\n%s\n" % (status.st_size, file.read()))


def commit(top: Path, tag: str | None, distance: int) -> None:
    env = os.environ | {
        f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in _WHO.items()
    }

    def git(*words: str, stdin: str = "") -> None:
        settings = ("-c", "core.compression=1", "-c", "core.safecrlf=false", "-c", "gc.auto=0")
        subprocess.run(["git", *settings, *words], cwd=top, env=env, input=stdin, text=True, check=True)

    git("init", "-q", "-b", "main")
    if tag and distance:
        # With today's files, a comparison with the last release would pass whatever has changed.
        git("commit", "-q", "--allow-empty", "-m", "The sources under test")
        git("tag", "-a", "-m", tag, "--", tag)
    pack(top)
    # To compress a huge file would take most of each build, and such data seldom shrinks.
    git("-c", "core.bigFileThreshold=32m", "-c", "pack.compression=0", "add", "--force", "--all")
    git("commit", "-q", "--allow-empty", "-m", "The sources under test")
    if tag and not distance:
        git("tag", "-a", "-m", tag, "--", tag)
    empty = f"commit refs/heads/main\ncommitter lab <lab@localhost> {_WHO['DATE'][1:]}\ndata 0\n"
    if distance > 1:
        git("fast-import", "--quiet", stdin=f"{empty}from refs/heads/main^0\n" + empty * (distance - 2))
    # With one time, the cache can tell that two builds have the same object.
    for file in top.glob(".git/objects/*/*"):
        os.utime(file, (int(os.environ["SOURCE_DATE_EPOCH"]),) * 2)


def main() -> None:
    top, about = Path("/src", sys.argv[1]), json.loads(text_of(Path(f"/lab/checkouts/{sys.argv[1]}.json")))
    in_git = about["in_git"]
    names = about["untracked"] if in_git else (os.path.relpath(path, top) for path in top.rglob("*"))
    untracked = {name for name in names if (top / name).is_file()}
    for name in (made := sorted(leftovers(top, Path(about["folder"]), untracked, in_git=in_git))):
        print(f"leaving out {name}, which a build made")
        (top / name).unlink()
    if made and in_git:
        some = ", ".join(made[:5]) + f" and {len(made) - 5} more" * (len(made) > 5)
        print(f"[lab] ::note These untracked files are from your own build, and were left out: {some}.")
    for name in (name for name in made if name.endswith(_CODE)):
        print(f"[lab] ::fact leftover {sys.argv[1]}/{name}")
    if in_git and not (top / ".git/HEAD").exists():
        commit(top, about["tag"], about["distance"])


main()
