"""The excerpts of builds that are really broken, by tests/data/excerpts/break.sh."""

import subprocess
import sys
from pathlib import Path

import pytest

from lab.logs.excerpt import excerpt_of


@pytest.fixture(scope="module")
def run(run_data):
    return run_data("excerpts/scenario.yaml")


def broken(run, how):
    return run.build(axes={"BREAK": how})


@pytest.mark.parametrize(
    ("how", "error", "context"),
    [
        ("gcc", "request for member", ["from main.cc:1", "In instantiation of", "required from here"]),
        ("clang", "member reference base type", ["included from main.cc:1", "'twice<int>' requested here"]),
        ("link", "undefined reference to `missing'", ["in function `main'"]),
        ("link-inline", "undefined reference to `missing()'", ["in function `long_long_"]),
        ("library", "cannot find -lnowhere", []),
        ("cmake", "CMake Error at CMakeLists.txt:3", ["NowhereConfig.cmake"]),
        ("ninja", "bad.c:1:23: error: expected", ["FAILED: ", "-c bad.c", "return 1 }"]),
        ("ignored", "make: *** [Makefile:3: all] Error 4", ["3 rows too many"]),
        ("norule", "No rule to make target 'gone.c'", []),
        ("asan", "AddressSanitizer: heap-buffer-overflow", ["in main /build/main.c:2", "allocated by"]),
        ("ubsan", "signed integer overflow", []),
        ("heap", "double free detected", []),
        ("assert", "Assertion `1 + 1 == 3' failed", []),
        ("segv", "Segmentation fault", ["loading the model"]),
        ("python", "JSONDecodeError", ["Traceback"]),
        ("killed-and-broken", "a.c:1:22: error", []),
    ],
)
def test_the_first_real_error_is_shown_with_its_context(run, how, error, context):
    build = broken(run, how)
    assert (build["outcome"], build["step"]) == ("failed", "break")
    assert error in run.log(build).splitlines()[build["excerpt_line"] - 1]
    assert [words for words in [error, *context] if words not in build["excerpt"]] == []
    assert "\x1b" not in build["excerpt"] and "an earlier step" not in build["excerpt"]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("asan", "AddressSanitizer: heap-buffer-overflow in main at main.c:2"),
        ("asan-memset", "AddressSanitizer: heap-buffer-overflow in main at main.c:3"),
        ("cmake-list", "CMake Error: The following required packages were not found: nowhere, elsewhere"),
    ],
)
def test_a_report_of_many_lines_is_summed_up_in_one(run, how, reason):
    assert broken(run, how)["reason"] == reason


def test_a_mangled_section_name_does_not_push_the_error_out_of_the_reason(run):
    reason = broken(run, "link-inline")["reason"]
    assert reason.startswith("main.cc:(.text…+0x") and reason.endswith("undefined reference to `missing()'")


def test_in_a_parallel_build_the_error_is_far_above_the_end(run):
    build = broken(run, "ninja")
    assert len(run.log(build).splitlines()) - build["excerpt_line"] > 3000


@pytest.mark.parametrize(
    ("how", "reason"),
    [("killed", "ran out of memory"), ("starved", "ran out of memory")],
)
def test_the_labs_trouble_is_not_blamed_on_the_software(run, how, reason):
    assert broken(run, how)["outcome"] == "error"
    assert reason in broken(run, how)["reason"]


def test_the_order_of_errors_does_not_change_the_signature_but_another_error_does(run):
    one, other, fewer = (broken(run, how)["signature"] for how in ("a-first", "b-first", "a-alone"))
    assert one == other != fewer


def test_pytest_shows_the_first_assertion_with_its_source(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_sum():\n    assert 2 + 2 == 5\ndef test_b():\n    1 / 0\n")
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    found = excerpt_of(ran.stdout)
    assert found.headline.endswith("assert (2 + 2) == 5")
    assert "def test_sum():" in found.text


def test_bazel_shows_the_compilers_error_and_the_target(lab):
    scenarios = Path(__file__).parents[2] / "scenarios"
    lab.copy(scenarios / "bazel-example", "bazel-example")
    lab.write("scenario.yaml", (scenarios / "bazel-example.yaml").read_text())
    lab.write("bazel-example/sum_plain.cc", "int sum() { return dimensions; }\n")
    build = lab.run("scenario.yaml", "--target=x86_64").build()
    assert build["outcome"] == "failed"
    assert "sum_plain.cc:1:20: error:" in build["reason"]
    assert "Compiling sum_plain.cc failed" in build["excerpt"]
