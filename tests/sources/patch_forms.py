"""Patches in each form that the real tools write, and GNU patch to say what they mean."""

import os
import shutil
import subprocess

from tests.support import commit_all

# Each form's command, and its strip level.
FORMS = {
    "unified": ("diff -ruN old new", 1),
    "no-context": ("diff -rN -U0 old new", 1),
    "one-line": ("diff -rN -U1 old new", 1),
    "context": ("diff -rcN old new", 1),
    "bare-context": ("diff -rN -C0 old new", 1),
    "dotted": ("diff -ruN ./old ./new", 2),
    "git": ("git -C repository diff -M HEAD~", 1),
    "git-no-context": ("git -C repository diff -U0 HEAD~", 1),
    "git-no-prefix": ("git -C repository diff --no-prefix --no-renames HEAD~", 0),
    "mail": ("git -C repository format-patch -1 --stdout", 1),
}


def write_tree(folder, files):
    """Make `folder` hold these files and no others, but for `.git`."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.name != ".git":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def state(folder):
    """Each file's bytes and whether it is executable, or a link's target."""
    return {
        str(path.relative_to(folder)): (os.readlink(path).encode(), None)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in folder.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def make_patch(form, old, new, work):
    command = FORMS[form][0]
    for name, files in (("old", old), ("new", new)):
        write_tree(work / ("repository" if "git" in command else name), files)
        if "git" in command:
            commit_all(work / "repository")
    return subprocess.run(command.split(), cwd=work, capture_output=True).stdout


def with_gnu_patch(form, patch, tree):
    """Whether it applied."""
    options = ["-F0", "--force", "--binary", "--no-backup-if-mismatch", f"-p{FORMS[form][1]}"]
    return subprocess.run(["patch", *options], cwd=tree, input=patch, capture_output=True).returncode == 0
