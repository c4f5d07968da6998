"""Making Debian on a machine that is not Debian, and trusting nothing that Debian has not signed."""

import hashlib
import lzma
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from lab.cache.store import Cache
from lab.config import mirrors
from lab.errors import LabError
from lab.images.archive import Mirror
from tests.runtimes.bench import ROOT, Bench
from tests.runtimes.old_debian import unpacked

RELEASE, LIST = "dists/trixie/InRelease", "dists/trixie/main/binary-amd64/Packages.xz"
# As on Ubuntu, apt trusts none of Debian's keys.
HIDE_KEYS = "mount -t tmpfs none /etc/apt/trusted.gpg.d; mount -t tmpfs none /usr/share/keyrings"
WITHOUT_KEYS = ["unshare", "-rm", "sh", "-ec", f'{HIDE_KEYS}; exec "$@"', "sh"]


@pytest.fixture(scope="module")
def release():
    return httpx.get(f"{mirrors.debian_mirror()}/{RELEASE}", follow_redirects=True).raise_for_status().content


@pytest.fixture
def served(tmp_path):
    """Call it with a mirror's files. It gives the address."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def serve(files):
            for name, data in files.items():
                (path := tmp_path / "mirror" / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            return f"http://user:hunter2@127.0.0.1:{server.server_port}"

        yield serve
        server.shutdown()


def test_a_mirror_is_believed_only_as_far_as_debian_signed_for_it(release, served, tmp_path, monkeypatch):
    monkeypatch.setattr(mirrors, "_MACHINES_KEYS", tmp_path / "none")
    listing = lzma.compress(b"Package: apt\n\nPackage: mawk\n")
    entry = f"SHA256:\n {hashlib.sha256(listing).hexdigest()} {len(listing)} main/binary-amd64/Packages.xz\n"
    unsigned = f"Codename: trixie\n{entry}".encode()
    for suite, files, complaint in (
        ("trixie", {}, "answered 404"),
        ("trixie", {RELEASE: release, LIST: listing}, "Packages.xz is not the file that Debian signed for"),
        ("trixie", {RELEASE: release.replace(b"SHA256:\n", entry.encode())}, "not signed by Debian"),
        ("trixie", {RELEASE: unsigned}, "not signed by Debian"),
        ("trixie", {RELEASE: unsigned + b"\n" + release}, "not the file that Debian signed for"),
        ("bookworm", {"dists/bookworm/InRelease": release}, "is of trixie"),
    ):
        with Cache(tmp_path / "cache") as cache, httpx.Client() as client:
            with pytest.raises(LabError, match=complaint) as error:
                Mirror(served(files), suite, client, cache).essentials("amd64")
            assert "hunter2" not in error.value.message


@pytest.mark.parametrize("label", [b"Debian", b"Forged"])
def test_mmdebstrap_checks_the_signature_on_a_machine_without_debians_keys(lab, release, served, label):
    # This mirror has nothing else, so apt goes no further than asking for the package list.
    mirror = served({RELEASE: release.replace(b"Label: Debian", b"Label: " + label)})
    lab.write("mine.yaml", f"suite: trixie\nmirror: {mirror}")
    lab.prefix = WITHOUT_KEYS
    run = lab.run("image: mine.yaml\ntargets: x86_64\nchecks: {name: a, run: 'true'}")
    expected = "Packages  404" if label == b"Debian" else "is not signed"
    assert run.status == 3 and expected in run.stdout + run.stderr, run


def fingerprints(keyring, home):
    argv = ["gpg", "--homedir", home, "--with-colons", "--show-keys", keyring]
    return {line for line in subprocess.check_output(argv, text=True).splitlines() if line.startswith("fpr")}


@pytest.mark.slow
def test_the_labs_keys_are_all_debians(tmp_path):
    with Bench("sandbox") as bench:
        debians = bench.images.tools().layers[0] / "usr/share/keyrings/debian-archive-keyring.gpg"
    assert (
        set() < fingerprints(ROOT / "lab/config/debian-keys.gpg", tmp_path) <= fingerprints(debians, tmp_path)
    )


def test_an_old_mmdebstrap_is_passed_over(lab):
    old = unpacked("bullseye", "mmdebstrap") / "usr/bin"
    assert "gpgv checks" in lab("doctor", env={"PATH": f"{old}:{lab.env['PATH']}"}).stdout


@pytest.mark.heavy
@pytest.mark.parametrize("way", ["mmdebstrap", "mirror"])
def test_debian_is_made_on_a_machine_without_its_keys(lab, way):
    with Bench("sandbox") as bench:
        tools = bench.images.tools().entries[0]
    # Only the tools' image is shared, so that the small one is made each time.
    (lab.cache / "images").unlink()
    (lab.cache / "images").mkdir()
    (lab.cache / "images" / tools.name).symlink_to(tools)
    lab.write("mine.yaml", "suite: trixie\npackages: [hello]")
    if way == "mirror":
        lab.env["PATH"] = f"{unpacked('bullseye', 'mmdebstrap')}/usr/bin:{lab.env['PATH']}"
    lab.prefix = WITHOUT_KEYS
    run = lab.run("image: mine.yaml\ntargets: x86_64\nchecks: {name: a, run: hello}")
    assert run.status == 0 and "build the image mine" in run.stdout + run.stderr, run
