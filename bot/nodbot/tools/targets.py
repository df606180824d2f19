"""What to review, from what a person typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from nodbot.errors import Futile, NodbotError, Refused, UsageError
from nodbot.i18n import phrase, suggestion, t
from nodbot.inputs import File, Repo, Scope
from nodbot.network import Network, shown
from nodbot.settings import Settings
from nodbot.tools import changes, forges
from nodbot.tools.box import Toolbox
from nodbot.tools.changes import Change
from nodbot.tools.diffs import LARGEST, require_size
from nodbot.tools.git import GitError, commit_id, git

_AROUND = " .,;:!?。、\"'`“”‘’「」()<>[]"
_NUMBERED = re.compile(
    r"(?:(?P<repo>[^\s!#]+?)(?: |(?=[!#])))??"
    r"(?P<sign>(?:[mp]r|(?:merge|pull) request) ?[-–—−_:#!]? ?|[!#] ?)?(?P<number>[0-9]{1,10})",
    re.I,
)
_NAMED = re.compile(r"(.+)[!#]([0-9]{1,10})", re.S)
_RANGE = re.compile(r"(?=.*[^.])(\S*?) ?\.{2,3} ?(\S*)")


@dataclass(frozen=True)
class Target:
    """A merge request, a range of commits, a diff file, or a checkout's uncommitted changes.

    A range holds commit ids, so it means the same if the run is carried on later.
    """

    kind: Literal["mr", "range", "file", "uncommitted"]
    name: str
    forge: str = ""
    project: str = ""
    number: int = 0
    path: Path = Path()
    base: str = ""
    head: str = ""

    takes_upload: ClassVar[bool] = True
    has_default: ClassVar[bool] = True

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Target:
        if any(text in ("", upload.name) for upload in scope.uploads):
            upload = scope.file(text)
            return cls("file", upload.name, path=Path(upload.location))
        text = text.strip()[:4000]
        if found := _on_forge(text, scope):
            return found
        if not scope.person.operator:
            raise Refused(t("target.only_mrs"))
        if not text:
            name, root = _checkout(scope)
            return cls("uncommitted", t("review.uncommitted", repo=name), path=root)
        if path := _file(text, scope):
            require_size(path.stat().st_size)
            return cls("file", path.name, path=path)
        if text.lower().endswith((".diff", ".patch")):
            raise UsageError(t("input.no_file", path=text[:200]))
        if ends := _RANGE.fullmatch(text) or _RANGE.fullmatch(_tidy(text).replace("。", ".")):
            return _range(ends[1] or "HEAD", ends[2] or "HEAD", scope)
        raise UsageError(t("target.bad_target", text=repr(text[:80])))


@dataclass(frozen=True)
class MrTarget(Target):
    """A merge request, which must be named."""

    takes_upload: ClassVar[bool] = False
    has_default: ClassVar[bool] = False

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> MrTarget:
        if not (found := _on_forge(text.strip()[:4000], scope)):
            raise UsageError(t("review.needs_mr"))
        return cls(**vars(found))


def read_change(tools: Toolbox, target: Target) -> Change:
    """The change of any target but a merge request. Call it inside a step."""
    if target.kind == "range":
        return changes.between(tools, target.path, target.base, target.head)
    if target.kind == "uncommitted":
        return changes.uncommitted(tools, target.path)
    uploaded = not target.path.is_absolute()
    name = target.name if uploaded else target.path
    try:
        with File(target.name, target.path.as_posix()).path.open("rb") as file:
            raw = file.read(LARGEST + 1)
        if not raw:
            raise Refused(t("review.empty_file"))
        return changes.from_diff(tools, raw)
    except OSError as error:
        problem = t("common.sentence", text=phrase(error.strerror))
        raise Refused(f"{name}: {problem}") from None
    except Refused as error:
        raise (Futile if uploaded else Refused)(f"{name}: {error}") from None


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _on_forge(text: str, scope: Scope) -> Target | None:
    # As the bot itself writes it, whatever odd characters the repository's name has.
    if (named := _NAMED.fullmatch(text)) and (repo := scope.settings.repos.get(named[1])):
        exact = Repo(named[1], repo.path, repo.forge, repo.project)
        return _merge_request(scope, exact, int(named[2]))
    tidy = _tidy(text)
    if link := re.match(rf"[{re.escape(_AROUND)}]*(https?://[^\s|>]+)", tidy, re.I):
        return _linked(link[1], scope)
    numbered = _NUMBERED.fullmatch(tidy.rstrip(_AROUND).lstrip(_AROUND.replace("!", "")))
    if numbered and not (numbered["repo"] and _file(text, scope)):
        return _numbered(numbered, scope)
    return None


def _numbered(typed: re.Match[str], scope: Scope) -> Target:
    settings, name, number = scope.settings, typed["repo"] or "", int(typed["number"])
    if not settings.forges:
        raise UsageError(t("target.needs_forge"))
    known = {n.casefold() for key, repo in settings.repos.items() for n in (key, repo.project) if n}
    if "/" in name and name.casefold() not in known and scope.person.operator:
        kind = "github" if (typed["sign"] or "").lower().startswith(("#", "p")) else "gitlab"
        meant = [key for key, forge in settings.forges.items() if forge.kind == kind]
        if len(meant := meant or list(settings.forges)) == 1:
            return _merge_request(scope, Repo(name, None, meant[0], name), number)
    here = scope.checkout()
    if name:
        return _merge_request(scope, scope.repo(name), number)
    return _merge_request(scope, here if here and here.forge else scope.default_repo(), number)


def _linked(url: str, scope: Scope) -> Target:
    """Several forges may share an address, each with a token for its own projects."""
    places = list(_places(url, scope.settings))
    for forge, project, number in places:
        for name, repo in scope.settings.repos.items():
            if repo.forge == forge and (repo.project or "").casefold() == project.casefold():
                return _merge_request(scope, scope.repo(name), number)
    if not places:
        known = ", ".join(shown(forge.url) for forge in scope.settings.forges.values())
        raise UsageError(t("review.bad_link", known=known or t("common.none")))
    forge, project, number = places[0]
    if not scope.person.operator:
        raise Refused(t("review.unlisted_project", project=project[:200]))
    return _merge_request(scope, Repo(project, None, forge, project), number)


def _places(url: str, settings: Settings) -> Iterator[tuple[str, str, int]]:
    for name in settings.forges:
        # A port that is no number is a ValueError.
        with _forge(settings, name) as forge, suppress(ValueError):
            if found := forge.locate(url):
                yield name, *found


def _forge(settings: Settings, name: str) -> AbstractContextManager[forges.Forge]:
    return forges.connect(settings, name, Network(settings.network))


def _merge_request(scope: Scope, repo: Repo, number: int) -> Target:
    if not (repo.forge and repo.project):
        raise UsageError(t("review.repo_without_forge", name=repo.name))
    if not number:
        raise UsageError(t("review.zero"))
    with _forge(scope.settings, repo.forge) as forge:
        return Target("mr", f"{repo.name}{forge.sign}{number}", repo.forge, repo.project, number)


def _file(text: str, scope: Scope) -> Path | None:
    if scope.person.operator:
        for spelling in (text, text.strip(_AROUND.replace(".", "")).rstrip(".")):
            with suppress(NodbotError):
                return scope.file(spelling).path if spelling else None
    return None


def _checkout(scope: Scope) -> tuple[str, Path]:
    repo = scope.checkout() or (scope.default_repo() if len(scope.settings.repos) == 1 else None)
    if not (repo and repo.path):
        raise UsageError(t("review.no_checkout"))
    return repo.name, repo.path


def _range(start: str, end: str, scope: Scope) -> Target:
    """What `end` adds: the change since the two parted, whatever `start` has gained meanwhile."""
    _, path = _checkout(scope)
    try:
        (start, old), (end, head) = _revision(path, start), _revision(path, end)
        base = git(path, "merge-base", old, head).decode().strip()
    except GitError as error:
        if error.status != 1:
            raise UsageError(str(error)) from None
        raise UsageError(t("review.unrelated", start=start, end=end)) from None
    return Target("range", f"{start}..{end}", path=path, base=base, head=head)


def _revision(path: Path, text: str) -> tuple[str, str]:
    for spelling in dict.fromkeys([text, unicodedata.normalize("NFKC", text).strip(_AROUND)]):
        if spelling and (found := commit_id(path, spelling)):
            return spelling, found
    names = git(path, "for-each-ref", "--format=%(refname:short)", "--count=1000")
    hint = suggestion(text, names.decode(errors="replace").split())
    raise UsageError(t("review.no_revision", path=path, name=text[:80], hint=hint))
