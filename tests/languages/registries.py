"""A crate registry and a Go module proxy, as files that a server on loopback gives out."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from base64 import b64encode
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Registry:
    def __init__(self, folder, url, asked):
        self.folder, self.url, self.asked = folder, url, asked
        self._put("config.json", json.dumps({"dl": f"{url}/crates/{{crate}}-{{version}}.crate"}).encode())

    def _put(self, name, data, mode="wb"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open(mode) as file:
            file.write(data)

    def add_crate(self, name, version, files, needs=(), more=""):
        """Publish a crate whose name has at least four letters, and return its checksum."""
        listed = "".join(f'{one} = "1"\n' for one in needs)
        manifest = f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n{more}\n'
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for path, text in {"Cargo.toml": f"{manifest}[dependencies]\n{listed}", **files}.items():
                info = tarfile.TarInfo(f"{name}-{version}/{path}")
                info.size = len(text.encode())
                tar.addfile(info, io.BytesIO(text.encode()))
        self._put(f"crates/{name}-{version}.crate", packed.getvalue())
        checksum = hashlib.sha256(packed.getvalue()).hexdigest()
        usual = {"req": "^1", "features": [], "optional": False, "default_features": True, "kind": "normal"}
        entry = {"name": name, "vers": version, "cksum": checksum, "features": {}}
        entry["deps"] = [{"name": one, **usual} for one in needs]
        self._put(f"{name[:2]}/{name[2:4]}/{name}", f"{json.dumps(entry)}\n".encode(), "ab")
        return checksum

    def add_module(self, path, version, files):
        """Publish a module, and return its lines for go.sum."""
        files = {"go.mod": f"module {path}\n\ngo 1.21\n", **files}
        members = {f"{path}@{version}/{name}": text for name, text in files.items()}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as zipped:
            for name, text in members.items():
                zipped.writestr(name, text)
        self._put(f"{path}/@v/{version}.zip", packed.getvalue())
        self._put(f"{path}/@v/{version}.mod", files["go.mod"].encode())
        self._put(f"{path}/@v/{version}.info", json.dumps({"Version": version}).encode())
        return (
            f"{path} {version} {_h1(members)}\n{path} {version}/go.mod {_h1({'go.mod': files['go.mod']})}\n"
        )


def _h1(files):
    lines = "".join(f"{hashlib.sha256(files[name].encode()).hexdigest()}  {name}\n" for name in sorted(files))
    return "h1:" + b64encode(hashlib.sha256(lines.encode()).digest()).decode()


@contextmanager
def serving(folder):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Registry(folder, f"http://127.0.0.1:{server.server_port}", asked)
        server.shutdown()
