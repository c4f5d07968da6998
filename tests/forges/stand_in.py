"""GitHub Enterprise and GitLab on loopback, after their REST descriptions, over a real git repository."""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

PAGE = 3  # A server may give fewer than `per_page` asks for; this makes every list span pages.
TOKEN = "stand-in-secret-0123456789"


class Answer(Exception):
    def __init__(self, status, body, headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"message": body} if isinstance(body, str) else body


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: object
    token: str | None
    headers: dict = field(default_factory=dict)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


class StandIn:
    """What the forges share: the repository, its pull requests, and the server."""

    def __init__(self, folder):
        self.folder, self.checkout, self.bare = (
            folder,
            folder / "checkout",
            folder / f"served/{self.path}.git",
        )
        self.pulls, self.comments, self.uploads, self.statuses, self.requests = {}, [], {}, [], []
        self.old_path = None
        """What it was called before it was renamed."""
        self.private, self.user, self.scopes = False, "labbot", self.all_scopes
        self.mishaps = []
        """(method, part of the path, Answer): each is given once, in place of the real answer."""
        self._ids = itertools.count(100)
        self._clock = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.forge = self
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.root = f"http://127.0.0.1:{self.server.server_port}"
        self.url = f"{self.root}/{self.path}"
        self.checkout.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.git("init", "-q", "-b", "main", "--bare", self.bare)
        for setting in ("allowFilter", "allowAnySHA1InWant"):
            self.git("-C", self.bare, "config", f"uploadpack.{setting}", "true")

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def now(self):
        self._clock += timedelta(seconds=2)
        return f"{self._clock:%Y-%m-%dT%H:%M:%SZ}"

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *words]
        return subprocess.run(
            command, cwd=self.checkout, check=True, text=True, capture_output=True
        ).stdout.strip()

    def _commit(self, files):
        for name, content in files.items():
            path = self.checkout / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            elif content is not None:
                path.symlink_to(content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"Change {next(self._ids)}")
        return self.git("rev-parse", "HEAD")

    def push_main(self, files):
        commit = self._commit(files)
        self.git("push", "-q", self.bare, "main")
        return commit

    def push(self, number, files, *, force=False):
        """Open or update a pull request from a fork: only the forge's own ref leads to its commits."""
        pull = self.pulls.setdefault(
            number, {"pushes": [], "base": self.git("rev-parse", "main"), "open": True}
        )
        self.git("checkout", "-q", "--detach", pull["base"] if force else pull.get("head", "main"))
        before, pull["head"] = pull.get("head", "0" * 40), self._commit(files)
        pull["pushes"].insert(0, {"before": before, "after": pull["head"], "timestamp": self.now()})
        self.git("push", "-q", "-f", self.bare, f"HEAD:{self.ref.format(number)}")
        self.git("checkout", "-q", "main")
        return pull["head"]

    def merge(self, number):
        self.git("merge", "-q", "--no-ff", "-m", "Merge", self.pulls[number]["head"])
        self.git("push", "-q", self.bare, "main")
        self.pulls[number]["open"] = False

    def rename(self, path):
        """`url` stays the old address."""
        self.old_path, self.path = self.path, path
        self.bare = self.bare.rename(self.bare.with_name(f"{path.rpartition('/')[2]}.git"))

    def say(self, number, author, body):
        now = self.now()
        comment = {"id": next(self._ids), "pull": number, "author": author, "body": body}
        self.comments.append(comment | {"created_at": now, "updated_at": now})
        return self.comments[-1]

    def said(self, number=1):
        return [one["body"] for one in self.comments if (one["pull"], one["author"]) == (number, self.user)]

    def answer(self, request):
        self.requests.append(request)
        for mishap in self.mishaps:
            if mishap[0] == request.method and mishap[1] in request.path:
                self.mishaps.remove(mishap)
                raise mishap[2]
        if request.token not in (None, TOKEN) or (request.token is None and request.method != "GET"):
            raise Answer(401, "Bad credentials")
        if request.token or not self.private:
            for route, handler in self.routes().items():
                if found := re.fullmatch(route, f"{request.method} {request.path.removeprefix(self.api)}"):
                    return handler(request, *found.groups())
        raise Answer(404, "Not Found")

    def page(self, request, items):
        number = int(request.query.get("page", 1))
        if len(items) > number * PAGE:
            following = f"{self.root}{request.path}?{urlencode(request.query | {'page': number + 1})}"
            request.headers["Link"] = f'<{following}>; rel="next"'
        return items[(number - 1) * PAGE : number * PAGE]

    def found(self, table, key):
        if key not in table:
            raise Answer(404, "Not Found")
        return table[key]

    def edit(self, request, id):
        comment = self.found({one["id"]: one for one in self.comments}, int(id))
        comment.update(body=request.body["body"], updated_at=self.now())
        return comment


class GitHub(StandIn):
    path, api, ref, variable = "acme/widget", "/api/v3", "refs/pull/{}/head", "GH_ENTERPRISE_TOKEN"
    all_scopes = ("repo", "gist")
    git_user = "x-access-token"

    def pull_url(self, number=1):
        return f"{self.url}/pull/{number}"

    def routes(self):
        repo = f"/repos/{self.path}"
        return {
            "GET /user": self._user,
            f"GET {repo}": lambda request: {"private": self.private},
            rf"GET {repo}/pulls/(\d+)": self._pull,
            "GET /repos/fork/widget/activity": lambda request: self.page(
                request, self.pulls[int(request.query["ref"].removeprefix("refs/heads/topic-"))]["pushes"]
            ),
            rf"GET {repo}/issues/(\d+)/comments": lambda request, number: self.page(
                request, [self._comment(one) for one in self.comments if one["pull"] == int(number)]
            ),
            f"GET {repo}/issues/comments": lambda request: self.page(
                request,
                [self._comment(one) for one in self.comments if one["updated_at"] >= request.query["since"]],
            ),
            rf"POST {repo}/issues/(\d+)/comments": lambda request, number: self._comment(
                self.say(int(number), self.user, self._body(request))
            ),
            rf"PATCH {repo}/issues/comments/(\d+)": lambda request, id: (
                self._body(request) and self._comment(self.edit(request, id))
            ),
            "POST /gists": self._gist,
            r"GET /gists/(\w+)": lambda request, id: self._described(id),
            rf"POST {repo}/statuses/(\w+)": self._status,
        }

    def _user(self, request):
        if self.user.endswith("[bot]"):
            raise Answer(403, "Resource not accessible by integration")
        request.headers["X-OAuth-Scopes"] = ", ".join(self.scopes)
        return {"login": self.user}

    def _pull(self, request, number):
        pull = self.found(self.pulls, int(number))
        return {
            "title": f"Change {number}",
            "state": "open" if pull["open"] else "closed",
            "head": {"sha": pull["head"], "ref": f"topic-{number}", "repo": {"full_name": "fork/widget"}},
            "base": {"sha": pull["base"], "ref": "main", "repo": {"private": self.private}},
        }

    def _body(self, request):
        if "repo" not in self.scopes:
            raise Answer(403, "Resource not accessible by integration")
        if not 0 < len(request.body.get("body", "")) <= 65_536:
            raise Answer(422, "Validation Failed")
        return request.body["body"]

    def _comment(self, one):
        kind = "pull" if one["pull"] in self.pulls else "issues"
        return {key: one[key] for key in ("id", "body", "created_at", "updated_at")} | {
            "user": {"login": one["author"]},
            "html_url": f"{self.url}/{kind}/{one['pull']}#issuecomment-{one['id']}",
            "issue_url": f"{self.root}{self.api}/repos/{self.path}/issues/{one['pull']}",
        }

    def _gist(self, request):
        if "gist" not in self.scopes:
            raise Answer(404, "Not Found")
        files = {name: file["content"] for name, file in request.body.get("files", {}).items()}
        if not files or not all(files.values()):
            raise Answer(422, "Validation Failed")
        id = f"{next(self._ids):x}"
        self.uploads[id] = {"files": files, "public": request.body["public"]}
        return self._described(id)

    def _described(self, id):
        names = self.found(self.uploads, id)["files"]
        files = {name: {"filename": name, "raw_url": f"{self.root}/raw/{id}/{name}"} for name in names}
        return {"id": id, "html_url": f"{self.root}/gist/{id}", "files": files}

    def _status(self, request, commit):
        state = request.body["state"]
        if state not in ("error", "failure", "pending", "success") or len(request.body["description"]) > 140:
            raise Answer(422, "Validation Failed")
        self.statuses.append((commit, request.body["context"], state))
        return {}


class GitLab(StandIn):
    path, api, ref, variable = "acme/libs/widget", "/api/v4", "refs/merge-requests/{}/head", "GITLAB_TOKEN"
    all_scopes = ("api",)
    git_user = "oauth2"
    role = 30
    id, fork_id = 41, 42

    def __init__(self, folder):
        super().__init__(folder)
        self.may_push_to_fork, self.pipelines, self.status_places = True, [], []

    def expire(self, number):
        """Fourteen days after a merge request closes, only a hidden ref keeps its commits."""
        head = self.pulls[number]["head"]
        self.git("-C", self.bare, "config", "transfer.hideRefs", "refs/keep-around")
        self.git("-C", self.bare, "update-ref", f"refs/keep-around/{head}", head)
        self.git("-C", self.bare, "update-ref", "-d", self.ref.format(number))
        self.pulls[number]["open"] = False

    def pull_url(self, number=1):
        return f"{self.url}/-/merge_requests/{number}"

    def routes(self):
        project = f"/projects/(?:{self.id}|{self.path.replace('/', '%2F')})"
        pull = rf"{project}/merge_requests/(\d+)"
        return {
            "GET /user": lambda request: {"id": 7, "username": self.user},
            "GET /personal_access_tokens/self": lambda request: {"scopes": list(self.scopes)},
            f"GET {project}": lambda request: {
                "id": self.id,
                "visibility": "private" if self.private else "public",
            },
            rf"\w+ /projects/{(self.old_path or '-').replace('/', '%2F')}(.*)": self._moved,
            f"GET {project}/members/all/7": lambda request: {"access_level": self.role},
            f"GET {project}/merge_requests": lambda request: self.page(
                request, [{"iid": number} for number, one in self.pulls.items() if one["open"]]
            ),
            f"GET {pull}": self._pull,
            f"GET {pull}/pipelines": lambda request, number: self.page(request, self.pipelines),
            f"GET {pull}/versions": self._versions,
            f"GET {pull}/notes": lambda request, number: self.page(
                request, [self._note(one) for one in self.comments if one["pull"] == int(number)]
            ),
            f"POST {pull}/notes": lambda request, number: self._note(
                self.say(int(number), self.user, request.body["body"])
            ),
            rf"PUT {pull}/notes/(\d+)": lambda request, number, id: self._note(self.edit(request, id)),
            f"POST {project}/snippets": self._snippet,
            rf"GET {project}/snippets/(\d+)": lambda request, id: self._described(id),
            rf"GET {project}/snippets/(\d+)/files/main/([^/]+)/raw": lambda request, id, name: self.found(
                self.found(self.uploads, id)["files"], unquote(name)
            ).encode(),
            rf"POST {project}/statuses/(\w+)": lambda request, commit: self._status(request, commit, self.id),
            rf"POST /projects/{self.fork_id}/statuses/(\w+)": lambda request, commit: self._status(
                request, commit, self.fork_id
            ),
        }

    def _moved(self, request, rest):
        if request.method != "GET":
            raise Answer(405, "Non GET methods are not allowed for moved projects")
        location = f"{self.root}{self.api}/projects/{self.id}{rest}?{urlencode(request.query)}"
        raise Answer(301, "This resource has been moved permanently", {"Location": location})

    def _pull(self, request, number):
        pull = self.found(self.pulls, int(number))
        return {
            "title": f"Change {number}",
            "state": "opened" if pull["open"] else "merged",
            "sha": pull["head"],
            "target_branch": "main",
            "source_project_id": self.fork_id,
            "source_branch": f"topic-{number}",
            "diff_refs": {"base_sha": pull["base"], "head_sha": pull["head"], "start_sha": pull["base"]},
        }

    def _versions(self, request, number):
        pushes = self.pulls[int(number)]["pushes"]
        versions = [
            {"id": len(pushes) - index, "head_commit_sha": push["after"], "created_at": push["timestamp"]}
            for index, push in enumerate(pushes)
        ]
        return self.page(request, versions)

    def _note(self, one):
        return one | {"author": {"username": one["author"]}, "system": False}

    def _snippet(self, request):
        if self.role < 20:
            raise Answer(403, "403 Forbidden")
        id = next(self._ids)
        files = {file["file_path"]: file["content"] for file in request.body["files"]}
        self.uploads[str(id)] = {"files": files, "public": request.body["visibility"] == "public"}
        return self._described(str(id))

    def _described(self, id):
        names = self.found(self.uploads, id)["files"]
        files = [{"path": name, "raw_url": f"{self.url}/-/snippets/{id}/raw/main/{name}"} for name in names]
        visibility = "public" if self.uploads[id]["public"] else "private"
        return {
            "id": int(id),
            "web_url": f"{self.url}/-/snippets/{id}",
            "files": files,
            "visibility": visibility,
        }

    def _status(self, request, commit, project):
        if project == self.fork_id and not self.may_push_to_fork:
            raise Answer(403, "403 Forbidden")
        pipelines = [one for one in self.pipelines if (one["project_id"], one["sha"]) == (project, commit)]
        # A fork's commit is on no branch of the project that it is to go into.
        if project == self.id and not pipelines and "ref" not in request.body:
            raise Answer(404, "404 References for commit Not Found")
        self.status_places.append((project, request.body.get("pipeline_id") or request.body.get("ref")))
        if request.body["state"] not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Answer(400, {"error": "state does not have a valid value"})
        self.statuses.append((commit, request.body["name"], request.body["state"]))
        return {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        forge, address = self.server.forge, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if raw := re.fullmatch(r"(?:/raw|.*/-/snippets)/(\w+)(?:/raw/main)?/([^/]+)", address.path):
            id, name = raw.groups()
            # GitLab's web pages take no token, and send whoever has no session to sign in.
            if "snippets" in address.path and not forge.uploads[id]["public"]:
                return self._send(302, {"Location": "/users/sign_in"}, b"")
            return self._send(200, {}, forge.uploads[id]["files"][name].encode())
        if address.path == "/users/sign_in":
            return self._send(200, {}, b"<!DOCTYPE html>Sign in")
        if forge.old_path and address.path.startswith(f"/{forge.old_path}.git/"):
            return self._send(301, {"Location": self.path.replace(forge.old_path, forge.path, 1)}, b"")
        if not address.path.startswith(forge.api):
            known = scheme == "Basic" and base64.b64decode(token).decode().endswith(f":{TOKEN}")
            if forge.private and not known:
                return self._send(401, {"WWW-Authenticate": 'Basic realm="forge"'}, b"")
            return self._git(forge, address, body)
        request = Request(
            self.command,
            address.path,
            dict(parse_qsl(address.query)),
            json.loads(body or "{}"),
            token or None,
        )
        try:
            answer = Answer(201 if self.command == "POST" else 200, forge.answer(request), request.headers)
        except Answer as other:
            answer = other
        content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        return self._send(answer.status, answer.headers, content)

    do_GET = do_POST = do_PATCH = do_PUT = _serve

    def _git(self, forge, address, body):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(forge.folder / "served"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), headers, content)

    def _send(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
