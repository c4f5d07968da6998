"""Find a release's file on PyPI, or on the mirror that pip is set to use."""

import html
import re
from pathlib import Path
from urllib.parse import unquote, urljoin

from packaging.utils import canonicalize_name

from lab.config.mirrors import download_environment
from lab.sources.download import NotFound, download, without_password
from lab.sources.inputs import Inputs
from lab.system.digests import digest

_LINK = re.compile(r'href="([^"#]*/([^"#/]+))#sha256=([0-9a-f]{64})"')


def find_on_pypi(project: str, filename: str, inputs: Inputs) -> tuple[str, str]:
    """Return the URL and the sum of one of a project's files. The answer is cached for good."""
    index = download_environment().get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    page = f"{index}/{canonicalize_name(project)}/"

    def look_up(file: Path) -> None:
        text = inputs.verified(download(page, None, inputs)).read_text(errors="replace")
        for link, name, sha256 in _LINK.findall(text):
            # Newer releases are named with underscores and in lower case.
            if canonicalize_name(unquote(name)) == canonicalize_name(filename):
                file.write_text(f"{html.unescape(link)} {sha256}")
                return
        raise NotFound(f"{without_password(page)} has no {filename}")

    link, sha256 = inputs.verified(inputs.derive(digest(page, filename), look_up)).read_text().split()
    return urljoin(page, link), sha256
