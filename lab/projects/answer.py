"""What a build system said of a project. The scripts in `scripts/` write it, in the sandbox."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from lab.config.fields import Sha256
from lab.logs.missing import Need


class Download(BaseModel, frozen=True, defer_build=True):
    """What the build would download: by FetchContent or `file(DOWNLOAD)`, as a wrap or as a submodule."""

    name: str
    git: str | None = None
    ref: str | None = None
    url: str | None = None
    sha256: Sha256 | None = None
    variable: Annotated[str, Field(pattern=r"^[\w.+-]+$")] | None = None
    """The CMake variable that says where it is."""
    into: str | None = None
    """Or the folder of the project that it goes in."""
    file: str | None = None
    """Or the file in the build's folder that it is saved as."""
    is_patched: bool = False
    """The build would patch it, which it does not do to a copy that it is given."""
    may_stand_in: bool = True

    @property
    def address(self) -> str:
        return self.git or self.url or ""


class Answer(BaseModel, frozen=True, defer_build=True):
    """The outcome of configuring a project with its tests turned on."""

    ok: bool = False
    output: str = ""
    options: tuple[str, ...] = ()
    """Those that turn the tests on."""
    guess: str | None = None
    """An option that the lab chose on weak grounds, and that it gives up if the project can't have it."""
    tests: tuple[str, ...] = ()
    lacks: tuple[Need, ...] = ()
    """What it looked for and did not find, whether or not it can do without."""
    needs: tuple[Need, ...] = ()
    """Those of `lacks` that it was configured without, and that its build uses all the same."""
    downloads: tuple[Download, ...] = ()
    details: dict[str, Any] = Field(default_factory=dict)
    """What only its own build system's module reads."""
