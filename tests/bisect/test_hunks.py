"""`lab bisect --over hunks`."""

import random

import pytest

from lab.bisect.patches import diff_folders, join, split
from lab.sources.patch import PatchText, apply
from tests.support import diff

SCENARIO = """
sources: {p: {path: p}}
targets: [aarch64/sve256, aarch64/sve128]
build: [$CC -march=armv8-a+sve -O1 $SRC/p/main.c -o t]
checks: [{name: t, run: ./t}]
"""
GAP = "//\n" * 7
PARTS = [
    ("#include <arm_sve.h>\n", "#include <arm_sve.h>\n#include <stddef.h>\n"),
    ("int size = 8;\n", "int size = 4;\n"),
    ("int unused(void) { return 0; }\n", "int renamed(void) { return 0; }\n"),
    ("int lanes(void) { return 4; }\n", "int lanes(void) { return svcntw(); }\n"),
    ("int other(void) { return unused(); }\n", "int other(void) { return renamed(); }\n"),
    ("int main(void) { return lanes() > size; }\n",) * 2,
]


def test_two_hunks_that_fail_only_together_and_on_one_cpu(lab, bisect):
    before, after = (GAP.join(side) for side in zip(*PARTS, strict=True))
    lab.write("p/main.c", before)
    lab.write("change.patch", diff("main.c", before, after) + diff("NEWS", "", "Faster.\n"))
    done = bisect(lab, lab.run(SCENARIO, "--patch", "change.patch"))
    assert (done.status, done.json["over"], done.culprits) == (0, "hunks", ["main.c:10", "main.c:26"]), done
    assert "aarch64/sve256" in done.stdout
    assert (done.folder / "smallest.patch").read_text().count("\n@@ ") == 2
    again = lab.run(SCENARIO, "--patch", done.folder / "smallest.patch")
    assert again.check(side="patched", target="aarch64/sve256")["verdict"] == "regressed"


def test_one_case_of_a_suite_is_followed(lab, bisect):
    gap = "#\n" * 7
    tests = """
        source $SRC/p/values
        echo 1..2
        for n in a b; do ((${!n})) && echo "ok - $n" || echo "not ok - $n"; done
    """
    before, after = (f"a={value}\n{gap}b={value}\n" for value in (1, 0))
    lab.write("p/values", before)
    lab.write("p/tests.sh", tests)
    lab.write("change.patch", diff("values", before, after))
    scenario = """
        sources: {p: {path: p}}
        targets: [x86_64]
        checks: [{name: t, suite: {run: bash $SRC/p/tests.sh, format: tap}}]
    """
    run = lab.run(scenario, "--patch", "change.patch")
    assert bisect(lab, run, "--case", "b").culprits == ["values:9"], run


def test_a_new_mode_is_not_blamed_on_a_line_of_its_file(lab, bisect):
    lab.write("p/t.sh", "#!/bin/sh\n# old\n").chmod(0o755)
    modes = "diff --git a/t.sh b/t.sh\nold mode 100755\nnew mode 100644\n"
    lab.write("change.patch", modes + diff("t.sh", "#!/bin/sh\n# old\n", "#!/bin/sh\n# new\n"))
    scenario = "sources: {p: {path: p}}\ntargets: [x86_64]\nchecks: [{name: t, run: $SRC/p/t.sh}]\n"
    done = bisect(lab, run := lab.run(scenario, "--patch", "change.patch"))
    assert [one["description"] for one in done.json["culprits"]] == ["the file's mode"], (done, run)
    assert (done.folder / "smallest.patch").read_text() == modes


def test_a_new_mode_and_a_hunk_of_one_file_apply_together(tmp_path):
    for name, mode in (("old", 0o644), ("new", 0o755)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "t").write_text(f"{name}\n")
        (tmp_path / name / "t").chmod(mode)
    hunks = [*split("p", diff_folders(tmp_path / "old", tmp_path / "new", 3, tmp_path))]
    apply(PatchText("both", join(hunks), strip=1), tmp_path / "old", ["p"])
    made = tmp_path / "old/t"
    assert (len(hunks), made.read_text(), made.stat().st_mode & 0o100) == (2, "new\n", 0o100)


@pytest.mark.parametrize("seed", range(30))
def test_any_subset_of_hunks_changes_just_its_own_lines(tmp_path, seed):
    """Lines repeat, so a hunk would also fit in the wrong place."""
    rng, ending = random.Random(seed), ("\n", "\r\n")[seed % 2]
    name = rng.choice(["a.c", "with space.c", "é/ü.c"])
    old = [f"same{ending}"] * 60
    edits = {at: [f"new {at}{ending}"] * rng.randint(1, 12) for at in rng.sample(range(0, 60, 10), 4)}

    def write(folder, chosen):
        (path := tmp_path / folder / name).parent.mkdir(parents=True)
        lines = [line for at, same in enumerate(old) for line in (*(edits[at] if at in chosen else ()), same)]
        path.write_bytes("".join(lines).encode())
        return path

    write("old", ())
    write("new", edits)
    (tmp_path / "scratch").mkdir()
    hunks = [*split("p", diff_folders(tmp_path / "old", tmp_path / "new", 3, tmp_path / "scratch"))]
    assert {hunk.culprit.name.rpartition(":")[0] for hunk in hunks} == {name}
    chosen = [hunk for hunk in hunks if rng.random() < 0.5] or hunks
    apply(PatchText("some", join(chosen), strip=1), tmp_path / "old", ["p"])
    wanted = write("wanted", [at for at in edits if f"+new {at}{ending}".encode() in join(chosen)])
    assert (tmp_path / "old" / name).read_bytes() == wanted.read_bytes()
