"""What the lab needs of a forge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from lab.forges.address import Address, Repository

State = Literal["pending", "passed", "failed", "error"]


@dataclass(frozen=True, kw_only=True)
class Pull:
    """A pull request or merge request, as the forge describes it now."""

    address: Address
    title: str
    head: str
    into: str
    """The branch that it is to be merged into; once it is closed, the commit that that branch was at."""
    open: bool
    private: bool
    updated: datetime | None = None
    """When anything last happened to it, a push included."""


@dataclass(frozen=True, kw_only=True)
class Comment:
    """A comment on a pull request."""

    id: int
    pull: int
    author: str
    body: str
    url: str
    created: datetime
    edited: bool


@dataclass(frozen=True)
class Upload:
    """A gist or a snippet."""

    id: str
    url: str
    raw: Mapping[str, str]
    """Where to download each file."""
    token_variable: str | None = None
    """If a download needs the reader's token, the variable that usually holds it."""


class Forge(ABC):
    """The API of one repository on a forge, used with the user's token."""

    upload_name: ClassVar[str]
    guards_uploads: ClassVar[bool]
    """Whether an upload can be kept to the repository's own readers."""
    git_user: ClassVar[str]
    """The user name that goes with a token in git's requests."""

    def __init__(self, repository: Repository, token: str | None) -> None:
        self.repository = repository
        self.token = token

    @abstractmethod
    def user(self) -> str | None:
        """The token's user. An app's token, such as a workflow's, has none."""

    def wrote(self, comment: Comment) -> bool:
        user = self.user()
        return comment.author == user if user else comment.author.endswith("[bot]")

    @abstractmethod
    def is_private(self) -> bool: ...

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def head_at(self, number: int, when: datetime) -> str | None:
        """Return the head at `when` by the forge's record of pushes, if any. Commit dates can be forged."""

    @abstractmethod
    def comments(self, number: int) -> Iterator[Comment]: ...

    @abstractmethod
    def comments_since(self, when: datetime) -> Iterator[Comment]:
        """Yield the comments on all pull requests since `when`, and perhaps some older ones."""

    @abstractmethod
    def write_comment(self, number: int, body: str, replacing: Comment | None = None) -> Comment: ...

    @abstractmethod
    def upload(self, title: str, files: Mapping[str, str], *, private: bool) -> Upload: ...

    @abstractmethod
    def find_upload(self, id: str) -> Upload | None: ...

    @abstractmethod
    def set_status(
        self, number: int, commit: str, context: str, state: State, description: str, url: str
    ) -> None:
        """Set the status named `context` on `commit`, where the pull request `number` will show it."""

    @abstractmethod
    def cannot_comment(self, pull: Pull) -> str | None:
        """Return why the token can't comment on `pull`, or None if it can. This posts nothing."""

    @abstractmethod
    def cannot_upload(self) -> str | None: ...
