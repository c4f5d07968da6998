"""The sandbox with a bubblewrap and a kernel as old as a RHEL cluster's."""

import sys

import pytest

from lab.runtimes.job import Bare
from tests.core.mounts import DELETES, write_sources
from tests.core.old_debian import old_bubblewrap
from tests.core.old_kernel import ROOT, boot
from tests.runtimes.bench import Bench

SCENARIO = """
targets: [x86_64, sve256]
build: echo 'int main(void) { return 0; }' | $CC -xc - -o program
checks:
  - {name: passes, run: ./program}
  - {name: fails, run: "./program; false"}
"""


def test_a_first_run_works_with_bubblewrap_0_4(lab):
    (lab.cache / "tools").unlink()  # So that the kit is built with it too.
    run = lab.run(SCENARIO, env={"PATH": f"{old_bubblewrap()}:{lab.env['PATH']}"})
    assert [check["outcome"] for check in run.checks("passes")] == ["passed"] * 2, run
    assert [check["outcome"] for check in run.checks("fails")] == ["failed"] * 2, run


def test_the_labs_own_scripts_get_none_of_the_users_variables(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    with Bench("sandbox") as bench, bench.cache.scratch() as out:
        root = bench.images.tools().layers[0]
        script = "cat /proc/*/environ > /out/seen"
        bare = Bare(script=script, root=root, env={"PATH": "/usr/bin", "GIVEN": "1"}, inputs={}, out=out)
        assert bench.runtimes.main.bare(bare) is None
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
