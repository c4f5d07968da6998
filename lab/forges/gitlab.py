"""GitLab's REST API."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote

from lab.forges.address import Repository
from lab.forges.client import Client, Refused
from lab.forges.forge import Comment, Forge, Pull, State, Upload
from lab.forges.tokens import advice
from lab.system.text import shorten

# GitLab has no state for the tool's own error. Canceled is neither a pass nor the software's failure.
_STATES = {"pending": "running", "passed": "success", "failed": "failed", "error": "canceled"}
_REPORTER = 20


class GitLab(Forge):
    """A project on GitLab."""

    upload_name = "snippet"
    guards_uploads = True
    git_user = "oauth2"

    def __init__(self, repository: Repository, token: str | None) -> None:
        super().__init__(repository, token)
        self._client = Client(f"{repository.root}/api/v4", {}, token, advice(repository), pause=0)

    @cached_property
    def _account(self) -> Any:
        return self._client.get("user")

    @cached_property
    def _settings(self) -> Any:
        return self._client.get(f"projects/{quote(self.repository.path, safe='')}")

    @property
    def _project(self) -> str:
        """The project's API path, by id: a renamed project's old path refuses all but GET."""
        return f"projects/{self._settings['id']}"

    def user(self) -> str | None:
        return str(self._account["username"])

    def is_private(self) -> bool:
        # Without a token, only a public project answers, and it leaves this out.
        return bool(self._settings.get("visibility", "public") != "public")

    def pull(self, number: int) -> Pull:
        data = self._client.get(f"{self._project}/merge_requests/{number}")
        is_open = data["state"] in ("opened", "locked")
        then = None if is_open else (data.get("diff_refs") or {}).get("base_sha")
        return Pull(
            address=self.repository.pull(number),
            title=data["title"],
            head=data["sha"],
            into=then or f"refs/heads/{data['target_branch']}",
            open=is_open,
            private=self.is_private(),
            updated=datetime.fromisoformat(data["updated_at"]) if data.get("updated_at") else None,
        )

    def head_at(self, number: int, when: datetime) -> str | None:
        versions = self._client.pages(f"{self._project}/merge_requests/{number}/versions")
        earlier = [one for one in versions if datetime.fromisoformat(one["created_at"]) < when]
        return str(max(earlier, key=lambda one: one["id"])["head_commit_sha"]) if earlier else None

    def comments(self, number: int) -> Iterator[Comment]:
        notes = self._client.pages(f"{self._project}/merge_requests/{number}/notes", sort="asc")
        return (self._comment(number, note) for note in notes if not note["system"])

    def comments_since(self, when: datetime) -> Iterator[Comment]:
        pulls = self._client.pages(
            f"{self._project}/merge_requests", state="opened", updated_after=when.isoformat()
        )
        for number in [pull["iid"] for pull in pulls]:
            yield from self.comments(number)

    def write_comment(self, number: int, body: str, replacing: Comment | None = None) -> Comment:
        notes = f"{self._project}/merge_requests/{number}/notes"
        method, path = ("PUT", f"{notes}/{replacing.id}") if replacing else ("POST", notes)
        return self._comment(number, self._client.send(method, path, {"body": body}))

    def upload(self, title: str, files: Mapping[str, str], *, private: bool) -> Upload:
        snippet = {
            "title": shorten(title, 255),
            "visibility": "private" if private else "public",
            "files": [{"file_path": name, "content": text} for name, text in files.items()],
        }
        data = self._client.send("POST", f"{self._project}/snippets", snippet)
        return self._snippet(data)

    def find_upload(self, id: str) -> Upload | None:
        try:
            return self._snippet(self._client.get(f"{self._project}/snippets/{id}"))
        except Refused:
            return None

    def set_status(
        self, number: int, commit: str, context: str, state: State, description: str, url: str
    ) -> None:
        project, pipeline = self._pipeline(number, commit)
        status = {"state": _STATES[state], "name": context, "description": shorten(description, 255)}
        try:
            self._client.send(
                "POST", f"projects/{project}/statuses/{commit}", {**status, **pipeline, "target_url": url}
            )
        except Refused as refusal:
            if refusal.status in (403, 404) and project != self._settings["id"]:
                why = "GitLab keeps a fork's statuses in the fork, so it takes the Developer role in the fork"
                raise Refused(f"{refusal.message}. {why}", refusal.status) from None
            # Its answer to setting the state that the status already has.
            if "Cannot transition" not in refusal.message:
                raise

    def _pipeline(self, number: int, commit: str) -> tuple[int, dict[str, object]]:
        """The project whose pipeline the merge request shows for `commit`, and how to name that pipeline."""
        path = f"{self._project}/merge_requests/{number}"
        for pipeline in self._client.pages(f"{path}/pipelines"):  # newest first
            if pipeline["sha"] == commit:
                return pipeline["project_id"], {"pipeline_id": pipeline["id"]}
        data = self._client.get(path)
        # A fork that has been deleted has no id.
        return data["source_project_id"] or self._settings["id"], {"ref": data["source_branch"]}

    def cannot_comment(self, pull: Pull) -> str | None:
        self.user()
        try:
            scopes = self._client.get("personal_access_tokens/self")["scopes"]
        except Refused:
            # An OAuth token can't be asked.
            return None
        return None if "api" in scopes else "it needs the `api` scope"

    def cannot_upload(self) -> str | None:
        if self._settings.get("snippets_access_level") == "disabled":
            return "the project has turned snippets off"
        try:
            level = self._client.get(f"{self._project}/members/all/{self._account['id']}")["access_level"]
        except Refused:
            level = 0
        enough = level >= _REPORTER or self._account.get("is_admin")
        return None if enough else "its user needs the Reporter role in the project"

    def _comment(self, number: int, note: Any) -> Comment:
        created = datetime.fromisoformat(note["created_at"])
        return Comment(
            id=note["id"],
            pull=number,
            author=note["author"]["username"],
            body=note["body"],
            url=f"{self.repository.pull(number).url}#note_{note['id']}",
            created=created,
            # The two times of a new note can be some milliseconds apart.
            edited=datetime.fromisoformat(note["updated_at"]) - created > timedelta(seconds=1),
        )

    def _snippet(self, data: Any) -> Upload:
        raw = {file["path"]: file["raw_url"] for file in data.get("files") or ()}
        for_members = self.is_private() or self._settings.get("snippets_access_level") == "private"
        if data.get("visibility") == "public" and not for_members:
            return Upload(str(data["id"]), data["web_url"], raw)
        # Those addresses end in /raw/BRANCH/NAME, and take a browser's session. Only the API takes a token.
        files = f"{self.repository.root}/api/v4/{self._project}/snippets/{data['id']}/files"
        raw = {name: f"{files}/{url.split('/')[-2]}/{quote(name, safe='')}/raw" for name, url in raw.items()}
        return Upload(str(data["id"]), data["web_url"], raw, token_variable="GITLAB_TOKEN")
