"""What each CPU executed, and the results that follow from it for other CPUs."""

import json
import random

import pytest

BUILD = """
sources: {asking: {path: asking}}
build:
  - $CC -O1 $SRC/asking/ask.c -o ask && $CC -O1 -static $SRC/asking/ask.c -o static 2> /dev/null
  - $CC -O1 -DLIBRARY -shared -fPIC $SRC/asking/ask.c -o libask.so
"""
SVE, PLAIN = ("sve128", "sve256", "sve512"), ("neoverse-n1", "cortex-a72")
FOR_LENGTH = [
    "instruction",
    "proc",
    "prctl",
    "syscall",
    "frame",
    "generated",
    "thread",
    "fork",
    "child",
    "library",
]
FOR_FEATURES = ["getauxval", "cpuinfo", "sysfs", "auxv", "stack", "mrs", "ifunc", "trial"]


def scenario(targets, checks):
    return f"{BUILD}targets: {json.dumps(targets)}\nchecks: {json.dumps(checks)}\n"


def run(lab, targets, commands, *options):
    lab.copy("asking")
    return lab.run(
        scenario(targets, [{"name": name, "run": text} for name, text in commands.items()]), *options
    )


def outcomes(done):
    return {
        (check["name"], check["target"], case["name"]): case["outcome"]
        for check in done.checks()
        for case in (check, *check["cases"])
    }


@pytest.mark.parametrize(("targets", "ways", "unlucky"), [(SVE, FOR_LENGTH, 64), (PLAIN, FOR_FEATURES, 0)])
def test_only_what_never_asks_is_inferred(lab, targets, ways, unlucky):
    done = run(lab, targets, {way: f"./ask {way} {unlucky}" for way in [*ways, "nothing"]})
    last = {check["name"]: check for check in done.checks(target=f"aarch64/{targets[-1]}")}
    assert {name: check["outcome"] for name, check in last.items()} == dict.fromkeys(ways, "failed") | {
        "nothing": "passed"
    }
    assert last["nothing"]["same_as"] == f"aarch64/{targets[0]}"
    assert f"ok, as {targets[0]}" in done.stdout
    assert ("lse" in last["nothing"]["executed"]) == (targets is SVE)


@pytest.mark.parametrize(
    "command",
    [
        "grep -q asimddp /proc/cpuinfo",
        "[ $LAB_MARCH != armv8-a+crc ]",
        "./static getauxval 0",
        "./static stack 0",
        "$CC -march=native -dM -E - < /dev/null | grep DOTPROD",
    ],
)
def test_a_check_can_ask_in_other_ways(lab, command):
    done = run(lab, PLAIN, {"asks": f"./ask nothing; {command}"})
    assert [check["outcome"] for check in done.checks()] == ["passed", "failed"], done


def test_a_script_of_the_project_can_read_the_targets_name(lab):
    lab.write("asking/name.sh", "[ $LAB_TARGET = aarch64/sve128 ]")
    done = run(lab, SVE[:2], {"asks": "./ask nothing; sh $SRC/asking/name.sh"})
    assert [check["outcome"] for check in done.checks()] == ["passed", "failed"], done


def test_the_record_names_features_files_and_questions(lab):
    commands = {way: f"./ask {way}" for way in ("nothing", "getauxval", "prctl")}
    jit = "int main() { unsigned *p = mmap(0, 99, 7, 34, -1, 0); p[0] = 0x04a00000; p[1] = 0xd65f03c0;"
    jit += " ((void (*)(void))p)(); }"
    commands["jit"] = f"echo '{jit}' | $CC -include sys/mman.h -x c - -o jit; env -i sh -c ./jit"
    done = run(lab, ["neoverse-v1"], commands)
    assert {check["name"]: check["asked"] for check in done.checks()} == {
        "nothing": [],
        "getauxval": ["cpu"],
        "prctl": ["length"],
        "jit": [],
    }, done
    assert done.check("jit")["executed_in"]["generated code"] == ["sve"]
    assert "sve" not in done.check("nothing")["executed"]
    assert "ok, ran SVE" in done.stdout and "ok, no SVE ran" in done.stdout


def test_a_failure_is_run_on_every_cpu(lab):
    done = run(lab, SVE, {"fails": "./ask nothing -1"})
    assert [(check["outcome"], check["same_as"]) for check in done.checks()] == [("failed", None)] * 3
    assert len({check["log"] for check in done.checks()}) == 3


def test_the_record_takes_no_descriptor_and_minds_a_limit_on_files(lab):
    files = "int main() { return dup(0) != 3; }"
    commands = {"files": f"echo '{files}' | $CC -include unistd.h -x c - -o t; ./t"}
    done = run(lab, SVE[:2], commands | {"limit": "ulimit -f 0; ./ask instruction 32"})
    assert [check["outcome"] for check in done.checks()] == ["passed", "passed", "passed", "failed"], done
    assert done.checks("limit")[0]["executed"] is None


def suite(lab, format, tests):
    """A scenario whose suite has a script for each of `tests`."""
    lab.copy("asking")
    for name, text in tests.items():
        lab.write(f"asking/suite/{name}", f"#!/bin/sh\ncd /build; {text}\n").chmod(0o755)
    names = " ".join(tests)
    files, step, command = {
        "ctest": (
            {"CTestTestfile.cmake": "".join(f"add_test({name} /build/{name})\n" for name in tests)},
            "true",
            "ctest",
        ),
        "make": (
            {"Makefile": "check:\n" + "".join(f"\t./{name}\n" for name in tests)},
            "true",
            "make -i check",
        ),
        "meson": (
            {
                "meson.build": "project('p')\n"
                + "".join(f"test('{name}', find_program('{name}'), is_parallel: false)\n" for name in tests)
            },
            "meson setup . $SRC/asking/suite",
            "meson test",
        ),
        "automake": (
            {
                "configure.ac": "AC_INIT(p, 1)\nAM_INIT_AUTOMAKE(foreign)\nAC_OUTPUT(Makefile)\n",
                "Makefile.am": f"TESTS = {names}\n",
            },
            "autoreconf -i && ./configure",
            "make check",
        ),
    }[format]
    for name, text in files.items():
        lab.write(f"asking/suite/{name}", text.encode())
    copy = "true" if format == "meson" else "cp -a $SRC/asking/suite/. ."
    check = {"name": "tests", "suite": {"run": command, "format": format, "split": False}}
    return f"{BUILD}  - {copy} && {step}\nchecks: {json.dumps([check])}\n"


@pytest.mark.parametrize("format", ["ctest", "make", "meson", "automake"])
def test_one_sve_test_does_not_have_the_others_run_again(lab, format):
    tests = {"first": "./ask nothing", "vector": "./ask instruction", "last": "./ask nothing"}
    tests = {name: f"{text}; mkdir -p $OUT/{name}; touch $OUT/{name}/ran" for name, text in tests.items()}
    done = lab.run(suite(lab, format, tests), "--target", "sve128,sve256")
    check = done.check(target="aarch64/sve256")
    assert {case["name"].lstrip("./").removeprefix("p."): case["same_as"] for case in check["cases"]} == {
        "first": "aarch64/sve128",
        "vector": None,
        "last": "aarch64/sve128",
    }, done
    assert (check["outcome"], check["same_as"]) == ("passed", None)
    assert [path.name for path in (done.folder / check["out"]).iterdir()] == ["vector"]


@pytest.mark.parametrize("then", ["true", "rm length", "echo 1 > length"])
def test_a_length_that_one_test_leaves_for_another_is_followed(lab, then):
    tests = {"writes": "./ask instruction > length", "reads": "./ask nothing; grep -qx 16 length"}
    tests["cleans"] = f"./ask instruction; {then}"
    done = lab.run(suite(lab, "ctest", tests), "--target", "sve128,sve256")
    assert outcomes(done)["tests", "aarch64/sve256", "reads"] == "failed", done


def test_a_server_that_one_test_starts_for_another_is_followed(lab):
    tests = {"starts": "./ask server > /dev/null 2>&1", "uses": "./ask client 32"}
    done = lab.run(suite(lab, "ctest", tests), "--target", "sve128,sve256")
    assert [outcomes(done)["tests", f"aarch64/{cpu}", "uses"] for cpu in SVE[:2]] == ["passed", "failed"], (
        done
    )


def test_a_test_that_needs_an_inferred_ones_file_does_not_fail(lab):
    tests = {"writes": "./ask nothing > file", "reads": "./ask instruction && test -s file"}
    assert (done := lab.run(suite(lab, "ctest", tests), "--target", "sve128,sve256")).status == 0, done


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.heavy) for n in range(3, 30))]
)
@pytest.mark.parametrize(
    ("targets", "ways", "values"), [(SVE, FOR_LENGTH, (32, 64)), (PLAIN, FOR_FEATURES, (0,))]
)
def test_inference_changes_no_outcome(lab, seed, targets, ways, values):
    chance, tests = random.Random(seed), {}
    for number in range(6):
        way, value = chance.choice(ways), chance.choice([*values, 999, 999])
        tests[f"t{number}"] = chance.choice(
            [
                "./ask nothing",
                "./ask nothing",
                f"./ask {way} {value}",
                f"env -i ./ask {way} {value}",
                f"./ask {way} > shared",
                f"./ask {way} && rm -f shared",
                f"./ask nothing && ! grep -qsx {value} shared",
                f"test $(./ask {way}) != {value}",
            ]
        )
    text = suite(lab, chance.choice(["ctest", "make", "meson"]), tests)
    inferred, whole = (lab.run(text, "--target", ",".join(targets), *more) for more in ([], ["--no-infer"]))
    assert outcomes(inferred) == outcomes(whole), tests
    assert not any(case["same_as"] for check in whole.checks() for case in (check, *check["cases"]))
