"""How this machine reaches Debian and PyPI. Sites mirror both, and an image must inherit their settings."""

import configparser
import os
import re
import shutil
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from lab.system import process

DEFAULT_MIRROR = "http://deb.debian.org/debian"
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_APT_SETTING = re.compile(
    r'Acquire::(Check-Valid-Until|Check-Date|ForceIPv4|https?::(Proxy|Verify-)\S*) ".*";', re.I
)
CERTIFICATES = "/lab/site/certificates.crt"
_MACHINES_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


@cache
def debian_mirror() -> str:
    if mirror := os.environ.get("LAB_DEBIAN_MIRROR"):
        return mirror.rstrip("/")
    if shutil.which("apt-get"):
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        for uri in process.run(query, check=False).text.split():
            if uri.startswith("http"):
                return uri.rstrip("/")
    return DEFAULT_MIRROR


def conda_channel() -> str:
    return os.environ.get("LAB_CONDA_MIRROR") or "conda-forge"


@cache
def apt_settings() -> str:
    inherited = process.run(["apt-config", "dump"]).text.splitlines() if shutil.which("apt-config") else []
    own = [
        'APT::Sandbox::User "root";',  # There is no other user to drop to.
        'APT::Install-Recommends "false";',
        'APT::Get::allow-downgrades "true";',  # A replay asks for the versions that its run had.
        'Acquire::Languages "none";',
        'Acquire::Retries "3";',
        'Acquire::http::Timeout "60";',
        'Dpkg::Use-Pty "false";',
    ]
    return "\n".join([*own, *filter(_APT_SETTING.fullmatch, inherited)]) + "\n"


def apt_proxy(address: str) -> str | None:
    """Return the proxy that the machine's apt uses for `address`, if any."""
    url = urlsplit(address)
    settings = {name.lower(): value for name, value in re.findall(r'(\S+) "(.*)";', apt_settings())}
    name = f"acquire::{url.scheme}::proxy"
    proxy = settings.get(f"{name}::{url.hostname}", settings.get(name, ""))
    return proxy if "://" in proxy else None


def debian_keys() -> bytes:
    """Return the keys of Debian 12 and 13, which other systems lack, and the machine's for later ones."""
    paths = (Path(__file__).with_name("debian-keys.gpg"), _MACHINES_KEYS)
    return b"".join(path.read_bytes() for path in paths if path.exists())


def certificates() -> Path | None:
    import ssl  # It is slow to load, and only an install needs it.

    default = ssl.get_default_verify_paths().cafile
    names = (os.environ.get("PIP_CERT"), default, "/etc/ssl/certs/ca-certificates.crt")
    return next((Path(name) for name in names if name and Path(name).is_file()), None)


def download_environment() -> dict[str, str]:
    """Return the proxy and pip settings. They may hold a password, so only the lab's installs get them."""
    env = {name: os.environ[name] for name in _PROXIES if name in os.environ}
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read(["/etc/pip.conf", Path.home() / ".pip/pip.conf", Path.home() / ".config/pip/pip.conf"])
    for option in ("index-url", "extra-index-url", "trusted-host", "default-timeout"):
        name = "PIP_" + option.upper().replace("-", "_")
        words = os.environ.get(name, settings.get("global", option, fallback="")).split()
        if remote := [word for word in words if not word.startswith("file:")]:
            env[name] = " ".join(remote)
    return env
