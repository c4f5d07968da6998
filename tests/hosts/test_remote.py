"""`--host`, against a real sshd and a real Slurm. One file, so that the image is sent to the site once."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.conftest import Done
from tests.execute.script_suites import suite_of_scripts
from tests.execute.test_stopped_runs import ONCE, WAITS
from tests.hosts import arm_lab
from tests.hosts import site as sites
from tests.hosts.outcomes import essence
from tests.support import processes_naming, wait_until

SSH, SLURM = "ssh://box", "slurm://box?partition=main&constraint=fast&time=10"


@pytest.fixture(scope="module")
def site():
    with sites.started() as site:
        yield site


@pytest.fixture(scope="module")
def project(make_lab, site):
    lab = make_lab()
    lab.copy("hosts", ".")
    return site.admit(lab)


@pytest.fixture(scope="module")
def local(project):
    return project.run("scenario.yaml")


@pytest.fixture(scope="module")
def first(project):
    return project.run("scenario.yaml", "--host", SSH)


@pytest.fixture
def lab(make_lab, site, first):
    yield site.admit(make_lab())
    site.door.shut = False


class Held:
    """A run whose second check waits at a gate, after the first has finished."""

    def __init__(self, lab, site, host):
        self.mark, self.folder = f"held-{secrets.token_hex(4)}", lab.folder / "held"
        self.gate = site.folder / secrets.token_hex(4)
        self.gate.mkdir()
        waits = f"until [ -e /gate/open ]; do sleep 0.1; done; echo {self.mark}"
        checks = f"[{{name: quick, run: echo done}}, {{name: slow, run: '{waits}'}}]"
        lab.write("held.yaml", f"targets: x86_64\nmounts: [gate]\nchecks: {checks}\n")
        self.arguments = ("run", "held.yaml", "--host", host, "--out", "held", "--jobs", "1", *self.mount)

    @property
    def mount(self):
        return "--mount", f"gate={self.gate}"

    def outcomes(self):
        with suppress(FileNotFoundError):
            checks = json.loads((self.folder / "results.json").read_text())["checks"]
            return [check["outcome"] for check in checks]

    def open(self):
        (self.gate / "open").touch()

    def end(self):
        stdout, stderr = self.child.communicate(timeout=300)
        return Done(self.child.returncode, stdout, stderr, self.folder)


@contextmanager
def held(lab, site, host, **env):
    run = Held(lab, site, host)
    with lab.start(*run.arguments, env=env) as run.child:
        try:
            wait_until(lambda: run.child.poll() or (run.outcomes() and processes_naming(run.mark)))
            assert run.child.poll() is None, run.end()
            yield run
        finally:
            run.open()
            run.child.kill()


def test_a_run_over_ssh_equals_a_local_one(local, first, site):
    assert essence(first) == essence(local), first
    assert {check["host"] for check in first.checks()} == {"box"}
    assert (first.results["host"]["name"], first.results["host"]["user"]) == ("site", "guest")
    assert "install the lab on box" in first.stderr and "send images/" in first.stderr
    assert [path.name for path in (site.folder / "home").iterdir()] == [".cache"]
    assert not list(site.cache.glob("batches/*"))


@pytest.mark.heavy
def test_the_lab_itself_as_an_aarch64_program(lab):
    """As on an Arm laptop: it plans, connects and reports, and an x86_64 host builds and checks."""
    lab.copy("arm-client", ".")
    python = arm_lab.python_command()
    machine = subprocess.check_output([*python, "-c", "import platform; print(platform.machine())"])
    assert machine == b"aarch64\n"
    lab.command = [*python, arm_lab.install(lab.folder / "installed")]
    run = lab.run("scenario.yaml", "--host", SSH)
    assert run.status == 1, run
    assert {(check["name"], check["target"]): check["outcome"] for check in run.checks()} == {
        ("sum", "x86_64/v2"): "failed",
        ("sum", "x86_64/v3"): "passed",
        ("portable", "x86_64/v2"): "failed",
        ("portable", "x86_64/v3"): "failed",
    }, run
    assert "needs avx2, which this CPU lacks" in run.check("sum", target="x86_64/v2")["reason"]
    assert "avx2 beyond x86-64-v2, in main" in run.stdout


def test_a_second_run_sends_only_what_changed(project, first):
    again = project.run("scenario.yaml", "--host", SSH, "--target", "x86_64")
    assert "send" not in again.stderr and "install" not in again.stderr
    assert again.build(side="base")["cached"]
    project.write("other/sum.c", "int main(void) { return 0; }")
    edited = project.run("scenario.yaml", "--host", SSH, "--target", "x86_64", "--source", "sum=other")
    assert (edited.status, edited.stderr.count("send "), edited.stderr.count("send inputs/")) == (0, 1, 1)


@pytest.mark.parametrize("door", ["door", "jump"])
@pytest.mark.parametrize(("key", "complaint"), [(None, "is not known"), ("other", "has changed")])
def test_an_unknown_or_changed_host_key_is_refused(lab, site, door, key, complaint):
    trusted = site.known_hosts(doors=[site.jump if door == "door" else site.door])
    lab.write(".ssh/known_hosts", trusted + (site.known_hosts(key, [getattr(site, door)]) if key else ""))
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--host", SSH)
    assert (run.status, run.checks()) == (3, [])
    assert f"{getattr(site, door).port} {complaint}" in run.stdout


def test_a_key_in_the_agent_and_hashed_known_hosts_serve(lab, site, tmp_path):
    (lab.folder / ".ssh/id_ed25519").unlink()
    subprocess.run(
        ["ssh-keygen", "-H", "-f", lab.folder / ".ssh/known_hosts"], check=True, capture_output=True
    )
    address = f"ssh://guest@127.0.0.1:{site.door.port}"
    refused = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--host", address)
    assert refused.status == 3 and "refuses the keys of the user guest" in refused.stdout, refused
    env = {"SSH_AUTH_SOCK": str(socket := site.folder / "agent")}
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(socket.exists)
            subprocess.run([shutil.which("ssh-add"), "-q", site.folder / "user"], env=env, check=True)
            assert lab.run("scenario.yaml", "--host", address, env=env).status == 0
            for setting, variables, status in [
                (socket, {}, 0),
                ("$VAULT", {"VAULT": str(socket)}, 0),
                ("none", env, 3),
            ]:
                lab.write(".ssh/config", f"IdentityAgent {setting}\nInclude {lab.folder}/.ssh/site\n")
                run = lab.run("scenario.yaml", "--host", SSH, env=variables)
                assert (run.status, "refuses the keys" in run.stdout) == (status, bool(status)), run
        finally:
            agent.terminate()


def test_a_dropped_connection_is_made_again(lab, site):
    with held(lab, site, SSH) as run:
        site.door.cut()
        run.open()
        done = run.end()
    assert (done.status, run.outcomes()) == (0, ["passed", "passed"]), done
    assert "connecting again" in done.stderr


def test_the_work_outlives_a_lost_host_and_is_picked_up(lab, site):
    with held(lab, site, SSH, LAB_RECONNECT="1s") as run:
        site.door.shut = True
        site.door.cut()
        lost = run.end()
        assert (lost.status, run.outcomes()) == (3, ["passed", "error"]), lost
        assert processes_naming(run.mark)
    wait_until(lambda: not processes_naming(run.mark))
    (run.gate / "open").unlink()  # So that only the work already done can pass.
    site.door.shut = False
    resumed = lab("run", "--resume", "held", *run.mount, timeout=120)
    assert (resumed.status, run.outcomes()) == (0, ["passed", "passed"]), resumed
    assert run.mark in lost.log(lost.check("slow")).splitlines()


def test_a_killed_worker_keeps_what_it_finished(lab, site):
    with held(lab, site, SSH) as run:
        (batch,) = json.loads((run.folder / "hosts.json").read_text())["batches"]
        (worker,) = processes_naming(f"{batch}\0all")
        os.kill(worker, signal.SIGKILL)
        done = run.end()
        wait_until(lambda: not processes_naming(run.mark))
    assert (done.status, run.outcomes()) == (3, ["passed", "error"]), done
    assert "the worker on box stopped" in done.check("slow")["reason"]


@pytest.mark.parametrize("host", [SSH, SLURM])
def test_ctrl_c_stops_the_work_there_too(lab, site, host):
    with held(lab, site, host) as run:
        run.child.send_signal(signal.SIGINT)
        done = run.end()
        wait_until(lambda: not processes_naming(run.mark), 20)
    assert (done.status, run.outcomes()) == (130, ["passed"]), done


def test_a_stopped_run_shows_its_cases_and_does_not_repeat_them(lab, site):
    (gate := site.folder / secrets.token_hex(4)).mkdir()
    mark = f"held-{gate.name}"
    scripts = {"good": ONCE, "waits": f"sh -c '{WAITS}; : {mark}'"}
    scenario, mount = suite_of_scripts(lab, "make", scripts, "mounts: [gate]"), f"--mount=gate={gate}"
    with lab.start("run", scenario, "--host", SSH, mount, "--out", "run") as child:
        wait_until(lambda: child.poll() is not None or processes_naming(mark))
        child.send_signal(signal.SIGINT)
        report = child.communicate()[0]
    assert all(words in report for words in ("unconfirmed", "good.sh", "waits.sh was running")), report
    (gate / "open").touch()
    done = lab("run", "--resume", "run", mount)
    assert (done.status, "2 cases" in done.stdout) == (0, True), done


def test_a_mistake_that_only_the_host_can_see_is_exit_2(lab):
    run = lab.run(
        "targets: x86_64\nmounts: [x]\nchecks: {name: a, run: ls}", "--host", SSH, "--mount", "x=/no"
    )
    assert run.status == 2 and "on box: --mount x: /no is not a folder" in run.stderr, run


def test_named_hosts_share_the_cells_and_keep_the_sides_together(project, local, first):
    project.write(".config/lab/hosts.yaml", f"both: ['{SSH}?jobs=1', local]\n")
    run = project.run("scenario.yaml", "--host", "both")
    assert essence(run) == essence(local), run
    hosts = {(c["name"], c["target"], str(c["axes"]), c["host"]) for c in run.checks(reference_only=False)}
    assert len({cell[3] for cell in hosts}) == 2
    assert len({cell[:3] for cell in hosts}) == len(hosts)


def test_a_replay_on_hardware_confirms_an_emulated_failure_or_disagrees(lab):
    lab.run("""
        targets: x86_64/v1
        checks:
          - {name: everywhere, run: "echo 'error: broken'; false"}
          - {name: old-cpu, run: grep -q sse4_2 /proc/cpuinfo}
    """)
    replay = lab("repro", "run1", "--host", SSH, "--out", "again")
    confirmed, denied = replay.results["notes"]
    assert confirmed.startswith("Confirmed on real hardware: the failure of everywhere on emulated x86_64/v1")
    assert denied.startswith("Emulation and hardware disagree: the failure of old-cpu") and "box" in denied
    assert "Confirmed on real hardware" in lab("report", "again", "--format", "comment").stdout


def test_a_run_on_slurm_equals_a_local_one(project, local, site):
    project.write("src/new", "so that the builds are not cached")
    run = project.run("scenario.yaml", "--host", f"{SLURM}&scratch=/dev/shm/{site.folder.name}&account=a")
    shutil.rmtree(f"/dev/shm/{site.folder.name}")
    assert essence(run) == essence(local), run
    assert {check["host"] for check in run.checks()} == {"one", "two"}
    assert not any(build["cached"] for build in run.builds())
    # Which states a poll catches is up to Slurm's timing.
    assert re.search(r"box: .*\d+ (pending \(\w+\)|running)", run.stderr)
    assert "_1\n" in site.run("squeue", "-h", "-r", "-t", "all", "-o", "%i")


def test_what_a_talkative_site_prints_is_not_taken_for_an_answer(lab, site):
    home = site.folder / "home"
    copies = {"bashrc": ".bashrc", "profile": ".profile", "sbatch": "sbatch"}
    for name, copy in copies.items():
        shutil.copy(sites.DATA.with_name("talkative-site") / name, home / copy)
    (home / "plain").mkdir()
    for name in ("sh", "env", "python3"):
        (home / "plain" / name).symlink_to(f"/usr/bin/{name}")
    try:
        scenario = "targets: x86_64\nbuild: touch made\nchecks: {name: a, run: ls made}"
        run = lab.run(scenario, "--host", f"{SLURM}&account=talkative")
    finally:
        subprocess.run(["rm", "-r", "plain", *copies.values()], cwd=home, check=True)
    assert (run.status, run.check()["outcome"]) == (0, "passed"), run
    jobs = site.run("squeue", "-h", "-t", "all", "-A", "talkative", "--sort=i", "-o", "%c")
    assert jobs.split()[1:] == 2 * [min("4", *site.run("sinfo", "-h", "-N", "-o", "%c").split())]


def test_checks_wait_in_the_queue_for_their_build(lab, site):
    run = Held(lab, site, SLURM)
    build = f"until [ -e /gate/open ]; do sleep 0.1; done; echo {run.mark}"
    lab.write("held.yaml", f"{(lab.folder / 'held.yaml').read_text()}build: '{build}'\n")
    progress = lab.folder / "progress"
    with progress.open("w") as file, lab.start(*run.arguments, stderr=file) as run.child:
        try:
            wait_until(lambda: run.child.poll() is not None or "pending (Dependency)" in progress.read_text())
        finally:
            run.open()
        run.end()
    assert "pending (Dependency)" in progress.read_text()
    assert (run.child.returncode, run.outcomes()) == (0, ["passed", "passed"])


def test_a_build_that_fails_on_slurm_blocks_its_checks_and_is_not_made_again(lab):
    run = lab.run(
        "targets: x86_64\nbuild: echo 'int x = ;' | $CC -xc -\nchecks: {name: a, run: ls}", "--host", SLURM
    )
    assert (run.status, run.build()["outcome"], run.check()["outcome"]) == (1, "failed", "blocked"), run
    assert "expected expression" in run.log(run.check())


def test_an_instruments_build_is_made_on_slurm_too(lab):
    build = "echo 'int main(int n) { return 0 * (n << 40); }' | $CC -w -xc - -o t"
    scenario = f"targets: x86_64\nbuild: {build}\nchecks: {{name: a, run: ./t}}"
    run = lab.run(scenario, "--host", SLURM, "--instrument", "undefined")
    assert (run.status, "shift exponent 40" in run.stdout) == (1, True), run


def running(site):
    return wait_until(lambda: len(jobs := site.run("squeue", "-h", "-o", "%i").split()) == 1 and jobs[0])


def test_a_cancelled_job_is_the_labs_error(lab, site):
    with held(lab, site, f"{SLURM}&tasks=1") as run:
        site.run("scancel", running(site))
        done = run.end()
    assert (done.status, run.outcomes()) == (3, ["passed", "error"]), done
    assert "was cancelled (CANCELLED" in done.check("slow")["reason"]


def test_a_pre_empted_job_is_sent_in_again(lab, site):
    with held(lab, site, SLURM) as run:
        running(site)
        site.run("sbatch", "--partition=urgent", "--nodes=2", "--output=/dev/null", "--wrap=true")
        wait_until(lambda: not processes_naming(run.mark))
        run.open()
        done = run.end()
    assert (done.status, run.outcomes()) == (0, ["passed", "passed"]), done
    assert "was pre-empted" in done.stderr and len(done.checks("quick")) == 1


@pytest.mark.heavy
def test_a_job_that_runs_out_of_time_is_the_labs_error(lab, site):
    with held(lab, site, SLURM) as run:
        site.run("scontrol", "update", f"jobid={running(site)}", "timelimit=0:01")
        done = run.end()
    assert (done.status, run.outcomes()) == (3, ["passed", "error"]), done
    assert "ran out of time" in done.check("slow")["reason"]


def test_the_user_can_log_out_and_collect_later(lab, site):
    lab.prefix = ["env", "--default-signal=HUP"]  # The tests may be under nohup.
    with held(lab, site, SLURM) as run:
        run.child.send_signal(signal.SIGHUP)
        left = run.end()
        assert left.status == 130 and "lab run --resume" in left.stderr
        assert processes_naming(run.mark)
    resumed = lab("run", "--resume", "held", *run.mount)
    assert (resumed.status, run.outcomes()) == (0, ["passed", "passed"]), resumed


def test_detaching_on_the_login_node_itself(lab, site):
    lab.write("s.yaml", "targets: x86_64\nchecks: {name: a, run: 'true'}")
    lab.prefix = [*site.enter, f"--wd={lab.folder}"]
    assert lab("run", "s.yaml", "--host", "slurm://", "--detach", "--out", "out").status == 130
    wait_until(lambda: not site.run("squeue", "-h"))
    before = site.run("squeue", "-h", "-t", "all")
    done = lab("run", "--resume", "out")
    assert done.status == 0, done
    assert site.run("squeue", "-h", "-t", "all").count("\n") <= before.count("\n")


def test_what_slurm_refuses_is_exit_3_in_its_words(lab):
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--host", "slurm://box?partition=none")
    assert run.status == 3 and "invalid partition" in run.stdout.lower(), run
