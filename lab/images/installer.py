"""Run a script as an image's administrator, with this machine's settings for Debian and PyPI."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lab.cache.store import Cache
from lab.config import mirrors
from lab.images.definition import Definition
from lab.images.image import PATH, Image
from lab.logs.excerpt import excerpt_of
from lab.runtimes.job import Emulation, Job, Mount, Runtime
from lab.targets.architectures import ARCHITECTURES


def script(*names: str) -> str:
    return "".join((Path(__file__).with_name("scripts") / name).read_text() for name in names)


def quoted(log: str) -> str:
    """Return what follows the colon of an error: the failed tool's own message, and the end of its log."""
    message = excerpt_of(log).message
    return "\n".join([f" {message}" if message else "", *log.strip().splitlines()[-12:]])


def sources_line(definition: Definition, keyrings: Sequence[str] = ()) -> str:
    """Return apt's sources.list line. Without `keyrings`, apt trusts its own image's keys."""
    options = f"[signed-by={','.join(keyrings)}] " if keyrings else ""
    return f"deb {options}{definition.mirror_url} {definition.suite} main"


def environment(own: Mapping[str, str]) -> dict[str, str]:
    fixed = {"LC_ALL": "C.UTF-8", "APT_CONFIG": "/lab/site/apt.conf", "PIP_CERT": mirrors.CERTIFICATES}
    return {"PATH": PATH, "HOME": "/tmp"} | fixed | mirrors.download_environment() | dict(own)


@contextmanager
def site_folder(cache: Cache, definition: Definition | None, files: Mapping[str, str]) -> Iterator[Path]:
    """Yield a folder for /lab/site. It lasts for one install, so that no password stays in the image."""
    certificates = mirrors.certificates()
    made = {"certificates.crt": certificates.read_text(errors="replace") if certificates else "", **files}
    settings = {"Acquire::https::CaInfo": mirrors.CERTIFICATES} if certificates else {}
    if definition:
        settings |= {"Dir::State::Lists": "/tmp/lists", "Dir::Cache": "/tmp"}
    if definition and definition.suite:
        settings["Dir::Etc::SourceList"] = "/lab/site/sources.list"
        made["sources.list"] = sources_line(definition) + "\n"
    lines = (f'{name} "{value}";\n' for name, value in settings.items())
    made["apt.conf"] = mirrors.apt_settings() + "".join(lines)
    with cache.scratch() as folder:
        for name, text in made.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        yield folder


@dataclass(frozen=True)
class Installer:
    """Runs scripts that change an image. Each method returns None if it passed, and else what it printed."""

    cache: Cache
    runtime: Callable[[], Runtime]

    def install(
        self,
        text: str,
        image: Image,
        changes: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
        mounts: Sequence[Mount] = (),
        emulate: str | None = None,
    ) -> str | None:
        with site_folder(self.cache, image.definition, files) as folder, self.cache.scratch() as scratch:
            (scratch / "tmp").mkdir()
            job = Job(
                script=text,
                root=Mount("/", image.layers, changes),
                mounts=(Mount("/tmp", changes=scratch / "tmp"), Mount("/lab/site", (folder,)), *mounts),
                env=environment({**image.env, **env}),
            )
            return self._run(job, emulate or image.platform.root)

    def produce(
        self,
        text: str,
        image: Image,
        out: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
        emulate: str | None = None,
        inputs: Sequence[Mount] = (),
    ) -> str | None:
        """Run the script `text` in `image`, and keep only what it writes to /out."""
        with self.cache.scratch() as scratch:
            (scratch / "root").mkdir()
            mounts = [Mount("/out", changes=out), *inputs]
            return self.install(text, image, scratch / "root", env, files, mounts, emulate)

    def run_as_written(
        self, text: str, root: Path, arch: str, changes: Path, env: Mapping[str, str], cwd: str
    ) -> str | None:
        """Run a Dockerfile's step, which expects /tmp and apt's lists as earlier steps left them."""
        with site_folder(self.cache, None, {}) as folder:
            image, site = Mount("/", (root,), changes), Mount("/lab/site", (folder,))
            job = Job(script=text, root=image, mounts=(site,), env=environment(env), cwd=cwd)
            return self._run(job, arch)

    def _run(self, job: Job, arch: str) -> str | None:
        runtime, log = self.runtime(), bytearray()
        emulation = None if arch == runtime.arch else Emulation(arch, ARCHITECTURES[arch].build_cpu)
        exit = runtime.run(replace(job, emulation=emulation, network=True, timeout=4 * 3600), log.extend)
        return None if exit.ok else log.decode(errors="replace") or exit.reason
