"""Run `dpkg-buildpackage` on a source tree, and watch what becomes of its tests.

Usage: debian_build.py TREE, or debian_build.py TREE --verify afterwards.
"""
# mypy: ignore-errors

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from directives import give_up, is_instrumented, packagers_environment, report, tell, write

# dh prints each command that it runs, and each target of debian/rules that replaces or surrounds one.
_COMMAND = re.compile(r" {1,3}(?:debian/rules (?:override_|execute_(?:before|after)_))?(dh_\w+)")
_STEPS = {
    "dh_auto_clean": "clean",
    "dh_autoreconf": "configure",
    "dh_auto_configure": "configure",
    "dh_auto_build": "build",
    "dh_auto_test": "test",
    "dh_prep": "install",
    "dh_auto_install": "install",
    "dh_install": "package",
    "dh_installdocs": "package",
}
_FAILED_TESTS = re.compile(
    r"dh_auto_test: error|The following tests FAILED|# (?:FAIL|ERROR): +[1-9]|=+ .*\b[1-9]\d* failed\b"
    r"|make\[\d+\]: \[debian/rules:\d+: \S*dh_auto_test\S*\] Error \d+ \(ignored\)"
)
# What dh and make print around a test suite, even if there is none.
_NO_TEST = re.compile(
    r"\s*$|\s*(?:dh_auto_test|debian/rules |make\b|cd \S+ && |Making (?:check|test) in|#|true$|:$)"
    r"|Running tests\.\.\.|/usr/bin/ctest |Test project |No tests (?:were found|defined)"
)
_IGNORED = Path("/build/ignored-failure.log")
_TESTS = Path("/build/tests.json")


class Watcher:
    """Follows the output of dpkg-buildpackage, line by line."""

    def __init__(self):
        self.step = None
        self.test_output = []
        self.test_commands = []
        self.options = []
        """What dh gives to each of its commands."""
        self.has_tests = self.tests_failed = False

    def read(self, line):
        """Return the step that `line` begins, if it begins one."""
        before = self.step
        if command := _COMMAND.match(line):
            self.step = _STEPS.get(command[1], "install" if before == "test" else before)
            if self.step == "test":
                self.test_commands.append(line.strip())
            elif line.lstrip().startswith("dh_"):
                self.options = line.split()[1:] if not self.test_commands else self.options
        elif line.startswith("dh_auto_test"):  # A debian/rules may call it from any target.
            self.step = "test"
        elif line.startswith((" debian/rules ", " fakeroot debian/rules ")):
            self.step = "clean" if "clean" in line else "build"
        if self.step == "test":
            self.test_output.append(line)
            self.has_tests |= not _NO_TEST.match(line) and not line.startswith("   create-stamp")
            self.tests_failed |= bool(_FAILED_TESTS.match(line))
        return self.step if self.step != before else None


def _counted_none(output):
    """Return whether a runner of Python's counted its tests, and found none."""
    counts = re.findall(r"(?m)^(?:Ran (\d+) tests? in|collect(?:ing \.\.\. collect)?ed (\d+) items?)", output)
    return bool(counts) and not any(int(one or other) for one, other in counts)


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def apply_patches():
    """Apply debian/patches, and fail if one does not apply.

    dpkg-source takes a first patch that does not apply for a sign that all of them are applied.
    """
    tell("step", "patch")
    if subprocess.run(["dpkg-source", "--before-build", "."]).returncode:
        sys.exit(1)
    series, applied, format = map(
        Path, ("debian/patches/series", ".pc/applied-patches", "debian/source/format")
    )
    if not (series.is_file() and format.is_file() and "quilt" in format.read_text()):
        return
    done = applied.read_text().split() if applied.exists() else []
    names = re.findall(r"(?m)^\s*([^#\s]\S*)", series.read_text(errors="replace"))
    if left := [name for name in names if name not in done]:
        undo = ["patch", "--dry-run", "-R", "-f", "-s", "-p1", "-i", f"debian/patches/{left[-1]}"]
        if subprocess.run(undo, capture_output=True).returncode:
            write(f"error: debian/patches/{left[0]} does not apply")
            sys.exit(1)


def build(tree):
    os.chdir(tree)
    if substitution := os.environ.get("LAB_OTHER_SUITE"):
        tell("substitute", substitution)
    arch = _output("dpkg", "--print-architecture")
    needs = json.loads(
        _output("perl", str(Path(__file__).with_name("debian_needs.pl")), "debian/control", arch)
    )
    if not (kind := needs[arch]["build"]):
        give_up("no-result", f"debian/control has no package for {arch}")
    apply_patches()
    unmet = subprocess.run(
        ["dpkg-checkbuilddeps", *{"any": ["-B"], "all": ["-A"]}.get(kind, [])], capture_output=True, text=True
    )
    if unmet.returncode:
        lacking = unmet.stderr.rpartition("error: ")[2]
        give_up("unmet-dependency", f"the image can't meet the build dependencies: {lacking}")
    tell("met", "the build dependencies")

    command = [
        "dpkg-buildpackage",
        f"--build={kind}",
        "--no-sign",
        "--no-check-builddeps",
        f"-J{os.environ['JOBS']}",
    ]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    # fakeroot tries the real chown first, and does not expect the error that a user namespace gives.
    watcher, env = Watcher(), packagers_environment() | {"FAKEROOTDONTTRYCHOWN": "1"}
    with subprocess.Popen(command, env=env, **streams) as process:
        for line in process.stdout:
            if step := watcher.read(line):
                tell("step", step)
            write(line)
    if process.returncode:
        sys.exit(1)
    _TESTS.write_text(json.dumps({"commands": watcher.test_commands, "options": watcher.options}))
    if watcher.tests_failed:
        _IGNORED.write_text("".join(watcher.test_output))
    elif not watcher.has_tests or _counted_none("".join(watcher.test_output)):
        report("ran-no-tests")
        tell("note", "No test ran under dh_auto_test, so this may show only that the package builds.")
    for package in tree.parent.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, os.environ["PREFIX"]], check=True)
        shutil.move(package, os.environ["OUT"])
    # In the image these are links into /usr, which a folder of the same name would hide.
    for folder in (Path(os.environ["PREFIX"], name) for name in ("bin", "sbin", "lib")):
        if folder.is_dir():
            shutil.copytree(folder, folder.parent / "usr" / folder.name, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(folder)


def repeat_tests(tree):
    """Run dh's test commands again, since an instrument watches only checks."""
    tests = json.loads(_TESTS.read_text())
    env = packagers_environment() | {"DH_INTERNAL_OPTIONS": "\x1e".join(tests["options"])}
    env |= dict(line.split("=", 1) for line in _output("dpkg-architecture").splitlines())
    for command in tests["commands"]:
        write(f"[lab] $ {command}")
        # As a target of debian/rules, it gets the variables that this exports.
        rule = f"--eval=lab-tests: ; {shlex.join(command.split()).replace('$', '$$')}"
        if subprocess.run(["make", "-f", "debian/rules", rule, "lab-tests"], cwd=tree, env=env).returncode:
            sys.exit(1)


def verify(tree):
    if is_instrumented():
        repeat_tests(tree)
    if _IGNORED.exists():
        write(_IGNORED.read_text())
        write("error: the package's tests failed, and debian/rules ignores that")
        sys.exit(1)
    write("The package was built, and no failure of its tests was ignored.")


if __name__ == "__main__":
    (verify if "--verify" in sys.argv else build)(Path(sys.argv[1]))
