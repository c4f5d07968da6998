import re
from pathlib import Path

import pytest

from tests.projects.changes import MAKEFILE, PASSES, run_change, run_folder
from tests.support import commit_all, diff

SOURCES = Path(__file__).parents[1] / "data/instruments/coverage/new"
TARGETS = ["aarch64/neoverse-n1", "aarch64/sve256", "x86_64"]
PROGRAM = """\
int main(int count, char **words) {
    if (count > 1)
        return 3;
    return 0;
}
"""
SCENARIO = """
    sources: {src: {path: src}}
    targets: [x86_64]
    build: [$CC -o t $SRC/src/t.c]
    checks: [{name: t, run: ./t}]
"""


def marked():
    """Yield each line of the sources that says, in a comment, what must become of it."""
    for path in sorted(SOURCES.iterdir()):
        for number, line in enumerate(path.read_text().split("\n"), 1):
            if mark := re.search(r" (?://|!) ([\w -]+)$", line):
                yield path.name, number, mark[1]


def assert_fates(done, targets):
    assert done.status == 0, done
    found = {(one["file"], one["line"]): one for one in done.results["coverage"]}
    unfollowed = {(one["file"], line) for one in done.results["diffs"] for line in one["unmeasured"]}
    wrong = []
    for file, line, mark in marked():
        ran = [t for t in targets if mark == "all" or any(word in t for word in mark.split())]
        if mark == "unfollowed":
            is_right = (file, line) in unfollowed and (file, line) not in found
        else:
            one = found.get((file, line))
            is_right = one and one["ran"] == ran and not one["unknown"]
            if is_right and mark in ("none", "absent"):
                is_right = one["compiled"] == (targets if mark == "none" else [])
        wrong += [] if is_right else [(file, line, mark, found.get((file, line)))]
    assert not wrong
    assert len(found) > 60
    assert not done.results["notes"]


@pytest.fixture(scope="module")
def covered(run_data):
    return run_data("instruments/coverage/scenario.yaml")


def test_each_line_of_c_cxx_and_fortran_has_its_fate_on_each_target(covered):
    assert_fates(covered, TARGETS)
    line = next(one for one in covered.results["coverage"] if (one["file"], one["line"]) == ("kernels.c", 13))
    assert (line["source"], line["compiled"], line["ran"]) == ("src", TARGETS[:2], ["aarch64/sve256"])


def test_the_copies_with_probes_give_no_records(covered):
    assert len(covered.builds()) == 4
    assert {check["verdict"] for check in covered.checks(side="patched")} == {"unchanged"}


def test_the_reports_say_what_did_not_run(covered):
    comment, html = (covered.lab("report", "run1", "--format", one).stdout for one in ("comment", "html"))
    gravest_first = r"\n- \d+ of \d+ changed lines was not compiled.*\n- .* did not run: `fixed.f:9`"
    assert re.search(gravest_first, comment), comment
    assert re.search(r"\| `kernels.c` \| \d+ \|", comment)
    assert re.search(r"return x; // sve256</code></td><td>ran on aarch64/sve256; compiled but never", html)


@pytest.mark.parametrize("more", ["env: {CC: clang, CXX: clang++}", "build_mode: hybrid"])
def test_other_compilers_give_the_same_fates(lab, more):
    scenario = lab.copy("instruments/coverage") / "scenario.yaml"
    scenario.write_text(f"{scenario.read_text()}{more}\n")
    assert_fates(lab.run(scenario), TARGETS)


def test_shards_add_up_to_the_whole(lab):
    scenario = lab.copy("instruments/coverage") / "scenario.yaml"
    parts = [lab.run(scenario, "--shard", f"{number}/2").folder for number in (1, 2)]
    assert_fates(lab("merge", *parts, "--out", "whole"), TARGETS)


def changed(lab, old, new, scenario=SCENARIO):
    lab.write("src/t.c", PROGRAM)
    lab.write("change.patch", diff("t.c", PROGRAM, PROGRAM.replace(old, new)))
    return lab.run(scenario, "--patch", "change.patch", "--instrument", "coverage")


def test_a_change_that_never_ran_is_named_beside_the_result(lab):
    done = changed(lab, "return 3", "return 4")
    assert "PASSED, but:\n- The changed line of `t.c` did not run in a test." in done.stdout


@pytest.mark.parametrize(
    ("line", "is_partly_run"),
    [
        ("if (count > 5) return 4;", True),
        ("count = count > 5 ? 4 : count;", True),
        ("count = count < 5 || words[9];", True),
        ("if (count < 5) count = 0;", False),
        ("for (int i = 0; i < 2; i++) count += i ? 1 : -1;", False),
        ("\n#include <assert.h>\nassert(count);", False),
        ("\n#define EXPECT_TRUE(x) if (!(x)) return 1\nEXPECT_TRUE(count);", False),
        ("\n#define WHEN(x) if (x)\nWHEN(count > 5) return 4;", True),
    ],
)
def test_a_line_of_which_only_the_condition_ran_is_partly_run(lab, line, is_partly_run):
    done = changed(lab, "    return 0", f"    {line}\n    return 0")
    assert [(one["ran"], one["partly"]) for one in done.results["coverage"]] == [(["x86_64"], is_partly_run)]
    assert ("partly run" in done.stdout) == is_partly_run


def test_the_message_of_an_assertion_that_held_is_no_line_that_did_not_run(lab):
    start = "#include <iostream>\n#define CHECK(x) if (!(x)) std::cerr\nint main(int n, char **) {\n"
    body = 'CHECK(n == 1)\n<< "n is "\n<< n;\nif (n > 1)\nstd::cout\n<< n;\n'
    done = run_change(
        lab,
        {"t.cc": f"{start}}}\n", "Makefile": MAKEFILE},
        {"t.cc": f"{start}{body}}}\n"},
        "--instrument=coverage",
    )
    ran = {one["line"]: bool(one["ran"]) for one in done.results["coverage"]}
    assert ran == {4: True, 7: True, 8: False, 9: False}, done


@pytest.mark.parametrize("is_kept", [False, True])
def test_code_that_ran_through_an_amalgamation_has_run(lab, is_kept):
    new = PROGRAM.replace("return 0", "return 1 - count")
    lab.write("src/t.c", PROGRAM)
    lab.write("src/all.c", f"int more;\n{PROGRAM}")
    kept = diff("all.c", f"int more;\n{PROGRAM}", f"int more;\n{new}") * is_kept
    lab.write("change.patch", diff("t.c", PROGRAM, new) + kept)
    build = "$CC -o t $SRC/src/all.c" if is_kept else "cat $SRC/src/t.c > made.c; $CC -o t made.c"
    scenario = SCENARIO.replace("$CC -o t $SRC/src/t.c", build)
    done = lab.run(scenario, "--patch", "change.patch", "--instrument", "coverage")
    assert [one["ran"] for one in done.results["coverage"]] == [["x86_64"]] * (1 + is_kept), done


@pytest.mark.parametrize(
    ("start", "ran"),
    [
        ("// Generated.\n#define ARM\n", True),
        ("".join(f"int b{n};\n" for n in range(20)) + "static ", True),
        ("int b;\nstatic ", False),
        ("#define X86\n", False),
    ],
    ids=["copy", "rewritten", "twin", "twin by a macro"],
)
def test_a_kept_amalgamation_may_rewrite_lines_but_a_twin_is_none(lab, start, ran):
    own = "int first;\n" + "".join(f"int a{n};\n" for n in range(4)) + PROGRAM
    texts = {"t.c": f"#define ARM\n{own}", "all.c": start + own}
    for name, text in texts.items():
        lab.write(f"src/{name}", text)
    edits = (diff(name, text, text.replace("return 0", "return 1 - count")) for name, text in texts.items())
    lab.write("change.patch", "".join(edits))
    done = lab.run(SCENARIO.replace("t.c", "all.c"), "--patch", "change.patch", "--instrument", "coverage")
    assert {one["file"]: bool(one["ran"]) for one in done.results["coverage"]} == {"all.c": True, "t.c": ran}


@pytest.mark.parametrize(
    ("joined", "ends", "edited", "fates"),
    [
        ("a.c b.c", "ab", "a.c b.c", {"a.c": "not compiled", "b.c": "ran"}),
        ("b.c", "ab", "a.c b.c", {"a.c": "not compiled", "b.c": "ran"}),
        ("b.c", "ab", "a.c", {"a.c": "not compiled"}),
        ("b.c", "bb", "a.c b.c", {}),
    ],
    ids=["both", "one", "ported", "identical"],
)
def test_a_line_of_a_generated_file_is_not_credited_to_its_sources_twin(lab, joined, ends, edited, fates):
    def text(name, value):
        end, padding = ends[name == "b.c"], "".join(f"int x{n};\n" for n in range(4))
        code = PROGRAM.replace("return 0", f"return {value}")
        return f"#if {int(name == 'b.c')}\n{padding}{code}{padding.replace('x', 'y')}int {end};\n#endif\n"

    names = ("a.c", "b.c")
    before = {name: text(name, "0" if name in edited else "1 - count") for name in names}
    makefile = f"t.c:\n\tcat {joined} > $@\n"
    after = {name: text(name, "1 - count") for name in names}
    done = run_change(lab, before | {"Makefile": MAKEFILE + makefile}, after, "--instrument", "coverage")
    seen = {
        one["file"]: "ran" if one["ran"] else "not compiled"
        for one in done.results["coverage"]
        if not one["unknown"]
    }
    assert (done.status, seen) == (0, fates), done
    assert ("could be measured" in done.stdout.splitlines()[1]) == (not fates), done


def test_a_check_that_compiles_the_change_itself_is_measured(lab):
    scenario = SCENARIO.replace("$CC -o t $SRC/src/t.c", "'true'").replace("./t", "$CC $SRC/src/t.c; ./a.out")
    assert changed(lab, "return 0", "return 1 - count", scenario).results["coverage"][0]["ran"] == ["x86_64"]


@pytest.mark.parametrize(
    "build",
    ["$CC -o t -x c - < $SRC/src/t.c", "sed s/count/n/g $SRC/src/t.c > all.c; $CC -o t all.c"],
)
def test_a_line_that_may_have_run_unseen_is_not_said_to_be_idle(lab, build):
    done = changed(lab, "return 0", "return 1 - count", SCENARIO.replace("$CC -o t $SRC/src/t.c", build))
    assert (done.status, done.results["coverage"][0]["unknown"]) == (0, ["x86_64"])
    assert "could not be measured" in done.stdout
    assert "Coverage is incomplete on x86_64" in done.stdout


def test_a_project_that_calls_ccache_itself_is_measured(lab):
    scenario = SCENARIO.replace("$CC -o t $SRC/src/t.c", "ccache $CC -c $SRC/src/t.c; $CC -o t t.o")
    assert changed(lab, "return 0", "return 1 - count", scenario).results["coverage"][0]["ran"] == ["x86_64"]


def test_a_check_that_fails_only_with_probes_keeps_its_verdict(lab):
    scenario = SCENARIO.replace("run: ./t", "run: 'if grep -q __lab_hits t; then exit 1; fi; ./t'")
    done = changed(lab, "return 0", "return 1 - count", scenario)
    assert (done.status, done.check(side="patched")["verdict"]) == (0, "unchanged")
    assert "the check t ended early with probes" in done.stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_file_from_another_system_has_the_same_fates(lab, compiler):
    text = "/* caf\xe9 */\nint main(int count, char **words) {\n"
    text += "\tcount--; \\\n\tcount *= 2;\n\tif (count)\n\t\treturn 3;\n}\n"
    lab.write("old/ma clé.c", "int main() {}")
    lab.write("new/ma clé.c", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1"))
    done = lab.run(f"""
        sources: {{src: {{path: old}}}}
        change: {{sources: {{src: {{path: new}}}}}}
        targets: [x86_64]
        build: [{compiler} -MD -o t $SRC/src/*.c]
        checks: [{{name: t, run: ./t, instrument: coverage}}]
    """)
    fates = {one["line"]: (one["compiled"], one["ran"]) for one in done.results["coverage"]}
    # Clang puts the joined line's code on the line before, so that it can't be followed.
    ran = (2, 3, 5) if compiler == "clang" else (2, 3, 4, 5)
    assert fates == dict.fromkeys(ran, (["x86_64"], ["x86_64"])) | {6: (["x86_64"], [])}, done


def test_a_line_that_one_object_has_without_its_probe_is_not_said_to_be_idle(lab):
    lab.write("old/h.h", "static int f(int a) { return 0; }\n")
    lab.write("new/h.h", "static int f(int a) {\n    return a - 1;\n}\n")
    for side in ("old", "new"):
        lab.write(f"{side}/idle.c", '#include "h.h"\nint g(void) { return f(0); }\n')
        lab.write(f"{side}/t.c", '#include "h.h"\nint __lab_hit;\nint main(int n) { return f(n); }\n')
    done = lab.run("""
        sources: {src: {path: old}}
        change: {sources: {src: {path: new}}}
        targets: [x86_64]
        build: [$CC -c $SRC/src/t.c, $CC -c $SRC/src/idle.c, $CC -o t t.o idle.o]
        checks: [{name: t, run: ./t, instrument: coverage}]
    """)
    assert "None of the 2 changed lines of `h.h` could be measured" in done.stdout
    assert "did not compile with the probes" in done.stdout


def test_the_scenarios_own_launcher_is_kept_for_the_verdict(lab):
    lab.write("src/launch", '#!/bin/sh\ntouch /tmp/launched\nexec "$@"\n').chmod(0o755)
    scenario = SCENARIO.replace("run: ./t", "run: $CC --version; test -e /tmp/launched")
    scenario += "    env: {LAB_COMPILER_LAUNCHER: $SRC/src/launch}\n"
    done = changed(lab, "return 3", "return 4", scenario)
    assert done.status == 0, done
    assert "could not be measured" in done.stdout


def test_the_copy_with_probes_is_not_configured_again(lab):
    lab.write("s/t.c", "int main(void) {\n    return 0;\n}\n")
    lab.write(
        "a.patch",
        diff("t.c", "int main(void) {\n    return 0;\n}\n", "int main(void) {\n    return 1 - 1;\n}\n"),
    )
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        build:
          - sleep 1; cat $SRC/s/t.c > all.c; echo configured
          - $CC -c all.c
          - sleep 1; $CC all.o -o t
        checks: {name: t, run: ./t}
    """
    done = lab.run(scenario, "--patch", "a.patch", "--instrument", "coverage")
    (log,) = done.folder.glob("logs/builds/**/*coverage*.log")
    assert "goes on from step 1 " in log.read_text() and "configured" not in log.read_text()
    assert [line["ran"] for line in done.results["coverage"]] == [["x86_64"]], done


def test_a_copy_that_keeps_its_sources_time_is_followed(lab):
    before = "int main(void) {\n    int n = 0;\n    return n;\n}\n"
    lab.write("s/t.c", before)
    lab.write("a.patch", diff("t.c", before, before.replace("return n", "return n * 2")))
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        build: cp -p $SRC/s/t.c other.c && $CC other.c -o t
        checks: {name: t, run: ./t}
    """
    done = lab.run(scenario, "--patch", "a.patch", "--instrument", "coverage")
    assert [line["ran"] for line in done.results["coverage"]] == [["x86_64"]], done


def test_a_file_that_is_only_moved_has_no_changed_line(lab):
    idle = "int idle(void) {\n  return 7;\n}\n"
    lab.write("p/old/same.c", idle)
    lab.write("p/old/t.c", "int main(int count) {\n  if (count > 5)\n    return 1;\n  return 0;\n}\n")
    lab.write("p/Makefile", b"t: */*.c\n\tcc -o t $^\ncheck: t\n\t./t\n")
    commit_all(lab.folder / "p")
    folder = (lab.folder / "p/old").rename(lab.folder / "p/new")
    (folder / "same.c").rename(folder / "renamed.c")
    main = (folder / "t.c").rename(folder / "main.c")
    main.write_text(main.read_text().replace("return 0", "return 1 - 1"))
    done = lab.run("p", "--base", "HEAD", "--target", "x86_64")
    assert [(one["file"], one["line"]) for one in done.results["coverage"]] == [("new/main.c", 4)], done


def test_a_branch_for_another_cpu_is_said_not_to_be_compiled(lab):
    new = "int main(int n, char **v) {\n#ifdef __riscv\n  n++;\n#endif\n  return n - 1;\n}\n"
    done = run_change(lab, {"t.c": PASSES, "Makefile": MAKEFILE}, {"t.c": new}, "--instrument", "coverage")
    assert "not compiled for x86_64: `t.c:3`. The preprocessor left it out." in done.stdout, done


def test_what_coverage_cannot_know_is_not_said(lab):
    project = {"t.c": PASSES, "gen.py": "a = 1\n", "Makefile": MAKEFILE}
    done = run_change(lab, project, {"t.c": "int main() { return x; }\n"}, "--instrument", "coverage")
    assert done.status == 1 and "seen to run" not in done.stdout, done
    assert "be measured" not in done.stdout, done
    done = run_folder(lab, {"t.c": PASSES, "gen.py": "a = 2\n"}, "--base", "main")
    assert re.search(r"gen.py +1 +- +1", done.stdout), done


def test_a_build_that_fails_for_one_cpu_hides_no_doubt_on_another(lab):
    old = "#ifdef __aarch64__\n#error no port\n#endif\nint main(int n, char **v) {\n  return n - 1;\n}\n"
    new = old.replace("  return", "#ifdef __riscv\n  n++;\n#endif\n  return")
    options = ("--instrument", "coverage", "--target", "aarch64/neoverse-n1")
    done = run_change(lab, {"t.c": old, "Makefile": MAKEFILE}, {"t.c": new}, *options)
    assert "The changed line of `t.c` could not be measured" in done.stdout, done


def test_the_report_says_if_it_was_the_preprocessor_that_left_a_files_lines_out(lab):
    code = "#ifdef __riscv\nint f(void) {\n  return %d;\n}\n#endif\n"
    project = {"t.c": f'#include "f.h"\n{PASSES}', "f.h": code % 1, "g.h": code % 1, "Makefile": MAKEFILE}
    done = run_change(lab, project, {"f.h": code % 2}, "--instrument", "coverage")
    assert "`f.h` was not compiled for x86_64. The preprocessor left it out.\n" in done.stdout, done
    done = run_folder(lab, {"f.h": code % 1, "g.h": code % 2}, "--base", "main")
    assert "`g.h` was not compiled for x86_64.\n" in done.stdout, done


def test_a_count_after_a_whole_file_says_that_it_is_of_other_lines(lab):
    project = {"t.c": PROGRAM, "u.c": "int u(void) { return 1; }\n", "Makefile": f"{MAKEFILE}t: u.o\n"}
    edits = {"t.c": PROGRAM.replace("3", "4").replace("return 0", "return 1 - count")}
    done = run_change(
        lab, project, edits | {"u.c": "int u(void) { return 2; }\n"}, "--instrument", "coverage"
    )
    assert "- Another 1 of 3 changed lines did not run: `t.c:3`." in done.stdout, done


def test_a_line_that_ends_with_an_operator_does_not_depend_on_the_next(lab):
    done = changed(lab, "    return 0", "    count = count < 5 ||\n        words[9];\n    return 0")
    assert [(bool(one["ran"]), one["partly"]) for one in done.results["coverage"]] == [
        (True, False),
        (False, False),
    ]


def test_a_macro_in_a_test_leaves_no_line_partly_run(lab):
    code = "#define SAME(a, b) if (a != b) return 1\nint main(int n, char **v) {\n%s\nreturn 0; }\n"
    project = {"test.c": code % "", "Makefile": "check: test\n\t./test\n"}
    edit = {"test.c": code % "for (int i = 0; i < 2; i++) SAME(n, 1);"}
    done = run_change(lab, project, edit, "--instrument", "coverage")
    assert [(one["ran"], one["partly"]) for one in done.results["coverage"]] == [(["x86_64"], False)], done
