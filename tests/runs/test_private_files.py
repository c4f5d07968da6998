"""No untracked or ignored file leaves the machine unless its user agrees."""

import tarfile

from tests.forges.conftest import github  # noqa: F401
from tests.forges.widget import FIX
from tests.publish.test_publish import published_text
from tests.support import commit_all, diff

SCENARIO = "sources: {p: {path: p}}\ntargets: x86_64\nchecks: {name: reads, run: wc $SRC/p/%s}\n"


def bundled(lab, run, *options):
    done = lab("bundle", run.folder, "--out", "b.tar.gz", *options)
    assert done.status == 0, done
    with tarfile.open(lab.folder / "b.tar.gz") as tar:
        return b"".join(tar.extractfile(member).read() for member in tar).decode(errors="replace"), done


def test_a_folder_outside_git_is_built_whole_and_bundled_by_its_ignore_files(lab, make_lab):
    lab.write("p/.gitignore", b".env\r\nconfigure\r\n")
    lab.write("p/deep/.gitignore", "*.key\n!public.key\n")
    files = {
        ".env": "PRIVATE-1",
        "deep/a.key": "PRIVATE-2",
        "deep/public.key": "OPEN",
        "configure": "SHIPPED",
    }
    for name, text in files.items():
        lab.write(f"p/{name}", text)
    run = lab.run(SCENARIO % "configure")
    assert run.status == 0, run

    text, done = bundled(lab, run)
    assert [word for word in files.values() if word in text] == ["OPEN"]
    assert ".env, configure and deep/a.key" in done.stderr
    lacking = make_lab()("repro", lab.folder / "b.tar.gz")
    assert (lacking.status, "--include" in lacking.stdout) == (3, True), lacking

    text, _ = bundled(lab, run, "--include", "configure")
    assert "SHIPPED" in text and "PRIVATE" not in text
    assert make_lab()("repro", lab.folder / "b.tar.gz").status == 0


def test_untracked_files_are_published_only_when_named(lab, github):  # noqa: F811
    github.push(1, FIX)
    lab.write("p/t.c", "int main(void) { return 0; }\n")
    commit_all(lab.folder / "p")
    lab.write("p/draft.c", "int f(void) {\n    return DRAFT;\n}\n")
    lab.write("p/notes/todo", "NOTES\n")
    lab.write("more.patch", diff("notes/todo", "NOTES\n", "NOTES\nmore\n"))
    against_main = lab.run(SCENARIO % "t.c", "--base", "main")
    assert "DRAFT" in str(against_main.results["diffs"]), against_main
    assert lab("publish", against_main.folder, "--pr", github.pull_url()).status == 0

    run = lab.run(SCENARIO % "t.c", "--patch", "more.patch")
    done = lab("publish", run.folder, "--pr", github.pull_url())
    assert "draft.c and notes/todo" in done.stderr, done
    assert [word for word in ("int main", "DRAFT", "NOTES") if word in published_text(github)] == ["int main"]
    lab("publish", run.folder, "--pr", github.pull_url(), "--include", "notes")
    assert [word for word in ("DRAFT", "NOTES") if word in published_text(github)] == ["NOTES"]


def test_no_side_of_a_bundle_has_the_repositorys_other_folders(lab):
    lab.write("r/other/notes.txt", "PRIVATE")
    lab.write("r/p/t.c", "int main(void) { return 0; } /* OLD */\n")
    lab.write("r/p/Makefile", b"t: t.c\ncheck: t\n\t./t\n")
    commit_all(lab.folder / "r")
    lab.write("r/p/t.c", "int main(void) { return 1 - 1; }\n")
    run = lab.run("r/p", "--base", "HEAD", "--target", "x86_64")
    text, done = bundled(lab, run)
    assert "OLD" in text and "PRIVATE" not in text and "other/notes.txt" in done.stderr
    assert "notes.txt" not in text
    assert lab("repro", lab.folder / "b.tar.gz").status == 0


def test_a_replay_names_the_file_that_it_needs_of_another_folder(lab):
    lab.write("r/other/k.h", "#define K 0\n")
    lab.write("r/p/t.c", '#include "../other/k.h"\nint main(void) { return K; }\n')
    lab.write("r/p/Makefile", b"t: t.c\ncheck: t\n\t./t\n")
    commit_all(lab.folder / "r")
    bundled(lab, lab.run("r/p", "--target", "x86_64"))
    replay = lab("repro", lab.folder / "b.tar.gz")
    assert (replay.status, "the bundle lacks k.h" in replay.stdout) == (3, True), replay


def test_a_file_that_the_bundle_lacks_is_not_the_changes_fault(lab):
    lab.write("p/t.c", "int main(void) { return 0; }\n")
    lab.write("p/Makefile", b"t: t.c\ncheck: t\n\t./t\n")
    commit_all(lab.folder / "p")
    lab.write("p/k.h", "#define K 0\n")
    lab.write("p/t.c", '#include "k.h"\nint main(void) { return K; }\n')
    bundled(lab, lab.run("p", "--base", "main", "--target", "x86_64"))
    replay = lab("repro", lab.folder / "b.tar.gz")
    assert (replay.status, "the bundle lacks k.h" in replay.stdout) == (3, True), replay
