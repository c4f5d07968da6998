"""Sources and patches as a scenario writes them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.config.fields import Many, Sha256, Strict, short_for


class Patch(Strict):
    """A patch file or URL, with its sum and strip level if they are given."""

    file: str
    sha256: Sha256 | None = None
    strip: Annotated[int, Field(ge=0)] | None = None


Patches = Many[Annotated[Patch, short_for("file")]]


class Place(Strict):
    """One place to get a source from. `fetch.py` gets each kind, and `forges/trust.py` guards each."""

    url: str | None = None
    git: str | None = None
    ref: str | None = None
    debian: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.+-]*(=[0-9][\w.+~:-]*)?$")] | None = None
    path: str | None = None
    cached: str | None = None
    """Where a file came from that expanding a recipe has put in the cache. It is found by its `sha256`."""
    sha256: Sha256 | None = None

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        keys = ("url", "git", "debian", "path", "cached", "dependencies_of")
        given = [key for key in keys if getattr(self, key, None) is not None]
        given += ["from"] if getattr(self, "alternatives", ()) else []
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"give one of url, git, debian and path, or list several under `from`{found}")
        if self.ref is not None and self.git is None:
            raise ValueError("`ref` goes with `git`")
        if self.sha256 is not None and given[0] in ("git", "from", "dependencies_of"):
            raise ValueError("`sha256` goes with one `url`, `debian` or `path`; pin git by `ref`")
        if self.cached is not None and self.sha256 is None:
            raise ValueError("`cached` needs a `sha256`")
        return self


class Source(Place):
    """Where to get a source from, and the patches that both sides get."""

    alternatives: Many[Place] = Field(default=(), alias="from")
    dependencies_of: Annotated[str, Field(pattern=r"^[^/]+/.+")] | None = None
    """The path in `$SRC` of a manifest, such as `project/Cargo.toml`, whose package manager fetches them."""
    patches: Patches = ()
    unpack: bool = True
    """Without it, the source's folder holds the archive itself."""
    checkout: bool = False
    """Builds see it as a clean checkout: without what the user's build left, and with a short git history."""
    folder: Annotated[str, Field(pattern=r"^[^/]")] | None = None
    """The project's own folder in it. The rest is there for that to refer to."""
    stands_in_for: str | None = None
    """What the project asks for, if this is not quite that."""
    auxiliary: bool = False
    """It is not the software under test, so `--patch` does not mean it."""

    @property
    def places(self) -> tuple[Place, ...]:
        return self.alternatives or (self,)
