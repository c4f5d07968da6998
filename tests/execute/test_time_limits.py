"""A project's own time limits, and those that come from base."""

import pytest

from tests.execute.script_suites import SUITES, by_script, suite_of_scripts
from tests.projects.changes import CMAKE, PASSES, cases, run_change, run_folder
from tests.support import diff

SLEEPS = "#include <unistd.h>\nint main(void) { sleep(2); }\n"
LIMITED = {
    "cmake": {"CMakeLists.txt": CMAKE + 'set_tests_properties(t PROPERTIES TIMEOUT 0.5 LABELS "a;b")\n'},
    "meson": {"meson.build": "project('p', 'c')\ntest('t', executable('t', 't.c'), timeout: 1)\n"},
}


@pytest.mark.parametrize("kind", LIMITED)
def test_a_projects_limit_holds_on_a_real_cpu_and_grows_under_emulation(lab, kind):
    done = run_change(lab, LIMITED[kind] | {"t.c": PASSES}, {"t.c": SLEEPS}, target="x86_64,aarch64")
    assert [check["verdict"] for check in done.checks(side="patched")] == ["regressed", "unchanged"], done
    assert list(cases(done, "reason", target="x86_64").values()) == ["timed out"]


LISTS_SLOWLY = """\
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    usleep(1500000);
    if (!strcmp(words[1], "--gtest_list_tests")) puts("Suite.\\n  Test");
}
"""


@pytest.mark.parametrize("mode", ["POST_BUILD", "PRE_TEST"])
def test_the_limits_of_discovered_tests_grow_too(lab, mode):
    discover = f"gtest_discover_tests(t DISCOVERY_MODE {mode} DISCOVERY_TIMEOUT 1 PROPERTIES TIMEOUT 1)"
    lists = CMAKE.rpartition("add_test")[0] + f"include(GoogleTest)\n{discover}\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": LISTS_SLOWLY}, target="aarch64")
    assert (done.status, cases(done, "outcome")) == (0, {"Suite.Test": "passed"}), done


@pytest.mark.parametrize("format", SUITES)
def test_a_case_that_takes_far_longer_than_on_base_is_stopped_and_a_new_one_is_not(lab, format):
    scenario = suite_of_scripts(lab, format, {"a": "true", "hangs": "true", "z": "true"})
    hang = diff("hangs.sh", "#!/bin/sh\ntrue\n", "#!/bin/sh\nsleep 1000\n")
    new = "diff --git a/b.sh b/b.sh\nnew file mode 100755\n" + diff("b.sh", "", "#!/bin/sh\nsleep 4\n")
    lab.write("hang.patch", hang + new)
    done = lab.run(scenario, "--patch", "hang.patch")
    found = by_script(done.check(side="patched"))
    assert (done.status, found["hangs"]["verdict"]) == (1, "regressed"), done
    assert "far longer than on base" in found["hangs"]["reason"]
    assert [found[name]["outcome"] for name in "ab"] == ["passed", "passed"]
    assert format not in ("ctest", "pytest") or found["z"]["verdict"] == "unchanged"


def test_a_command_with_no_cases_is_stopped_too_unless_it_has_a_limit_of_its_own(lab):
    done = lab.run("""
        targets: x86_64
        reruns: 1
        change: {env: {SLOW: 1}}
        checks:
          - {name: hangs, run: 'sleep ${SLOW:-0}000', grace: 0.2s}
          - {name: slow, run: 'sleep ${SLOW:-0}', timeout: 1m}
    """)
    assert [check["verdict"] for check in done.checks(side="patched")] == ["regressed", "unchanged"], done
