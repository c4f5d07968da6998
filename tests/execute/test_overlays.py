"""A job's overlays and the cache's hard links do not show in what ordinary programs can do."""

import gzip

import pytest

from tests.projects.changes import MAKEFILE, PASSES, run_change
from tests.support import diff

RENAME = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
LISTING = "find . -mindepth 1 -printf '%p %y %m %Ts\\n' | sort"


@pytest.mark.parametrize("binfmt", ["auto", "ptrace"])
def test_a_folder_of_the_sources_or_of_the_build_can_be_renamed(lab, binfmt):
    for name in ("a/file", "a/deep/er/file", "a/gone"):
        lab.write(f"s/{name}", name)
    (lab.folder / "s/a/link").symlink_to("deep")
    lab.write(
        "s/check.sh",
        f"""
        rm a/gone && echo new > a/deep/new && chmod 555 a/deep/er
        before=$(cd a && {LISTING})
        {RENAME} a/ b
        test ! -e a && test "$before" = "$(cd b && {LISTING})" && test "$(ls -A | xargs)" = "b check.sh"
        """,
    )
    scenario = """
        sources: {s: {path: s}}
        targets: [x86_64, aarch64/neoverse-n1]
        build_mode: hybrid
        build: cp -a $SRC/s/. . && cd $SRC/s && bash -ex check.sh
        checks: {name: a, run: bash -ex check.sh}
    """
    done = lab.run(scenario, env={"LAB_BINFMT": binfmt})
    assert done.status == 0 and len(done.checks(outcome="passed")) == 2, done


def test_files_that_both_sides_share_can_be_compressed_and_unpacked_in_place(lab):
    lab.write("s/data.gz", gzip.compress(b"text"))
    for name in ("plain", "edited"):
        lab.write(f"s/{name}", "old\n")
    patch = lab.write("new.patch", diff("edited", "old\n", "new\n"))
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        checks:
          - {name: shared, run: cd $SRC/s && gunzip data.gz && xz plain && grep text data}
          - {name: own-link, run: echo > a && ln a b && ! gzip a}
    """
    assert (done := lab.run(scenario, "--patch", patch)).status == 0, done


def test_a_build_of_the_compressor_itself_is_the_one_that_runs(lab):
    build = "install -D /bin/echo $PREFIX/bin/gzip"
    scenario = f"targets: x86_64\nbuild: {build}\nchecks: {{name: a, run: gzip own, stdout: own}}"
    assert (done := lab.run(scenario)).status == 0, done


@pytest.mark.parametrize(
    "code",
    [
        "os.chdir('a/b'); os.rename('../../a', '../../z'); open('file')",
        "held = os.open('a', 0); os.rename('a', 'z'); assert os.listdir(held) == ['b']",
        "assert not ctypes.CDLL(None).renameat2(-100, b'a', -100, b'c', 2); open('c/b/file')",
    ],
)
def test_a_program_keeps_the_folder_that_it_renames(lab, code):
    lab.write("s/a/b/file", "")
    lab.write("s/c/other", "")
    lab.write("s/t.py", f"import ctypes, os; {code}")
    scenario = "sources: {s: {path: s}}\ntargets: x86_64\nchecks: {name: a, run: cd $SRC/s && python3 t.py}"
    assert (done := lab.run(scenario)).status == 0, done


@pytest.mark.parametrize("target", ["x86_64", "aarch64/neoverse-n1"])
def test_a_new_link_to_a_file_of_the_build_is_the_same_file(lab, target):
    lab.write(
        "s/t.py",
        """
        import os
        with open("held", "a") as held:
            for name in ("plain", "held"):
                os.link(name, f"{name}.new")
                assert os.path.samefile(name, f"{name}.new") and os.stat(name).st_nlink == 2
            held.write("more")
        assert open("held").read() == open("held.new").read() == "old\\nmore"
        assert sorted(os.listdir()) == ["held", "held.new", "other", "plain", "plain.new"]
        """,
    )
    scenario = f"""
        sources: {{s: {{path: s}}}}
        targets: {target}
        build_mode: hybrid
        build: echo old | tee plain held other
        checks: {{name: a, run: python3 $SRC/s/t.py && ln other o && test other -ef o}}
    """
    assert (done := lab.run(scenario)).status == 0, done


def test_git_can_clone_the_checkout_within_its_tree(lab):
    project = {"t.c": PASSES, "Makefile": f"{MAKEFILE}\tgit clone -q . copy && test -f copy/t.c\n"}
    done = run_change(lab, project, {"t.c": f"{PASSES}int more;\n"})
    assert done.status == 0, done


@pytest.mark.parametrize(("then", "status"), [("", 3), (" 2> /dev/null || { echo wrong sum; false; }", 1)])
def test_a_link_from_the_sources_into_the_build_is_beyond_the_lab(lab, then, status):
    lab.write("s/data", "")
    check = f"{{name: a, run: 'ln $SRC/s/data .{then}'}}"
    done = lab.run(f"sources: {{s: {{path: s}}}}\ntargets: x86_64\nchecks: {check}")
    assert (done.status, "separate file systems" in done.stdout) == (status, status == 3), done
