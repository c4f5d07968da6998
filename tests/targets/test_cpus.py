"""Every target is the CPU that it says, for every process of a check."""

import json

import pytest

from lab.targets.choose import Cpu, choose, mismatch
from lab.targets.cpuinfo import this_machine
from lab.targets.model import Observed, Target
from lab.targets.table import known_targets

BUILD = """
sources: {tiny: {path: tiny}}
build: $CC -o tiny $SRC/tiny/tiny.c && $CC -static -o static $SRC/tiny/tiny.c
"""


def test_each_target_is_proved_and_children_and_kernel_files_agree(lab):
    lab.copy("tiny")
    run = lab.run(
        BUILD
        + """
targets: [x86_64/*, "aarch64/[cn]*", a64fx, aarch64/sve*]
checks:
  - name: cpu
    run: |
      ./tiny; env -i ./static child; echo ./tiny | env -i /bin/sh
      uname -m
      grep -Em1 '^(Features|flags)' /proc/cpuinfo
      cat /sys/devices/system/cpu/cpu0/regs/identification/midr_el1 || true
"""
    )
    assert run.status == 0, run
    lengths = {"neoverse-v1": 256, "neoverse-n2": 128, "a64fx": 512} | {
        f"sve{128 << n}": 128 << n for n in range(5)
    }
    lengths |= {"neoverse-v2": 128, "cortex-a710": 128}
    assert run.results["targets"]["aarch64/neoverse-v2"]["observed"]["midr"] == 0x410FD4F0
    passed = run.checks(outcome="passed")
    assert len(passed) >= 19
    for check in passed:
        arch, name = check["target"].split("/")
        observed = run.results["targets"][check["target"]]["observed"]
        *lanes, machine, flags, midr = run.log(check).splitlines()[-6:]
        assert (observed["arch"], machine, observed["sve_bits"]) == (arch, arch, lengths.get(name))
        assert lanes == [f"ok {lengths.get(name, 128) // 32}"] * 3
        assert ("sve" in flags.split(), "avx2" in flags.split()) == (name in lengths, name in ("v3", "v4"))
        assert arch == "x86_64" or int(midr, 16) == observed["midr"]


@pytest.mark.parametrize(
    "arch", ["s390x", *(pytest.param(a, marks=pytest.mark.heavy) for a in ("ppc64le", "riscv64"))]
)
def test_other_architectures_build_run_and_crash(lab, arch):
    lab.copy("tiny")
    checks = "checks: [{name: ok, run: ./static child}, {name: crash, run: ./tiny crash}]"
    run = lab.run(BUILD + checks, "--target", arch)
    assert run.results["targets"][arch]["observed"]["arch"] == arch, run
    assert run.check("ok")["outcome"] == "passed"
    assert run.check("crash")["signal"] == "SIGSEGV"
    assert "store_through" in run.check("crash")["backtrace"]


def test_a_cpu_that_is_not_what_its_target_says_is_the_labs_error(lab):
    run = lab.run("""
        targets:
          - {name: aarch64/liar, like: aarch64/sve256, sve_bits: 512}
          - {name: aarch64/typo, like: aarch64/sve256, qemu: no-such-cpu}
          - {name: aarch64/denier, like: aarch64/neoverse-n1, qemu: neoverse-v1, without: bf16}
          - x86_64
        checks: {name: a, run: "true"}
    """)
    assert run.status == 3
    assert [check["outcome"] for check in run.checks()] == ["error", "error", "error", "passed"]
    assert run.checks()[2]["reason"].endswith("it also has bf16")
    assert "its SVE length is 256, not 512" in run.checks()[0]["reason"]
    assert run.results["targets"]["aarch64/liar"]["observed"]["sve_bits"] == 256


def test_a_users_target_need_not_list_every_feature(lab):
    run = lab.run("""
        targets: {name: aarch64/mine, arch: aarch64, qemu: neoverse-v1, features: dotprod, without: sve2}
        checks: {name: a, run: grep -w sve /proc/cpuinfo}
    """)
    assert run.status == 0, run
    assert "aarch64/mine also has neon," in run.stderr
    assert run.results["targets"]["aarch64/mine"]["observed"]["sve_bits"] == 256


def test_a_run_is_replayed_after_the_lab_has_learnt_a_feature(lab):
    run = lab.run("targets: [x86_64, sve128]\nchecks: {name: a, run: 'true'}")
    for name in ("recipe.json", "results.json"):
        stored = json.dumps(json.loads((run.folder / name).read_text()))
        for feature in ("mops", "popcnt"):
            stored = stored.replace(f', "{feature}"', "")
        (run.folder / name).write_text(stored)
    again = lab("repro", run.folder, "--out", "again")
    assert [check["outcome"] for check in again.checks()] == ["passed", "passed"], again
    assert "mops" not in again.results["targets"]["aarch64/sve128"]["observed"]["features"]
    assert "another CPU" not in again.stdout


def test_a_built_in_or_stored_row_rules_out_every_feature_that_it_knew_and_no_other():
    built_in = known_targets()["aarch64/neoverse-n1"]
    stored = Target(**built_in.model_dump(exclude={"known", "without"}))
    seen = Observed(arch="aarch64", features=(*built_in.features, "learnt-later", "bf16"))
    assert {mismatch(Cpu(row, emulated=True), seen) for row in (built_in, stored)} == {"it also has bf16"}


def test_a_cpu_that_cannot_be_had_is_skipped_by_a_glob_and_an_error_by_name(lab):
    lab.write(
        ".config/lab/targets.yaml",
        "targets: [{name: aarch64/my-chip, like: a64fx, qemu: null, part: '0x1:0x1'}]",
    )
    lab.write("s.yaml", "checks: {name: a, run: 'true'}")
    globbed = lab.run("s.yaml", "--target", "*/my-*", "--target", "x86_64")
    assert (globbed.status, globbed.checks()[0]["outcome"]) == (0, "skipped")
    assert "can't emulate" in globbed.results["targets"]["aarch64/my-chip"]["skipped"]
    assert lab.run("s.yaml", "--target", "my-chip", "--target", "x86_64").status == 3
    assert lab.run("s.yaml", "--target", "*/my-*").status == 3
    listed = {row["name"]: row["here"] for row in json.loads(lab("targets", "--json").stdout)}
    assert (listed["aarch64/my-chip"], listed[this_machine().arch]) == ("unavailable", "native")


def test_a_build_that_ignores_the_cross_compiler_never_passes(lab):
    lab.copy("tiny")
    run = lab.run("""
        sources: {tiny: {path: tiny}}
        targets: [aarch64/sve256]
        build: gcc -o tiny $SRC/tiny/tiny.c && $CC -o right $SRC/tiny/tiny.c
        checks:
          - {name: direct, run: ./tiny sum}
          - {name: after-a-right-one, run: ./right && ./tiny sum}
          - {name: no-program, run: test -e right}
    """)
    assert run.status == 3
    assert [check["outcome"] for check in run.checks()] == ["error", "error", "passed"]
    assert "for x86_64" in run.check("direct")["reason"]
    assert "started no aarch64 program" in run.stdout


def test_only_the_very_same_cpu_runs_natively():
    table = known_targets()
    v1 = table["aarch64/neoverse-v1"]
    graviton3 = Observed(arch="aarch64", features=v1.features, sve_bits=256, midr=0x410FD400)
    cpus = choose(["aarch64", "graviton3", "graviton2", "sve256", "x86_64"], table, graviton3)
    assert [cpu.emulated for cpu in cpus] == [False, False, True, True, True]


def test_a_feature_that_a_makers_chip_lacks_fails_there(lab):
    run = lab.run("""
        targets: [neoverse-v1, neoverse-v2, graviton4, grace, apple-m4]
        build: echo 'int main() { __asm__(".inst " WORD); }' > t.c
        checks:
          name: runs
          matrix: {WORD: ["0xcec08400", "0x9ac03000", "0x2e40fc00", "0x04a00000"]}
          run: $CC -DWORD=\\"$WORD\\" t.c && ./a.out
    """)
    names = {"0xcec08400": "sm4", "0x9ac03000": "pauth", "0x2e40fc00": "bf16", "0x04a00000": "sve"}
    failed = {(check["target"], names[check["axes"]["WORD"]]) for check in run.checks(outcome="failed")}
    assert failed == {
        ("aarch64/graviton4", "sm4"),
        ("aarch64/grace", "pauth"),
        ("aarch64/apple-m4", "sve"),
    }, run
    assert len(run.checks(outcome="passed")) == 17
