"""The sandbox with a bubblewrap and a kernel as old as a RHEL cluster's."""

import json
import subprocess
import sys

import pytest

from lab.runtimes.job import BootstrapJob
from tests.cache.mounts import DELETES, mounted, write_sources
from tests.runtimes.bench import Bench
from tests.runtimes.old_debian import old_bubblewrap, unpacked
from tests.runtimes.old_kernel import ROOT, boot

SCENARIO = """
targets: [x86_64, sve256]
build: echo 'int main(void) { return 0; }' | $CC -xc - -o program
checks:
  - {name: passes, run: ./program}
  - {name: fails, run: "./program; false"}
"""


def test_a_first_run_works_with_bubblewrap_0_4(lab):
    (lab.cache / "tools").unlink()  # So that the libexec folder is built with it too.
    # The other QEMU would be compiled again.
    run = lab.run(SCENARIO, env={"PATH": f"{old_bubblewrap()}:{lab.env['PATH']}", "LAB_QEMU": "stable"})
    assert [check["outcome"] for check in run.checks("passes")] == ["passed"] * 2, run
    assert [check["outcome"] for check in run.checks("fails")] == ["failed"] * 2, run


@pytest.mark.slow
def test_the_labs_own_scripts_get_none_of_the_users_variables(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    with Bench("sandbox") as bench, bench.cache.scratch() as out:
        root = bench.images.tools().layers[0]
        script = "cat /proc/*/environ > /out/seen"
        bare = BootstrapJob(
            script=script, root=root, env={"PATH": "/usr/bin", "GIVEN": "1"}, inputs={}, out=out
        )
        assert bench.runtimes.main.run_bootstrap(bare) is None
        seen = (out / "seen").read_text()
    assert "GIVEN=1" in seen and "hunter2" not in seen


def as_user():
    """A shell function: `lab NAME ARGUMENT...` leaves the status, output and run in /out/NAME*."""
    user = "setpriv --reuid 1000 --regid 1000 --clear-groups"
    env = f"HOME=/disk PATH={old_bubblewrap()}:/usr/bin PYTHONPATH={ROOT}"
    return f"""
        cp -r /out/src /out/*.yaml /disk; chown 1000:1000 /disk; cd /disk
        lab() {{
            local name=$1 status=0; shift
            {user} env {env} {sys.executable} -m lab "$@" > /out/$name.said 2>&1 || status=$?
            echo $status > /out/$name.status
            [ ! -e $name ] || cp -r $name /out
        }}
    """


def ended(lab, name, console):
    assert (lab.folder / f"{name}.status").exists(), console
    return int((lab.folder / f"{name}.status").read_text()), (lab.folder / f"{name}.said").read_text()


@pytest.mark.heavy
def test_linux_5_10_is_refused_even_where_it_lets_users_mount_overlays(lab):
    """Its overlayfs can't keep a user's attributes, so a build would fail to replace a folder."""
    write_sources(lab)
    lab.write("s.yaml", DELETES)
    script = f"""
        mount -t tmpfs tmpfs /disk
        {as_user()}
        lab run run s.yaml --runtime sandbox --out run
    """
    status, said = ended(lab, "run", boot("bullseye", script, lab.folder))
    assert status == 3 and "Linux 5.10" in said and "It takes Linux 5.11" in said, said


def disk_with_images(lab):
    """An ext4 image with a cache that an ordinary user owns. Making images in the VM would take an hour."""
    with Bench("sandbox") as bench:
        entries = [*bench.images.tools("aarch64").entries, bench.images.libexec()]
    subprocess.run(["mkfs.ext4", "-q", disk := lab.folder / "disk.img", "6G"], check=True)
    code = """if True:
        import subprocess, sys
        from pathlib import Path
        from lab.cache.store import Cache
        with Cache(Path("disk/cache").absolute()) as cache:
            for entry in map(Path, sys.argv[1:]):
                subprocess.run(["cp", "-aT", entry, folder := cache.new_folder()], check=True)
                cache.store(entry.parent.name, entry.name, folder)
        subprocess.run("chown -hR 1000:1000 disk && umount disk", shell=True, check=True)
    """
    with mounted("mkdir disk; mount -o loop disk.img disk", lab.folder) as prefix:
        subprocess.run([*prefix, sys.executable, "-c", code, *entries], env=lab.env, check=True)
    return disk


@pytest.mark.heavy
def test_an_ordinary_user_gets_verdicts_on_linux_6_1_and_on_nfs(lab):
    """Before 6.7 a job has no binfmt table. Each NFS mount has its own locks, and none has attributes."""
    write_sources(lab)
    lab.write("cpus.yaml", SCENARIO)
    lab.write("deletes.yaml", DELETES)
    packages = ("nfs-kernel-server", "rpcbind", "libtirpc3", "libwrap0")
    servers = [unpacked("bookworm", name) for name in packages]
    script = f"""
        {as_user()}
        LAB_CACHE=/disk/cache lab cpus run cpus.yaml --runtime sandbox --out cpus

        mkdir -p /server /var/lib/nfs /run/rpcbind /disk/export /disk/a /disk/b /a /b
        for package in {" ".join(map(str, servers))}; do cp -r $package/* /server; done
        export PATH=$PATH:/server/sbin:/server/usr/sbin
        export LD_LIBRARY_PATH=/server/lib/x86_64-linux-gnu:/server/usr/lib/x86_64-linux-gnu
        touch /var/lib/nfs/etab /var/lib/nfs/rmtab
        echo _rpc:x:990:990::/:/bin/false >> /etc/passwd
        ln -s /disk/cache/images /disk/cache/tools /disk/export
        chown 1000:1000 /disk/export /disk/a /disk/b
        mount -t nfsd nfsd /proc/fs/nfsd
        rpcbind; exportfs -i -o rw,async,no_root_squash,fsid=1 127.0.0.1:/disk/export
        rpc.mountd -N 4; rpc.nfsd -N 4
        options=vers=3,addr=127.0.0.1,proto=tcp,nolock,nosharecache
        for node in a b; do
            mount -i -t nfs -o $options 127.0.0.1:/disk/export /$node
            LAB_CACHE=/$node TMPDIR=/disk/$node lab nfs-$node run deletes.yaml --out nfs-$node &
        done
        wait
        flock /a/lock flock -n /b/lock touch /out/locks-are-local
        ls -A /disk/export/scratch > /out/left
    """
    disk = disk_with_images(lab)
    try:
        console = boot("bookworm", script, lab.folder, disk)
    finally:
        disk.unlink()

    def results(name, expected):
        status, said = ended(lab, name, console)
        assert status == expected, said
        return json.loads((lab.folder / name / "results.json").read_text())

    checks = results("cpus", 1)["checks"]
    outcomes = sorted((check["name"], check["outcome"]) for check in checks)
    assert outcomes == [("fails", "failed")] * 2 + [("passes", "passed")] * 2
    assert sorted(results(f"nfs-{node}", 0)["builds"][0]["cached"] for node in "ab") == [False, True]
    assert (lab.folder / "locks-are-local").exists() and not (lab.folder / "left").read_text()
