"""`ulp` on functions with planted faults (FAULTY=1) and on their fixed twins."""

import struct

import mpmath
import pytest

FIXED, FAULTY = {"FAULTY": "0"}, {"FAULTY": "1"}
BOTH = ["x86_64", "aarch64/sve128"]


@pytest.fixture(scope="module")
def run(run_data):
    return run_data("ulp/scenario.yaml")


def cases(check):
    return {case["name"]: case for case in check["cases"]}


def test_every_fixed_twin_passes(run):
    wrongly_asked = ("borrowed", "no-match", "no-library", "wrong-cpu")
    twins = [
        c for c in run.checks(axes=FIXED) if c["name"] not in wrongly_asked and c["outcome"] != "skipped"
    ]
    assert len(twins) == 18
    assert {check["outcome"] for check in twins} == {"passed"}
    assert all(0.49 < check["metrics"]["max_ulp"] < 0.6 for check in twins)


@pytest.mark.parametrize(
    ("target", "function", "lanes"),
    [
        ("x86_64", "_ZGVbN4v_expf", 4),
        ("aarch64/sve128", "_ZGVnN2v_expf", 2),
        ("aarch64/sve128", "_ZGVnN4v_expf", 4),
        ("aarch64/sve128", "_ZGVsMxv_expf", 4),
        ("aarch64/sve2048", "_ZGVsMxv_expf", 64),
    ],
)
def test_three_ulps_in_the_last_lane_are_found_and_measured(run, target, function, lanes):
    case = cases(run.check("lanes", target=target, axes=FAULTY))[function]
    found = case["metrics"]
    assert (case["outcome"], found["lanes"], found["worst_lane"]) == ("failed", lanes, lanes - 1)
    with mpmath.workprec(200):
        exact = mpmath.exp(float.fromhex(found["worst_input"]))
        error = (float.fromhex(found["worst_result"]) - exact) * 2**23
    assert 2.5 < found["max_ulp"] == pytest.approx(float(error), abs=1e-9)
    assert float.fromhex(found["worst_exact"]) == pytest.approx(float(exact), rel=1e-15)


@pytest.mark.parametrize("target", BOTH)
def test_a_function_that_crashes_hangs_or_exits_is_named_and_the_rest_are_measured(run, target):
    found = cases(run.check("specials", target=target, axes=FAULTY))
    assert found["zero_sign"]["reason"].startswith("wrong sign of zero at -0x0p+0")
    assert found["crashes"]["signal"] == "SIGSEGV"
    assert found["hangs"]["reason"].startswith("a call did not return (input 0x")
    assert found["exits"]["reason"].startswith("it ended the program with exit status 0")
    assert found["prints"]["outcome"] == "passed"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("nan", "wrong NaN at -"),
        ("overflow", "wrong infinity at 0x1.62e42ep+6"),
        ("two-arguments", "2.4"),
    ],
)
def test_other_faults_say_what_is_wrong(run, name, reason):
    assert reason in run.check(name, target="x86_64", axes=FAULTY)["reason"]


def test_a_wrong_special_value_is_not_shown_with_another_inputs_error(run):
    assert "worst:  input 0x1.62e42ep+6, lane 0, result inf" in run.stdout


@pytest.mark.parametrize("target", BOTH)
def test_exhaustive_finds_the_one_input_that_samples_miss(run, target):
    assert run.check("sampled", target="x86_64", axes=FAULTY)["outcome"] == "passed"
    found = run.check("exhaustive", target=target, axes=FAULTY)["metrics"]
    first, last = struct.unpack("<2I", struct.pack("<2f", 1.13, 1.14))
    assert (found["worst_input"], found["over_bound"]) == ("0x1.22468ap+0", 1)
    assert found["inputs"] == last - first  # 1.13 itself rounds down, out of the domain


@pytest.mark.parametrize("axes", [FIXED, FAULTY])
def test_exhaustive_gives_what_mpfr_alone_does(run, axes):
    quick, slow = (run.check(name, target="x86_64", axes=axes) for name in ("exhaustive", "mpfr-only"))
    assert quick["metrics"] == slow["metrics"]


@pytest.mark.parametrize("name", ["angles", "large-angles"])
def test_sums_of_angles_give_what_mpfr_alone_does(run, name):
    quick, slow = (c for c in run.checks(name, target="x86_64") if c["cases"])
    assert [case["metrics"] for case in quick["cases"]] == [case["metrics"] for case in slow["cases"]]
    assert quick["metrics"]["over_bound"] > 0  # glibc's are not quite correctly rounded


@pytest.mark.parametrize("target", BOTH)
def test_ftz_really_flushes(run, target):
    assert run.check("subnormals", target=target, axes=FAULTY)["outcome"] == "passed"
    flushed = run.check("flushed", target=target, axes=FAULTY)
    assert (flushed["outcome"], flushed["metrics"]["worst_result"]) == ("failed", "0x0p+0")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("borrowed", "the library defines no such function"),
        ("no-match", "the library has no function that matches"),
        ("no-library", "cannot load the library"),
        ("wrong-cpu", "it needs sve, which the target lacks"),
    ],
)
def test_what_was_not_measured_does_not_pass(run, name, reason):
    check = run.check(name, target="x86_64", axes=FIXED)
    assert check["outcome"] == "failed"
    assert reason in check["reason"]


def test_case_measures_one_function(run):
    one = run.lab.run("ulp/scenario.yaml", "--target=x86_64", "--check=specials", "--case=prints")
    assert one.status == 0, one
    assert list(cases(one.check(axes=FAULTY))) == ["prints"]


def test_a_library_that_silently_exits_with_the_drivers_own_status_fails(lab):
    lab.write("s/a.c", "#include <unistd.h>\n__attribute__((constructor)) void quit(void) { _exit(96); }\n")
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        build: $CC -shared -fPIC $SRC/s/a.c -o liba.so
        checks: {name: t, ulp: {library: liba.so, function: "Sleef_*"}}
    """
    check = lab.run(scenario).check()
    assert check["outcome"] == "failed"
    assert check["reason"] == "loading the library ended the program: exit status 96"
