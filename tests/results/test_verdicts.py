"""What a patch did, through the real command."""

import socketserver
import threading
from itertools import cycle

import pytest

from tests.projects.changes import run_change
from tests.support import commit_all, diff

BEFORE = """\
case $1 in
  same) true ;;
  mended) echo "error: off by one"; false ;;
  broken) true ;;
  old) echo "error: no luck at $(printf 0x7f%010x $RANDOM) in pid $$ after 0.$RANDOM s"; false ;;
  other) echo "error: too small"; false ;;
  expected) false ;;
  suite) printf 'ok 1 - kept\\nnot ok 2 - skipped\\nnot ok 3 - deleted\\n1..3\\n' ;;
esac
"""
AFTER = """\
case $1 in
  same) true ;;
  mended) true ;;
  broken) echo "error: newly broken"; false ;;
  old) echo "error: no luck at $(printf 0x7f%010x $RANDOM) in pid $$ after 0.$RANDOM s"; false ;;
  other) echo "error: too large"; false ;;
  expected) true ;;
  suite) printf 'ok 1 - kept\\nok 2 - skipped # SKIP\\nok 3 - added\\n1..3\\n' ;;
esac
"""
SCENARIO = """
sources: {s: {path: src}}
change: {patches: {s: fix.patch}}
targets: x86_64
checks:
  - {name: same, run: bash $SRC/s/t same}
  - {name: mended, run: bash $SRC/s/t mended}
  - {name: broken, run: bash $SRC/s/t broken}
  - {name: old, run: bash $SRC/s/t old, matrix: {N: [1, 2, 3]}}
  - {name: other, run: bash $SRC/s/t other}
  - {name: expected, run: bash $SRC/s/t expected, xfail: known}
  - {name: suite, suite: {run: bash $SRC/s/t suite, format: tap}}
  - {name: added, run: "true", only: {side: patched}}
  - {name: base-alone, run: "true", only: {side: base}}
"""


@pytest.fixture(scope="module")
def project(make_lab):
    lab = make_lab()
    lab.write("src/t", BEFORE)
    lab.write("fix.patch", diff("t", BEFORE, AFTER))
    lab.write("s.yaml", SCENARIO)
    return lab


@pytest.fixture(scope="module")
def run(project):
    return project.run("s.yaml")


def test_each_check_and_case_gets_its_verdict(run):
    assert run.status == 1
    assert {check["name"]: check["verdict"] for check in run.checks(side="patched")} == {
        "same": "unchanged",
        "mended": "fixed",
        "broken": "regressed",
        "old": "still-failing",
        "other": "failing-differently",
        "expected": "fixed",
        "suite": "missing",
        "added": "new",
        "base-alone": "unchanged",
    }
    assert {check["verdict"] for check in run.checks(side="base")} == {None}
    cases = {case["name"]: case["verdict"] for case in run.check("suite", side="patched")["cases"]}
    assert cases == {"kept": "unchanged", "skipped": "missing", "deleted": "missing", "added": "new"}


def test_both_sides_are_rerun_only_where_they_differ(run):
    assert [check["attempts"] for check in run.checks("broken")] == [["passed"] * 3, ["failed"] * 3]
    assert [check["attempts"] for check in run.checks("same")] == [[], []]


def test_cells_with_one_cause_are_one_entry(run):
    assert len({check["signature"] for check in run.checks("old")}) == 1
    assert run.stdout.count("cause:  error: no luck") == 1


@pytest.mark.parametrize(
    ("check", "on_failure", "on_regression"),
    [("old", 1, 0), ("mended", 0, 0), ("expected", 0, 0), ("broken", 1, 1), ("other", 1, 1), ("suite", 1, 1)],
)
def test_fail_on_regression_narrows_the_exit_status(project, check, on_failure, on_regression):
    assert project.run("s.yaml", "--check", check).status == on_failure
    assert project.run("s.yaml", "--check", check, "--fail-on", "regression").status == on_regression


def test_one_side_alone_gives_no_verdict(project):
    base = project.run("s.yaml", "--check", "mended", "--side", "base")
    patched = project.run("s.yaml", "--check", "mended", "--side", "patched")
    assert (base.status, patched.status, patched.check()["verdict"]) == (1, 0, None)


@pytest.mark.parametrize(
    ("base", "verdict", "status"), [(b"g", "regressed", 1), (b"gggb", "flaky", 0)], ids=["new", "old"]
)
def test_a_failure_that_comes_now_and_then_is_tried_until_it_is_known_whose_it_is(lab, base, verdict, status):
    answers = {b"base\n": cycle(base), b"patched\n": cycle(b"bgg")}

    class Server(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"good\n" if next(answers[self.rfile.readline()]) == ord("g") else b"bad\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        scenario = f"""
            network: true
            targets: x86_64
            change: {{env: {{SIDE: patched}}}}
            checks:
              name: race
              run: |
                exec 3<> /dev/tcp/127.0.0.1/{server.server_address[1]}
                echo ${{SIDE:-base}} >&3 && grep good <&3
        """
        run = lab.run(scenario, "--fail-on", "regression")
        server.shutdown()
    check = run.check(side="patched")
    assert (run.status, check["outcome"], check["verdict"]) == (status, "failed", verdict), run
    assert ("It failed in 7 of 19 tries, and in none of base's 19." in run.stdout) == bool(status)
    assert len(list(run.folder.glob("logs/checks/race/*"))) <= 5


def test_both_gives_base_the_patchs_new_test(lab):
    lab.write("src/value", "1\n")
    lab.write("src/tests/old.sh", "true\n")
    test = diff("tests/deep/new.sh", "", "grep 2 $SRC/s/value\n")
    lab.write("fix.patch", diff("value", "1\n", "2\n") + test)
    scenario = """
        sources: {s: {path: src}}
        targets: x86_64
        checks: {name: all, run: "for t in $(find $SRC/s/tests -name '*.sh'); do bash $t; done"}
    """
    assert lab.run(scenario, "--patch", "fix.patch").check(side="patched")["verdict"] == "unchanged"
    run = lab.run(scenario + "    change: {both: tests/**}\n", "--patch", "fix.patch")
    assert (run.status, run.check(side="patched")["verdict"]) == (0, "fixed")


def test_a_base_that_the_lab_could_not_run_gives_unknown_and_exit_3(lab):
    run = lab.run("""
        targets: aarch64
        env: {QEMU_RESERVED_VA: 4k}
        change: {env: {QEMU_RESERVED_VA: null}}
        checks: {name: a, run: $PYTHON -S -c pass}
    """)
    assert [(check["outcome"], check["verdict"]) for check in run.checks()] == [
        ("error", None),
        ("passed", "unknown"),
    ], run
    assert run.status == 3


def test_builds_get_verdicts_sizes_and_new_warnings(lab):
    before = "#ifdef __aarch64__\n#error not ported\n#endif\nint main(void) { int old; }\n"
    lab.write("repository/a.c", before)
    commit_all(lab.folder / "repository")
    lab.write("repository/a.c", "char table[99999] = {1};\n\nint main(void) { int old; int fresh; }\n")
    commit_all(lab.folder / "repository")
    run = lab.run(
        """
        sources: {s: {git: repository, ref: main~}}
        change: {sources: {s: {git: repository, ref: main}}}
        build: $CC -Wall $SRC/s/a.c
        checks: {name: a, run: ./a.out}
    """.replace("main~", (lab.folder / "repository/.git/logs/HEAD").read_text().split()[1])
    )
    assert run.status == 0, run
    x86, arm = run.builds(side="patched")
    assert (x86["verdict"], arm["verdict"]) == ("unchanged", "fixed")
    assert 99_000 < x86["size_change"] < 101_000
    assert ["fresh" in warning for warning in x86["new_warnings"]] == [True]
    assert run.build(side="base", arch="aarch64")["attempts"] == ["failed"] * 3


def test_lines_in_another_order_are_tried_more_often_before_they_count(lab):
    run = lab.run("""
        targets: x86_64
        change: {env: {ORDER: -r}}
        checks: {name: a, run: "printf 'one\\\\ntwo\\\\n' | sort $ORDER; false"}
    """)
    check = run.check(side="patched")
    assert (check["verdict"], len(check["attempts"])) == ("failing-differently", 10), run


@pytest.mark.parametrize(
    ("added", "growth"), [("struct unused { int a, b; } *none;", 0), ("char a[64] = {1};", 64)]
)
def test_the_size_of_a_static_library_is_that_of_its_code_and_data(lab, added, growth):
    code = "int one(void) { return 1; }\n"
    project = {"a.c": code, "Makefile": "CFLAGS = -g\nliba.a: a.o\n\t$(AR) rc $@ $^\n"}
    done = run_change(lab, project, {"a.c": f"{code}{added}\n"})
    assert [one["size_change"] or 0 for one in done.results["builds"] if one["side"] == "patched"] == [growth]
