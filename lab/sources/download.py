"""Download a file, with retries that resume where the last try ended."""

import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lab import __version__
from lab.errors import Interrupted, LabError
from lab.sources.inputs import Inputs
from lab.system.digests import digest, file_digest

_TRIES = 4
_TRIES_WHEN_BUSY, _FIRST_WAIT, _LONGEST_WAIT = 6, 10.0, 300.0

Guard = Callable[[str], None]
"""Gets the host of each request, redirects included, and raises LabError if it must not be asked."""


class NotFound(LabError):
    """The server has no such file."""


class _Transient(Exception):
    """A failure that another try may not meet."""


class _Busy(_Transient):
    """The server asks for fewer requests."""

    def __init__(self, status: int, retry_after: str) -> None:
        super().__init__(f"the server answered {status}")
        self.seconds: float | None = None
        with suppress(ValueError, TypeError):
            is_date = not retry_after.strip().isdecimal()
            self.seconds = (
                parsedate_to_datetime(retry_after).timestamp() - time.time() if is_date else int(retry_after)
            )


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*@", "", url)


def download(url: str, sha256: str | None, inputs: Inputs, guard: Guard | None = None) -> str:
    """Put the file in `inputs`, and return its sum. Without `sha256` it is fetched every time."""
    cache, key = inputs.cache, digest(url, sha256)
    with cache.locked(f"partial-{key}"):
        if sha256 and inputs.find(sha256):
            return sha256
        folder = cache.claim("partial", key)
        folder.mkdir(exist_ok=True)
        file = folder / "data"
        if not sha256:
            file.unlink(missing_ok=True)
        resumed = _fetch(url, file, inputs, guard, can_resume=bool(sha256))
        if resumed and file_digest(file) != sha256:
            file.unlink()
            _fetch(url, file, inputs, guard, can_resume=False)
        try:
            if sha256 and (found := file_digest(file)) != sha256:
                raise LabError(f"{without_password(url)} has the sha256 {found}, not {sha256}")
            return inputs.add(file, without_password(url).partition("?")[0])
        finally:
            cache.discard(folder)


def _fetch(url: str, file: Path, inputs: Inputs, guard: Guard | None, *, can_resume: bool) -> bool:
    """Download `url` with retries, and return whether it was pieced together from several answers."""
    if url.startswith("file:"):
        if not os.path.isfile(path := unquote(urlsplit(url).path)):
            raise NotFound(f"{url}: no such file")
        shutil.copyfile(path, file)
        return False
    failures, most = 0, 0
    while True:
        have = file.stat().st_size if can_resume and file.exists() else 0
        try:
            _request(url, file, have, inputs, guard)
            return have > 0
        except _Transient as error:
            size = file.stat().st_size if file.exists() else 0
            # A try that got further than any before it is no failure.
            failures, most = (0 if can_resume and size > most else failures + 1), max(most, size)
            tries, wait = _TRIES, 0.1 * 3**failures
            if isinstance(error, _Busy):
                tries = _TRIES_WHEN_BUSY
                wait = _FIRST_WAIT * 2 ** (failures - 1) if error.seconds is None else error.seconds
            if failures >= tries:
                raise LabError(f"{without_password(url)}: {error}, in {tries} tries") from None
            if inputs.cache.stop.wait(min(wait, _LONGEST_WAIT)):
                raise Interrupted from None


def _request(url: str, file: Path, have: int, inputs: Inputs, guard: Guard | None) -> None:
    import ssl

    import httpx

    patience = float(os.environ.get("LAB_DOWNLOAD_TIMEOUT") or 30)
    if url.startswith("ftp:"):
        return _by_ftp(url, file, patience, guard)
    # Some servers refuse a library's own name.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"archlab/{__version__}"}
    headers |= {"Range": f"bytes={have}-"} if have else {}
    # The machine's own certificates, since a site's proxy is signed by none that httpx brings.
    trust = ssl.create_default_context()
    hooks = {"request": [lambda request: guard(request.url.host)]} if guard else {}
    try:
        with (
            httpx.Client(timeout=patience, follow_redirects=True, verify=trust, event_hooks=hooks) as client,
            client.stream("GET", url, headers=headers) as answer,
        ):
            status = answer.status_code
            if status == 416 and have:
                return None
            if status == 429 or (status == 503 and "Retry-After" in answer.headers):
                raise _Busy(status, answer.headers.get("Retry-After", ""))
            if status == 408 or status >= 500:
                raise _Transient(f"the server answered {status}")
            if status not in (200, 206):
                kind = NotFound if status in (403, 404, 410) else LabError
                raise kind(f"{without_password(url)}: the server answered {status}")
            with file.open("ab" if status == 206 else "wb") as out:
                for chunk in answer.iter_raw():
                    out.write(chunk)
                    if inputs.cache.stop.is_set():
                        raise Interrupted
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
        raise LabError(f"{without_password(url)}: {error}") from None
    except httpx.TimeoutException:
        raise _Transient(f"the server stalled for {patience:g} s") from None
    except httpx.HTTPError as error:
        raise _Transient(str(error) or "the connection was lost") from None


def _by_ftp(url: str, file: Path, patience: float, guard: Guard | None) -> None:
    import ftplib

    parts = urlsplit(url)
    if guard:
        guard(parts.hostname or "")
    try:
        with ftplib.FTP(timeout=patience) as server, file.open("wb") as out:
            server.connect(parts.hostname or "", parts.port or ftplib.FTP_PORT)
            server.login(unquote(parts.username or ""), unquote(parts.password or ""))
            server.retrbinary(f"RETR {unquote(parts.path.removeprefix('/'))}", out.write)
    except (ftplib.error_perm, ValueError) as error:
        raise NotFound(f"{without_password(url)}: {error}") from None
    except ftplib.all_errors as error:
        raise _Transient(str(error) or "the connection was lost") from None
