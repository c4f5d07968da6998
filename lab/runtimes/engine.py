"""The connection to Docker or Podman, and what the lab leaves there."""

import errno
import fcntl
import json
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import DockerException, NotFound
from docker.utils import kwargs_from_env

from lab.cache.store import Cache
from lab.errors import LabError
from lab.runtimes.agent import frames
from lab.system.digests import digest
from lab.system.locks import try_lock

_OWNER, _LEASE = "archlab.owner", "archlab.lease"
_STREAM = struct.Struct(">cxxxI")
_TIMEOUT = 1800  # Importing an image can take minutes, and the library gives up after one.
_ARCHES = {"amd64": "x86_64", "arm64": "aarch64"}


def _current_context() -> str | None:
    if name := os.environ.get("DOCKER_CONTEXT"):
        return name
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    try:
        return str(json.loads((folder / "config.json").read_bytes())["currentContext"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _settings() -> dict[str, Any]:
    """Return the client settings for the engine that the `docker` command would use, else Podman's."""
    if os.environ.get("DOCKER_HOST"):
        return dict(kwargs_from_env())
    if (name := _current_context()) not in (None, "", "default"):
        if (context := ContextAPI.get_context(name)) is None:
            raise LabError(f"there is no Docker context `{name}`", hint="`docker context ls` lists them.")
        return {"base_url": context.Host, "tls": context.TLSConfig or False}
    own = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    sockets = ["/var/run/docker.sock", f"{own}/docker.sock", f"{own}/podman/podman.sock"]
    sockets.append("/run/podman/podman.sock")
    return {"base_url": "unix://" + next(filter(os.path.exists, sockets), sockets[0])}


class EngineForbidden(LabError):
    """The user has no permission to use the engine."""


@contextmanager
def engine_errors(action: str) -> Iterator[None]:
    """Turn the library's errors, which wrap their cause in three layers, into a LabError about `action`."""
    try:
        yield
    except (DockerException, OSError) as error:
        cause: BaseException = error
        while cause.__context__ and not getattr(cause, "strerror", None):
            cause = cause.__context__
        reason = getattr(error, "explanation", None) or getattr(cause, "strerror", None) or cause
        kind = EngineForbidden if getattr(cause, "errno", None) == errno.EACCES else LabError
        hint = "`lab doctor --runtime docker` checks the engine."
        raise kind(f"can't {action}: {reason}", hint=hint) from None


class Engine:
    """A client of Docker or Podman that removes its containers, volumes and images when it closes."""

    def __init__(self, cache: Cache) -> None:
        with engine_errors("read Docker's settings"):
            settings = _settings()
        self.address = str(settings["base_url"])
        with engine_errors(f"reach a container engine at {self.address}"):
            # The ssh command checks host keys and reads the user's configuration; Paramiko would not.
            self.api: Any = docker.APIClient(
                **settings, version="auto", timeout=20, use_ssh_client=True, max_pool_size=256
            )
            info, version = self.api.info(), self.api.version()
        self.api.timeout = _TIMEOUT
        if info.get("OSType") != "linux":
            raise LabError(f"the engine at {self.address} does not run Linux containers")
        self.is_podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        self.title = f"{'Podman' if self.is_podman else 'Docker'} {version['Version']}"
        self.arch: str = _ARCHES.get(info["Architecture"], info["Architecture"])
        self.kernel: str = info["KernelVersion"]
        self.has_apparmor = any("apparmor" in option for option in info.get("SecurityOptions") or ())
        self.owner = digest(socket.gethostname(), os.getuid())[:12]
        self._lease = (cache.new_folder() / "engine").open("w")
        fcntl.flock(self._lease, fcntl.LOCK_EX)
        self.labels = {_OWNER: self.owner, _LEASE: self._lease.name}
        """Whatever has these labels is removed when the run ends."""
        self._clear_leftovers()

    @property
    def is_local(self) -> bool:
        return self.address.startswith(("unix:", "http+unix:")) and self.kernel == os.uname().release

    def close(self) -> None:
        self._lease.close()
        self._clear_leftovers()
        self.api.close()

    def _clear_leftovers(self) -> None:
        """Remove what belongs to this user's runs that have ended, however they did."""
        api, mine = self.api, {"label": f"{_OWNER}={self.owner}"}
        with suppress(DockerException, OSError):
            found = [(self.remove, one["Id"], one) for one in api.containers(all=True, filters=mine)]
            found += [(api.remove_volume, one["Name"], one) for one in api.volumes(mine)["Volumes"] or ()]
            found += [(api.remove_image, one["Id"], one) for one in api.images(filters=mine)]
            for remove, name, facts in found:
                if (lease := (facts.get("Labels") or {}).get(_LEASE)) and not _is_held(lease):
                    with suppress(DockerException):
                        remove(name)

    def remove(self, container: str) -> None:
        with suppress(DockerException, OSError):
            self.api.remove_container(container, force=True)

    def has_image(self, name: str) -> bool:
        with suppress(NotFound):
            return bool(self.api.inspect_image(name))
        return False

    def import_image(self, archive: Path, name: str, *, temporary: bool = False) -> None:
        labels = [f"LABEL {key}={json.dumps(value)}" for key, value in self.labels.items() if temporary]
        with archive.open("rb") as file:
            # The tag goes in the name, since Podman ignores it otherwise.
            printed = self.api.import_image_from_data(file, name, changes=labels)
        if not self.has_image(name):  # A failed import is answered with 200.
            raise DockerException(printed)

    @contextmanager
    def container(
        self,
        image: str,
        command: Sequence[str],
        env: dict[str, str] | None = None,
        *,
        whole_proc: bool = False,
        **host: Any,
    ) -> Iterator[str]:
        """Yield a new container's id. A namespace in it can mount its own /proc only with `whole_proc`."""
        if whole_proc and self.is_podman:
            host["security_opt"] = [*host["security_opt"], "unmask=ALL"]
        config = self.api.create_host_config(log_config={"type": "none"}, **host)
        if whole_proc:
            config.update(MaskedPaths=[], ReadonlyPaths=[])
        with engine_errors("create a container"):
            made = self.api.create_container(
                image,
                list(command),
                environment=env,
                stdin_open=True,
                labels=self.labels,
                host_config=config,
                use_config_proxy=False,  # Or the user's proxy settings, password and all, would be copied in.
            )
        try:
            yield made["Id"]
        finally:
            self.remove(made["Id"])


def _is_held(lease: str) -> bool:
    try:
        with open(lease, "r+") as file:
            return not try_lock(file)
    except OSError:
        return False


class ContainerChannel:
    """A container's standard input and output. Attaching before the start loses none of its output."""

    def __init__(self, engine: Engine, container: str) -> None:
        self._stderr = bytearray()
        with engine_errors("start a container"):
            wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._attached = engine.api.attach_socket(container, wanted)
            self._socket = getattr(self._attached, "_sock", self._attached)
            self._socket.settimeout(None)
            engine.api.start(container)
        self._pieces = frames(self._receive, _STREAM)

    def _receive(self) -> bytes:
        # Over SSH it is a pipe, whose `recv` would wait for the whole amount.
        pipe = getattr(getattr(self._socket, "proc", None), "stdout", None)
        return os.read(pipe.fileno(), 1 << 18) if pipe else bytes(self._socket.recv(1 << 18))

    def read(self) -> bytes:
        for stream, data in self._pieces:
            if stream == b"\1" and data:
                return data
            self._stderr += data
        return b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError, ValueError):
            self._attached.close()
            self._socket.close()

    def lost(self) -> LabError:
        printed = self._stderr.decode(errors="replace").strip()[-500:]
        return LabError(f"the container ended before its job did{': ' if printed else ''}{printed}")
