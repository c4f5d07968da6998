"""`lab run` on Go modules."""

import json

from tests.projects.changes import cases, run_change, run_folder, write
from tests.support import commit_all

ARM = "aarch64/neoverse-n1"
MODULE = "module example.invalid/p\n\ngo 1.21\n"
TESTING = 'package p\nimport "testing"\n'
MUL_ADD = "package p\n//go:noinline\nfunc MulAdd(a, b, c float64) float64 {\n\treturn a*b + c\n}\n"
UNFUSED = MUL_ADD.replace("a*b", "float64(a*b)")
EXACT = (
    TESTING
    + 'func TestExact(t *testing.T) { if x := MulAdd(0.1, 10, -1); x != 0 { t.Fatalf("got %g", x) } }\n'
)


def test_each_test_and_subtest_is_a_case_with_its_own_cause(lab):
    tests = """\
package p
import ("fmt"; "os"; "testing")
func TestTable(t *testing.T) {
    t.Run("good one", func(t *testing.T) { t.Parallel(); fmt.Println("--- FAIL: TestTable (0.00s)") })
    t.Run("fused", func(t *testing.T) {
        t.Parallel()
        t.Log("no error so far")
        if x := MulAdd(0.1, 10, -1); x != 0 { t.Errorf("got %g, want 0", x) }
    })
}
func TestPanics(t *testing.T) { t.Run("inner", crash); t.Run("late", func(*testing.T) {}) }
func crash(*testing.T) { var m map[int]int; m[1] = 1 }
func TestExits(t *testing.T) { os.Exit(3) }
func TestSkips(t *testing.T) { t.Skip("needs a GPU") }
func TestData(t *testing.T) { if _, err := os.Stat("testdata/a"); err != nil { t.Fatal(err) } }
func BenchmarkIt(b *testing.B) { panic("ran") }
func ExampleMulAdd() {
    fmt.Println(MulAdd(1, 2, 3))
    // Output: 5
}
"""
    files = {
        "go.mod": MODULE,
        "p.go": MUL_ADD,
        "p_test.go": tests,
        "testdata/a": "",
        "asm/f.go": "package p\nfunc f()\n",
        "asm/f_amd64.s": "TEXT ·f(SB), 4, $0\n\tRET\n",
        "asm/f_arm64.s": "TEXT ·f(SB), 4, $0\n\tWORD $0x04bf5020 // rdvl, of SVE\n\tRET\n",
        "asm/f_test.go": TESTING + "func TestData(t *testing.T) { f() }\nfunc TestLater(t *testing.T) {}\n",
        "start/s_test.go": TESTING + 'func init() { panic("no start") }\nfunc TestNever(t *testing.T) {}\n',
    }
    done = run_folder(lab, files, "--target", ARM)
    passed = (
        "TestTable",
        "TestTable/good_one",
        "TestTable/fused",
        "TestData",
        "ExampleMulAdd",
        "asm.TestData",
    )
    outcomes = dict.fromkeys((*passed, "asm.TestLater"), "passed") | {"TestSkips": "skipped"}
    outcomes |= dict.fromkeys(("TestPanics", "TestPanics/inner", "TestExits", "start.(package)"), "failed")
    assert (done.status, cases(done, "outcome", target="x86_64")) == (1, outcomes), done
    on_arm = dict.fromkeys(("TestTable", "TestTable/fused", "asm.TestData"), "failed")
    assert cases(done, "outcome", target=ARM) == outcomes | on_arm, done
    reasons = cases(done, "reason", target=ARM)
    assert reasons["TestTable/fused"] == "p_test.go:8: got 5.551115123125783e-17, want 0"
    assert reasons["TestPanics/inner"].startswith("panic: assignment to entry in nil map")
    assert "SIGILL" in reasons["asm.TestData"] and "no start" in reasons["start.(package)"], reasons
    assert "p_test.go:12" in cases(done, "excerpt", target=ARM)["TestPanics/inner"]

    one = lab.run("p", "--target", ARM, "--case", "TestTable/good_one")
    assert (one.status, cases(one, "outcome")) == (0, {"TestTable/good_one": "passed"}), one
    unreached = lab.run("p", "--target", ARM, "--case", "TestPanics/late")
    assert (unreached.status, "a subtest ended the process" in unreached.stdout) == (1, True), unreached
    rest = lab.run("p", "--target", ARM, "--case", "TestPanics", "--skip-case", "TestPan*/inn*")
    assert cases(rest, "outcome") == {"TestPanics": "passed", "TestPanics/late": "passed"}, rest
    own = lab.run("p", "--target", ARM, "--test-command", "go test -json ./asm")
    assert cases(own, "outcome") == {"asm.TestData": "failed", "asm.TestLater": "passed"}, own


def test_the_users_own_choice_of_tests_holds(lab):
    tests = "func TestLong(t *testing.T) { if !testing.Short() { t.Fail() } }\n"
    tests += "func TestLost(t *testing.T) { t.Fail() }\nfunc TestOther(t *testing.T) { t.Fail() }\n"
    tests += 'func BenchmarkGood(*testing.B) {}\nfunc BenchmarkBad(b *testing.B) { b.Fatal("broken") }\n'
    words = ("-short", "-run=TestLo", "-skip=Lost", "-bench=.", "-benchtime=1x")
    options = (f"--build-option={word}" for word in words)
    done = run_folder(lab, {"go.mod": MODULE, "p_test.go": TESTING + tests}, *options)
    assert cases(done, "reason") == {
        "TestLong": None,
        "BenchmarkGood": None,
        "BenchmarkBad": "p_test.go:7: broken",
    }, done


def test_a_compile_error_in_arm_code_is_a_regression_with_gos_words(lab):
    before = {"go.mod": MODULE, "p.go": "package p\n", "sub/s_arm64.go": "package s\nvar N = 1\n"}
    done = run_change(lab, before, {"sub/s_arm64.go": "package s\nvar N = M\n"}, "--target", ARM)
    verdicts = {build["arch"]: build["verdict"] for build in done.builds(side="patched")}
    assert (done.status, verdicts) == (1, {"x86_64": "unchanged", "aarch64": "regressed"}), done
    assert "sub/s_arm64.go:2:9: undefined: M" in done.stdout


def test_a_header_outside_the_package_leaves_no_stale_object(lab):
    before = {
        "go.mod": MODULE,
        "include/n.h": "#define N 1\n",
        "c/c.go": 'package p\n// #include "../include/n.h"\nimport "C"\nconst N = C.N\n',
        "c/c_test.go": TESTING + "func TestC(t *testing.T) { if N != 1 { t.Fatal(N) } }\n",
        "s/s.go": "package p\nfunc n() int\n",
        "s/s_arm64.s": (
            '#include "../include/n.h"\nTEXT ·n(SB), 4, $0-8\n\tMOVD $N, R0\n\tMOVD R0, ret+0(FP)\n\tRET\n'
        ),
        "s/s_test.go": TESTING + "func TestS(t *testing.T) { if n() != 1 { t.Fatal(n()) } }\n",
    }
    done = run_change(lab, before, {"include/n.h": "#define N 2\n"}, target=ARM)
    assert cases(done) == {"c.TestC": "regressed", "s.TestS": "regressed"}, done


def test_a_package_with_c_files_links_by_the_c_compiler(lab):
    files = {
        "go.mod": MODULE,
        "c.c": "int is_signed(void) { return (char)200 < 0; }\n",
        "p.go": 'package p\n// int is_signed(void);\nimport "C"\nvar Signed = C.is_signed()\n',
        "p_test.go": TESTING + 'func TestC(t *testing.T) { if Signed == 0 { t.Fatal("unsigned") } }\n',
    }
    done = run_folder(lab, files, "--build-option=-ldflags=-linkmode=external", target=ARM)
    assert cases(done, "reason") == {"TestC": "p_test.go:3: unsigned"}, done
    overflow = "int is_signed(void) { volatile int n = 2147483647; n += 1; return 1; }\n"
    done = run_folder(lab, {"c.c": overflow}, "--instrument", "undefined")
    assert (done.status, "signed integer overflow" in done.stdout) == (1, True), done


def test_a_mistake_in_go_mod_and_a_file_that_git_ignores_are_named(lab):
    files = {"go.mod": MODULE, "p.go": "package p\n", ".gitignore": "dist\n", "dist/x.html": ""}
    done = run_change(lab, files, {"go.mod": MODULE + "requre x v1.0.0\n"})
    assert (done.status, done.build(side="patched")["reason"]) == (
        1,
        "go.mod:4: unknown directive: requre",
    ), done
    done = run_folder(
        lab, files | {"p.go": 'package p\nimport _ "embed"\n//go:embed dist/*.html\nvar X string\n'}
    )
    assert (done.status, "git ignores dist/" in done.stdout) == (3, True), done


def test_the_report_says_which_changed_lines_ran_and_what_does_more_work(lab):
    start = "package p\n//go:noinline\nfunc Sum(n int) (s int) {\n"
    end = "\tfor i := 0; i < n; i++ { s += i }\n\treturn\n}\n"
    added = """\
\tif n < 0 { return -1
\t} else if n == 0 {
\t\treturn 0
\t}
again:
\tfor i := 0; i < 9*n; i++ { if i < 0 { continue again }; s ^= i }
\tswitch {
\tcase n == 1 || n == 2:
\t\treturn 1
\t}
"""
    test = TESTING + "func TestSum(t *testing.T) { Sum(30_000_000) }\n"
    write(lab, {"go.mod": MODULE, "p.go": start + end, "p_test.go": test})
    commit_all(lab.folder / "p")
    write(lab, {"p.go": start + added + end, "q_arm64.go": "package p\nfunc unused() int {\n\treturn 1\n}\n"})
    done = lab.run("p", "--base", "main", "--target", "x86_64", "--target", ARM)
    lines = {
        (one["file"], one["line"]): (len(one["compiled"]), len(one["ran"]), one["partly"])
        for one in done.results["coverage"]
    }
    assert lines == {
        ("p.go", 4): (2, 2, True),
        ("p.go", 5): (2, 2, False),
        ("p.go", 6): (2, 0, False),
        ("p.go", 8): (2, 2, False),
        ("p.go", 9): (2, 2, True),
        ("p.go", 10): (2, 2, False),
        ("p.go", 11): (2, 2, True),
        ("p.go", 12): (2, 0, False),
        ("q_arm64.go", 2): (1, 0, False),
        ("q_arm64.go", 3): (1, 0, False),
    }, done
    assert done.check(target=ARM, side="patched")["profile"][0]["function"] == "example.invalid/p.Sum"
    assert "example.invalid/p.Sum" in done.stdout


def test_a_bisection_gives_each_commit_its_own_dependencies(lab, registry):
    sums = "".join(
        registry.add_module("example.invalid/dep", version, {"d.go": code})
        for version, code in (("v1.0.0", UNFUSED), ("v1.1.0", UNFUSED + "\n"), ("v1.2.0", MUL_ADD))
    )
    test = EXACT.replace('"testing"', '("testing"; . "example.invalid/dep")')
    commits = []
    for version in ("v1.0.0", "v1.1.0", "v1.2.0", "v1.2.0"):
        module = f"{MODULE}\nrequire example.invalid/dep {version}\n"
        write(lab, {"go.mod": module, "go.sum": sums, "p_test.go": test, "NEWS": f"{len(commits)}\n"})
        commits.append(commit_all(lab.folder / "p"))
    done = lab.run("p", "--base", commits[0], "--target", ARM, "--instrument", "none")
    assert cases(done) == {"TestExact": "regressed"}, done
    for over, culprit in (("commits", commits[2]), ("hunks", "go.mod")):
        found = lab("bisect", done.folder, "--over", over, "--out", over)
        (named,) = json.loads((found.folder / "bisect.json").read_text())["culprits"]
        assert culprit in named["name"], found


def test_go_answers_as_the_target_and_is_native_where_debians_package_brought_it(lab):
    write(
        lab,
        {
            "go.mod": MODULE,
            "main.go": 'package main\nimport "runtime"\nfunc main() { println("on", runtime.GOARCH) }\n',
        },
    )
    script = "cd p; go version; go env GOHOSTARCH GOROOT; GOBIN=/tmp/bin go install && /tmp/bin/p"
    script += "; cat /lab/run/programs"
    done = lab("exec", "--package", "golang-go", "--target", ARM, "--", script)
    assert "linux/arm64\narm64\n/usr/lib/go-1.24\non arm64\n" in done.stdout, done
    assert "/tmp/bin/p" in done.stdout and "/compile" not in done.stdout


def test_a_workspace_gets_a_newer_go_if_it_asks_for_one(lab):
    test = (
        'package p\nimport ("runtime"; "testing")\n'
        "func TestIt(t *testing.T) { t.Skip(runtime.Version()) }\n"
        "func TestOther(t *testing.T) {}"
    )
    files = {"go.work": "go 1.25\nuse (\n./a\n./b\n)\n"}
    for name in "ab":
        files |= {f"{name}/go.mod": MODULE.replace("/p", f"/{name}"), f"{name}/p_test.go": test}
    done = run_folder(lab, files, target=ARM)
    assert (done.status, len(reasons := cases(done, "reason"))) == (0, 4), done
    assert reasons["b.TestIt"] >= "go1.25"


def test_the_grid_shows_a_regression_beside_an_old_failure(lab):
    tests = TESTING + "func TestOld(t *testing.T) { t.Fail() }\nfunc TestNew(t *testing.T) {}\n"
    after = {"p_test.go": tests.replace("{}", "{ t.Fail() }")}
    done = run_change(lab, {"go.mod": MODULE, "p_test.go": tests}, after)
    assert "tests  REGRESSED" in done.stdout, done


def test_native_means_the_level_of_the_target_and_a_tag_for_tests_is_named(lab):
    files = {"go.mod": MODULE, "p_test.go": "package p\n"}
    for tag in ("arm64.v8.2", "arm64.v8.3", "slow", "windows"):
        name = tag.replace(".", "")
        files[f"{name}x_test.go"] = f"//go:build {tag}\n\n{TESTING}func Test_{name}(*testing.T) {{}}\n"
    done = run_folder(lab, files, "--native", target=ARM)
    assert list(cases(done)) == ["Test_arm64v82"], done
    assert "may bring more tests: --build-option=-tags=slow." in done.stdout


def test_a_package_that_no_longer_dies_before_its_tests_is_fixed(lab):
    files = {"go.mod": MODULE, "p_test.go": TESTING + "func TestIt(t *testing.T) {}\n"}
    done = run_change(lab, files | {"p.go": "package p\nfunc init() { panic(1) }\n"}, {"p.go": "package p\n"})
    assert (done.status, cases(done)["(package)"]) == (0, "fixed"), done
