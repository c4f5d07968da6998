"""A command's streams on another machine, through Fabric.

Paramiko reads no `Include` or `Match`, and Fabric trusts any host key. So OpenSSH's own programs are asked
what the user's configuration and known hosts say.
"""

import logging
import os
import pwd
import re
import shlex
import socket
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko.agent import AgentSSH
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from lab.errors import LabError, Lost
from lab.hosts.address import parse
from lab.system import process

_MOST_JUMPS = 8

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # Or it prints tracebacks.


class _SshConfig:
    """The user's SSH settings for one host, as `ssh -G` prints them."""

    def __init__(self, name: str, user: str | None, port: int | None) -> None:
        # OpenSSH ignores $HOME, which the rest of the lab follows.
        self._home = pwd.getpwuid(os.getuid()).pw_dir
        own = Path.home() / ".ssh/config"
        words = ["-F", str(own)] if str(Path.home()) != self._home and own.exists() else []
        words += ["-l", user] if user else []
        words += ["-p", str(port)] if port else []
        self._values: dict[str, list[str]] = defaultdict(list)
        for line in process.run(["ssh", "-G", *words, "--", name]).text.splitlines():
            key, _, value = line.partition(" ")
            self._values[key].append(value)
        self._tokens = {"%n": name, "%h": self["hostname"], "%p": self["port"], "%r": self["user"], "%d": "~"}

    def __getitem__(self, key: str) -> str:
        return next((value for value in self._values[key] if value != "none"), "")

    def expand(self, text: str) -> str:
        for token, value in self._tokens.items():
            text = text.replace(token, value)
        return text

    def files(self, key: str) -> list[str]:
        names = self._values[key] if key == "identityfile" else self[key].split()
        return [name for name in map(self._path, names) if os.path.isfile(name)]

    def agent_socket(self) -> str:
        """The path of the agent's socket by `IdentityAgent`, or "" for no agent."""
        (value,) = self._values["identityagent"] or ["SSH_AUTH_SOCK"]
        if value == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", value):
            return os.environ.get(value.removeprefix("$"), "")
        return "" if value == "none" else self._path(value)

    def _path(self, text: str) -> str:
        return os.path.expanduser(self.expand(text).replace(f"{self._home}/.ssh/", "~/.ssh/", 1))


class _Agent(paramiko.Agent):
    """The SSH agent at `path`, where Paramiko's own knows only $SSH_AUTH_SOCK. A dead one has no keys."""

    def __init__(self, path: str) -> None:
        AgentSSH.__init__(self)
        if path:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(path)
                self._connect(connection)  # type: ignore[attr-defined]
            except (OSError, paramiko.SSHException):
                connection.close()


def _known_keys(settings: _SshConfig, name: str) -> Iterator[paramiko.PKey]:
    files = [*settings.files("userknownhostsfile"), *settings.files("globalknownhostsfile")]
    found = [process.run(["ssh-keygen", "-F", name, "-f", file], check=False).text for file in files]
    lines = [line for text in found for line in text.splitlines()]
    revoked = {word for line in lines if line.startswith("@revoked") for word in line.split()[3:4]}
    for line in lines:
        if not line.startswith(("#", "@")) and not revoked & set(line.split()):
            with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                if (entry := HostKeyEntry.from_line(" ".join(line.split()))) and entry.key:
                    yield entry.key


class _RefuseUnknownKey(paramiko.MissingHostKeyPolicy):
    """Refuses a host whose key is unknown, with the command that would accept it."""

    def __init__(self, command: str) -> None:
        self._command = command

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        raise LabError(
            f"the host key of {hostname} is not known ({key.fingerprint})",
            hint=f"Check it and accept it once, with `{self._command}`.",
        )


def _connect(
    name: str, user: str | None, port: int | None, stack: ExitStack, hops: list[str], depth: int = 0
) -> Any:
    settings = _SshConfig(name, user, port)
    host, gateway = settings["hostname"], settings.expand(settings["proxycommand"]) or False
    hops = hops or list(filter(None, settings["proxyjump"].split(",")))
    if hops:
        if depth > _MOST_JUMPS:
            raise LabError(f"the jump hosts of {name} lead in a circle")
        last = parse(f"ssh://{hops[-1].removeprefix('ssh://')}")
        gateway = _connect(last.name, last.user, last.port, stack, hops[:-1], depth + 1)
    connection = fabric.Connection(
        host,
        settings["user"],
        int(settings["port"]),
        config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
        gateway=gateway,
        forward_agent=False,
        connect_timeout=30,
        connect_kwargs={
            "key_filename": settings.files("identityfile"),
            "look_for_keys": False,
            "compress": settings["compression"] == "yes",
        },
    )
    stack.callback(connection.close)
    connection.client._agent = _Agent(settings.agent_socket())
    known_as = host if connection.port == 22 else f"[{host}]:{connection.port}"
    keys = list(_known_keys(settings, settings["hostkeyalias"] or known_as))
    for key in keys:
        connection.client.get_host_keys().add(known_as, key.get_name(), key)
    command = shlex.join(["ssh", *(["-p", str(port)] if port else []), f"{user}@{name}" if user else name])
    connection.client.set_missing_host_key_policy(_RefuseUnknownKey(command))
    try:
        connection.open()
    except paramiko.BadHostKeyException as error:
        raise LabError(
            f"the host key of {known_as} has changed, to {error.key.fingerprint}",
            hint=f"If you know why, remove the old one with `ssh-keygen -R {shlex.quote(known_as)}`.",
        ) from None
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        transport = connection.client.get_transport()
        if isinstance(error, paramiko.AuthenticationException) or (transport and transport.is_active()):
            raise LabError(
                f"{name} refuses the keys of the user {connection.user}",
                hint=f"`{command}` must work without a question. Add a key with a passphrase to your agent.",
            ) from None
        raise Lost(f"can't reach {name}: {getattr(error, 'strerror', None) or error}") from None
    connection.transport.set_keepalive(20)
    return connection


class SshChannel:
    """The standard streams of a command that runs on another machine over SSH."""

    def __init__(self, name: str, user: str | None, port: int | None, command: str) -> None:
        self._name = name
        with ExitStack() as stack:
            connection = _connect(name, user, port, stack, [])
            try:
                self._channel = connection.transport.open_session(window_size=1 << 25, timeout=60)
                self._channel.exec_command(command)
            except (paramiko.SSHException, OSError, EOFError) as error:
                raise Lost(f"can't start a command on {name}: {error}") from None
            self._stack = stack.pop_all()

    def read(self) -> bytes:
        return bytes(self._channel.recv(1 << 20))

    def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), 1 << 15):
                self._channel.sendall(data[start : start + (1 << 15)])
        except (paramiko.SSHException, EOFError) as error:
            raise OSError(error) from None

    def close(self) -> None:
        with suppress(paramiko.SSHException, OSError, EOFError):
            self._stack.close()

    def lost(self) -> LabError:
        if self._channel.status_event.wait(1) and self._channel.exit_status > 0:
            printed = self._channel.recv_stderr(1 << 16) if self._channel.recv_stderr_ready() else b""
            last = printed.decode(errors="replace").strip().rpartition("\n")[2]
            return LabError(f"the lab can't work on {self._name}: {last or 'it has no Python 3'}")
        return Lost(f"the connection to {self._name} was lost")
