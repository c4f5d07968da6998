"""`binary` on a library whose base has one fault of each sort, and against GCC and the assembler."""

import re
from pathlib import Path

import pytest

from lab.checks.machinecode import archive, isa
from lab.checks.machinecode.functions import functions
from lab.checks.machinecode.survey import CodeSurvey

TARGETS = ["x86_64", "aarch64/sve128"]


@pytest.fixture(scope="module")
def run(run_data):
    return run_data("binary/scenario.yaml")


@pytest.fixture(scope="module")
def frames(run_data):
    return run_data("binary/frames.yaml")


def test_each_planted_fault_is_found_and_its_twin_passes(run):
    planted = ("stack", "frame-pointers", "isa", "isa-stripped", "symbols")
    verdicts = [check["verdict"] for name in planted for check in run.checks(name, side="patched")]
    assert verdicts == ["fixed"] * 30


@pytest.mark.parametrize("target", TARGETS)
def test_it_says_how_large_the_fault_is_and_where(run, target):
    def metrics(name):
        return run.checks(name, target=target, side="base")[0]["metrics"]

    assert metrics("stack")["max_stack_function"] == "transform"
    assert 30000 < metrics("stack")["max_stack"] < 30100
    assert {"transform", "debug_dump"} <= set(metrics("frame-pointers")["without_frame_pointer"])
    assert metrics("frame-pointers")["frame_pointer_share"] < 0.5
    assert metrics("isa")["functions_beyond_baseline"] == ["generic_kernel"]
    assert metrics("isa")["features_beyond_baseline"] == ["avx2" if target == "x86_64" else "dotprod"]
    assert metrics("isa")["allowed_functions"] == 1
    assert metrics("symbols") == {
        "glibc": "2.25",
        "missing_symbols": ["public_*"],
        "forbidden_symbols": ["debug_dump", "strcpy"],
        "too_new_symbols": ["getentropy@GLIBC_2.25"],
    }


def test_the_c_librarys_own_variants_in_a_static_program_are_not_faults(run):
    assert {check["outcome"] for check in run.checks("isa-static")} == {"passed"}


def test_functions_narrows_it_and_a_misspelt_one_fails(run):
    assert {(c["outcome"], c["metrics"]["functions"]) for c in run.checks("one-function")} == {("passed", 1)}
    assert {c["reason"] for c in run.checks("no-such-function")} == {
        "no function matches `transfrom` in libx.so"
    }


def test_an_architecture_with_no_baseline_is_skipped_not_passed(run):
    assert run.check("isa-for-arm", target="x86_64", side="base")["outcome"] == "skipped"


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("absent.so", "no file matches"),
        ("libcut.so", "truncated or damaged"),
        ("libscript.so", "not an ELF file"),
        ("libthin.a", "thin archive"),
        ("lto.obj", "link-time optimisation"),
        ("host.obj", "built for x86_64, not aarch64"),
    ],
)
def test_a_file_that_cannot_be_read_fails(run, file, reason):
    check = run.check("unreadable", target="aarch64/sve128", side="base", axes={"FILE": file})
    assert check["outcome"] == "failed"
    assert reason in check["reason"]


def test_frames_are_those_of_gccs_stack_usage(frames):
    compiled = frames.checks("gcc", outcome="passed")
    assert len(compiled) == 6
    for check in compiled:
        folder = frames.folder / check["out"]
        rows = re.findall(r":(\w+)\t(\d+)\t(\S+)", (folder / "frames.su").read_text())
        survey = CodeSurvey(patterns=(), wants_frames=True, lengths={}, baseline=None, allowed=())
        for elf in archive.objects(folder / "frames.o"):
            survey.add(elf, "")
        read = dict(survey.frames)
        assert len(rows) == 20
        assert {name: read[name].is_dynamic or read[name].size for name, _, _ in rows} == {
            name: kind == "dynamic" or int(size) for name, size, kind in rows
        }, (check["target"], check["axes"])


def test_sve_frames_are_as_deep_as_the_running_program_finds_them(frames):
    ran = frames.checks("measured", outcome="passed")
    assert len(ran) == 9
    for check in ran:
        depths = (frames.folder / check["out"] / "depths").read_text().splitlines()
        read = frames.check("read", target=check["target"], axes=check["axes"])["metrics"]["largest_frames"]
        assert {re.sub("[:,]| bytes", "", line) for line in read} == set(depths)


def test_instructions_need_the_features_that_the_assembler_demands(run_data):
    for check in (assembled := run_data("isa/scenario.yaml")).checks():
        arch, folder = check["target"].partition("/")[0], assembled.folder / check["out"]
        table = (Path(__file__).parents[1] / f"data/isa/{arch}.txt").read_text().splitlines()[1:]
        for number, row in enumerate(table, 1):
            (code,) = (
                bytes(f.code) for elf in archive.objects(folder / f"{number}.o") for f in functions(elf)
            )
            needs = set(isa.decode(arch, code).features)
            assert needs == set(row.partition("|")[0].split()), row
            assert needs or (folder / f"{number}.baseline").exists(), row


def test_page_size_tells_which_libraries_and_wheels_load_with_large_pages(lab):
    run = lab.run("""
        targets: aarch64
        build: |
          echo 'int x = 1; int f(void) { return x++; }' > f.c
          $CC -c -fPIC f.c && $CC -shared f.o -o large.so
          $CC -shared f.o -Wl,-z,max-page-size=4096 -o small.so
          $HOSTPYTHON -m zipfile -c both.whl f.c large.so small.so
        checks:
          - {name: large, binary: {file: large.so, page_size: 64k}}
          - {name: small, binary: {file: small.so, page_size: 4k}}
          - {name: wheel, binary: {file: both.whl, page_size: 64k}}
          - {name: object, binary: {file: f.o, page_size: 64k}}
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed", "passed", "failed", "failed"], run
    assert run.check("wheel")["reason"] == "small.so can't load with 64 KiB pages"
