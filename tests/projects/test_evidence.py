"""Exit 0 needs evidence, and no regression hides."""

import subprocess

import pytest

from lab.images import host_tools
from lab.reports import FORMATS
from lab.targets.platform import Platform
from lab.toolchains.languages import TWINS
from tests.projects.changes import CMAKE, FAILS, MAKEFILE, PASSES, cases, run_change, run_folder

ONLY_REGRESSIONS = ("--fail-on", "regression")
MESON = "project('p', 'c')\ntest('t', executable('t', 't.c')%s)\n"


def test_two_sides_that_do_not_build_were_not_compared(lab):
    broken = '#include "../absent.h"\n'
    done = run_change(
        lab, {"t.c": broken + PASSES, "Makefile": MAKEFILE}, {"t.c": broken + FAILS}, *ONLY_REGRESSIONS
    )
    assert (done.status, "neither side built" in done.stdout) == (3, True), done


@pytest.mark.parametrize(
    ("recipe", "status"),
    [("sh a.sh\n\tsh b.sh", 3), ("sh a.sh && sh b.sh", 3), ("sh b.sh\n\tsh a.sh", 0)],
    ids=["next line", "same line", "last line"],
)
def test_an_old_failure_that_keeps_a_test_from_starting_is_no_pass(lab, recipe, status):
    before = {"a.sh": "false\n", "b.sh": "true\n", "Makefile": f"all:\ncheck:\n\t{recipe}\n"}
    done = run_change(lab, before, {"b.sh": "true # edited\n"}, *ONLY_REGRESSIONS)
    assert (done.status, "kept tests from starting" in done.stdout) == (status, status == 3), done


def test_a_fix_is_not_blamed_for_the_old_failure_that_it_uncovers(lab):
    before = {"a.sh": "false\n", "b.sh": "false\n", "Makefile": "all:\ncheck:\n\tsh a.sh\n\tsh b.sh\n"}
    done = run_change(lab, before, {"a.sh": "true\n"}, *ONLY_REGRESSIONS)
    assert (done.status, cases(done)) == (3, {"sh a.sh": "fixed", "sh b.sh": "unknown"}), done


def test_a_build_that_compiled_nothing_is_no_pass(lab):
    done = run_folder(lab, {"add.c": "syntax error\n", "Makefile": "help:\n\t@echo make lib\nlib: add.o\n"})
    assert (done.status, "Nothing was compiled" in done.stdout) == (3, True), done


def test_a_build_with_no_tests_says_so_in_every_format(lab):
    done = run_folder(lab, {"t.c": PASSES, "Makefile": "all: t\n"})
    assert (done.status, done.results["tested"]) == (0, False), done
    for format in FORMATS:
        report = lab("report", done.folder, "--format", format).stdout
        if format != "json":
            assert "BUILT" in report and "nothing was tested" in report, format
            assert "PASSED" not in report and "SUCCESS" not in report, format


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("CMakeLists.txt", CMAKE, CMAKE + "set_tests_properties(t PROPERTIES WILL_FAIL TRUE)\n"),
        ("meson.build", MESON % "", MESON % ", should_fail: true"),
    ],
    ids=["cmake", "meson"],
)
def test_a_test_that_the_change_marks_as_failing_has_regressed(lab, file, before, after):
    done = run_change(lab, {"t.c": PASSES, file: before}, {"t.c": FAILS, file: after}, *ONLY_REGRESSIONS)
    assert (done.status, list(cases(done).values())) == (1, ["regressed"]), done
    # Once both sides have the mark, it is an ordinary test.
    kept = run_change(lab, {}, {"t.c": FAILS + "\n"})
    assert (kept.status, list(cases(kept, "outcome").values())) == (0, ["passed"]), kept


def test_a_meson_tap_test_that_crashes_after_its_last_ok_has_failed(lab):
    source = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts("%s"); fflush(stdout); %s }\n'
    # The old failure leaves Meson's exit status as it was.
    build = MESON % ", protocol: 'tap'" + "test('old', find_program('false')%s)\n"
    before = {"meson.build": build % "", "t.c": source % ("1..1\\nok 1 sum", "")}
    after = {
        "meson.build": build % ", suite: 'new'",
        "t.c": source % ("1..2\\nok 1 first\\nok 2 sum", "abort();"),
    }
    done = run_change(lab, before, after, *ONLY_REGRESSIONS)
    expected = {"p.t": "regressed", "p.t.first": "new", "p.t.sum": "unchanged", "p.old": "still-failing"}
    assert (done.status, cases(done), cases(done, "signal")["p.t"]) == (1, expected, "SIGABRT"), done

    check = "{name: t, suite: {run: meson test, format: junit, report: meson-logs/testlog.junit.xml}}"
    written = lab.run(
        f"sources: {{p: {{path: p}}}}\nbuild: meson setup . $SRC/p\nchecks: {check}", "--target", "x86_64"
    )
    assert cases(written, "outcome")["p.t"] == "failed", written


@pytest.fixture(scope="module")
def static_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("static") / "tool"
    subprocess.run(["cc", "-static", "-xc", "-", "-o", program], input=PASSES.encode(), check=True)
    return program


@pytest.mark.parametrize("binfmt", ["auto", "ptrace"])
def test_no_program_of_the_machines_passes_as_another_cpus_case(lab, static_program, binfmt):
    lab.env["LAB_BINFMT"] = binfmt
    (lab.folder / "p").mkdir()
    subprocess.run(["tar", "czf", lab.folder / "p/tool.tgz", "-C", static_program.parent, "tool"], check=True)
    makefile = "all: t\ncheck: t\n\t./t\n\ttar xf tool.tgz -C /tmp\n\t/tmp/tool\n"
    done = run_folder(lab, {"t.c": PASSES, "Makefile": makefile}, target="x86_64,aarch64")
    assert [check["cases"][1]["outcome"] for check in done.checks()] == ["passed", "failed"], done
    assert "/tmp/tool is a program for x86_64" in done.stdout

    cross = lab.run("""
        sources: {p: {path: p}}
        targets: aarch64
        build: $CC $SRC/p/t.c -o t && $HOSTCC $SRC/p/t.c -o generator && cp generator renamed
        checks:
          - {name: unpacked, run: ./t && tar xf $SRC/p/tool.tgz && ./too*}
          - {name: compiled, run: ./t && gcc $SRC/p/t.c -o t && ./t}
          - {name: tool-alone, run: ./renamed}
          - {name: tool-beside, run: ./renamed && ./t}
    """)
    assert [check["outcome"] for check in cross.checks()] == ["error", "error", "error", "passed"], cross


def test_a_host_tool_gives_no_answer_that_the_targets_would_not(lab):
    lab.write("p/l.c", "#include <stdlib.h>\n__attribute__((constructor)) void f(void) { abort(); }\n")
    plugin = 'int plugin_is_GPL_compatible; int plugin_init() { return __builtin_puts("loaded") < 0; }\n'
    lab.write("p/plugin.c", plugin)
    done = lab.run("""
        sources: {p: {path: p}}
        targets: aarch64
        build_mode: hybrid
        build:
          - mkdir a b && cc -shared -fPIC $SRC/p/l.c -o a/liblzma.so.5 && cp a/lib* b/libpcre2-8.so.0
          - cc -shared -fPIC $SRC/p/plugin.c -o plugin.so
        checks:
          - {name: auxv, run: LD_SHOW_AUXV=1 /bin/true, stdout: "AT_PLATFORM: +aarch64"}
          - {name: version, run: make --version, stdout: Built for aarch64}
          - {name: maps, run: cat /proc/self/maps, stdout: aarch64-linux-gnu/libc}
          - {name: kernel, run: test ! -e /proc/sys/kernel/arch || grep aarch64 /proc/sys/kernel/arch}
          - {name: long-double, run: env printf %.25f 0.1, stdout: '^0\\.10{24}$'}
          - {name: builtin, run: "printf -v x '%+30.25f' 0.1; echo \\"$x\\"", stdout: '^  \\+0\\.10{24}$'}
          - {name: plugin, run: cc -fplugin=./plugin.so -xc -c /dev/null, stdout: loaded}
          - {name: sign-of-nan, run: "awk 'BEGIN {print log(-1)}'", stdout: '^[+]?nan'}
          - {name: library, run: "! LD_LIBRARY_PATH=a xz < /dev/null > packed"}
          - {name: library-of-a-library, run: "! LD_LIBRARY_PATH=b ls"}
          - {name: other-library, run: LD_LIBRARY_PATH=a ls && test ! -s /lab/run/programs}
    """)
    assert [check["name"] for check in done.checks() if check["outcome"] != "passed"] == [], done


def test_the_machines_compiler_is_no_twin_of_a_cross_compiler_for_it():
    packages = {"binutils-x86-64-linux-gnu:arm64": "2.44-3", "binutils:arm64": "2.44-3"}
    assert list(host_tools.wanted(packages, Platform.of("x86_64", "aarch64", "hybrid"), TWINS)) == [
        "binutils-aarch64-linux-gnu"
    ]


def test_a_stack_with_no_limit_is_large_under_emulation_too(lab):
    deep = "int main(void) { volatile char room[99 << 20]; "
    deep += "for (int i = sizeof room; i; i -= 4096) room[i - 1] = 0; }\n"
    files = {"Makefile": "all: t\ncheck:\n\tulimit -s unlimited; ./t\n", "t.c": deep}
    assert run_folder(lab, files, target="aarch64").status == 0
