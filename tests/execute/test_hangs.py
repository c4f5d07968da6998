import pytest

SCENARIO = """
    sources: {src: {path: src}}
    build: [cmake -DCMAKE_BUILD_TYPE=Debug $SRC/src, make]
    checks:
      - {name: suite, suite: {run: ctest, format: ctest}, timeout: 5s}
      - {name: piped, run: ./t stuck | cat, timeout: 5s}
"""


@pytest.mark.parametrize(
    ("target", "binfmt"), [("x86_64", "auto"), ("aarch64/sve256", "auto"), ("aarch64/sve256", "ptrace")]
)
def test_a_hang_has_a_backtrace_of_each_thread(lab, target, binfmt):
    lab.copy("instruments/hang", "src")
    done = lab.run(SCENARIO, "--target", target, env={"LAB_BINFMT": binfmt})
    piped, (passed, stuck) = done.check("piped"), done.check("suite")["cases"]
    assert (piped["reason"], passed["backtrace"]) == ("timed out after 5 s", None), done
    for backtrace in (piped["backtrace"], stuck["backtrace"], done.stdout):
        assert all(part in backtrace for part in ("forward ()", "backward (", " and 2 more:")), done
    assert "signal" not in done.log(piped)


def test_native_threads_that_outlive_main_have_a_backtrace_too(lab):
    lab.copy("instruments/hang", "src")
    done = lab.run(SCENARIO.replace("stuck", "main ends"), "--target", "x86_64", "--check", "piped")
    assert "backward (" in done.log(done.check()), done


def test_a_case_that_its_runner_kills_has_a_backtrace_too(lab):
    lab.copy("instruments/hang", "src")
    scenario = SCENARIO.replace("run: ctest,", "run: ctest --timeout 4,").replace("5s", "5m")
    done = lab.run(scenario, "--target", "x86_64", "--check", "suite")
    passed, stuck = done.check()["cases"]
    assert (passed["backtrace"], stuck["reason"]) == (None, "timed out"), done
    assert "backward (" in stuck["backtrace"] and "backward (" in done.stdout


def test_a_case_of_meson_is_not_given_the_backtrace_of_another(lab):
    loops = "void a(void) { for (;;); }\nvoid b(void) { for (;;); }\n"
    lab.write("p/t.c", loops + "int main(int n, char **) { n > 1 ? a() : b(); }\n")
    tests = "test('a', t, args: 'a', timeout: 2)\ntest('b', t, timeout: 2)\n"
    lab.write(
        "p/meson.build",
        f"project('p', 'c', default_options: 'buildtype=debug')\nt = executable('t', 't.c')\n{tests}",
    )
    check = (done := lab.run("p", "--target", "x86_64", "--jobs", "2")).check()
    backtraces = {case["name"]: case["backtrace"] or "" for case in check["cases"]}
    assert "b ()" not in backtraces["p.a"] and "a ()" not in backtraces["p.b"]
    assert " main (" in done.stdout, done


def test_each_case_that_hangs_is_shown_with_its_own_backtrace(lab):
    loops = "void one(void) { for (;;); }\nvoid other(void) { for (;;); }\n"
    lab.write("src/t.c", loops + "int main(int n, char **v) { n > 1 ? one() : other(); }\n")
    tests = "add_executable(t t.c)\nenable_testing()\nadd_test(a t a)\nadd_test(b t)\n"
    lab.write("src/CMakeLists.txt", f"cmake_minimum_required(VERSION 3.16)\nproject(p C)\n{tests}")
    scenario = SCENARIO.replace("run: ctest,", "run: ctest --timeout 2,").replace("5s", "5m")
    done = lab.run(scenario, "--target", "x86_64", "--check", "suite")
    assert "one ()" in done.stdout and "other ()" in done.stdout, done


def test_a_parent_and_its_child_are_told_apart(lab):
    lab.write("src/t.c", "int fork(), wait(); int main() { if (fork()) wait(0); else for (;;); }")
    checks = "checks: {name: a, run: ./t, timeout: 1s}"
    done = lab.run(
        f"sources: {{src: {{path: src}}}}\ntargets: x86_64\nbuild: $CC $SRC/src/t.c -o t\n{checks}"
    )
    assert done.check()["backtrace"].count("In another process:") == 1, done
