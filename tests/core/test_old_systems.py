"""The sandbox with a bubblewrap and a kernel as old as a RHEL cluster's."""

from lab.runtimes.job import Bare
from tests.core.old_debian import old_bubblewrap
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
