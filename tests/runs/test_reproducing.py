"""`lab repro`, bundles, `lab shell` and incremental builds."""

import io
import json
import os
import pty
import re
import select
import shlex
import shutil
import tarfile

import pytest

from tests.projects.changes import CMAKE, FAILS, run_folder
from tests.support import commit_all, diff, git

SCENARIO = """
sources: {tiny: {path: tiny}}
targets: [x86_64, aarch64/sve256, aarch64/sve512]
env: {CFLAGS: -g -O1}
matrix: {FLAGS: ["-Wl,-O1"]}
build: [cmake -S $SRC/tiny -B . -G Ninja, ninja]
checks:
  - {name: sum, run: echo seed $LAB_SEED; ./tiny sum}
  - {name: crash, run: ./tiny && ./tiny crash}
"""


@pytest.fixture(scope="module")
def project(make_lab):
    lab = make_lab()
    text = (lab.copy("tiny") / "tiny.c").read_text()
    lab.write("words.patch", diff("tiny.c", text, text.replace("step is wrong", "step is wrong by one")))
    return lab


@pytest.fixture(scope="module")
def run(project):
    return project.run(SCENARIO, "--patch", "words.patch", "--seed", "77")


def test_the_printed_command_repeats_the_one_cell(project, run):
    command = re.search(r"repeat: lab (.*--check sum.*)", run.stdout)[1]
    again = project(*shlex.split(command), "--out", "again")
    assert again.status == 1 and "failed in the same way" in again.stdout, again
    assert (again.check()["target"], again.check()["side"]) == ("aarch64/sve256", "patched")
    assert "seed 77" in again.log(again.check())


def test_a_bundle_replays_with_no_scenario_source_or_build(project, run, lab):
    assert project("bundle", run.folder, "--out", lab.folder / "run.tar.gz").status == 0
    report = lab("report", "run.tar.gz").stdout
    assert "by one" in report and "repeat: lab repro run.tar.gz --target" in report
    again = lab("repro", "run.tar.gz", "--check", "sum", "--target", "sve256", "--out", "again")
    assert "failed in the same way" in again.stdout, again
    assert [build["cached"] for build in again.builds()] == [False, False]
    assert again.check(side="patched")["verdict"] == "failing-differently"


def test_a_replay_names_what_it_could_not_match_and_what_ended_otherwise(project, run):
    shutil.copytree(run.folder, old := project.folder / "old")
    results = run.results
    for image in results["images"]:
        image["digest"], image["packages"]["make:amd64"] = "other", "0.0-gone"
    for check in results["checks"]:
        check["outcome"] = "failed"
    (old / "results.json").write_text(json.dumps(results))
    again = project("repro", old / "results.json", "--check", "sum", "--target", "x86_64", "--side", "base")
    assert "make:amd64 0.0-gone (now 4." in again.stdout
    assert "differs from the run" in again.stdout and "failed in the run, passed now" in again.stdout


def test_a_bundle_stays_in_its_folder(lab):
    with tarfile.open(lab.folder / "evil.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo(str(lab.folder / "escaped")), io.BytesIO())
    done = lab("repro", "evil.tar.gz")
    assert done.status == 2 and "outside its folder" in done.stderr
    assert not (lab.folder / "escaped").exists()


def test_a_shell_opens_the_failing_cell(project, run):
    done = project(
        "shell", run.folder, "--check", "sum", input='echo $LAB_TARGET $CFLAGS; eval "$LAB_COMMAND"'
    )
    assert done.status == 1
    assert done.stdout.splitlines()[0] == "aarch64/sve256 -g -O1" and "wrong by one" in done.stderr


def test_on_a_terminal_the_command_is_in_the_history(project, run):
    screen, terminal = pty.openpty()
    with project.start(
        "shell", run.folder, "--check", "sum", stdin=terminal, stdout=terminal, stderr=terminal
    ) as child:
        try:
            for awaited, typed in ((b"/build$ ", b"\x1b[A\r"), (b"wrong by one", b"exit 7\r")):
                shown = b""
                while awaited not in shown:
                    assert select.select([screen], [], [], 120)[0], shown
                    shown += os.read(screen, 4096)
                os.write(screen, typed)
            assert child.wait(120) == 7
        finally:
            child.kill()
            os.close(screen)
            os.close(terminal)


@pytest.mark.parametrize(
    ("target", "asked", "told"), [("sve512", "p $vg\np sizeof($z0)", "= 64"), ("x86_64", "p $rdi", "= 0")]
)
def test_gdb_stops_at_the_crash(project, run, target, asked, told):
    done = project("shell", run.folder, "--gdb", "--target", target, input=f"bt\n{asked}\nkill\nquit\n")
    assert re.search(r"#0 .*store_through \(pointer=.*0x0\) at /src/tiny/tiny.c", done.stdout), done
    assert told in done.stdout


def test_gdb_is_installed_where_a_folders_image_lacks_it(lab):
    lab.write("p/t.c", "void store(int *p) { *p = 1; }\nint main(void) { store(0); }\n")
    lab.write("p/Makefile", b"CFLAGS = -g\nt: t.c\ncheck: t\n\t./t\n")
    assert lab.run("p", "--target", "aarch64/neoverse-n1").status == 1
    done = lab("shell", "--gdb", input="bt\nkill\nquit\n")
    assert re.search(r"#0 .*store \(p=0x0\)", done.stdout), done


@pytest.mark.parametrize("target", ["x86_64", "aarch64/neoverse-n1"])
@pytest.mark.parametrize(("status", "program"), [(0, "good"), (1, "last")])
def test_gdb_stops_at_the_start_of_a_test_that_does_not_crash(lab, target, status, program):
    lab.write("p/good.c", "int main(void) { return 0; }\n")
    lab.write("p/last.c", f"int main(void) {{ return {status}; }}\n")
    lab.write("p/Makefile", b"CFLAGS = -g\nall: good last\ncheck: all\n\t./good\n\t./last\n")
    assert lab.run("p", "--target", target).status == status
    done = lab("shell", "--gdb", input="bt\nkill\nquit\n")
    assert re.search(rf"#0 .*main \(\) at {program}.c", done.stdout), done


def test_a_test_that_gdb_kills_is_not_said_to_pass(lab):
    assert run_folder(lab, {"t.c": FAILS, "CMakeLists.txt": CMAKE}, target="aarch64/neoverse-n1").status == 1
    done = lab("shell", "--gdb", input="bt\nkill\nshell sleep 1\nquit\n")
    assert (done.status, "#0 " in done.stdout, "Passed" in done.stdout) == (0, True, False), done


@pytest.fixture(scope="module")
def wrapped(make_lab):
    lab = make_lab()
    lab.write(
        "s/c.c",
        "void first(int *p) { *p = 1; }\nvoid second(int *p) { *p = 2; }\n"
        "int main(int n, char **v) { n > 1 ? second(0) : first(0); }\n",
    )
    lab.write("s/CTestTestfile.cmake", "add_test(one ./c)\nadd_test(two ./c 2)\nadd_test(fine true)\n")
    run = lab.run("""
        sources: {s: {path: s}}
        targets: [x86_64, aarch64/neoverse-n1]
        build: $CC -g $SRC/s/c.c -o c && cp $SRC/s/*.cmake .
        checks:
          - {name: suite, suite: {run: ctest, format: ctest}}
          - {name: silent, run: "sh -c 'exec > log 2>&1; ./c; exit $?'"}
          - {name: tidy, run: 'mkdir d; cd d; trap "rm -r $PWD" EXIT; ../c'}
          - {name: python, run: "python3 -c 'import subprocess as s; s.run([\\"./c\\"], check=True)'"}
          - {name: pretends, run: echo no SIGSEGV here; exit 139, only: {arch: x86_64}}
    """)
    return lab, run


@pytest.mark.parametrize("wrapper", ["silent", "tidy", "python"])
def test_a_crash_under_a_wrapper_has_a_backtrace(wrapped, wrapper):
    for target in ("x86_64", "aarch64/neoverse-n1"):
        check = wrapped[1].check(wrapper, target=target)
        assert (check["signal"], check["crashed_program"]) == ("SIGSEGV", "/build/c")
        assert re.match(r"#0 .*first \(p=0x0\)", check["backtrace"])


def test_a_status_alone_is_no_crash(wrapped):
    check = wrapped[1].check("pretends", target="x86_64")
    assert (check["signal"], check["reason"]) == (None, 'it printed "no SIGSEGV here" (exit status 139)')


@pytest.mark.parametrize("target", ["x86_64", "neoverse-n1"])
def test_gdb_stops_at_the_crash_of_the_chosen_case(wrapped, target):
    lab, run = wrapped
    done = lab("shell", run.folder, "--gdb", "--target", target, "--case", "two", input="bt\nkill\nquit\n")
    assert re.search(r"#0 .*second \(p=0x0\)", done.stdout), done


def test_gdb_says_that_the_chosen_case_does_not_crash(wrapped):
    lab, run = wrapped
    done = lab("shell", run.folder, "--gdb", "--check", "suite", "--case", "fine")
    assert done.status == 2 and "does not fail" in done.stderr


def test_a_shell_opens_a_failed_build_as_it_was_left(lab):
    run = lab.run("targets: aarch64\nbuild: [echo half > made, {name: link, run: $CC missing.o}]")
    assert "lab repro run1 --target aarch64" in run.stdout
    assert "failed in the same way" in lab("repro", "run1", "--target", "aarch64").stdout
    done = lab("shell", input='cat made; echo "$LAB_COMMAND"')
    assert done.stdout == "half\n$CC missing.o\n"


def test_an_incremental_build_follows_the_checkout_and_stays_out_of_the_cache(lab):
    checkout = lab.folder / "my checkout"
    lab.write("my checkout/Makefile", b"t: a.o b.o\n\t$(CC) -o t $^ && touch $(SRC)/s/litter\n")
    lab.write("my checkout/a.c", "int b(void);\nint main(void) { return b(); }\n")
    lab.write("my checkout/b.c", "int b(void) { return 1; }\n")
    commit_all(checkout)
    scenario = """
        sources: {s: {url: "file:///not/needed"}}
        targets: sve256
        build: make -f $SRC/s/Makefile VPATH=$SRC/s
        checks: {name: t, run: ./t}
    """
    arguments = ("--source", "s=my checkout", "--incremental")
    assert lab.run(scenario, *arguments).status == 1
    lab.write("my checkout/b.c", "int b(void) { return 0; }\n")
    run = lab.run(scenario, *arguments)
    assert (run.status, run.build()["incremental"]) == (0, True), run
    assert "b.c" in run.log(run.build()) and "a.c" not in run.log(run.build())
    assert "This run is incremental" in run.stdout
    assert git(checkout, "status", "--porcelain", "--ignored") == " M b.c\n"
    clean = lab.run(scenario, *arguments[:2]).build()
    assert (clean["cached"], clean["incremental"]) == (False, False)


def test_a_replay_gets_the_qemu_that_its_run_had(lab):
    scenario = "targets: sve256\nchecks: {name: a, run: 'true'}"
    older, newer = (lab.run(scenario, env={"LAB_QEMU": which}) for which in ("stable", "backport"))
    # As an earlier release wrote it.
    stored = json.loads((recipe := older.folder / "recipe.json").read_text())
    recipe.write_text(json.dumps({key: value for key, value in stored.items() if key != "uses_backport"}))
    again = lab("repro", older.folder, "--out", "again")
    first, replayed, other = (
        one.results["targets"]["aarch64/sve256"]["emulator"] for one in (older, again, newer)
    )
    assert first == replayed != other, again
