"""A small CMake project with planted faults, through the real sandbox and QEMU."""

import os
import pty
import re
import secrets

import pytest

from lab.cli.progress import Lines
from tests.support import processes_naming, wait_until

MARK = f"hang-{secrets.token_hex(4)}"
SCENARIO = f"""
sources: {{tiny: {{path: tiny}}}}
targets: [x86_64, x86_64/v2, aarch64/cortex-a53, aarch64/neoverse-n1, aarch64/sve*]
env: {{CFLAGS: -O1 -g, GREETING: hello}}
build:
  - {{name: configure, run: cmake -S $SRC/tiny -B . -G Ninja}}
  - {{name: compile, run: ninja -j $JOBS}}
checks:
  - {{name: smoke, run: ./tiny, stdout: "^ok \\\\d+$"}}
  - {{name: sum, run: ./tiny sum}}
  - {{name: illegal, run: ./tiny illegal, only: [{{arch: x86_64}}, {{target: [cortex-a53, graviton2]}}]}}
  - {{name: crash, run: ./tiny crash; echo unreached, only: {{target: [x86_64, aarch64/sve512]}}}}
  - {{name: hang, run: ./tiny hang {MARK}, timeout: 1s, only: {{target: aarch64/sve128}}}}
  - {{name: wrong-words, run: "./tiny; echo fine >&2", stdout: fine, only: {{native: true}}}}
  - name: known
    run: ./tiny sum
    only: {{feature: sve}}
    xfail: {{when: {{target: [sve256, sve2048]}}, reason: bad step}}
  - name: variables
    run: echo "$GREETING ${{SIZE-unset}} $LAB_TARGET $LAB_ARCH" > $OUT/said
    matrix: {{SIZE: [3.10, null]}}
    env: {{GREETING: $GREETING again}}
    only: {{target: x86_64}}
  - {{name: writes, run: test ! -e mark && touch mark $SRC/tiny/mark ~/mark && rm tiny}}
"""


@pytest.fixture(scope="module")
def project(make_lab):
    lab = make_lab()
    lab.copy("tiny")
    return lab


@pytest.fixture(scope="module")
def run(project):
    return project.run(SCENARIO)


def outcomes(run, name):
    return {c["target"]: c["outcome"] for c in run.checks(name) if c["outcome"] != "skipped"}


def test_it_builds_once_for_each_architecture_and_fails_the_run(run):
    assert (run.status, run.results["result"], run.results["format"]) == (1, "failed", 1), run
    assert [(b["arch"], b["outcome"], b["cached"]) for b in run.builds()] == [
        ("x86_64", "passed", False),
        ("aarch64", "passed", False),
    ]
    assert list(outcomes(run, "smoke").values()) == ["passed"] * 9
    assert any(name.startswith("gcc-14:") for name in run.results["images"][0]["packages"])


def test_a_fault_at_one_length_is_found_there_and_named(run):
    assert [target for target, outcome in outcomes(run, "sum").items() if outcome != "passed"] == [
        "aarch64/sve256"
    ]
    assert "the loop's step is wrong" in run.check("sum", target="aarch64/sve256")["excerpt"]
    assert "only at SVE-256" in run.stdout
    assert f"lab repro {run.folder.name} --target aarch64/sve256 --check sum" in run.stdout


@pytest.mark.parametrize(("target", "feature"), [("aarch64/cortex-a53", "dotprod"), ("x86_64/v2", "avx2")])
def test_an_illegal_instruction_is_placed_and_its_feature_named(run, target, feature):
    check = run.check("illegal", target=target)
    assert check["signal"] == "SIGILL"
    assert re.search(rf"in newer_instruction\+0x\w+ \(tiny.c:\d+\): `.*` needs {feature},", check["reason"])
    assert outcomes(run, "illegal")["aarch64/neoverse-n1"] == "passed"


def test_a_crash_has_its_backtrace_and_one_cause_on_both_architectures(run):
    crashes = run.checks("crash", outcome="failed")
    assert [check["signal"] for check in crashes] == ["SIGSEGV"] * 2
    for check in crashes:
        assert re.search(r"#0 .*store_through .*tiny.c:\d+\n#1 .* main ", check["backtrace"])
    assert crashes[0]["signature"] == crashes[1]["signature"]


def test_a_hang_is_stopped_with_its_children(run):
    assert run.check("hang", outcome="failed")["reason"] == "timed out after 1 s"
    assert not processes_naming(MARK)


def test_stdout_must_match_on_standard_output(run):
    assert "matches `fine`" in run.check("wrong-words", outcome="failed")["reason"]


def test_xfail_holds_only_where_it_says(run):
    assert list(outcomes(run, "known").values()) == ["passed", "xfailed", "passed", "passed", "xpassed"]


def test_axes_and_env_arrive_and_out_is_kept(run):
    said = [(run.folder / c["out"] / "said").read_text() for c in run.checks("variables", outcome="passed")]
    assert said == ["hello again 3.10 x86_64 x86_64\n", "hello again unset x86_64 x86_64\n"]


def test_each_cell_writes_to_a_view_of_its_own(run, project):
    assert set(outcomes(run, "writes").values()) == {"passed"}
    assert not (project.folder / "tiny/mark").exists()


def test_the_comment_says_what_was_emulated(run, project):
    comment = project("report", run.folder, "--format", "comment").stdout
    assert "FAILED" in comment and "SUCCESS" not in comment
    assert re.search(r"(?i)emulated.*sve256", comment)


def test_a_second_run_and_a_dry_run_find_the_builds_cached(run, project):
    dry = project("run", "scenario.yaml", "--dry-run", "--target", "sve256")
    assert "build aarch64: cached" in dry.stdout and "sum aarch64/sve256" in dry.stdout
    again = project.run("scenario.yaml", "--check", "smoke", "--target", "sve256")
    assert (again.status, again.build()["cached"], len(again.checks())) == (0, True, 1)
    assert project("report").stdout.splitlines()[-1] == again.stdout.splitlines()[-1]


def test_an_unexpected_pass_fails_the_run(run, project):
    assert project.run("scenario.yaml", "--check", "known", "--target", "sve256").status == 0
    assert project.run("scenario.yaml", "--check", "known", "--target", "sve2048").status == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--check", "smok"], "did you mean `smoke`?"),
        (["--target", "aarch64/sve265"], "did you mean `aarch64/sve256`?"),
        (["--set", "SIZ=1"], "did you mean `SIZE`?"),
        (["--set", "SIZE"], "AXIS=V1,V2"),
        (["--check", "hang", "--target", "x86_64"], "nothing is selected"),
        (["--side", "base"], "there is no change"),
    ],
)
def test_a_wrong_selection_is_refused_before_anything_is_made(run, project, arguments, message):
    done = project.run("scenario.yaml", *arguments)
    assert (done.status, done.folder.exists()) == (2, False)
    assert message in done.stderr


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_live_progress_and_a_log_plain_lines(run, project, env, coloured):
    assert "\x1b" not in run.stdout + run.stderr and "passed  build x86_64" in run.stderr
    assert "\nfailed  " in run.stderr and "passed  smoke" not in run.stderr
    screen, terminal = pty.openpty()
    arguments = ("run", "scenario.yaml", "--check", "smoke", "--target", "x86_64")
    with project.start(
        *arguments, stdout=terminal, stderr=terminal, env={"TERM": "xterm", "NO_COLOR": ""} | env
    ):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError), open(screen, "rb", buffering=0) as file:
            while True:
                shown += file.read(4096)
    assert b"2 of 2 done" in shown
    assert bool(re.search(rb"\x1b\[(1;)?3\dm", shown)) == coloured


def test_out_never_replaces_the_users_own_files(run, project):
    mine = project.write("mine/logs/notes.txt", "keep")
    done = project("run", "scenario.yaml", "--out", "mine")
    assert (done.status, mine.read_text()) == (2, "keep")


def test_several_scenarios_each_get_a_folder_and_a_failure_wins(lab):
    lab.write("lost.yaml", "{sources: {a: {url: 'file:///no/such'}}, checks: {name: a, run: 'true'}}")
    lab.write("bad.yaml", "{targets: x86_64, checks: {name: a, run: 'false'}}")
    assert lab("run", "lost.yaml").status == 3
    assert lab("run", "lost.yaml", "bad.yaml", "--out", "both").status == 1
    assert sorted(path.parent.name for path in lab.folder.glob("both/*/results.json")) == ["bad", "lost"]


def test_a_log_is_told_now_and_then_what_is_still_running(capsys):
    with Lines(interval=0.01).ticking() as progress, progress.doing("slow x86_64", brief=True) as detail:
        progress.expect(3)
        detail("12 cases")
        wait_until(
            lambda: re.search(
                r"0 of 3 done; running slow x86_64 \(\d+ s, 12 cases\)", capsys.readouterr().err
            )
        )
