"""HTTP as both forges ask for it: paging, rate limits, retries and errors."""

import ssl
import sys
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from lab import __version__
from lab.errors import LabError
from lab.system.text import printable, shorten

_TRIES = 5
_LONGEST_WAIT = 15 * 60


class Refused(LabError):
    """The forge rejected a request with a 4xx `status`, so a retry would not help."""

    def __init__(self, message: str, status: int, *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.status = status


class Client:
    """An HTTP client for one forge's API. It sends the token to no other host."""

    def __init__(
        self, api: str, headers: Mapping[str, str], token: str | None, advice: str, pause: float
    ) -> None:
        """`advice` says how to give a token; `pause` is the time to leave between writes."""
        self._api = httpx.URL(api.rstrip("/") + "/")
        self._token, self._advice, self._pause = token, advice, pause
        self._next_write = 0.0
        self._http = httpx.Client(
            headers={"User-Agent": f"archlab/{__version__}", **headers},
            timeout=httpx.Timeout(120, connect=15),
            verify=ssl.create_default_context(),  # A site's own forge is signed by none that httpx brings.
        )
        if token:
            self._http.headers["Authorization"] = f"Bearer {token}"

    def get(self, path: str, **query: str) -> Any:
        return self.decode(self.request("GET", path, query=query))

    def send(self, method: str, path: str, body: object) -> Any:
        return self.decode(self.request(method, path, body=body))

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        response = self.request("GET", path, query={**query, "per_page": "100"})
        while True:
            yield from self.decode(response)
            if not (following := response.links.get("next", {}).get("url")):
                return
            response = self.request("GET", following)

    def decode(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise LabError(
                f"{response.url} did not answer with JSON",
                hint="Is this the forge, and not a login page or a proxy?",
            ) from None

    def request(
        self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: object = None
    ) -> httpx.Response:
        url = self._api.join(path)
        url = url.copy_merge_params(query) if query else url
        for attempt in range(_TRIES):
            # A POST that got no clear answer may still have been carried out, so it is not sent again.
            retry = method != "POST" and attempt < 2
            try:
                response = self._once(method, url, body)
            except httpx.HTTPError as error:
                if not retry:
                    raise LabError(f"can't reach {self._api.host}: {error or type(error).__name__}") from None
                time.sleep(2**attempt / 2)
                continue
            if response.is_success:
                return response
            if response.has_redirect_location:
                url = url.join(response.headers["location"])
            elif (wait := _rate_limit(response, attempt)) is not None:
                self._wait_out(wait, last=attempt == _TRIES - 1)
            elif response.is_server_error and retry:
                time.sleep(2**attempt / 2)
            else:
                raise self._failure(response)
        raise LabError(f"{self._api.host} keeps redirecting {method} {url.path}")

    def _once(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        if (url.scheme, url.netloc) != (self._api.scheme, self._api.netloc):
            raise LabError(
                f"{self._api.host} points to another address, {url.scheme}://{url.netloc.decode()}"
            )
        if method == "GET":
            return self._http.get(url)
        time.sleep(max(0, self._next_write - time.monotonic()))
        try:
            return self._http.request(method, url, json=body)
        finally:
            self._next_write = time.monotonic() + self._pause

    def _wait_out(self, seconds: float, *, last: bool) -> None:
        if last or seconds > _LONGEST_WAIT:
            raise LabError(
                f"the rate limit of {self._api.host} is used up for another {seconds / 60:.0f} min",
                hint="Try again then."
                if self._token
                else f"The limit is higher with a token. {self._advice}",
            )
        print(f"Waiting {seconds:.0f} s for the rate limit of {self._api.host}", file=sys.stderr)
        time.sleep(seconds)

    def _failure(self, response: httpx.Response) -> LabError:
        try:
            answer = response.json()
            detail = " ".join(str(answer[key]) for key in ("message", "error", "errors") if answer.get(key))
        except (ValueError, AttributeError):
            detail = response.reason_phrase
        detail = shorten(printable(detail.replace(self._token, "***") if self._token else detail), 300)
        request, status = response.request, response.status_code
        message = f"{self._api.host} answered {request.method} {request.url.path} with {status}: {detail}"
        if response.is_server_error:
            return LabError(message, hint="Try again later.")
        needs_token = status == 401 or (status in (403, 404) and not self._token)
        return Refused(message, status, hint=self._advice if needs_token else None)


def _rate_limit(response: httpx.Response, attempt: int) -> float | None:
    """Return the seconds to wait, or None if this is no rate limit. GitHub's 403 can mean either."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if (after := headers.get("retry-after", "")).isdigit():
        return int(after)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdigit():
            return max(1, int(reset) - _forge_time(response))
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return float(60 * 2**attempt)
    return None


def _forge_time(response: httpx.Response) -> float:
    try:
        return parsedate_to_datetime(response.headers.get("date", "")).timestamp()
    except ValueError:
        return time.time()
