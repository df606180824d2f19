"""Parameters that point at the world, and the one place that limits what they may point at."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, runtime_checkable

from nodbot.errors import Refused, UsageError, WorkflowError
from nodbot.i18n import series, suggestion, t
from nodbot.textfiles import decode, read_at_most

if TYPE_CHECKING:
    from nodbot.people import Person
    from nodbot.replay.history import History
    from nodbot.runtime.looking import Looking
    from nodbot.settings import Settings

LARGEST_READ = 256 * 2**20
# Set while a run is driven. Files are found through it, so the run can move to another machine.
locate_stored: ContextVar[Callable[[str], Path]] = ContextVar("locate_stored")


@runtime_checkable
class Resolvable(Protocol):
    """A parameter type that is made from what a person typed.

    One that `has_default` can be made from nothing at all, and one that `takes_upload` from a file.
    """

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Self: ...


@dataclass(frozen=True)
class File:
    """A file on the bot's machine or kept with the run. Read it inside a step."""

    name: str
    location: str

    takes_upload: ClassVar[bool] = True

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> File:
        return scope.file(text)

    @property
    def path(self) -> Path:
        if locate := locate_stored.get(None):
            return locate(self.location)
        if not Path(self.location).is_absolute():
            raise WorkflowError(t("workflow.file_outside_step", name=self.name))
        return Path(self.location)

    def read_bytes(self) -> bytes:
        if (content := read_at_most(self.path, LARGEST_READ)) is None:
            raise Refused(t("limits.read_whole", name=self.name, limit=LARGEST_READ >> 20))
        return content

    def read_text(self) -> str:
        """The text, whether it was saved as UTF-8, UTF-16 or GBK."""
        return decode(self.read_bytes())

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Folder:
    """A folder on the bot's machine."""

    name: str
    path: Path

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Folder:
        return scope.folder(text)

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Repo:
    """A checkout (`path`), a project on a configured forge (`forge`, `project`), or both."""

    name: str
    path: Path | None = None
    forge: str | None = None
    project: str | None = None

    has_default: ClassVar[bool] = True

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Repo:
        return scope.repo(text)


@dataclass(frozen=True)
class RunId:
    """A run that the person may see. For the built-in workflows."""

    id: str

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> RunId:
        if not text:
            raise UsageError(t("usage.missing", name="RUN"))
        try:
            return cls(scope.run(text.strip().lower()).id)
        except Refused as error:
            raise UsageError(str(error)) from None


@dataclass
class Scope:
    """What one person may name from one conversation. Only the operator may name any path."""

    settings: Settings
    person: Person
    cwd: Path | None = None
    channel_repo: str | None = None
    uploads: list[File] = field(default_factory=list)
    named: list[File] = field(default_factory=list)  # by path, which another machine may lack
    piped: Callable[[], File] | None = None  # keeps standard input as an upload
    engine: Looking | None = None
    by_program: bool = False  # a schedule, a hook or an MCP host's agent acts for the person

    def run(self, id: str) -> History:
        """Raises `Refused` unless they may see it."""
        if self.engine is None:
            raise Refused(t("store.no_run", run=id[:40]))
        return self.engine.open(id, self.person).history

    def repo(self, text: str = "") -> Repo:
        """The repository so named. With no name: the checkout at hand, or the default."""
        repos = self.settings.repos
        if not text:
            return self.checkout() or self.default_repo()
        for name, repo in repos.items():
            if text.casefold() in (name.casefold(), (repo.project or "").casefold()):
                return self._configured(name)
        if self.person.operator and self._path(text).is_dir():
            if found := self.checkout(self._path(text)):
                return found
            raise UsageError(t("input.not_checkout", path=self._path(text)))
        raise UsageError(
            t("input.unknown_repo", name=text, hint=suggestion(text, repos), known=_listed(repos))
        )

    def default_repo(self) -> Repo:
        """The conversation's repository, or the only one."""
        repos = self.settings.repos
        if self.channel_repo or len(repos) == 1:
            return self._configured(self.channel_repo or next(iter(repos)))
        if repos:
            raise UsageError(t("input.which_repo", known=_listed(repos)))
        raise UsageError(t("input.no_repo"))

    def checkout(self, folder: Path | None = None) -> Repo | None:
        """The git checkout around `folder`, or around the operator's current folder."""
        folder = folder or self.cwd
        if folder is None or not self.person.operator:
            return None
        root = next((p for p in (folder, *folder.parents) if (p / ".git").exists()), None)
        if root is None:
            return None
        for name, repo in self.settings.repos.items():
            if repo.path and repo.path.resolve() == root.resolve():
                return self._configured(name)
        return Repo(root.name, root)

    def file(self, text: str = "") -> File:
        """An upload (the next one, when no name is given), or a file that may be named."""
        for upload in self.uploads:
            if text in ("", upload.name):
                self.uploads.remove(upload)
                return upload
        if not text:
            raise UsageError(t("input.which_file"))
        path = self._allowed(text)
        if path.is_dir():
            raise UsageError(t("input.is_folder", path=text))
        if not path.is_file():
            raise UsageError(t("input.no_file", path=text))
        self.named.append(file := File(path.name, str(path)))
        return file

    def folder(self, text: str = "") -> Folder:
        if not text:
            raise UsageError(t("input.which_folder"))
        path = self._allowed(text)
        if not path.is_dir():
            raise UsageError(t("input.no_folder", path=text))
        return Folder(path.name, path)

    def _configured(self, name: str) -> Repo:
        repo = self.settings.repos[name]
        return Repo(name, repo.path, repo.forge, repo.project)

    def _path(self, text: str) -> Path:
        try:
            path = ((self.cwd or Path.cwd()) / Path(text).expanduser()).resolve()
            path.exists()  # raises for a name that is too long
        except (OSError, ValueError, RuntimeError):
            raise UsageError(t("input.bad_path", path=repr(text[:80]))) from None
        return path

    def _allowed(self, text: str) -> Path:
        """`NAME/rest`, inside the folder configured as NAME. For the operator, any path too."""
        folders = self.settings.folders
        name, _, rest = text.replace("\\", "/").partition("/")
        if self.person.operator and (name not in folders or self._path(text).exists()):
            return self._path(text)
        if name in folders:
            if not (root := folders[name].resolve()).is_dir():
                raise UsageError(not_here(name))
            path = self._path(str(root / rest))
            if path.is_relative_to(root):
                return path
        if not folders:
            raise Refused(t("input.only_uploads"))
        raise Refused(t("input.outside", known=_listed(folders)))


def not_here(folder: object) -> str:
    """For one that the settings name, which another machine may well have."""
    return t("input.not_here", path=folder, host=socket.gethostname())


def _listed(names: Iterable[str]) -> str:
    return series(names) or t("common.none")
