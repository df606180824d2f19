"""One run's view of a checkout: how it runs git there, and what it keeps there meanwhile."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nodbot.errors import NotDone, ServiceError
from nodbot.i18n import t
from nodbot.inputs import Repo
from nodbot.masking import SHORTEST
from nodbot.tools.box import Toolbox
from nodbot.tools.git import GitError, git

Env = Mapping[str, str]
_LONGEST_OUTPUT = 2000
_PENDING = "refs/nodbot/pending/"


@dataclass(frozen=True)
class Checkout:
    tools: Toolbox
    repo: Repo
    run: str

    @property
    def path(self) -> Path:
        name, path = self.repo.name, self.repo.path
        if path is None:
            raise ServiceError(t("commit.no_path", name=name))
        return path

    def raw(self, *args: str, input: bytes = b"", env: Env | None = None) -> bytes:
        """Almost any git command can start a hook or a filter, so none sees the bot's secrets."""
        secrets = [value for value in self.tools.settings.secret_values().values() if value]
        hidden = {
            name: None
            for name, value in os.environ.items()
            if name not in ("PATH", "HOME")
            and any(s in value if len(s) >= SHORTEST else s == value.strip() for s in secrets)
        }
        if env and "GIT_INDEX_FILE" in env:  # or git may expire the real index's shared half
            args = ("-c", "core.splitIndex=false", *args)
        try:
            return git(self.path, *args, input=input, env={**hidden, **(env or {})})
        except GitError as error:
            # Masked before it is cut, or half of a secret would show.
            said = self.tools.masker.text(error.said)[-_LONGEST_OUTPUT:]
            raise GitError(t("git.failed", path=self.path, said=said), error.status, said) from None

    def git(self, *args: str, input: bytes = b"", env: Env | None = None) -> str:
        return os.fsdecode(self.raw(*args, input=input, env=env)).removesuffix("\n")

    def ask(self, *args: str) -> str | None:
        """For commands whose exit status 1 means "no" or "there is none"."""
        try:
            return self.git(*args)
        except GitError as error:
            if error.status == 1:
                return None
            raise

    def setting(self, name: str) -> str | None:
        return self.ask("config", "--get", name)

    def enabled(self, name: str) -> bool:
        return self.ask("config", "--type=bool", "--get", name) == "true"

    def resolve(self, name: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", name)

    def contains(self, tip: str, commit: str) -> bool:
        if not (self.resolve(f"{tip}^{{commit}}") and self.resolve(f"{commit}^{{commit}}")):
            return False
        return self.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def own(self, name: str) -> Path:
        """A path among git's own files, wherever a linked worktree or a setting has put them."""
        return (self.path / self.git("rev-parse", "--git-path", name)).absolute()

    @property
    def folder(self) -> Path:
        return self.own(f"nodbot-{self.run}")

    @property
    def refs(self) -> str:
        return f"{_PENDING}{self.run}/"

    def keep(self, *objects: str) -> None:
        """Protect these from `git gc` until `release`."""
        orders = "".join(f"update {self.refs}{id} {id}\n" for id in set(objects))
        self.raw("update-ref", "--stdin", input=orders.encode())

    def keeps(self, id: str) -> bool:
        return self.resolve(f"{self.refs}{id}") is not None

    def kept_by_another(self, id: str) -> bool:
        refs = self.git("for-each-ref", "--format=%(refname)", f"{_PENDING}*/{id}").split()
        return any(not ref.startswith(self.refs) for ref in refs)

    @contextmanager
    def spare_index(self) -> Iterator[Path]:
        """A copy of the index, which keeps its sparse-checkout marks, in a folder of its own."""
        folder = self.folder
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as spare:
            copy = Path(spare, "index")
            with suppress(FileNotFoundError), self.own("index").open("rb") as index:
                copy.write_bytes(index.read())
                # Git needs the index's own time to notice an edit made in the same instant.
                written = os.fstat(index.fileno()).st_mtime_ns
                os.utime(copy, ns=(written, written))
            yield copy

    def head(self) -> tuple[str, str | None]:
        """The branch and its commit. Raises `NotDone` unless a plain commit can be made now."""
        if operation := self._operation():
            raise NotDone(t("commit.in_progress", operation=operation, path=self.path))
        if self.raw("ls-files", "--unmerged"):
            raise NotDone(t("commit.conflicts", path=self.path))
        ref = self.ask("symbolic-ref", "--quiet", "HEAD") or ""
        if not ref.startswith("refs/heads/"):
            raise NotDone(t("commit.detached", path=self.path))
        if ref != ref.encode(errors="replace").decode():
            raise NotDone(t("commit.branch_not_text", path=self.path))
        return ref.removeprefix("refs/heads/"), self.resolve(ref)

    def _operation(self) -> str | None:
        home = Path(self.git("rev-parse", "--absolute-git-dir"))
        marks = {
            "rebase-apply/applying": "am",
            "rebase-apply": "rebase",
            "rebase-merge": "rebase",
            "MERGE_HEAD": "merge",
            "CHERRY_PICK_HEAD": "cherry-pick",
            "REVERT_HEAD": "revert",
        }
        for mark, operation in marks.items():
            # With the reftable format, the last two are not files.
            as_ref = mark.endswith("_HEAD") and (home / "reftable").exists()
            if (home / mark).exists() or (as_ref and self.resolve(mark)):
                return operation
        with suppress(FileNotFoundError):  # between two commits of a series
            todo = (home / "sequencer" / "todo").read_bytes()
            return "revert" if todo.startswith(b"revert") else "cherry-pick"
        return None


def release(checkout: Checkout) -> None:
    """Never fails: a checkout that is gone or read-only must not change how the run ended."""
    with suppress(ServiceError):
        shutil.rmtree(checkout.folder, ignore_errors=True)
        orders = checkout.raw("for-each-ref", "--format=delete %(refname)", checkout.refs)
        checkout.raw("update-ref", "--stdin", input=orders)
