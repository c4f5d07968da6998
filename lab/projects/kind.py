"""What a kind of project does, and what it is given to do it with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

from lab.images.image import Image
from lab.images.store import Images
from lab.results.model import Installed
from lab.runtimes.job import Runtime
from lab.scenario.load import Loaded
from lab.scenario.recipes.recipe import Recipe
from lab.sources.checkout import Checkout
from lab.sources.fetch import Fetcher

SCENARIO_FILE = "scenario.yaml"


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What the command line says that bears on how a project becomes a scenario."""

    targets: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    sources: Mapping[str, Path] = field(default_factory=dict)
    pulls: tuple[str, ...] = ()
    trust_pulls: bool = False
    dependencies: str | None = None
    upstream_tests: bool = False
    allow_fetch: bool = False
    packages: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    mounts: Mapping[str, Path] = field(default_factory=dict)
    defines: tuple[str, ...] = ()
    build_options: tuple[str, ...] = ()
    preset: str | None = None
    test_command: str | None = None


class Services(Protocol):
    """What a kind may use to complete a scenario. Nothing is started or built until it is asked for."""

    @property
    def fetcher(self) -> Fetcher:
        """It also has the cache, as `inputs.cache`, and `progress`."""

    @property
    def online(self) -> Fetcher:
        """Like `fetcher`, but it downloads even in a dry run."""

    @property
    def asked(self) -> Asked: ...

    @property
    def foreign_arches(self) -> list[str]:
        """The architectures under test, but for the machine's own."""

    @property
    def tests_sve(self) -> bool:
        """Whether a CPU with SVE is under test."""

    @property
    def installed(self) -> list[Installed]:
        """Add to it the packages that a scenario lists because the lab found that they are needed."""

    @property
    def images(self) -> Images: ...

    @property
    def runtime(self) -> Runtime: ...

    def outline_with(self, lines: Callable[[], Iterable[str]]) -> None:
        """Add to what `--dry-run` says. `lines` is called only then."""

    def made_once(self, name: str, script: str, inputs: Mapping[str, Path], image: Image) -> Path:
        """Run `script` in the sandbox, with `inputs` under /lab/in, and return its cached `$OUT`."""

    def answer_of(self, loaded: Loaded, checkouts: tuple[Checkout, ...]) -> bytes:
        """Make the scenario's one build, and return its `$OUT/answer.json`."""


@dataclass(frozen=True)
class Trees:
    """A folder before and after a pull request, or at `--base` and as it is now."""

    base: Path
    patched: Path
    checkouts: tuple[Checkout, ...] = ()
    """Those that the folders lie in."""
    base_submodules: Mapping[str, tuple[str, str]] | None = None
    """As `Project.submodules`, where they differ from the patched side's."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """Something to test that is not a scenario yet."""

    names: tuple[str, ...] = ()
    """As the user wrote them. There are none for a bare `--pr`."""
    folder: Path = Path()
    """Where the paths of its scenario start. With a `change`, it is one of the two trees."""
    change: Trees | None = None
    title: str = "project"
    """A valid name for its scenario."""
    within: str = ""
    """The folder's path in its git repository."""
    tag: str | None = None
    """The last one of the user's checkout."""
    submodules: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The URL and commit of each that has not been fetched, by its path in the repository."""
    guard: Callable[[Loaded], None] = lambda _: None
    """Gets the scenario of each survey, and refuses what an untrusted change may not ask for."""

    @property
    def checkouts(self) -> tuple[Checkout, ...]:
        return self.change.checkouts if self.change else ()


class ProjectKind(ABC):
    """One kind of project. `registry.py` lists them all."""

    name: ClassVar[str] = ""
    """As for `--kind`."""
    takes_several: ClassVar[bool] = False
    """Whether all the names of this kind on a command line make one scenario."""

    def takes_name(self, name: str) -> bool:
        """Return whether `name`, which is not a folder, stands for a project of this kind."""
        return False

    def takes_folder(self, folder: Path) -> bool:
        """Return whether `folder` is the top of a project of this kind."""
        return False

    def rank(self, folder: Path, *, in_git: bool) -> int:
        """Of the kinds that take `folder`, the one with the highest rank is chosen."""
        return 0

    @abstractmethod
    def scenario(self, project: Project, services: Services) -> str | None:
        """Return the scenario's YAML, or None if this side of the change has nothing to test."""

    def scenarios(
        self, base: Project, patched: Project, services: Services, guard: Callable[[Loaded, Loaded], None]
    ) -> tuple[str | None, str | None]:
        """Return the YAML of both sides. `guard` is as a project's, and also gets base's scenario."""
        after = self.scenario(patched, services)
        return after and self.scenario(base, services), after


RecipeT = TypeVar("RecipeT", bound=Recipe)


class RecipeKind(ProjectKind, Generic[RecipeT]):
    """A kind of project that a scenario can name under `recipe`."""

    model: type[RecipeT]

    @abstractmethod
    def expand(self, recipe: RecipeT, loaded: Loaded, services: Services) -> Loaded:
        """Return `loaded` with its `recipe` turned into sources, builds and checks."""
