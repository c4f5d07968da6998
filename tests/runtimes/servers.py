"""Real engines and a real registry, each in a folder of its own and reached by a socket or loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import TOOLS, need

WITH_APPTAINER = f"{os.environ['PATH']}:{TOOLS}/apptainer/bin"


def need_apptainer():
    need(shutil.which("apptainer", path=WITH_APPTAINER), "Apptainer")


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def answers(family, address):
    with socket.socket(family) as line, suppress(OSError):
        line.connect(address)
        line.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
        return line.recv(4) == b"HTTP"
    return False


@contextmanager
def serving(command, folder, family, address, **options):
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        wait_for(lambda: server.poll() is not None or answers(family, address), command[0])
        assert server.poll() is None, (folder / "log").read_text()
        yield
    finally:
        server.terminate()
        server.wait()


@contextmanager
def engine(kind):
    """Gives the value for DOCKER_HOST."""
    program = "dockerd" if kind == "docker" else "podman"
    need(shutil.which(program) and os.geteuid() == 0, f"{program}, and root to start it")
    with tempfile.TemporaryDirectory(prefix="engine") as name:  # A socket's path must be short.
        folder, address = Path(name), f"unix://{name}/socket"
        if kind == "docker":
            (folder / "config.json").write_text("{}")
            options = f"--data-root {name}/data --exec-root {name}/run --pidfile {name}/pid -H {address}"
            options += f" --config-file {name}/config.json --iptables=false --ip-forward=false --bridge=none"
        else:
            # Podman's own limits are above what a test machine may grant.
            limits = ["nofile=1024:1024", "nproc=4096:4096"]
            (folder / "containers.conf").write_text(f"[containers]\ndefault_ulimits = {limits}\n")
            options = f"--root {name}/data --runroot {name}/run --tmpdir {name}/tmp --storage-driver overlay"
            options += " --runtime runc --cgroup-manager cgroupfs --events-backend file"
            options += f" system service -t 0 {address}"
        # Its mounts end with it.
        command = ["unshare", "--mount", program, *options.split()]
        env = os.environ | {"CONTAINERS_CONF": f"{name}/containers.conf"}
        with serving(command, folder, socket.AF_UNIX, f"{name}/socket", env=env):
            yield address


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def registry(folder):
    """Gives its host and port."""
    need(shutil.which("docker-registry") and shutil.which("skopeo"), "docker-registry and skopeo")
    port = free_port()
    (folder / "config.yml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/data}}}}\n"
        f"http: {{addr: '127.0.0.1:{port}'}}\n"
    )
    with serving(
        ["docker-registry", "serve", folder / "config.yml"], folder, socket.AF_INET, ("127.0.0.1", port)
    ):
        yield f"127.0.0.1:{port}"
