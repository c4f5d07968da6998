"""A Bazel registry on loopback. It has Debian's builds of the rules for C++, and other modules are empty."""

import base64
import hashlib
import io
import json
import lzma
import re
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from lab.config.mirrors import debian_mirror

PACKAGES = {
    "platforms": "bazel-platforms",
    "rules_cc": "bazel-rules-cc",
    "bazel_skylib": "bazel-skylib",
}
# What the real modules load from the empty ones.
_RULE = "def %s(name, **_):\n    native.filegroup(name = name, applicable_licenses = [])\n"
FILES = {
    "rules_shell": {"shell/BUILD": "", "shell/sh_binary.bzl": _RULE % "sh_binary"},
    "rules_license": {"rules/BUILD": "", "rules/license.bzl": _RULE % "license"},
}


def _unpack(folder):
    with urlopen(f"{debian_mirror()}/dists/sid/main/binary-all/Packages.xz") as index:
        listed = lzma.decompress(index.read()).decode()
    for name, package in PACKAGES.items():
        with urlopen(f"{debian_mirror()}/" + re.search(rf"Filename: (\S+/{package}_\S+)", listed)[1]) as deb:
            (folder / f"{name}.deb").write_bytes(deb.read())
        subprocess.run(["dpkg-deb", "-x", folder / f"{name}.deb", folder / name], check=True)


@contextmanager
def registry(folder):
    """Yield its address, and the list of the paths that were asked for."""
    _unpack(folder)
    asked = []

    @cache
    def module(name, version):
        tree = next(folder.glob(f"{name}/usr/share/bazel/*/*"), None)
        paths = [path for path in tree.rglob("*") if path.is_file()] if tree else []
        files = {str(path.relative_to(tree)): path.read_bytes() for path in paths} or {"BUILD": ""}
        if "cc/defs.bzl" in files:  # It is older than Bazel 8, which has no such rule.
            files["cc/defs.bzl"] = files["cc/defs.bzl"].replace(b"native.cc_proto_library", b"None")
        own = files.get("MODULE.bazel", b"").decode()
        text = re.sub(r"(?s)^.*?module\(.*?\n\)", "", own, count=1)
        text = f'module(name = "{name}", version = "{version}")\n{text}'
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
            for path, data in (files | FILES.get(name, {}) | {"MODULE.bazel": text}).items():
                packed.writestr(zipfile.ZipInfo(path), data)
        integrity = "sha256-" + base64.b64encode(hashlib.sha256(archive.getvalue()).digest()).decode()
        source = {"url": f"{address}/modules/{name}/{version}/module.zip", "integrity": integrity}
        return {
            "MODULE.bazel": text.encode(),
            "source.json": json.dumps(source).encode(),
            "module.zip": archive.getvalue(),
        }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            parts = self.path.split("/")
            if len(parts) != 5:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(module(*parts[2:4])[parts[4]])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address, asked
        finally:
            server.shutdown()
