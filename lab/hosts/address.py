"""The values of `--host`, and the names that the user has given to them."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, ConfigDict, RootModel, ValidationError

from lab.config.document import Document
from lab.config.fields import Many, Strict
from lab.config.places import config_folder
from lab.errors import UsageError, unknown
from lab.scenario.model import Count

SBATCH_OPTIONS = ("partition", "constraint", "account", "time", "qos", "reservation", "mem")
_SETTINGS = {
    "ssh": ("cache", "scratch", "images", "jobs"),
    "slurm": ("cache", "scratch", "images", "jobs", "tasks", *SBATCH_OPTIONS),
}
_FORMS = "ssh://[user@]name[:port], slurm://[login-node]?partition=NAME, or local"


class Address(Strict):
    """One parsed `--host`: a machine or a Slurm cluster, and its settings."""

    text: str
    kind: Literal["local", "ssh", "slurm"]
    name: str = ""
    """The machine to log in to; none for this one."""
    user: str | None = None
    port: int | None = None
    cache: str | None = None
    scratch: str | None = None
    images: Literal["send", "make"] = "send"
    jobs: Count | None = None
    tasks: Count = 64
    sbatch: dict[str, str] = {}  # noqa: RUF012

    @property
    def label(self) -> str:
        return self.name or ("Slurm" if self.kind == "slurm" else "this machine")


def parse(text: str) -> Address:
    """Parse one host's URL, or raise ValueError."""
    if text == "local":
        return Address(text=text, kind="local")
    url = urlsplit(text)
    if url.scheme not in _SETTINGS or url.path.strip("/") or not (url.hostname or url.scheme == "slurm"):
        raise ValueError(f"write a host as {_FORMS}")
    if url.password is not None:
        raise ValueError("a password has no place in a host's address; use a key or an agent")
    # Not `hostname`, which is in lower case, while ssh's aliases are not.
    name = re.sub(r":\d*$", "", url.netloc.rpartition("@")[2]).strip("[]")
    if name.startswith("-"):
        raise ValueError(f"`{name}` is not a machine's name")
    # Not `parse_qs`: a plus is no space here, and Slurm's own `a&b` is written `a%26b`.
    given = {key: unquote(value) for key, _, value in (p.partition("=") for p in url.query.split("&") if p)}
    for key, value in given.items():
        if key not in _SETTINGS[url.scheme]:
            raise ValueError(unknown("setting", key, _SETTINGS[url.scheme]))
        if not value:
            raise ValueError(f"`{key}` has no value; write {key}=VALUE")
    sbatch = {key: given.pop(key) for key in SBATCH_OPTIONS if key in given}
    place = {"name": name, "user": url.username and unquote(url.username), "port": url.port}
    try:
        return Address.model_validate({"text": text, "kind": url.scheme, "sbatch": sbatch} | place | given)
    except ValidationError as error:
        raise ValueError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg'].lower()}") from None


class _HostsFile(RootModel[dict[str, Many[Annotated[str, AfterValidator(lambda text: parse(text).text)]]]]):
    """The contents of hosts.yaml: the addresses that each name stands for."""

    model_config = ConfigDict(defer_build=True)


def _named() -> dict[str, tuple[str, ...]]:
    if not (path := config_folder() / "hosts.yaml").exists():
        return {}
    document = Document(path)
    named = document.validate(_HostsFile)
    document.finish()
    return named.root if named else {}


def addresses(words: Iterable[str]) -> tuple[Address, ...]:
    """Resolve `--host` values, or the name `default` if there are none. Empty means this machine only."""
    named, found = _named(), dict[str, Address]()
    for word in tuple(words) or named.get("default", ()):
        if word not in named and word != "local" and "://" not in word:
            hint = f"Write {_FORMS}, or name it in {config_folder() / 'hosts.yaml'}."
            raise UsageError(f"--host: {unknown('host', word, named)}", hint=hint)
        try:
            found |= {text: parse(text) for text in named.get(word, (word,))}
        except ValueError as error:
            raise UsageError(f"--host: {error}") from None
    return () if list(found) == ["local"] else tuple(found.values())
