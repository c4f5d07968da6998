"""Which CPUs a folder is built for: dormant SVE code, `--native`, and flags that need a newer CPU."""

import pytest

from tests.projects.changes import CMAKE, MAKEFILE, PASSES, run_change, run_folder, write
from tests.support import commit_all

SVE = "aarch64/neoverse-n1,aarch64/sve128,aarch64/sve256"
WRONG_AT_256 = "#include <arm_sve.h>\nint main(void) { return svcntb() == 32; }\n"
DOT = 'int main(void) { __asm__ volatile(".inst 0x4e809400"); }\n'


def failed(done):
    return [check["target"] for check in done.checks() if check["outcome"] != "passed"]


def if_else(condition, code):
    return f"#if {condition}\n{code}#else\n{PASSES}#endif\n"


@pytest.mark.parametrize(
    "files",
    [
        {
            "CMakeLists.txt": CMAKE
            + "if(CMAKE_SYSTEM_PROCESSOR MATCHES x86)\nadd_compile_options(-march=nehalem)\nendif()\n",
            "t.c": if_else("defined __ARM_FEATURE_SVE", WRONG_AT_256),
        },
        {
            "Makefile": MAKEFILE,
            "own.h": "#define IS_ARM 1\n",
            "t.c": '#include "own.h"\n' + if_else("IS_ARM && __ARM_FEATURE_SVE_BITS > 0", WRONG_AT_256),
        },
        {
            "CMakeLists.txt": CMAKE
            + "include(CheckSymbolExists)\ncheck_symbol_exists(__ARM_FEATURE_SVE stdio.h HAS)\n"
            "if(HAS)\ntarget_compile_definitions(t PRIVATE VECTORS)\nendif()\n",
            "t.c": if_else("VECTORS", WRONG_AT_256),
        },
    ],
    ids=["flag for x86", "fixed length", "found by configuring"],
)
def test_dormant_sve_code_is_found_by_trying(lab, files):
    assert failed(done := run_folder(lab, files, target=SVE)) == ["aarch64/sve256"], done


def test_sve_code_that_the_project_picks_at_run_time_is_built_as_it_is(lab):
    files = {
        "Makefile": "t: t.c v.c\n\t$(CC) -march=armv8-a+sve -c v.c\n\t$(CC) t.c v.o -o t\ncheck: t\n\t./t\n",
        "v.c": "#ifdef __ARM_FEATURE_SVE\n#include <arm_sve.h>\nint sum(void) { return svcntb(); }\n#endif\n",
        "t.c": PASSES,
    }
    done = run_folder(lab, files, target=SVE)
    assert (done.status, done.build()["target"]) == (0, None), done
    assert "PASSED, but:\n- The project has SVE code, but no SVE ran." in done.stdout


def test_builds_for_each_length_that_come_out_alike_share_their_results(lab):
    files = {
        "CMakeLists.txt": CMAKE,
        "t.c": if_else("__ARM_FEATURE_SVE", "int main(void) { return 0 * 1; }\n"),
    }
    done = run_folder(lab, files, target=SVE)
    assert [check["same_as"] for check in done.checks()] == [None, None, "aarch64/sve128"], done


def test_native_builds_each_target_for_its_own_cpu(lab):
    files = {
        "Makefile": "CFLAGS = -O2\n" + MAKEFILE,
        "t.c": if_else("__ARM_FEATURE_DOTPROD", "int main(void) { return 1; }\n"),
    }
    targets = "aarch64/cortex-a72,aarch64/neoverse-n1"
    assert failed(run_folder(lab, files, target=targets)) == []
    assert failed(run_folder(lab, files, "--native", target=targets)) == ["aarch64/neoverse-n1"]


@pytest.mark.parametrize(
    ("flags", "code", "targets"),
    [
        ("-march=armv8.2-a+dotprod", DOT, "aarch64/cortex-a72,aarch64/neoverse-n1"),
        ("-mavx", 'int main(void) { __asm__ volatile("vzeroupper"); }\n', "x86_64/v2,x86_64/v3"),
    ],
)
def test_an_old_cpu_is_no_failure_only_if_the_projects_flags_require_more(lab, flags, code, targets):
    done = run_folder(lab, {"Makefile": f"CFLAGS = {flags}\n{MAKEFILE}", "t.c": code}, target=targets)
    assert (done.status, [check["outcome"] for check in done.checks()]) == (0, ["skipped", "passed"]), done
    assert "not built for this CPU" in done.stdout
    assert run_folder(lab, {"Makefile": MAKEFILE}, target=targets).status == 1


def test_a_wrong_choice_at_run_time_is_a_failure(lab):
    files = {
        "Makefile": "t: t.c\n\t$(CC) -march=armv8.2-a+dotprod -Dmain=fast -c v.c\n"
        "\t$(CC) t.c v.o -o t\ncheck: t\n\t./t\n",
        "v.c": DOT,
        "t.c": "#include <sys/auxv.h>\nint fast(void);\n"
        "int main(void) { if (getauxval(AT_HWCAP) & HWCAP_ASIMD) fast(); }\n",
    }
    assert run_folder(lab, files, target="aarch64/cortex-a72").check()["signal"] == "SIGILL"


@pytest.mark.parametrize(("flags", "verdict"), [("", "regressed"), ("-march=armv8.2-a+dotprod", "unchanged")])
def test_a_change_that_requires_more_has_regressed(lab, flags, verdict):
    before = {"Makefile": f"CFLAGS = {flags}\n{MAKEFILE}", "t.c": DOT if flags else PASSES}
    after = {"Makefile": f"CFLAGS = -O1 -march=armv8.2-a+dotprod\n{MAKEFILE}", "t.c": DOT}
    done = run_change(lab, before, after, target="aarch64/cortex-a72,aarch64/neoverse-n1")
    assert done.check(side="patched", target="aarch64/cortex-a72")["verdict"] == verdict, done
    assert done.status == bool(not flags)


def test_an_inferred_cpu_ran_the_changed_lines_that_the_first_did(lab):
    before = "int main(int count, char **words) {\n    return 0;\n}\n"
    after = before.replace("    return 0;", "    if (count > 9)\n        return 1;\n    return count - 1;")
    files = {"Makefile": MAKEFILE, "t.c": before}
    write(lab, files)
    commit_all(lab.folder / "p")
    write(lab, {"t.c": after})
    done = lab.run("p", "--base", "main", "--target", "sve128,sve256")
    assert done.check(side="patched", target="aarch64/sve256")["same_as"] == "aarch64/sve128", done
    both = ["aarch64/sve128", "aarch64/sve256"]
    assert {one["line"]: sorted(one["ran"]) for one in done.results["coverage"]} == {2: both, 3: [], 4: both}


@pytest.mark.parametrize(
    ("tests", "status"), [("./fast", 0), ("./plain", 1), ("./fast; ./wrong", 1), ("./linked", 0)]
)
def test_only_the_flags_of_the_program_that_died_excuse_it(lab, tests, status):
    flags = "-march=armv8.2-a+dotprod"
    steps = [
        f"{flags} t.c -o fast",
        "t.c -o plain",
        f"{flags} -c v.c",
        "main.c v.o -o linked",
        "wrong.c -o wrong",
    ]
    files = {
        "Makefile": "all:\n" + "".join(f"\t$(CC) {step}\n" for step in steps) + f"check:\n\t{tests}\n",
        "t.c": DOT,
        "v.c": DOT.replace("int main", "void fast"),
        "main.c": "void fast(void);\nint main(void) { fast(); }\n",
        "wrong.c": "#include <stdlib.h>\n#include <string.h>\n"
        'int main(void) { return !!strstr(getenv("LAB_TARGET"), "a72"); }\n',
    }
    done = run_folder(lab, files, target="aarch64/cortex-a72,aarch64/neoverse-n1")
    assert done.status == status, done
