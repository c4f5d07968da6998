"""What every runtime promises. A scenario can't tell them apart by any of this."""

import json
import os
import socket
import stat
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from lab.errors import Interrupted, LabError
from lab.runtimes.job import Mount
from lab.targets.choose import mismatch
from lab.targets.model import Observed
from tests.runtimes.bench import ROOT, Bench
from tests.runtimes.servers import WITH_APPTAINER, need_apptainer, wait_for

# The runtime, the engine to start, and settings.
WAYS = {
    "sandbox": ("sandbox", None, {}),
    "sandbox-ptrace": ("sandbox", None, {"LAB_BINFMT": "ptrace"}),
    "docker": ("docker", "docker", {}),
    "docker-copy-ptrace": ("docker", "docker", {"LAB_BINFMT": "ptrace", "LAB_DOCKER_FILES": "copy"}),
    "podman": ("docker", "podman", {}),
    "vm": ("vm", None, {}),
    "apptainer": ("apptainer", None, {"PATH": WITH_APPTAINER}),
}


@pytest.fixture(scope="module", params=WAYS)
def bench(request, engines):
    runtime, engine, settings = WAYS[request.param]
    if runtime == "apptainer":
        need_apptainer()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (settings | ({"DOCKER_HOST": engines(engine)} if engine else {})).items():
            patch.setenv(name, value)
        with Bench(runtime) as bench:
            bench.name = runtime
            yield bench


def faults(bench, target, output):
    seen = ({k: v for k, v in json.loads(line).items() if k != "flags"} for line in output.splitlines())
    return [mismatch(bench.cpu(target), Observed(**fields)) for fields in seen]


def alive(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path] * (mark.encode() in path.read_bytes())
    return found


@pytest.mark.parametrize("target", ["aarch64/sve256", "x86_64/v2"])
def test_every_child_starts_on_the_target_however_it_is_started(bench, target):
    ran = bench.run("probe; dynamic-probe; spawn /programs/probe", target)
    assert ran.exit.ok and ran.exit.used_emulator, ran.output
    assert faults(bench, target, ran.output) == [None] * 9


def test_the_machines_own_cpu_needs_no_emulator(bench):
    target = bench.runtimes.main.arch
    ran = bench.run("probe", target)
    assert faults(bench, target, ran.output) == [None]
    assert not ran.exit.used_emulator


def test_the_shell_alone_does_not_count_as_having_run_on_the_target(bench):
    ran = bench.run("ls / | sort | head -1")
    assert ran.exit.ok and not ran.exit.used_emulator


def test_arguments_and_scripts_reach_a_foreign_program_as_the_kernel_would_pass_them(bench):
    files = {"/t/inner": "#! /programs/spawn  show \n", "/t/outer": "#!/t/inner two words\n"}
    ran = bench.run("(exec -a other spawn show '' 'a b'); cd /t; ./outer last", files=files)
    assert ran.output.splitlines() == [
        "[other][show][][a b]",
        "[/programs/spawn][show][/t/inner][two words][./outer][last]",
    ]


def test_an_added_file_has_the_same_time_in_every_job(bench):
    assert bench.run("stat -c %Y /lab/added", files={"/lab/added": ""}).output == "1\n"


def test_a_program_that_is_not_executable_does_not_start(bench):
    own = Mount("/w", changes=bench.cache.new_folder())
    ran = bench.run("install -m 644 /programs/probe /w; /w/probe", mounts=[own])
    assert ran.exit.status == 126 and "Permission denied" in ran.output


def test_a_crash_is_named_by_its_signal_and_a_status_is_not(bench):
    assert bench.run("exec faults segfault").exit.signal == "SIGSEGV"
    assert bench.run("exec faults avx", "x86_64/v2").exit.signal == "SIGILL"
    plain = bench.run("exit 139").exit
    assert (plain.status, plain.signal) == (139, None)


def test_output_arrives_whole_and_standard_output_apart(bench):
    out = bytearray()
    ran = bench.run("echo first; echo complaint >&2; head -c 3000000 /dev/zero; cat", stdout=out.extend)
    assert out == b"first\n" + bytes(3_000_000)
    assert "complaint" in ran.output and len(ran.output) == len(out) + len("complaint\n")


def test_a_time_out_kills_the_whole_tree(bench):
    mark = uuid.uuid4().hex
    ran = bench.run(f"trap '' TERM; setsid faults hang {mark} & faults hang {mark}", timeout=2)
    assert ran.exit.reason == "timed out" and ran.exit.signal is None
    wait_for(lambda: not alive(mark), "its processes to go", 10)


def test_a_job_does_not_wait_for_what_it_left_behind(bench):
    mark = uuid.uuid4().hex
    ran = bench.run(f"setsid faults hang {mark} & sleep 0.2 & kill -STOP $!; kill -CONT $!; wait $!")
    assert ran.exit.ok and not alive(mark)


def test_limits_stop_a_runaway(bench):
    assert "output limit" in bench.run("yes", max_output=1 << 20).exit.reason
    assert (
        "20 processes"
        in bench.run("for i in {1..40}; do sleep 99 & done; wait", max_processes=20).exit.reason
    )
    hog = bench.run("head -c 300M /dev/zero | tail | sleep 99", max_memory=64 << 20)
    assert "memory limit of 64 MiB" in hog.exit.reason


def test_a_job_sees_nothing_of_the_user(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = bench.run(
            f"""
            id -un; uname -n; grep CapEff /proc/self/status
            env | grep -c -e SECRET -e proxy || true
            ls -d {tmp_path} {ROOT} {bench.cache.root} /stage /host /m 2> /dev/null || true
            {{ : > /dev/tcp/127.0.0.1/{server.getsockname()[1]}; }} 2>&1 | grep -m1 -o refused || true
            for place in /usr /programs /lab/libexec /lab/emulator /proc/sys/kernel/core_pattern; do
                [ ! -w $place ] || echo $place
            done
            """
        )
    assert ran.output.splitlines() == ["lab", "lab", "CapEff:\t0000000000000000", "0", "refused"]


def test_the_network_is_there_when_asked_for(bench):
    # A VM has a loopback of its own, and reaches this machine's at its gateway.
    host = "10.0.2.2" if bench.name == "vm" else "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = bench.run(f"echo hello > /dev/tcp/{host}/{server.getsockname()[1]}", network=True)
        assert ran.exit.ok, ran.output
        with server.accept()[0] as line:
            assert line.recv(9) == b"hello\n"


def test_changes_belong_to_the_user_and_serve_as_a_later_jobs_layer(bench):
    lower, changes = bench.cache.new_folder() / "a:b c", bench.cache.new_folder() / "changes"
    for folder in (lower, lower / "folder", changes):
        folder.mkdir()
    for name in ("kept", "deleted", "folder/old"):
        (lower / name).write_text(name)
    view = Mount("/w", (lower,), changes)
    script = "cd /w; rm -r deleted folder; mkdir folder; echo 1 > folder/new; ln -s /etc/passwd link"
    assert bench.run(script, mounts=[view]).exit.ok
    assert bench.run(
        "cd /w; echo 2 >> folder/new; chmod +x folder/new; touch -d @1000.5 folder/new", mounts=[view]
    ).exit.ok

    made = (changes / "folder/new").stat()
    assert (made.st_uid, made.st_mtime, stat.S_IMODE(made.st_mode)) == (os.getuid(), 1000.5, 0o755)
    assert os.readlink(changes / "link") == "/etc/passwd" and (lower / "deleted").exists()
    later = bench.run("cd /w; echo * folder/*; cat folder/new", mounts=[Mount("/w", (changes, lower))])
    assert later.output == "folder kept link folder/new\n1\n2\n"


def test_an_input_is_seen_as_it_is_now(bench):
    folder = bench.cache.new_folder()
    for text in ("before", "after!"):
        (folder / "file").write_text(text)
        assert bench.run("cat /in/file", mounts=[Mount("/in", (folder,))]).output == text


def test_a_job_has_the_cpus_it_asked_for(bench):
    assert bench.run("nproc", cpus=1).output == "1\n"
    assert bench.run("nproc", cpus=96).output == "96\n"


def test_jobs_at_once_do_not_mix(bench):
    with ThreadPoolExecutor(4) as pool:
        said = pool.map(
            lambda n: bench.run(f"echo {n} > /dev/shm/n; sleep 0.3; cat /dev/shm/n").output, range(4)
        )
    assert list(said) == ["0\n", "1\n", "2\n", "3\n"]


def test_a_job_that_could_not_start_is_the_labs_trouble(bench):
    with pytest.raises(LabError, match="/nowhere"):
        bench.run("true", cwd="/nowhere")


def test_ctrl_c_stops_a_job_and_leaves_nothing(bench):
    mark = uuid.uuid4().hex
    try:
        with pytest.raises(Interrupted):
            bench.run(f"faults hang {mark}", heard=lambda _: bench.cache.stop.set())
    finally:
        bench.cache.stop.clear()
    wait_for(lambda: not alive(mark), "its processes to go", 10)


def in_another_lab(bench, code, **streams):
    start = f"from tests.runtimes.bench import Bench\nwith Bench({bench.name!r}) as bench:\n    {code}"
    return subprocess.Popen([sys.executable, "-c", start], cwd=ROOT, **streams)


def test_a_killed_lab_takes_its_job_with_it(bench):
    mark = uuid.uuid4().hex
    code = f"bench.run('faults hang {mark}', heard=lambda said: print(said, flush=True))"
    with in_another_lab(bench, code, stdout=subprocess.PIPE) as lab:
        assert b"hanging" in lab.stdout.readline()
        lab.kill()
    wait_for(lambda: not alive(mark), "its processes to go", 20)


def test_a_shell_has_a_terminal_and_gives_back_its_status(bench):
    master, slave = os.openpty()
    code = "job = bench.job('test -t 0; echo ready; read line; probe; exit $line')"
    code += "; exit(bench.runtime(job).interact(job))"
    with in_another_lab(bench, code, stdin=slave, stdout=slave) as lab, open(master, "r+b", 0) as terminal:
        os.close(slave)
        assert b"ready" in terminal.readline()
        terminal.write(b"7\r")
        assert b'"sve_bits": 256' in terminal.readline() + terminal.readline()
        assert lab.wait() == 7
