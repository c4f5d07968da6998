"""Images from a registry or an archive, by skopeo, which needs no daemon and checks every digest."""

import hashlib
import json
import re
import shutil
import tarfile
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.images.definition import REGISTRY
from lab.runtimes import tarballs
from lab.runtimes.prerequisites import how_to_install
from lab.system import process

_PLATFORMS = {"x86_64": "amd64", "aarch64": "arm64"}
_POLICIES = (Path("/etc/containers/policy.json"), Path("~/.config/containers/policy.json"))
_LOOPBACK = re.compile(r"docker://(localhost|127\.0\.0\.1)[:/]")
_NOT_THERE = re.compile(r"manifest unknown|name unknown|not found|no image found in", re.IGNORECASE)


def _skopeo(source: str, arguments: list[str], cache: Cache, timeout: float) -> bytes:
    if not shutil.which("skopeo"):
        hint = how_to_install("skopeo")
        raise LabError(f"skopeo is needed to get {source}, and is not installed", hint=hint)
    # Without a file, skopeo refuses everything; with one, the site's rules on signatures hold.
    policy = [] if any(path.expanduser().exists() for path in _POLICIES) else ["--insecure-policy"]
    with cache.scratch() as folder:
        command = ["skopeo", *policy, "--tmpdir", str(folder), *arguments]
        done = process.run(command, check=False, timeout=timeout, stop=cache.stop)
    if done.status:
        reason = re.sub(r'^time=.*? msg="(.*)"$', r"\1", done.complaint.splitlines()[-1]).replace('\\"', '"')
        wrong = _NOT_THERE.search(reason) or not source.startswith(REGISTRY)
        raise (UsageError if wrong else LabError)(f"can't get the image {source}: {reason}")
    return done.stdout


def _plain_http(reference: str, option: str) -> list[str]:
    """Return the option that turns TLS off, as Docker does for a registry on this machine only."""
    return [f"--{option}=false"] if _LOOPBACK.match(reference) else []


def with_digest(reference: str, cache: Cache) -> str:
    """Return `reference` with its digest: that of the list of all architectures, where there is one."""
    arguments = ["inspect", "--raw", *_plain_http(reference, "tls-verify"), reference]
    return f"{reference}@sha256:{hashlib.sha256(_skopeo(reference, arguments, cache, 120)).hexdigest()}"


def archive_transport(archive: Path) -> str:
    try:
        with tarfile.open(archive) as tar:
            names = {name.removeprefix("./") for name in tar.getnames()}
    except (tarfile.TarError, EOFError):
        names = set()
    if not names & {"oci-layout", "manifest.json"}:
        raise UsageError(
            f"{archive} is not an image archive",
            hint="Make one with `docker save` or `skopeo copy`. A Dockerfile's name must hold `Dockerfile`.",
        )
    return "docker-archive" if "manifest.json" in names else "oci-archive"


def pull(source: str | Path, title: str, arch: str, root: Path, cache: Cache) -> dict[str, str]:
    """Unpack the image's files into `root`, and return its environment."""
    platform = _PLATFORMS.get(arch, arch)
    with cache.scratch() as folder:
        if isinstance(source, Path):
            source = f"{archive_transport(source)}:{source}"
        # skopeo takes a tag or a digest, but not both.
        source = re.sub(r":[\w.-]+(?=@sha256:)", "", source)
        arguments = ["--override-os", "linux", "--override-arch", platform]
        arguments += ["copy", "--quiet", "--retry-times", "3"]
        arguments += ["--dest-decompress", *_plain_http(source, "src-tls-verify"), source, f"dir:{folder}"]
        _skopeo(title if title.startswith(REGISTRY) else f"`{title}`", arguments, cache, 4 * 3600)
        manifest = json.loads((folder / "manifest.json").read_bytes())
        config = json.loads((folder / manifest["config"]["digest"].partition(":")[2]).read_bytes())
        if config.get("architecture") != platform:
            raise UsageError(
                f"the image {title} is for {config.get('architecture')}, and one for {platform} is needed",
                hint="A cross build needs the machine's architecture, and an emulated one the target's.",
            )
        root.mkdir(exist_ok=True)
        for layer in manifest["layers"]:
            with (folder / layer["digest"].partition(":")[2]).open("rb") as stream:
                try:
                    tarballs.unpack(stream, root)
                except tarfile.TarError as error:
                    raise LabError(f"can't unpack a layer of {title}: {error}") from None
    settings = (config.get("config") or {}).get("Env") or ()
    return dict(setting.split("=", 1) for setting in settings if "=" in setting)
