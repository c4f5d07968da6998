"""`lab doctor`."""

import json

import pytest

from lab.runtimes.prerequisites import profile_problem, why_no_namespaces


def examined(lab, **env):
    done = lab("doctor", "--json", env={"DOCKER_HOST": f"unix://{lab.folder}/none", **env})
    found = json.loads(done.stdout)
    return done.status, found, {item["name"]: item for item in found["items"]}


def test_it_says_which_way_foreign_programs_start(lab):
    status, found, _ = examined(lab, LAB_BINFMT="ptrace")
    assert (status, found["runtime"], found["binfmt"]) == (0, "sandbox", "ptrace")


def test_it_names_what_is_missing_and_how_to_get_it(lab):
    lab.prefix = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount --bind /dev/null "$(command -v bwrap)"; exec "$@"',
        "sh",
    ]
    status, _, items = examined(lab)
    assert status == 3 and "install bubblewrap" in items["sandbox"]["fix"]


def test_it_names_the_setting_that_forbids_user_namespaces(lab):
    # The limit is this namespace's own.
    lab.prefix = ["unshare", "-r", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    status, _, items = examined(lab)
    assert status == 3 and "sudo sysctl -w user.max_user_namespaces=15000" in items["sandbox"]["fix"]
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--runtime", "sandbox")
    assert run.status == 3 and "user namespaces are turned off" in run.stdout


@pytest.mark.parametrize(("value", "advice"), [("1", "apparmor_parser"), ("0", "--security-opt")])
def test_ubuntus_rule_gets_a_profile_as_its_fix(tmp_path, value, advice):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text(f"{value}\n")
    assert advice in why_no_namespaces("Permission denied", tmp_path).hint


def test_the_profile_of_ubuntu_25_04_is_named_only_when_it_is_enforced():
    assert "bwrap-userns-restrict" in profile_problem("bwrap//&unpriv_bwrap (enforce)").message
    for label in ("", "unconfined", "lab-bwrap (unconfined)", "bwrap//&unpriv_bwrap (complain)"):
        assert profile_problem(label) is None
