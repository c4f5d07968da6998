"""Which versions of a package conda-forge has."""

import json
import re
import time
from collections import defaultdict
from functools import lru_cache, partial
from pathlib import Path

from lab.config.mirrors import conda_channel
from lab.errors import LabError
from lab.sources.download import download, without_password
from lab.sources.inputs import Inputs
from lab.system.digests import digest

# The whole index would take gigabytes to parse. Only releases are of interest.
_FILE = re.compile(rb'"([\w.+-]+)-([\d.]+[a-z]?)-[\w.+]+\.(?:conda|tar\.bz2)" *: *\{')
_OVERLAP = 400


def conda_versions(platform: str, inputs: Inputs) -> dict[str, list[str]]:
    """Return the versions of each package for a platform such as `linux-64`, as of this month."""
    channel = conda_channel()
    top = channel if "://" in channel else f"https://conda.anaconda.org/{channel}"
    url = f"{top.rstrip('/')}/{platform}/repodata.json.zst"
    key = digest(url, time.strftime("%Y-%m"))
    return _read(inputs.index(key, partial(_abridge, url, inputs), f"conda-forge's packages for {platform}"))


@lru_cache(maxsize=4)
def _read(file: Path) -> dict[str, list[str]]:
    return dict(json.loads(file.read_bytes()))


def _abridge(url: str, inputs: Inputs, file: Path) -> None:
    import zstandard

    found, text = defaultdict(set), b""
    try:
        with zstandard.open(inputs.verified(download(url, None, inputs)), "rb") as index:
            while block := index.read(1 << 24):
                text = text[-_OVERLAP:] + block
                for name, version in _FILE.findall(text):
                    found[name.decode()].add(version.decode())
    except zstandard.ZstdError as error:
        raise LabError(f"{without_password(url)} is damaged: {error}") from None
    file.write_text(json.dumps({name: sorted(versions) for name, versions in found.items()}))
