"""The `lab` fixture: the real command, in a folder and with a cache of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test

from lab.config.places import cache_root
from lab.system.files import remove_tree
from tests.runtimes import servers
from tests.support import need

ROOT = Path(__file__).parents[1]
SHARED_CACHE = cache_root()
# One test's run must not prune the images that the others are using.
os.environ["LAB_CACHE_SIZE"] = "1T"
# What takes minutes to make, and no test's own doing changes.
SHARED = ("images", "tools", "made", "portable", "indexes", "labels", "locks")


def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = item.get_closest_marker("heavy") or item.get_closest_marker("slow")
        is_slow = is_slow or is_hypothesis_test(item.function)
        if not is_slow and not {"make_lab", "engines", "bench", "browser", "release"} & set(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.quick)


@dataclass
class Done:
    status: int
    stdout: str
    stderr: str
    folder: Path | None = None

    def __repr__(self):
        return f"exit {self.status}\n{self.stdout[-6000:]}\n{self.stderr[-3000:]}"

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    def checks(self, name=None, **fields):
        return _matching(self.results["checks"], name, fields)

    def builds(self, name=None, **fields):
        return _matching(self.results["builds"], name, fields)

    def check(self, name=None, **fields):
        (only,) = self.checks(name, **fields)
        return only

    def build(self, name=None, **fields):
        (only,) = self.builds(name, **fields)
        return only

    def log(self, record):
        return (self.folder / record["log"]).read_text(errors="replace")


def _matching(records, name, fields):
    return [r for r in records if name in (None, r["name"]) and all(r[k] == v for k, v in fields.items())]


class Lab:
    def __init__(self, folder, cache):
        self.folder, self.cache = folder, cache
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("GH_", "GIT"))}
        self.env |= {"LAB_CACHE": str(cache), "XDG_CONFIG_HOME": str(folder / ".config")}
        self.env |= {"PYTHONPATH": str(ROOT), "LAB_TRACEBACK": "1"}
        self.command = [sys.executable, "-m", "lab"]
        self.prefix = []
        """A command to start it through."""
        self._runs = 0

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    def copy(self, data, name=None):
        """Copy a folder of tests/data here."""
        return shutil.copytree(ROOT / "tests/data" / data, self.folder / (name or data), dirs_exist_ok=True)

    def start(self, *arguments, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.prefix, *self.command, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | (env or {}),
            errors="replace",
            **streams | options,
        )

    def __call__(self, *arguments, env=None, input=None, timeout=1500):
        with self.start(*arguments, env=env, **({"stdin": subprocess.PIPE} if input else {})) as child:
            try:
                stdout, stderr = child.communicate(input, timeout)
            finally:
                child.kill()
        assert "Traceback (most recent call last)" not in stderr or "internal error" not in stderr, stderr
        out = self.folder / arguments[arguments.index("--out") + 1] if "--out" in arguments else None
        return Done(child.returncode, stdout, stderr, out)

    def run(self, scenario, *arguments, **options):
        """`lab run` into a new folder. A scenario of several lines is written to scenario.yaml first."""
        if "\n" in str(scenario):
            scenario = self.write("scenario.yaml", scenario).name
        self._runs += 1
        return self("run", scenario, *arguments, "--out", f"run{self._runs}", **options)


@pytest.fixture(scope="session")
def make_lab(tmp_path_factory):
    """For fixtures that outlive one test."""
    caches = []

    def make():
        # Beside the shared cache, since entries are moved into place.
        (SHARED_CACHE / "tests").mkdir(parents=True, exist_ok=True)
        caches.append(cache := Path(tempfile.mkdtemp(dir=SHARED_CACHE / "tests")))
        for kind in SHARED:
            (SHARED_CACHE / kind).mkdir(exist_ok=True)
            (cache / kind).symlink_to(SHARED_CACHE / kind)
        return Lab(tmp_path_factory.mktemp("lab"), cache)

    yield make
    for cache in caches:
        remove_tree(cache)


@pytest.fixture
def lab(make_lab):
    return make_lab()


@pytest.fixture(scope="session")
def run_data(make_lab):
    """Run a scenario of tests/data. One run holds many checks, so each test file makes it once."""

    def run(scenario, *arguments):
        lab = make_lab()
        lab.copy(scenario.partition("/")[0])
        done = lab.run(scenario, *arguments)
        assert done.status in (0, 1), done
        done.lab = lab
        return done

    return run


@pytest.fixture(scope="session")
def engines():
    """Call it with docker or podman. Each is started once."""
    with ExitStack() as stack:
        yield once(lambda kind: stack.enter_context(servers.engine(kind)))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
