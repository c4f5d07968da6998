"""An image as a scenario names it: one of `images/*.yaml`, a registry's, a Dockerfile or an OCI archive."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.config.document import Document
from lab.config.fields import Many, Name, Sha256, Strict
from lab.config.mirrors import debian_mirror
from lab.config.places import bundled
from lab.errors import UsageError, unknown

TOOLS_IMAGE = "debian-13"
REGISTRY = "docker://"

_Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][^\s,]*$")]
_REFERENCE = re.compile(
    r"docker://([A-Za-z0-9][\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?"
)
_DOCKERFILE = re.compile(r"(.*\.)?(docker|container)file(\..*)?", re.IGNORECASE)


class ImageFile(Strict):
    """The keys of an image's YAML file."""

    name: Name
    description: str = ""
    suite: Name | None = None
    base: str | None = None
    """Instead of a Debian `suite`: a docker:// reference, a Dockerfile or an OCI archive."""
    mirror: str | None = None
    """None takes the machine's own Debian mirror."""
    packages: Many[_Package] = ()
    tools: Many[_Package] = ()
    cross: Many[_Package] = ("g++-$TRIPLET", "libstdc++6:target", "libgomp1:target")

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if (self.suite is None) == (self.base is None):
            raise ValueError("give either `suite`, such as trixie, or `base`, such as docker://rockylinux:8")
        return self


class Definition(ImageFile):
    """An image's definition. Once pinned, `base` holds a digest, and it means the same on any machine."""

    archive: Sha256 | None = None
    """The input file that is the OCI archive, or what a Dockerfile copies."""
    dockerfile: str | None = None
    parents: tuple[tuple[str, str], ...] = ()
    """Each image that the Dockerfile names, and its pinned reference."""

    @property
    def files(self) -> tuple[str, ...]:
        return (self.archive,) if self.archive else ()

    @property
    def first_tools(self) -> tuple[str, ...]:
        """The `tools` without Clang, which is a fifth of an image, and is added where a scenario names it."""
        return tuple(name for name in self.tools if name != "clang")

    @property
    def title(self) -> str:
        return self.base or self.name

    @property
    def mirror_url(self) -> str:
        return self.mirror or debian_mirror()


def is_dockerfile(path: Path) -> bool:
    return bool(_DOCKERFILE.fullmatch(path.name))


def checked_reference(text: str) -> str:
    if not _REFERENCE.fullmatch(text):
        raise UsageError(f"`{text}` is not an image's reference", hint="Write it like docker://rockylinux:8.")
    return text


def _base(text: str, folder: Path) -> str:
    if "://" in text:
        return checked_reference(text)
    path = folder / Path(text.removeprefix("oci-archive:").removeprefix("docker-archive:")).expanduser()
    path = path / "Dockerfile" if path.is_dir() else path
    if not path.is_file():
        raise UsageError(f"there is no image file `{path}`")
    return str(path.absolute())


def load_definition(name: str, folder: Path = Path()) -> Definition:
    """Return the image that `name` stands for, with files relative to `folder`. Nothing is fetched."""
    known = {path.stem: path for path in bundled("images").glob("*.yaml")}
    path = known.get(name, folder / name)
    if ":" not in name and not path.exists():
        raise UsageError(unknown("image", name, known))
    if not path.is_file() or path.suffix not in (".yaml", ".yml"):
        return Definition(name="image", base=_base(name, folder), cross=())
    document = Document(path)
    if isinstance(document.data, dict):
        document.data.setdefault("name", path.stem)
    written = document.validate(ImageFile)
    document.finish()
    assert written is not None
    values = written.model_dump()
    if written.base:
        values["base"] = _base(written.base, path.parent)
        values["cross"] = written.cross if "cross" in written.model_fields_set else ()
    return Definition(**values)
