"""Apptainer, beyond the conformance suite: whole runs, and the copies that stand in for overlayfs."""

import json
import os
import random
import shutil
import subprocess

import pytest

from lab.runtimes.flatten import flatten, move_changes, snapshot
from lab.system.files import remove
from tests.hosts.outcomes import essence
from tests.runtimes.servers import WITH_APPTAINER, need_apptainer
from tests.support import need

# The limit is this namespace's own. With every id mapped, Apptainer takes it for the machine's, and makes
# its containers as it does when it is set-user-id: by privilege, with no user namespace.
NO_USER_NAMESPACES = """
    unshare --user --mount bash -c '
        until grep -q . /proc/self/gid_map; do sleep 0.01; done
        exec sh -ec "echo 0 > /proc/sys/user/max_user_namespaces; exec \\"\\$@\\"" sh "$@"' bash "$@" &
    until [ "$(readlink /proc/$!/ns/user)" != "$(readlink /proc/self/ns/user)" ]; do sleep 0.01; done
    for ids in uid gid; do echo 0 0 4294967295 > /proc/$!/${ids}_map; done
    wait $!
"""
AS_A_USER = ["unshare", "--map-user=1", "--map-group=1"]  # Apptainer wants an account that exists.


@pytest.fixture
def cluster(lab):
    need_apptainer()
    lab.env |= {"PATH": WITH_APPTAINER, "DOCKER_HOST": f"unix://{lab.folder}/none"}
    return lab


def test_it_is_chosen_where_user_namespaces_are_off_and_gives_the_same_outcomes(cluster, make_lab):
    need(os.geteuid() == 0, "root, to stand in for a set-user-id Apptainer")
    other = make_lab()
    for one in (cluster, other):
        one.copy("hosts", ".")
    cluster.prefix = ["bash", "-ec", NO_USER_NAMESPACES, "bash"]
    cluster.env["APPTAINER_BIND"] = "/nowhere"  # As a site's module may set it.
    found = json.loads(cluster("doctor", "--json").stdout)
    assert (found["ready"], found["runtime"], found["binfmt"]) == (True, "apptainer", "ptrace"), found
    arguments = ("scenario.yaml", "--check", "sum", "--set", "SIZE=9")
    run = cluster.run(*arguments)
    assert essence(run) == essence(other.run(*arguments)), run
    assert {target["runtime"] for target in run.results["targets"].values()} == {"apptainer"}


@pytest.mark.heavy
def test_an_ordinary_user_makes_an_image_and_installs_a_package_that_adds_an_account(cluster):
    cluster.prefix = AS_A_USER
    cluster.write("mine.yaml", "suite: trixie\npackages: [hello]\ntools: [tree]")
    check = "hello && test -x /usr/sbin/munged && test $(id -u) = 1"
    text = f"image: mine.yaml\npackages: [munge]\ntargets: x86_64\nchecks: {{name: a, run: '{check}'}}"
    run = cluster.run(text, "--runtime", "apptainer")
    assert run.status == 0, run


def test_one_that_is_missing_or_broken_is_the_labs_trouble(lab):
    lab.write("bin/apptainer", "#!/bin/sh\necho 'FATAL: no starter' >&2; exit 255").chmod(0o755)
    lab.env["PATH"] = f"{lab.folder}/bin:{lab.env['PATH']}"
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--runtime", "apptainer")
    assert run.status == 3 and "no starter" in run.stdout + run.stderr, run


def listing(folder):
    script = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cat {} \\; -printf '\\n'"
    return sorted(subprocess.check_output(script, shell=True, cwd=folder, text=True).splitlines())


def disturb(folder, dice):
    for _ in range(8):
        parent = dice.choice([folder, *sorted(path for path in folder.rglob("*") if is_folder(path))])
        path, action = parent / dice.choice("abc"), dice.randrange(6)
        if action == 0 and path.is_file():
            times = path.stat()
            path.write_text(f"{path.name} {dice.random():.9f}")
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns + 1))
        elif action == 1 and path.exists():
            path.chmod(dice.choice([0o700, 0o755]))
        else:
            remove(path)
            if action in (0, 1):
                path.write_text(f"{path.name} {dice.random():.9f}")
            elif action in (2, 3):
                path.mkdir()
            elif action == 4:
                path.symlink_to("/nowhere")


def is_folder(path):
    return path.is_dir() and not path.is_symlink()


@pytest.mark.parametrize("seed", range(10))
def test_changes_make_a_layer_that_overlayfs_reads_as_the_folder_was(tmp_path, seed):
    dice, layers, view = random.Random(seed), [tmp_path / "base"], tmp_path / "view"
    layers[0].mkdir()
    disturb(layers[0], dice)
    for name in "123":
        (layer := tmp_path / name).mkdir()
        for _ in range(2):  # As a build's steps do, two jobs add to one layer.
            shutil.rmtree(view, ignore_errors=True)
            view.mkdir()
            flatten(layers, view)
            before = snapshot(view)
            flatten([layer], view)
            disturb(view, dice)
            expected = listing(view)
            move_changes(view, before, layer)
        layers.insert(0, layer)
    for name in ("copied", "mounted", "seen"):
        (tmp_path / name).mkdir()
    flatten(layers, tmp_path / "copied")
    mount = "mount -t overlay -o userxattr,lowerdir=3:2:1:base overlay mounted && cp -a mounted/. seen"
    subprocess.run(["unshare", "-rm", "sh", "-c", mount], cwd=tmp_path, check=True)
    assert listing(tmp_path / "copied") == listing(tmp_path / "seen") == expected
