"""As a stranger gets it: from a wheel, from git, and by the README on a fresh machine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lab import __version__
from lab.config import mirrors
from lab.system.files import remove_tree
from tests.conftest import ROOT, SHARED_CACHE
from tests.support import need

PYTHONS = ("3.11", "3.12", "3.13")
# An ordinary user, who can't see the checkout. Inside, the tests' images are that user's own.
AS_A_USER = ["bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/"]
AS_A_USER += ["--tmpfs", str(ROOT)]


def find_python(version):
    found = [f"python{version}", *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    usable = (one for one in map(shutil.which, found) if one)
    return next(
        (one for one in usable if not subprocess.run([one, "-V"], capture_output=True).returncode), None
    )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("archlab-*.whl"))


@pytest.fixture(scope="module")
def user(make_lab):
    """One cache for both installations, so that SLEEF is built once."""
    lab = make_lab()
    del lab.env["PYTHONPATH"]
    lab.prefix = AS_A_USER
    return lab


def install(lab, version, what):
    need(python := find_python(version), f"Python {version}")
    venv = lab.folder / f"venv{version}"
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        venv / "bin/python",
        "install",
        "-q",
        "--no-compile",
        what,
    ]
    subprocess.run(pip, check=True, capture_output=True)
    lab.command = [venv / "bin/lab"]
    assert lab("--version").stdout == f"lab {__version__}\n"


def test_a_wheel_measures_sleef(user, wheel):
    install(user, PYTHONS[-1], wheel)
    run = user.run("sleef-accuracy", "--target=aarch64/sve*")
    assert run.status == 0, run
    assert len(run.results["targets"]) == 5
    assert all(0.5 < check["metrics"]["max_ulp"] < 3.5 for check in run.checks("sve", outcome="passed"))
    assert [check["outcome"] for check in run.checks("sve")].count("passed") == 5
    assert "<html" in user("report", "--format", "html").stdout


def test_an_installation_from_git_has_the_bundled_scenarios(user):
    install(user, PYTHONS[1], f"git+file://{ROOT}")
    assert user("validate", "sleef-expfrexp").stdout.endswith("sleef-expfrexp.yaml: valid\n")


@pytest.mark.heavy
def test_an_installation_from_git_fixes_sleef(user):
    install(user, PYTHONS[1], f"git+file://{ROOT}")
    run = user.run("sleef-expfrexp")
    assert run.status == 0, run
    assert {check["verdict"] for check in run.checks(side="patched", outcome="passed")} == {"fixed"}
    assert (
        "is -959, but frexp gives -1022" in run.check("sve", target="aarch64/sve256", side="base")["excerpt"]
    )


def test_completion_offers_commands_and_targets(lab):
    assert "_lab_completion" in lab("completion", "bash").stdout
    for words, offered in (("lab rep", "plain,repro"), ("lab run --target aarch64/sve20", "aarch64/sve2048")):
        env = {"_LAB_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert offered in lab(env=env).stdout


@pytest.mark.heavy
def test_the_vagrantfile_is_valid(tmp_path):
    need(shutil.which("vagrant"), "vagrant")
    env = os.environ | {"VAGRANT_HOME": str(tmp_path), "VAGRANT_CHECKPOINT_DISABLE": "1"}
    env["VAGRANT_DOTFILE_PATH"] = str(tmp_path / "machines")
    done = subprocess.run(
        ["vagrant", "validate", "--ignore-provider"], cwd=ROOT, env=env, capture_output=True
    )
    assert b"validated successfully" in done.stdout, done.stderr


def on_a_fresh_machine(script, suite="bookworm", prepare=""):
    """Run `script` as an ordinary user, who has the checkout at /vagrant."""
    need(os.geteuid() == 0, "root, to make a machine")
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SUITE": suite, "PREPARE": prepare}
    env |= {"MIRROR": mirrors.debian_mirror(), "APT_SETTINGS": mirrors.apt_settings()}
    env |= {"CERTIFICATES": str(mirrors.certificates()), **mirrors.download_environment()}
    folder = Path(tempfile.mkdtemp(dir=SHARED_CACHE))
    try:
        command = ["unshare", "--mount", "--pid", "--kill-child", "bash", ROOT / "tests/data/fresh/enter.sh"]
        done = subprocess.run(
            [*command, folder / "root", ROOT, script], env=env, capture_output=True, text=True
        )
    finally:
        remove_tree(folder)
    print(done.stderr)
    assert done.returncode == 0, done.stdout
    return done


def follow_the_readme(script, *machine):
    """Run `script`, then the README's first command twice. Returns what was said on standard error."""
    first = re.search(r"```sh\n(.*?)\n", (ROOT / "README.md").read_text())[1].partition("#")[0]
    script += f"; cd archlab; time {first}\ntime {first}\ncat ~/.cache/lab/runs/latest/results.json"
    done = on_a_fresh_machine(script, *machine)
    assert json.loads(done.stdout.splitlines()[-1])["result"] == "passed"
    return done.stderr


@pytest.mark.heavy
def test_vagrants_provisioning_and_the_readme_work_on_a_fresh_machine():
    assert "setup: installing bubblewrap" in follow_the_readme("time /vagrant/scripts/provision /vagrant")


@pytest.mark.heavy
def test_debian_13_is_made_with_an_old_python_keyring_and_mmdebstrap_as_on_ubuntu_22_04():
    prepare = """
        rm /etc/apt/trusted.gpg.d/*bookworm*
        cat /usr/share/keyrings/*bullseye*.gpg > /usr/share/keyrings/debian-archive-keyring.gpg
    """
    script = """
        cp -r /vagrant archlab; cd archlab; scripts/lab doctor
        .venv/bin/python -c 'if True:
            from lab.images.definition import Definition
            from lab.images.image import ImageRequest
            from lab.targets.platform import Platform
            from tests.runtimes.bench import Bench
            with Bench("auto") as bench:
                native = Platform.of("x86_64", "x86_64")
                request = ImageRequest(definition=Definition(name="small", suite="trixie"), platform=native)
                print((bench.images.get(request).layers[0] / "etc/os-release").read_text())'
    """
    done = on_a_fresh_machine(script, "bullseye", prepare)
    assert "mmdebstrap" in done.stderr and "python=3.13 from conda-forge" in done.stderr
    assert "Ready" in done.stdout and "VERSION_CODENAME=trixie" in done.stdout


@pytest.mark.heavy
def test_the_readme_works_with_only_a_home_folder_and_python_3_9_as_on_rhel_9():
    prepare = """
        apt-get update -qq && apt-get install -qq python3-venv > /dev/null
        rm -r /usr/bin/{sudo,apt*,dpkg*} /etc/apt /usr/share/keyrings
    """
    said = follow_the_readme("cp -r /vagrant archlab", "bullseye", prepare)
    assert "bubblewrap from conda-forge" in said and "python=3.13 from conda-forge" in said
