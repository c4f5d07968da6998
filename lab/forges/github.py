"""GitHub's REST API, on github.com and on Enterprise."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from lab.forges.address import Repository
from lab.forges.client import Client, Refused
from lab.forges.forge import Comment, Forge, Pull, State, Upload
from lab.forges.tokens import advice
from lab.system.text import shorten

_STATES = {"pending": "pending", "passed": "success", "failed": "failure", "error": "error"}


def api_root(repository: Repository) -> str:
    if repository.host == "github.com" or repository.host.endswith(".ghe.com"):
        return f"https://api.{repository.host}"
    return f"{repository.root}/api/v3"


class GitHub(Forge):
    """A repository on github.com or GitHub Enterprise."""

    upload_name = "gist"
    guards_uploads = False
    git_user = "x-access-token"

    def __init__(self, repository: Repository, token: str | None) -> None:
        super().__init__(repository, token)
        headers = {"Accept": "application/vnd.github+json"}
        self._client = Client(api_root(repository), headers, token, advice(repository), pause=1)
        self._repo = f"repos/{repository.path}"

    @cached_property
    def _account(self) -> tuple[str | None, set[str] | None]:
        """The user, and the scopes if it is a classic token: no other kind lists its rights."""
        try:
            response = self._client.request("GET", "user")
        except Refused as refusal:
            if refusal.status == 403:
                return None, None
            raise
        scopes = response.headers.get("x-oauth-scopes")
        listed = set(scopes.replace(",", " ").split()) if scopes else None
        return self._client.decode(response)["login"], listed

    def user(self) -> str | None:
        return self._account[0]

    def is_private(self) -> bool:
        return bool(self._client.get(self._repo)["private"])

    def pull(self, number: int) -> Pull:
        data = self._client.get(f"{self._repo}/pulls/{number}")
        is_open = data["state"] == "open"
        return Pull(
            address=self.repository.pull(number),
            title=data["title"],
            head=data["head"]["sha"],
            into=f"refs/heads/{data['base']['ref']}" if is_open else data["base"]["sha"],
            open=is_open,
            private=data["base"]["repo"]["private"],
            updated=datetime.fromisoformat(data["updated_at"]) if data.get("updated_at") else None,
        )

    def head_at(self, number: int, when: datetime) -> str | None:
        head = self._client.get(f"{self._repo}/pulls/{number}")["head"]
        if not head["repo"]:
            return None
        pushes = self._client.pages(
            f"repos/{head['repo']['full_name']}/activity", ref=f"refs/heads/{head['ref']}"
        )
        try:
            # Newest first. Times are in whole seconds, so a push in the same second may have come later.
            for push in pushes:
                if datetime.fromisoformat(push["timestamp"]) < when:
                    return str(push["after"]) if push["after"].strip("0") else None
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
        return None

    def comments(self, number: int) -> Iterator[Comment]:
        return map(_comment, self._client.pages(f"{self._repo}/issues/{number}/comments"))

    def comments_since(self, when: datetime) -> Iterator[Comment]:
        since = f"{when.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        found = self._client.pages(
            f"{self._repo}/issues/comments", since=since, sort="created", direction="asc"
        )
        return (_comment(data) for data in found if data["html_url"].split("/")[-2] == "pull")

    def write_comment(self, number: int, body: str, replacing: Comment | None = None) -> Comment:
        method, path = ("PATCH", f"comments/{replacing.id}") if replacing else ("POST", f"{number}/comments")
        return _comment(self._client.send(method, f"{self._repo}/issues/{path}", {"body": body}))

    def upload(self, title: str, files: Mapping[str, str], *, private: bool) -> Upload:
        content = {name: {"content": text} for name, text in files.items()}
        data = self._client.send("POST", "gists", {"description": title, "public": False, "files": content})
        return _upload(data)

    def find_upload(self, id: str) -> Upload | None:
        try:
            return _upload(self._client.get(f"gists/{id}"))
        except Refused:
            return None

    def set_status(
        self, number: int, commit: str, context: str, state: State, description: str, url: str
    ) -> None:
        status = {"state": _STATES[state], "context": context, "description": shorten(description, 140)}
        self._client.send("POST", f"{self._repo}/statuses/{commit}", {**status, "target_url": url})

    def cannot_comment(self, pull: Pull) -> str | None:
        scopes = self._account[1]
        if scopes is None:
            allowed = self._accepts(f"{self._repo}/issues/{pull.address.number}/comments")
            return None if allowed else "it needs the permission `pull-requests: write`"
        if "repo" in scopes or ("public_repo" in scopes and not pull.private):
            return None
        return f"it needs the `{'repo' if pull.private else 'public_repo'}` scope"

    def cannot_upload(self) -> str | None:
        user, scopes = self._account
        if user is None:
            return "a workflow's or an app's token can't"
        if scopes is None:
            return None if self._accepts("gists") else "it needs the account permission `gists: write`"
        return None if "gist" in scopes else "it needs the `gist` scope"

    def _accepts(self, path: str) -> bool:
        """Return whether the token may POST to `path`. An empty POST makes nothing, and gets 422 if so."""
        try:
            self._client.request("POST", path, body={})
        except Refused as refusal:
            return refusal.status == 422
        return True


def _upload(data: Any) -> Upload:
    files = data.get("files") or {}
    raw = {name: file.get("raw_url") or f"{data['html_url']}/raw/{name}" for name, file in files.items()}
    return Upload(str(data["id"]), data["html_url"], raw)


def _comment(data: Any) -> Comment:
    return Comment(
        id=data["id"],
        pull=int(data["issue_url"].rpartition("/")[2]),
        author=(data["user"] or {}).get("login", ""),
        body=data.get("body") or "",
        url=data["html_url"],
        created=datetime.fromisoformat(data["created_at"]),
        edited=data["updated_at"] != data["created_at"],
    )
