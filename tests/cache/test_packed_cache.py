"""A cache that was packed and unpacked gives the same results, or is seen as damaged and made again."""

import json
import os
import random
import stat
import subprocess

import pytest

from lab.cache.seals import SEAL
from lab.cache.store import Cache
from lab.system.files import remove_tree, walk
from tests.cache.mounts import DELETES, write_sources

# Each command packs the folder that it starts in, and unpacks it in $0.
GITHUB = "tar --posix -c . | tar -x -C $0"
WITHOUT_MODES = GITHUB + " && find $0 -type f -exec chmod a-x {} +"
# True if entries outlast it.
WAYS = {
    GITHUB: True,
    "tar --posix --xattrs -c . | tar --xattrs -x -C $0": True,
    "find . ! -type c -print0 | tar --posix --no-recursion --null -c -T - | tar -x -C $0": True,
    "tar --format=gnu -c . | tar -x -C $0": False,  # In whole seconds.
    WITHOUT_MODES: False,
    "cp -R . $0": False,
}


def repack(cache, way):
    (unpacked := cache.with_name(f"{cache.name}-unpacked")).mkdir()
    subprocess.run(["bash", "-eo", "pipefail", "-c", way, unpacked], cwd=cache, check=True)
    remove_tree(cache)
    unpacked.rename(cache)


def test_what_a_build_deleted_stays_deleted(lab):
    write_sources(lab)
    assert lab.run(DELETES).status == 0
    for way in (GITHUB, WITHOUT_MODES):
        repack(lab.cache, way)
        run = lab.run(DELETES)
        assert (run.status, run.build()["cached"]) == (0, WAYS[way]), (way, run)


def fill(folder, chance, depth=3):
    (folder / "program").touch(0o755)
    for name in ("a", ".wh.b", "c d", os.fsdecode(b"\xe9\n")):
        path, kind = folder / name, chance.choice(["file", "link", "deleted", "folder", "opaque"])
        if kind == "deleted":
            os.mknod(path, stat.S_IFCHR, 0)
        elif kind == "link":
            path.symlink_to("/nowhere")
        elif kind == "file" or not depth:
            path.write_bytes(chance.randbytes(chance.randrange(2)))
        else:
            path.mkdir()
            fill(path, chance, depth - 1)
            if kind == "opaque":
                os.setxattr(path, "user.overlay.opaque", b"y")


def described(folder):
    return [
        (entry.path, entry.stat(follow_symlinks=False).st_mode, os.listxattr(entry, follow_symlinks=False))
        for entry in walk(folder)
    ]


@pytest.mark.parametrize("way", WAYS)
def test_any_image_layer_comes_back_the_same_or_not_at_all(tmp_path, way):
    root, before = tmp_path / "cache", {}
    with Cache(root) as cache:
        for seed in range(10):
            fill(folder := cache.new_folder(), random.Random(seed))
            before[seed] = described(cache.store("images", str(seed), folder))
    repack(root, way)
    with Cache(root) as cache:
        for seed, expected in before.items():
            found = cache.find("images", str(seed), verify=False)
            assert (found and described(found)) == (expected if WAYS[way] else None)


@pytest.mark.parametrize("attributes", ["--xattrs", "--no-xattrs"])
def test_an_image_that_lost_a_file_on_the_way_is_made_again(tmp_path, attributes):
    with Cache(root := tmp_path / "cache") as cache:
        cache.entry("images", "key", lambda folder: (folder / "libc.so").touch(), verify=False)
    repack(root, f"tar --posix {attributes} --exclude '*.so' -c . | tar {attributes} -x -C $0")
    with Cache(root) as cache:
        assert cache.find("images", "key", verify=False) is None


def test_an_entry_of_another_version_is_made_again(tmp_path):
    with Cache(root := tmp_path / "cache") as cache:
        entry = cache.entry("images", "key", lambda folder: (folder / "old").touch(), verify=False)
    (entry / SEAL).rename(entry / ".seal")
    with Cache(root) as cache:
        entry = cache.entry("images", "key", lambda folder: (folder / "new").touch(), verify=False)
    assert [file.name for file in entry.glob("[!.]*")] == ["new"]


def test_a_damaged_list_of_marks_touches_nothing_outside_its_entry(tmp_path):
    with Cache(root := tmp_path / "cache") as cache:
        entry = cache.entry("images", "key", lambda folder: (folder / "link").symlink_to(tmp_path))
    (entry / ".whiteouts").write_text(json.dumps({"deleted": ["link/made"], "opaque": []}))
    with Cache(root) as cache:
        assert cache.find("images", "key", verify=False) is None
    assert not os.path.lexists(tmp_path / "made")


def test_a_working_folder_lasts_until_it_is_copied(tmp_path):
    def holds_object():
        with Cache(tmp_path / "cache") as cache:
            path = cache.working_folder("incremental", "key") / "stale.o"
            was_there = path.exists()
            path.touch()
            return was_there

    assert [holds_object(), holds_object()] == [False, True]
    repack(tmp_path / "cache", "cp -R . $0")
    assert [holds_object(), holds_object()] == [False, True]
