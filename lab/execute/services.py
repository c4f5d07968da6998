"""The parts of a session that a kind of project may use to complete its scenario."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from lab.execute.faults import Faults
from lab.execute.session import Session
from lab.execute.tools import Tools
from lab.images.image import Image
from lab.images.store import Images
from lab.projects.kind import Asked
from lab.runtimes.job import Runtime
from lab.sources.fetch import Fetcher
from lab.spec.request import Request
from lab.system.memo import Memo


@dataclass(frozen=True)
class SessionServices:
    """A `Session` as `projects.kind.Services`."""

    session: Session
    dry: bool = False
    request: Request = field(default_factory=Request)

    @property
    def asked(self) -> Asked:
        given = {one.name: getattr(self.request, one.name) for one in fields(Asked) if one.name != "mounts"}
        return Asked(**given, mounts=self.session.options.mounts)

    @property
    def fetcher(self) -> Fetcher:
        return Fetcher(self.session.inputs, self.session.progress, dry=self.dry)

    @property
    def images(self) -> Images:
        return self.session.images

    @property
    def runtime(self) -> Runtime:
        return self.session.runtimes.main

    def made_once(self, name: str, script: str, inputs: Mapping[str, Path], image: Image) -> Path:
        cache = self.session.cache
        tools = Tools(cache, self.images, self.runtime, Faults(cache), Memo())
        return tools.made_once(name, script, inputs, image)
