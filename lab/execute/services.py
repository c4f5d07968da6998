"""The parts of a session that a kind of project may use to complete its scenario."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from lab.errors import LabError
from lab.execute.build import Builder
from lab.execute.faults import Faults
from lab.execute.session import Session
from lab.execute.tools import Tools
from lab.images.image import Image
from lab.images.store import Images
from lab.projects.kind import Asked
from lab.results.model import Installed
from lab.results.progress import Progress
from lab.runtimes.job import Runtime
from lab.scenario.load import Loaded
from lab.sources.checkout import Checkout
from lab.sources.fetch import Fetcher
from lab.spec.dependencies import with_dependencies
from lab.spec.request import Request
from lab.spec.resolve import resolve
from lab.system.cores import usable_cores
from lab.system.memo import Memo
from lab.targets.model import Target
from lab.targets.table import known_targets, matching


@dataclass(frozen=True)
class SessionServices:
    """A `Session` as `projects.kind.Services`."""

    session: Session
    dry: bool = False
    request: Request = field(default_factory=Request)
    installed: list[Installed] = field(default_factory=list)
    outline: list[str] = field(default_factory=list)
    """In a dry run, what the kind of project says of the last side that it made."""

    @property
    def asked(self) -> Asked:
        given = {one.name: getattr(self.request, one.name) for one in fields(Asked) if one.name != "mounts"}
        return Asked(**given, mounts=self.session.options.mounts)

    @property
    def fetcher(self) -> Fetcher:
        return Fetcher(self.session.inputs, self.session.progress, dry=self.dry)

    @property
    def online(self) -> Fetcher:
        return replace(self.fetcher, dry=False)

    @property
    def foreign_arches(self) -> list[str]:
        return sorted({row.arch for row in self._targets} - {self.runtime.arch})

    @property
    def tests_sve(self) -> bool:
        return any("sve" in row.features for row in self._targets)

    @property
    def _targets(self) -> list[Target]:
        patterns = self.request.targets or ("x86_64", "aarch64/sve*")
        return [row for pattern in patterns for row in matching(pattern, known_targets())]

    @property
    def images(self) -> Images:
        return self.session.images

    @property
    def runtime(self) -> Runtime:
        return self.session.runtimes.main

    def outline_with(self, lines: Callable[[], Iterable[str]]) -> None:
        if self.dry:
            self.outline[:] = lines()

    def made_once(self, name: str, script: str, inputs: Mapping[str, Path], image: Image) -> Path:
        cache = self.session.cache
        tools = Tools(cache, self.images, self.runtime, Faults(cache), Memo())
        return tools.made_once(name, script, inputs, image)

    def answer_of(self, loaded: Loaded, checkouts: tuple[Checkout, ...]) -> bytes:
        session, spec = self.session, resolve(loaded, Request(), replace(self.online, checkouts=checkouts))
        spec = with_dependencies(spec, self.images, self.online)
        (build,) = session.plan(spec).builds.values()
        with session.cache.scratch() as folder, session.context(spec, folder) as context:
            context.image(build.image)
            built = Builder(replace(context, progress=Progress())).obtain(build, usable_cores())
        if not built.ok:
            raise LabError(f"can't ask the build system: {built.record.reason}", hint=built.record.excerpt)
        return (built.folder / "out/answer.json").read_bytes()
