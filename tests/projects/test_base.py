"""`--base` means what the branch did."""

from tests.support import commit_all, git

MAKEFILE = "all:\ncheck: a b\na:\n\tsh a.sh\nb:\n\tsh b.sh\n"


def project(lab):
    lab.write("p/Makefile", MAKEFILE)
    lab.write("p/a.sh", "true\n")
    lab.write("p/b.sh", "false\n")
    return lab.folder / "p", commit_all(lab.folder / "p")


def run(lab, base="main"):
    return lab.run("p", "--base", base, "--fail-on", "regression", "--target", "x86_64")


def test_a_fix_that_main_has_gained_is_no_fault_of_the_branch(lab):
    folder, fork = project(lab)
    lab.write("p/b.sh", "true\n")
    fixed = commit_all(folder)
    git(folder, "checkout", "-qb", "topic", fork)
    lab.write("p/README", "words")
    commit_all(folder)
    lab.write("p/notes/new file.txt", "not added")

    done = run(lab)
    assert (done.status, done.check(side="patched")["verdict"]) == (0, "still-failing"), done
    assert f"against {fork[:12]}, its merge base with main" in done.stdout
    assert "with the untracked file notes/new file.txt" in done.stdout

    git(folder, "merge", "--no-commit", "main")
    merging = run(lab)
    assert merging.check(side="patched")["verdict"] == "unchanged" and fixed[:12] in merging.stdout


def test_unrelated_histories_have_no_base(lab):
    folder, _ = project(lab)
    git(folder, "checkout", "-q", "--orphan", "other")
    commit_all(folder, "Another beginning")
    done = run(lab)
    assert (done.status, "no commit in common" in done.stderr) == (2, True), done
