"""Debian source packages, with the real dpkg-buildpackage."""

import hashlib
import subprocess
import textwrap

import pytest

from tests.recipes import tally
from tests.support import diff


def dsc(lab):
    """Make the files of a source package by hand, since this machine may have no dpkg-source."""
    folder = lab.folder / tally.debian_folder(lab)
    orig, own = lab.write("tally_1.0.orig.tar.xz", tally.tarball()), lab.folder / "tally_1.0-1.debian.tar.xz"
    subprocess.run(["tar", "-cJf", own, "-C", folder, "debian"], check=True)
    text = "Format: 3.0 (quilt)\nSource: tally\nVersion: 1.0-1\n"
    for field, kind in (("Checksums-Sha256", hashlib.sha256), ("Files", hashlib.md5)):
        sums = (f" {kind(f.read_bytes()).hexdigest()} {f.stat().st_size} {f.name}\n" for f in (orig, own))
        text += f"{field}:\n{''.join(sums)}"
    return lab.write("tally_1.0-1.DSC", text.replace("\n", " \r\n").encode()).name


def test_a_debdiff_fixes_a_dsc_on_aarch64(lab):
    added = {"debian/patches/signed.patch": tally.SIGNED, "debian/patches/series": "signed.patch\n"}
    debdiff = "".join(diff(name, "", text) for name, text in added.items())
    lab.write("fix.debdiff", debdiff.replace("+++ b/debian", "+++ tally-1.0/debian").encode())
    done = lab.run(dsc(lab), "--patch", "fix.debdiff", "--target", "aarch64/sve256", "--instrument", "none")
    assert done.status == 0, done
    before, after = done.builds()
    assert (before["step"], after["verdict"]) == ("test", "fixed")
    assert before["reason"] == "error: the tally is 256, not 0"
    assert [file.name for file in done.folder.glob("out/**/tally_*.deb")] == ["tally_1.0-1_arm64.deb"]
    assert "says nothing of the CPU" not in done.stdout


def test_a_failure_that_the_rules_ignore_is_no_pass(lab):
    folder = tally.debian_folder(lab, tally.RULES + "override_dh_auto_test:\n\t-dh_auto_test\n")
    lab.write("tally-1.0/tally.c", tally.MAIN.replace("step = -1", "step = 2"))
    done = lab.run(folder, "--target", "x86_64")
    assert (done.status, done.build()["outcome"], done.check()["outcome"]) == (1, "passed", "failed"), done
    assert "the tally is 3" in done.check()["excerpt"]


def test_a_package_with_no_tests_is_only_built(lab):
    done = lab.run(tally.debian_folder(lab, tally.RULES + "override_dh_auto_test:\n"), "--target", "x86_64")
    assert (done.status, "BUILT: nothing was tested" in done.stdout) == (0, True), done


def test_a_forgotten_build_dependency_is_the_packages_fault(lab):
    folder = tally.debian_folder(lab)
    lab.write("tally-1.0/tally.c", "#include <zstd.h>\n" + tally.MAIN)
    declared = tally.CONTROL.replace("13)", "13), libzstd-dev")
    lab.write("fix.debdiff", diff("debian/control", tally.CONTROL, declared))
    done = lab.run(folder, "--target", "x86_64", "--patch", "fix.debdiff")
    assert (done.status, done.build(side="patched")["verdict"]) == (0, "fixed"), done


@pytest.mark.parametrize("tool", ["cmake", "python3"])
def test_a_tool_that_build_depends_leaves_out_is_not_there(lab, tool):
    folder = tally.debian_folder(lab, tally.RULES + f"execute_before_dh_auto_build:\n\t{tool} --version\n")
    done = lab.run(folder, "--target", "x86_64")
    assert (done.status, tool in done.build()["reason"]) == (1, True), done


def test_a_runner_that_counts_no_tests_has_tested_nothing(lab):
    rules = tally.RULES + "override_dh_auto_test:\n\t@printf 'I: pybuild\\nRan 0 tests in 0.000s\\nOK\\n'\n"
    done = lab.run(tally.debian_folder(lab, rules), "--target", "x86_64")
    assert (done.status, "BUILT: nothing was tested" in done.stdout) == (0, True), done


def test_autopkgtests_run_against_the_packages_that_were_built(lab):
    folder = tally.debian_folder(lab, tally.RULES + "override_dh_auto_test:\n")
    lab.write(f"{folder}/debian/tests/signed", "#!/bin/sh\nbc --version && /usr/bin/tally test\n")
    control = """
        # A comment
        Tests: signed
        Depends: @, nowhere | bc

        Test-Command: echo careful >&2
        Features: test-name=noisy

        Test-Command: exit 77
        Restrictions: skippable

        Test-Command: false
        Restrictions: needs-root
        """
    lab.write(f"{folder}/debian/tests/control", textwrap.dedent(control).replace("\n", "\r\n").encode())
    done = lab.run(folder, "--target", "x86_64,aarch64/neoverse-n1", "--upstream-tests")
    outcomes = {
        one["name"].removeprefix("autopkgtest-"): one["outcome"] for one in done.checks(target="x86_64")
    }
    assert outcomes == {"tally": "passed", "signed": "passed", "noisy": "failed", "command3": "skipped"}, done
    assert "the tally is 256" in done.check("autopkgtest-signed", target="aarch64/neoverse-n1")["excerpt"]
    assert "command4 (needs-root)" in done.stdout


def test_a_package_that_requires_root_can_give_files_away(lab):
    control = tally.CONTROL.replace("Build-Depends", "Rules-Requires-Root: binary-targets\nBuild-Depends")
    rules = tally.RULES + "execute_after_dh_fixperms:\n\tchown root:games debian/tally/usr/bin/tally\n"
    done = lab.run(tally.debian_folder(lab, rules, control), "--target", "x86_64")
    assert done.status == 0, done


def test_an_instrument_watches_the_packages_tests(lab):
    folder = tally.debian_folder(lab)
    lab.write("overrun.patch", tally.OVERRUN)
    done = lab.run(folder, "--target", "x86_64", "--patch", "overrun.patch", "--instrument", "guard-pages")
    assert (done.status, done.check(side="patched")["verdict"]) == (1, "regressed"), done


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("13)", "13), libnowhere-dev", "libnowhere-dev"), ("any", "s390x", "no package for amd64")],
)
def test_what_cannot_be_built_here_gets_no_verdict(lab, old, new, reason):
    done = lab.run(tally.debian_folder(lab, control=tally.CONTROL.replace(old, new)), "--target", "x86_64")
    assert (done.status, reason in done.build()["reason"]) == (3, True), done


def test_a_damaged_or_unknown_package_is_a_mistake(lab):
    name = dsc(lab)
    lab.write("tally_1.0.orig.tar.xz", b"other")
    damaged, unknown = lab.run(name), lab.run("debian:libcerf-dev")
    assert (damaged.status, "tally_1.0.orig.tar.xz" in damaged.stderr) == (2, True), damaged
    assert (unknown.status, "no source package `libcerf-dev`" in unknown.stderr) == (2, True), unknown
