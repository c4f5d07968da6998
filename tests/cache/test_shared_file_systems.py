"""A cache that nodes share, on a file system that has only local locks and that overlayfs can't use."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.cache.store import Cache
from lab.errors import Interrupted
from tests.cache.mounts import DELETES, mounted, overlay, write_sources
from tests.support import need, wait_until

GATED = DELETES.replace("checks:", "mounts: [gate]\nchecks:").replace(
    "./program;", "echo waits; until test -e /gate/open; do sleep 0.1; done; ./program;"
)


@pytest.fixture
def nodes(lab):
    """Each node's variables. A node is a FUSE mount of the test's cache, and a local disk."""
    need(shutil.which("bindfs"), "bindfs")
    assert lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0  # Any image is made now.
    write_sources(lab)
    mount = f"mkdir $n $n-disk; bindfs --xattr-none -o attr_timeout=0,entry_timeout=0 {lab.cache} $n"
    with mounted(f"for n in a b; do {mount}; done", lab.folder) as lab.prefix:
        yield [{"LAB_CACHE": f"{lab.folder}/{n}", "TMPDIR": f"{lab.folder}/{n}-disk"} for n in "ab"]


def python(lab, node, code):
    """Start `code` on the node, with an open `cache`."""
    start = "from lab.cache.store import Cache; from lab.config.places import cache_root"
    start += "; from lab.system import locks; locks.HEARTBEAT = 0.05; cache = Cache(cache_root())"
    command = [*lab.prefix, sys.executable, "-uc", f"{start}\n{code}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=lab.env | node, text=True, **pipes)


def age(link, seconds):
    os.utime(link, (time.time() - seconds,) * 2, follow_symlinks=False)


def test_the_mounts_keep_their_locks_apart_and_hold_no_attributes(lab, nodes):
    assert subprocess.run([*lab.prefix, "flock", "a/lock", "flock", "-n", "b/lock", "true"]).returncode == 0
    assert subprocess.run([*lab.prefix, "flock", "a/lock", "flock", "-n", "a/lock", "true"]).returncode == 1
    with python(lab, nodes[0], "import os; os.setxattr(cache.root, 'user.a', b'')") as child:
        assert child.wait() == 1


def test_nodes_share_builds_and_leave_each_others_work_alone(lab, nodes):
    lab.write("gate/shut", "")
    lab.write("s.yaml", GATED)
    children = [
        lab.start("run", "s.yaml", "--mount", "gate=gate", "--out", f"at-once{n}", env=nodes[n % 2])
        for n in range(3)
    ]
    try:
        logs = "at-once*/logs/checks/**/*.log"
        wait_until(lambda: sum("\nwaits" in log.read_text() for log in lab.folder.glob(logs)) == 3, 120)
        assert len(list((lab.cache / "scratch").iterdir())) == 3
        rows = json.loads(lab("cache", "--json", "--max-size", "0", env=nodes[1]).stdout)
        held = {row["kind"]: row["entries"] for row in rows}
        assert held["builds"] == 1 and held["local"] >= 2
    finally:
        lab.write("gate/open", "")
        said = [child.communicate() for child in children]
    assert [child.returncode for child in children] == [0] * 3, said
    results = [json.loads(path.read_text()) for path in lab.folder.glob("at-once*/results.json")]
    assert sorted(one["builds"][0]["cached"] for one in results) == [False, True, True]
    assert not list((lab.cache / "scratch").iterdir())


def test_files_that_a_cleaner_removed_are_copied_or_built_again(lab, nodes):
    def run(node):
        done = lab.run(DELETES, env=node)
        assert done.build()["outcome"] == "passed", done
        return done.build()["cached"]

    assert not run(nodes[0])
    (copied,) = lab.folder.glob("a-disk/*/copies/*/builds/*/build/program")
    copied.unlink()
    assert run(nodes[0])
    (shared,) = lab.cache.glob("builds/*/build/program")
    shared.unlink()
    assert not run(nodes[1])


def test_a_node_waits_for_a_living_holder_and_outlasts_a_dead_one(lab, nodes):
    hold = f"with cache.locked({lab.cache.name!r}, lambda: print('waits')): print('holds'); input()"
    link = lab.cache / f"locks/{lab.cache.name}.holder"
    with python(lab, nodes[0], hold) as first:
        assert first.stdout.readline() == "holds\n"
        (lease,) = lab.cache.glob("scratch/*/*.holder")
        age(link, 600)
        wait_until(lambda: link.lstat().st_mtime > time.time() - 60, 30)
        with python(lab, nodes[1], hold) as second:
            try:
                assert second.stdout.readline() == "waits\n"
                first.kill()
                first.wait()
                age(link, 600)
                assert second.stdout.readline() == "holds\n"
            finally:
                second.kill()
    # The node that a process died on knows at once.
    with python(lab, nodes[1], hold) as third:
        assert third.communicate("\n")[0] == "holds\n"
    assert lease.is_symlink()
    age(lease, 2 * 24 * 3600)
    assert lab("cache", env=nodes[1]).status == 0 and not lease.parent.exists()


def test_a_cache_that_refuses_to_be_a_layer_gives_the_same_results(lab):
    assert lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0
    write_sources(lab)
    # The kernel stacks overlays two deep and no deeper.
    script = overlay("one", lab.cache, "first") + overlay("two", "one", "second")
    script += "mkdir disk empty; if mount -t overlay -o lowerdir=two:empty overlay disk; then exit 1; fi"
    with mounted(script, lab.folder) as lab.prefix:
        for cached in (False, True):
            run = lab.run(DELETES, env={"LAB_CACHE": f"{lab.folder}/two", "TMPDIR": f"{lab.folder}/disk"})
            assert (run.status, run.build()["cached"]) == (0, cached), run
            shutil.rmtree(lab.folder / f"disk/lab-{os.getuid()}")


def test_a_file_system_that_drops_modes_is_the_labs_trouble(lab, nodes):
    with mounted(f"mkdir share; bindfs --perms=af-x {lab.cache} share", lab.folder) as lab.prefix:
        run = lab.run(DELETES, env=nodes[0] | {"LAB_CACHE": f"{lab.folder}/share"})
    assert run.status == 3 and "be executable" in run.stdout, run


def test_an_entry_made_by_a_process_that_lost_its_lock_does_not_replace_one_in_use(tmp_path):
    with Cache(tmp_path) as suspended, Cache(tmp_path) as other:
        assert suspended.find("builds", "key") is None
        in_use = other.entry("builds", "key", lambda folder: (folder / "first").touch())
        ((late := suspended.new_folder()) / "second").touch()
        assert suspended.store("builds", "key", late) == in_use
        assert (in_use / "first").exists()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_locks_and_leases_hold_where_flock_is_refused(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    made, stop = [], threading.Event()
    with Cache(tmp_path) as one, Cache(tmp_path, stop) as other, ThreadPoolExecutor(4) as pool:
        scratch = one.new_folder()
        entries = set(pool.map(lambda cache: cache.entry("made", "key", made.append), [one, other] * 4))
        with Cache(tmp_path) as third:
            assert len(made) == 1 and scratch.exists() and not third.remove_if_unused(entries.pop())
        with one.locked("name"), pytest.raises(Interrupted), other.locked("name", stop.set):
            pass
