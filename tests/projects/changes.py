"""A small project in git, with a change in its working tree."""

from tests.support import commit_all

PASSES, FAILS = "int main(void) { return 0; }\n", "int main(void) { return 1; }\n"
MAKEFILE = "all: t\ncheck: t\n\t./t\n"
CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(p C)
enable_testing()
add_executable(t t.c)
add_test(NAME t COMMAND t)
"""


def write(lab, files):
    for name, text in files.items():
        lab.write(f"p/{name}", text.encode()).chmod(0o755 if text.startswith("#!") else 0o644)


def run_change(lab, before, after, *options, target="x86_64"):
    write(lab, before)
    commit_all(lab.folder / "p")
    write(lab, after)
    return lab.run("p", "--base", "main", "--target", target, "--instrument", "none", *options)


def run_folder(lab, files, *options, target="x86_64"):
    write(lab, files)
    return lab.run("p", "--target", target, *options)


def cases(done, field="verdict", **fields):
    return {case["name"]: case[field] for case in done.checks(**fields)[-1]["cases"]}
