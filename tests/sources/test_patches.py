"""A patch is applied whole and in the right place, or refused. GNU patch is the oracle."""

import os
import random
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from lab.errors import UsageError
from lab.sources.patch import PatchText, apply
from tests.sources.patch_forms import FORMS, make_patch, state, with_gnu_patch, write_tree
from tests.support import commit_all, diff, git

NUMBERS = "".join(f"{n}\n" for n in range(1, 31))
HUNK = "@@ -12,7 +12,7 @@\n 12\n 13\n 14\n-15\n+x\n 16\n 17\n 18\n"


@pytest.fixture
def patched(tmp_path):
    """Gives the files of a tree after a patch."""

    def run(files, patch, names=("s",)):
        write_tree(tree := tmp_path / "tree", files)
        apply(PatchText("p", patch if isinstance(patch, bytes) else patch.encode()), tree, names)
        return {name: data.decode() for name, (data, _) in state(tree).items()}

    return run


def random_text(rng):
    # Few words, so that a hunk's context is found in several places.
    lines = [
        rng.choice(["a", "b", "c", "", "-- x", "++ y", "*** z", "\té"]) for _ in range(rng.randrange(1, 40))
    ]
    return rng.choice(["\n", "\n", "\n", "\r\n"]).join([*lines, "end", *[""] * (rng.random() < 0.8)])


def edited(rng, text):
    lines = text.splitlines(keepends=True)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(lines))
        lines[at : at + rng.randrange(3)] = [f"new {rng.randrange(9)}\n"] * rng.randrange(not lines[3:], 3)
    return "".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 8))))
def test_any_patch_gives_the_tree_that_gnu_patch_does(tmp_path, seed):
    rng = random.Random(seed)
    for form in FORMS:
        names = rng.sample(["Makefile", "src/Makefile", "src/a.c", "src/x/a.c", "lib/s p é.h", "b/c.txt"], 4)
        old = {name: random_text(rng) for name in names[:3]}
        new = {names[0]: edited(rng, old[names[0]]), names[1]: edited(rng, old[names[1]])}
        new |= rng.choice([{}, {names[2]: old[names[2]]}, {names[3]: old[names[2]]}, {names[3]: "one\n"}])
        if old == new:
            continue
        work = tmp_path / form
        patch = make_patch(form, old, new, work)
        moved_on = old | {names[0]: "c\n" * rng.choice([0, 0, 1, 5]) + old[names[0]]}
        write_tree(work / "ours", moved_on)
        write_tree(work / "theirs", moved_on)
        gnu_took_it = with_gnu_patch(form, patch, work / "theirs")
        try:
            apply(PatchText("p", patch), work / "ours", ["s"])
        except UsageError as error:
            assert not gnu_took_it and moved_on != old, (form, error, patch)
        else:
            assert not gnu_took_it or state(work / "ours") == state(work / "theirs"), (form, patch)
            write_tree(work / "meant", new)
            assert moved_on != old or state(work / "ours") == state(work / "meant"), (form, patch)


@pytest.mark.parametrize(
    "patch",
    [
        "--- ./lib/a.txt.orig\n+++ ./lib/a.txt\n" + HUNK,
        "--- lib/a.txt\t2024-01-01\n+++ lib/a.txt.new\t2024-01-02\n" + HUNK,
        "--- a/lib/a.txt   2024-01-01 10:00\n+++ b/lib/a.txt   2024-01-01 10:01\n" + HUNK,
        "Fix it\n---\n--- pkg-1.0.orig/lib/a.txt\n+++ pkg-1.0/lib/a.txt\n" + HUNK.replace("12,7", "1,7"),
        "--- /home/me/pkg/lib/a.txt.orig\n+++ /home/me/pkg/lib/a.txt\n" + HUNK,
        "".join(f"    {line}\n" for line in f"--- a/lib/a.txt\n+++ b/lib/a.txt\n{HUNK}".splitlines()),
        "--- /tmp/a.txt\n+++ lib/a.txt\n" + HUNK,
        "Only in debug builds: it crashes.\n--- lib.orig/a.txt\n+++ lib/a.txt\n" + HUNK,
        "-- lib/a.txt.orig\n+++ lib/a.txt\n" + HUNK,
        "+++ lib/a.txt\n--- lib/a.txt.orig\n" + HUNK,
        "diff --git a/lib/a.txt\nb/lib/a.txt\nindex 1111111..2222222\n--- a/lib/a.txt\n+++ b/lib/a.txt\n"
        + HUNK,
        f"commit {'1' * 40}\n\n    --- a/a.txt\n    +++ b/a.txt\n    @@ -1 +1 @@\n    -1\n    +quoted\n\n"
        f"diff --git a/lib/a.txt b/lib/a.txt\n--- a/lib/a.txt\n+++ b/lib/a.txt\n{HUNK}",
        "Index: lib/a.txt\n15c15\n< 15\n---\n> x\n",
        "--- a/third_party/s/lib/a.txt\n+++ b/third_party/s/lib/a.txt\n" + HUNK,
    ],
)
def test_patches_as_people_write_them(patched, patch):
    files = {"lib/a.txt": NUMBERS, "a.txt": NUMBERS}
    assert patched(files, patch) == files | {"lib/a.txt": NUMBERS.replace("15", "x")}


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (
            HUNK + "Binary files a/t.bin and b/t.bin differ\n",
            "p:12: it says that a file differs, but not how",
        ),
        (HUNK + "Files a/t and b/t differ\n", "differs, but not how"),
        (HUNK + "File a/t is a regular file while file b/t is a directory\n", "differs, but not how"),
        (HUNK + "diff --git a/t b/t\nindex 1111111..2222222\nBinary files a/t and b/t differ\n", "not how"),
        (HUNK + "Only in b/lib: new.c\n", "p:12: it names a file that only one side has"),
        (HUNK + "diff --git a/dep b/dep\nindex 1111111..2222222 160000\n", "moves a submodule"),
        (HUNK + "Submodule dep 1111111..2222222:\n  > Mend it\n", "moves a submodule"),
        (HUNK + "diff --cc lib/a.txt\n", "shows a merge"),
        (HUNK + "+one more\n", "more lines than it counts"),
        (HUNK + "\nA word between.\n@@ -20 +20 @@\n-20\n+y\n", "belongs to no file"),
        (HUNK + "diff --git a/t b/t\nnew file mode 100644\nindex 0000000..2222222\n", "ends before"),
        (HUNK.replace("+x\n", ""), "other lines than it counts"),
        ("@@ -99,0 +100 @@\n+x\n", "does not apply"),
    ],
)
def test_a_patch_that_leaves_part_of_its_change_out_is_refused(patched, patch, message):
    with pytest.raises(UsageError, match=message):
        patched({"lib/a.txt": NUMBERS}, "--- a/lib/a.txt\n+++ b/lib/a.txt\n" + patch)


@pytest.mark.parametrize("names", [("a/arm/a.txt", "b/arm/a.txt"), ("lib/a.txt.orig", "lib/a.txt")])
def test_a_file_of_the_same_name_in_another_folder_is_not_patched(patched, names):
    with pytest.raises(UsageError, match=r"can't tell whether it is for `(arm|lib)/a.txt`"):
        patched({"a.txt": NUMBERS, "lib/b.txt": ""}, "--- {}\n+++ {}\n".format(*names) + HUNK)


@pytest.mark.parametrize(
    ("old", "new", "made"),
    [
        ("src.orig/n.h", "src/n.h", "src/n.h"),
        ("/dev/null", "proj-1.2/tests/t.c", "tests/t.c"),
        ("/dev/null", "tests/src/t.c", None),
    ],
)
def test_a_new_file_goes_where_its_name_says(patched, old, new, made):
    with nullcontext() if made else pytest.raises(UsageError, match="can't tell"):
        assert made in patched({"src/a": ""}, f"--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+x\n")


def test_a_new_folder_is_made_or_asked_about(patched):
    assert "tests/t.c" in patched({"a": ""}, diff("tests/t.c", "", "x\n"))
    with pytest.raises(UsageError, match="can't tell"):
        patched({"a": ""}, diff("tests/t.c", "", "x\n").replace("b/", ""))


def test_all_that_git_can_say_in_a_series(tmp_path):
    files = {
        "one": "1\n" * 9,
        "two": "2\n" * 9,
        "run.sh": "exit\n",
        "t.bin": "\0a" * 400,
        "d/f": "f\n",
        "g": "",
    }
    write_tree(repository := tmp_path / "repository", files | {"gone.bin": "\0"})
    (repository / "link").symlink_to("one")
    shutil.copytree(repository, tree := tmp_path / "tree", symlinks=True)
    first = commit_all(repository)
    script = """
        mv one x; mv two one; mv x two; chmod +x run.sh; printf '\\0b' >> t.bin; printf '\\0' > new.bin
        ln -sf two link; rm -r d g gone.bin; echo file > d; mkdir g; touch g/empty
    """
    subprocess.run(["sh", "-ec", script], cwd=repository, check=True)
    commit_all(
        repository,
        "Change\n\nOnly in Debian: this is a message.\n\n    --- a/x\n    +++ b/x\n    @@ -1 +1 @@",
    )
    subprocess.run(
        ["sh", "-ec", "cp one copy; echo 3 >> one; mv g/empty e; rmdir g"], cwd=repository, check=True
    )
    commit_all(repository)
    series = git(repository, "format-patch", "--stdout", "-C", "-B", first)
    apply(PatchText("p", series.encode()), tree, ["s"])
    assert state(tree) == state(repository)


def test_a_patch_on_standard_input_and_base_without_it(lab):
    lab.write("s/t.sh", "x=1\necho start\ntest $x = 1\nexit $?\n")
    scenario = "sources: {s: {path: s}}\ntargets: x86_64\nchecks: {name: t, run: bash $SRC/s/t.sh}"
    run = lab.run(scenario, "--patch", "-", input="--- a/t.sh\n+++ b/t.sh\n@@ -2,0 +3 @@\n+x=2\n")
    assert (run.status, run.check(side="patched")["verdict"]) == (1, "regressed"), run
    assert "s patched with standard input" in run.stdout

    lab.write("old.patch", diff("t.sh", "other\n", "text\n"))
    assert lab.run(scenario, "--patch", "old.patch").status == 2
    base = lab.run(scenario, "--patch", "old.patch", "--side", "base")
    assert (base.status, base.check()["side"]) == (0, "base") and "does not apply" in base.stdout
    assert [lab("repro", base.folder, "--side", side).status for side in ("base", "patched")] == [0, 2]
