"""A site with no internet: a real sshd behind a jump host, a user with an empty home, and a real Slurm.

All of it lives in namespaces of its own, and is reached only through two ports on loopback.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lab.system.files import remove_tree
from tests.support import need, wait_until

DATA = Path(__file__).parents[1] / "data/hosts"
SBIN = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


class Door:
    """Starts a command for each connection, as inetd does."""

    def __init__(self, command):
        self._command, self._lines, self.shut = command, [], False
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while line := self._server.accept()[0]:
                if self.shut:
                    line.close()
                else:
                    self._lines.append(
                        (line, subprocess.Popen(self._command, stdin=line, stdout=line, env=SBIN))
                    )

    def cut(self):
        while self._lines:
            line, server = self._lines.pop()
            with line, suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
            server.wait()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()


class Site:
    def __init__(self, folder, stack):
        self.folder, self.cache = folder, folder / "home/.cache/lab"
        for name in ("host", "user", "other"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        for name in ("sshd_config", "slurm.conf"):
            (folder / name).write_text((DATA / name).read_text().replace("@SITE@", str(folder)))
        namespaces = ["--net", "--uts", "--mount", "--pid"]
        with (folder / "log").open("w") as log:
            command = [
                "unshare",
                *namespaces,
                "--mount-proc",
                "--kill-child",
                "bash",
                DATA / "site.sh",
                folder,
            ]
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=SBIN)
        stack.callback(holder.communicate)
        wait_until(lambda: (folder / "ready").exists() or holder.poll() is not None, 120)
        assert holder.poll() is None, (folder / "log").read_text()
        first = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        self.enter = ["nsenter", "--target", first, *namespaces]
        sshd = ["/usr/sbin/sshd", "-i", "-f", folder / "sshd_config", "-E", folder / "sshd.log"]
        self.door = Door([*self.enter, *sshd])
        stack.callback(self.door.close)
        self.jump = Door(["nsenter", "--target", first, "--mount", "--pid", *sshd])
        stack.callback(self.jump.close)

    def run(self, *command):
        return subprocess.run(
            [*self.enter, *command], env=SBIN, check=True, capture_output=True, text=True
        ).stdout

    def known_hosts(self, key="host", doors=None):
        text = (self.folder / f"{key}.pub").read_text()
        return "".join(f"[127.0.0.1]:{door.port} {text}" for door in doors or (self.door, self.jump))

    def admit(self, lab):
        """Give the lab's user a home, in which `box` is the site's machine."""
        lab.env |= {"HOME": str(lab.folder), "SSH_AUTH_SOCK": ""}
        lab.write(".ssh/known_hosts", self.known_hosts())
        lab.write(".ssh/config", f"Include {lab.folder}/.ssh/site\n")
        lab.write(
            ".ssh/site",
            f"""
            Host Jump
                Port {self.jump.port}
            Host box
                Port {self.door.port}
                ProxyJump Jump
            Host *
                HostName 127.0.0.1
                User guest
            """,
        )
        shutil.copy(self.folder / "user", lab.folder / ".ssh/id_ed25519")
        return lab


@contextmanager
def started():
    programs = all(
        shutil.which(name, path=SBIN["PATH"]) for name in ("sshd", "slurmctld", "slurmd", "munged")
    )
    need(programs and os.geteuid() == 0, "sshd and Slurm, and root to start them")
    with ExitStack() as stack:
        # Not pytest's own folder, which no other user may enter.
        folder = Path(tempfile.mkdtemp(prefix="site", dir="/var/tmp"))
        stack.callback(remove_tree, folder)
        folder.chmod(0o755)
        yield Site(folder, stack)
