"""Which files a contract may name, whether the name came from a person, a template or a model."""

import os
import re
from pathlib import Path

from nodbot.context import Context
from nodbot.errors import Refused, UsageError
from nodbot.i18n import series, t
from nodbot.inputs import Scope, not_here
from nodbot.settings import Settings, state_folder
from nodbot.tools.contracts.actions.failures import named_failures
from nodbot.tools.contracts.commands import is_template

# As Windows and macOS would also take it.
_GIT = re.compile(r"(?:\.git|git~\d+)[. ]*(?::.*)?", re.IGNORECASE)


def locate(scope: Scope, text: str) -> Path:
    """The real path, which every tool accepts in its turn. Raises `Refused` or `UsageError`.

    A relative name is `NAME/rest` for a configured folder or repository, or else lies in the
    operator's current folder or the default repository.
    """
    settings, operator = scope.settings, scope.person.operator
    repos, roots = _repos(settings), _roots(settings)
    name, _, rest = text.replace("\\", "/").partition("/")
    default = scope.channel_repo or (next(iter(repos)) if len(repos) == 1 else "")
    here = scope.cwd if operator else None
    try:
        given = Path(text).expanduser() if operator else Path(text)
        if given.is_absolute():
            path = given
        elif here and os.path.lexists(here / given):
            path = here / given
        elif name in roots:
            path = roots[name] / rest
        elif base := repos.get(default) or here:
            path = (here if here and not (base / given).exists() else base) / given
        else:
            raise Refused(t("actions.outside", name=text, known=_listed(roots)))
        real = path.resolve()
        if not operator and not any(real.is_relative_to(r.resolve()) for r in roots.values()):
            name = given.name if given.is_absolute() else text  # the path may be a template's
            raise Refused(t("actions.outside", name=name, known=_listed(roots)))
        real.exists()  # raises for a name that is too long
    except (OSError, ValueError, RuntimeError):
        raise UsageError(t("input.bad_path", path=repr(text[:80]))) from None
    if any(_GIT.fullmatch(part) for part in (*path.parts, *real.parts)):
        raise Refused(t("actions.in_git", name=text))
    if not operator and _is_ours(settings, real):
        raise Refused(t("actions.own_file", name=text))
    return real


def name_of(settings: Settings, real: str) -> str:
    """What anyone may call it. A file outside the configured places has only its path."""
    for root, name in _real_roots(settings):
        if Path(real).is_relative_to(root):
            return Path(name, Path(real).relative_to(root)).as_posix()
    return real


def with_names(settings: Settings, text: str, *, own: bool = False) -> str:
    """For what git, the system or a program says. A team's `own` tools lie beside the settings."""
    beside = [(settings._file.parent, ".")] if own and settings._file else []
    for root, name in _real_roots(settings) + beside:
        if root.name:
            pattern = rf"(?a)(?<![\w./-]){re.escape(str(root))}(?![\w-]|\.\w)"
            text = name.join(re.split(pattern, text))
    return text


def _repos(settings: Settings) -> dict[str, Path]:
    return {name: repo.path for name, repo in settings.repos.items() if repo.path}


def _roots(settings: Settings) -> dict[str, Path]:
    return _repos(settings) | settings.folders


def _real_roots(settings: Settings) -> list[tuple[Path, str]]:
    """One that lies in another comes before it."""
    roots = [(Path(os.path.realpath(root)), name) for name, root in _roots(settings).items()]
    return sorted(roots, key=lambda root: -len(root[0].parts))


def _is_ours(settings: Settings, path: Path) -> bool:
    """Whoever can change the settings, a journal or a template can allow themselves anything."""
    if _inside(path, settings._file, state_folder(settings)):
        return True
    return _inside(path, *settings.workflows) and is_template(path)


def _inside(path: Path, *places: Path | None) -> bool:
    """By identity, since many file systems ignore case."""
    existing = [place for place in places if place and place.exists()]
    return any(p.samefile(place) for p in (path, *path.parents) if p.exists() for place in existing)


def within(ctx: Context, text: str) -> Path:
    """A step has no current folder, and looks again, since a link may have moved."""
    who = ctx._session.setup.access.operator() if ctx.starter.unattended else ctx.starter
    with named_failures(text):
        real = locate(Scope(ctx.tools.settings, who), text)
        for root, name in _real_roots(ctx.tools.settings):
            if real.is_relative_to(root) and not root.exists():
                raise UsageError(not_here(name))
    return real


def _listed(roots: dict[str, Path]) -> str:
    return series(roots) or t("common.none")
