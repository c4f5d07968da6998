"""Sources from servers that misbehave, and patches and archives as they really come."""

import codecs
import gzip
import hashlib
import io
import random
import re
import shutil
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zstandard

from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.results.progress import Progress
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.sources.model import Source
from tests.support import commit_all, diff, git, need


def tarball(*members):
    """Each member is a name with its bytes, or with the type and target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, *content in members:
            info = tarfile.TarInfo(name)
            if len(content) == 2:
                info.type, info.linkname = content
            else:
                info.size = len(content[0])
            tar.addfile(info, io.BytesIO(content[0]) if info.size else None)
    return buffer.getvalue()


RELEASE = tarball(("demo-1.0/word", b"hello\n"), ("demo-1.0/noise", random.Random(1).randbytes(300_000)))
SUM = hashlib.sha256(RELEASE).hexdigest()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Range"]))
        how = self.server.script.pop(0) if self.server.script else self.path.split("/")[1]
        if how == "stall":
            self.server.over.wait(60)
        elif how == "429" or (how == "picky" and "archlab" not in self.headers["User-Agent"]):
            self.send_response(429 if how == "429" else 403)
            self.send_header("Retry-After", "0")
            self.end_headers()
        elif how in ("404", "503") or (
            how == "pool" and self.path != "/pool/main/d/demo/demo_1.0.orig.tar.gz"
        ):
            self.send_error(503 if how == "503" else 404)
        else:
            start = int((self.headers["Range"] or "bytes=0-")[6:-1])
            body = bytes(len(RELEASE) - start) if "wrong" in how else RELEASE[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100_000] if "cut" in how else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.script, server.over = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def tree(tmp_path):
    """Gives the folder that a source, as a scenario writes it, becomes."""
    with Cache(tmp_path / "cache") as cache:
        fetcher = Fetcher(Inputs(cache), Progress())
        yield (
            lambda **keys: trees.layer("s", fetcher.pin("s", Source(**keys), tmp_path), fetcher.inputs) / "s"
        )


def contents(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes()
        for p in folder.rglob("*")
        if p.is_file() and ".git" not in p.parts
    }


def scenario(*places):
    checks = "checks: {name: a, run: grep hello $SRC/s/word}"
    return f"targets: x86_64\nsources: {{s: {{from: [{', '.join(places)}]}}}}\n{checks}"


def test_a_download_is_retried_resumed_and_then_cached(lab, mirror):
    mirror.script = ["503", "cut", "cut"]
    text = scenario(f"{{url: '{mirror.url}/good/demo.tar.gz', sha256: {SUM}}}")
    assert lab.run(text, "--dry-run").status == 0 and not mirror.asked
    assert lab.run(text).status == lab.run(text).status == 0
    assert [start for _, start in mirror.asked] == [None, None, "bytes=100000-", "bytes=200000-"]


def test_a_download_that_began_with_wrong_bytes_starts_over(tree, mirror):
    mirror.script = ["wrong-cut"]
    assert (tree(url=f"{mirror.url}/good/demo.tar.gz", sha256=SUM) / "word").read_text() == "hello\n"


def test_a_server_that_is_busy_or_refuses_libraries_is_asked_politely(tree, mirror):
    mirror.script = ["429"] * 5
    assert (tree(url=f"{mirror.url}/picky/demo.tar.gz", sha256=SUM) / "word").read_text() == "hello\n"


def test_a_source_comes_by_ftp(tree, tmp_path):
    (served := tmp_path / "served").mkdir()
    (served / "demo.tar.gz").write_bytes(RELEASE)
    command = ["/usr/bin/python3", "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", "0", "-d", served]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            started = next((line for line in server.stderr if "starting FTP server" in line), "")
            need(started, "Debian's python3-pyftpdlib")
            address = re.search(r"127\.0\.0\.1:\d+", started)[0]
            assert (tree(url=f"ftp://{address}/demo.tar.gz", sha256=SUM) / "word").read_text() == "hello\n"
            with pytest.raises(LabError, match="550"):
                tree(url=f"ftp://{address}/gone.tar.gz", sha256="1" * 64)
        finally:
            server.kill()


def test_mirrors_that_stall_or_lie_are_the_labs_trouble_until_one_serves(lab, mirror):
    bad = [f"{{url: '{mirror.url}/{how}/demo.tar.gz', sha256: {SUM}}}" for how in ("stall", "wrong", "404")]
    run = lab.run(scenario(*bad), env={"LAB_DOWNLOAD_TIMEOUT": "0.2"})
    assert (run.status, run.results["result"], run.checks()) == (3, "error", [])
    assert all(cause in run.stdout for cause in ("stalled", f"not {SUM}", "answered 404"))
    assert lab.run(scenario(*bad[1:], bad[0].replace("stall", "good"))).status == 0


@pytest.mark.parametrize(("then", "status"), [("good", 0), ("404", 3)])
def test_a_runs_duration_includes_the_wait_for_its_sources(lab, mirror, then, status):
    place = f"{{url: '{mirror.url}/{then}/demo.tar.gz', sha256: {SUM}}}"
    mirror.script = ["stall"]
    run = lab.run(scenario(place), env={"LAB_DOWNLOAD_TIMEOUT": "2"})
    assert run.status == status and run.results["seconds"] >= 2


def test_a_debian_source_comes_from_the_pool(lab, mirror):
    assert (
        lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0
    )  # The image is from the real mirror.
    places = (f"{{url: '{mirror.url}/404/x', sha256: {SUM}}}", f"{{debian: 'demo=1:1.0-3', sha256: {SUM}}}")
    run = lab.run(scenario(*places), env={"LAB_DEBIAN_MIRROR": mirror.url})
    assert (run.status, run.results["sources"][0]["origin"]) == (0, "Debian demo=1:1.0-3")


def test_git_follows_a_branch_and_keeps_to_a_tag(tree, tmp_path):
    (repository := tmp_path / "dépôt").mkdir()
    (repository / ".gitattributes").write_text("word export-ignore\n")
    (repository / "word").write_text("one")
    first = commit_all(repository)
    git(repository, "tag", "-am", "Release", "3.10")
    assert (tree(git="dépôt", ref="main") / "word").read_text() == "one"
    (repository / "word").write_text("two")
    commit_all(repository)
    words = [
        (tree(git="dépôt", ref=ref) / "word").read_text() for ref in ("main", None, "3.10", first, first[:8])
    ]
    assert words == ["two", "two", "one", "one", "one"]
    with pytest.raises(LabError, match="no branch, tag or commit `mian`"):
        tree(git="dépôt", ref="mian")


OLD = {
    "src/a b.c": "".join(f"line {n}\n" for n in range(40)),
    "gone.txt": "-- old\n",
    "moved.txt": "text\n" * 9,
}
NEW = {
    "src/a b.c": OLD["src/a b.c"].replace("line 3\n", "três\n").replace("line 30\n", "thirty\n"),
    "tests/new.c": "new\n",
    "docs/moved.txt": OLD["moved.txt"],
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.fixture
def patches(tmp_path):
    fill(tmp_path / "old", OLD)
    fill(tmp_path / "new", NEW)
    shutil.copytree(tmp_path / "old", repository := tmp_path / "repository")
    commit_all(repository)
    git(repository, "rm", "-qr", ".")
    fill(repository, NEW)
    commit_all(repository, "Mend it\n\n--- a note\n+++ that looks like a header")

    def plain(*folders):
        return subprocess.run(["diff", "-ruN", *folders], cwd=tmp_path, capture_output=True).stdout

    mailed = git(repository, "format-patch", "-1", "-M", "--stdout").encode()
    return {
        "format-patch": mailed,
        "no-prefix": git(repository, "diff", "--no-prefix", "HEAD~").encode(),
        "diff -ruN": b"Some words first.\nAuthor: someone\n\n" + plain("old", "new"),
        "deeper": plain("./repository/../old", "./repository/../new").replace(b"/../", b"/x/"),
        "absolute": plain(tmp_path / "old", tmp_path / "new"),
        "CRLF": mailed.replace(b"\n", b"\r\n"),
        "BOM": codecs.BOM_UTF8 + plain("old", "new"),
        "UTF-16": plain("old", "new").decode().replace("\n", "\r\n").encode("utf-16"),
    }


def test_every_form_of_a_patch_gives_the_same_tree(tree, tmp_path, patches):
    for form, data in patches.items():
        (tmp_path / "p.patch").write_bytes(data)
        assert contents(tree(path="old", patches="p.patch")) == contents(tmp_path / "new"), form
    assert contents(tree(path="old")) == contents(tmp_path / "old")


def test_diff_u_of_a_backup_and_a_patch_to_a_crlf_tree(tree, tmp_path):
    fill(tmp_path / "s", {"src/a.c": "one\r\ntwo\r\n"})
    (tmp_path / "p").write_text(
        "--- src/a.c.orig\t2024-01-01\n+++ src/a.c\t2024-01-02\n@@ -1,2 +1,2 @@\n one\n-two\n+2"
    )
    assert contents(tree(path="s", patches="p")) == {"src/a.c": b"one\r\n2\r\n"}


def test_a_patch_that_does_not_apply_names_its_hunk(lab):
    text = OLD["src/a b.c"]
    lab.write("s/a.c", text.replace("line 30", "moved on"))
    lab.write("fix.patch", diff("a.c", text, NEW["src/a b.c"]))
    done = lab.run("sources: {s: {path: s}}\nbuild: 'true'", "--patch", "fix.patch")
    assert done.status == 2
    assert "fix.patch:12: hunk 2 of a.c (@@ -28,7 +28,7 @@) does not apply to `s`" in done.stderr


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("<html>Not found</html>\n", "holds no patch"),
        (diff("a", "old\n", "text\n"), "already has this patch"),
        (diff("b", "old\n", "new\n"), "No such file"),
        (diff("../../../../../escaped", "", "x\n"), "does not apply"),
        (diff("link/escaped", "", "x\n"), "beyond a symbolic link"),
    ],
)
def test_a_wrong_patch_is_refused_and_stays_in_its_folder(tree, tmp_path, patch, message):
    fill(tmp_path, {"s/a": "text\n", "p": patch})
    (tmp_path / "s/link").symlink_to(tmp_path)
    with pytest.raises(UsageError, match=message):
        tree(path="s", patches="p")
    assert not list(tmp_path.rglob("escaped"))


def test_an_archive_stays_in_its_folder(tree, tmp_path):
    (victim := tmp_path / "victim").write_text("mine")
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as file:
        file.writestr("../../../../../victim", "x")
    for data in (
        tarball(("../../../../../victim", b"x")),
        tarball((str(victim), b"x")),
        tarball(("link", tarfile.SYMTYPE, str(tmp_path)), ("link/victim", b"x")),
        tarball(("hard", tarfile.LNKTYPE, str(victim)), ("hard", b"x")),
        zipped.getvalue(),
        RELEASE[:5000],
    ):
        (tmp_path / "a.tar.gz").write_bytes(data)
        with pytest.raises(LabError, match="can't unpack"):
            tree(path="a.tar.gz")
    (tmp_path / "a.tar.gz").write_bytes(tarball(("link", tarfile.SYMTYPE, str(victim)), ("link", b"x")))
    assert contents(tree(path="a.tar.gz")) == {"link": b"x"}
    assert victim.read_text() == "mine"


def test_a_conda_package_is_unpacked(tree, tmp_path):
    with zipfile.ZipFile(tmp_path / "demo-1.0-0.conda", "w") as file:
        file.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for part, name in (("pkg", "lib/libdemo.so"), ("info", "info/index.json")):
            file.writestr(
                f"{part}-demo-1.0-0.tar.zst", zstandard.compress(gzip.decompress(tarball((name, b"x"))))
            )
    assert contents(tree(path="demo-1.0-0.conda")) == {"lib/libdemo.so": b"x", "info/index.json": b"x"}


def test_a_debian_source_without_a_version_is_the_images(lab):
    scenario = "sources: {s: {debian: hello}}\ntargets: x86_64\nchecks: {name: a, run: ls $SRC/s/src/hello.c}"
    run = lab.run(scenario)
    assert run.status == 0 and run.results["sources"][0]["origin"].startswith("Debian hello=2.10-"), run
    refused = lab.run(scenario.replace("hello}", "Hello 2}"))
    assert "is not a package's name; write it like `sleef` or `sleef=3.9.0-1`" in refused.stderr
