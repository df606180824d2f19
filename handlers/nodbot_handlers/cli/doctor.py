"""`nodbot doctor`: tries each configured service, and names the fix. It posts nothing."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from nodbot.app import App
from nodbot.errors import NodbotError, ServiceError
from nodbot.i18n import speaking, t
from nodbot.network import shown
from nodbot.runtime.execution import in_thread
from nodbot.settings import state_folder
from nodbot.settings.contracts import CommandSettings
from nodbot.settings.repos import RepoSettings
from nodbot.tools import rules
from nodbot.tools.git import git
from nodbot_handlers import platforms, signing_in
from nodbot_handlers.cli.checkup import Diagnosis, of_settings_and_workflows, publish
from nodbot_handlers.cli.output import Options

OLDEST_GIT = (2, 36)  # for `git hook run`
Check = Callable[[], str]


def run(options: Options) -> int:
    app = platforms.make_app(options.config, lambda text: None)  # each shows up below
    with speaking(app.settings.language):
        return publish(options, app, _diagnoses(app))


def _diagnoses(app: App) -> Iterator[Diagnosis]:
    yield from of_settings_and_workflows(app)
    yield from _of_state(app)
    # Side by side, since a service that is down takes its whole time-out.
    tries = [in_thread(partial(_try, name, check)) for name, check in _checks(app)]
    yield from (attempt.result() for attempt in tries)
    if not app.settings.models:
        yield Diagnosis("models", "note", t("doctor.no_model"))
    for warning in signing_in.warnings(app):
        yield Diagnosis("secrets", "note", warning)
    for path in (app.config, app.config.with_name(".env")):
        if _exposes_secret(app, path):
            yield Diagnosis("secrets", "note", t("doctor.readable", path=path))


def _try(name: str, check: Check) -> Diagnosis:
    try:
        return Diagnosis(name, "ok", check())
    except NodbotError as error:
        return Diagnosis(name, "problem", str(error))


def _checks(app: App) -> Iterator[tuple[str, Check]]:
    settings, setup = app.settings, app.setup()
    yield from app.engine.checks()
    yield "git", _git
    yield "rules", partial(rules.check, settings.review)
    if settings.network.model_fields_set:
        yield "network", partial(_network, app)
    for name in settings.models:
        yield f"models.{name}", partial(lambda name: setup.models.backend(name).check(), name)
    for name in settings.forges:
        yield f"forges.{name}", partial(_forge, app, name)
    for name, repo in settings.repos.items():
        yield f"repos.{name}", partial(_repo, app, repo)
    for name, path in settings.folders.items():
        yield f"folders.{name}", partial(_folder, path)
    for name in settings.services:
        yield f"services.{name}", partial(_service, app, name)
    for name, command in settings.commands.items():
        yield f"commands.{name}", partial(_command, command)
    yield "dump", partial(_debuggers, app)
    if searxng := settings.agent.searxng:
        yield "agent.searxng", partial(_searxng, app, searxng)
    for platform in platforms.configured(app).values():
        yield from platform.checks(app)


def _of_state(app: App) -> Iterator[Diagnosis]:
    store = app.store
    active = sum(1 for status in ("running", "waiting") for _ in store.histories(status=status))
    free = shutil.disk_usage(store.root).free >> 20
    text = t("doctor.state", path=store.describe(), count=active, free=free)
    yield Diagnosis("state", "ok" if free >= 100 else "problem", text)
    for path in store.damaged():
        yield Diagnosis("state", "problem", t("doctor.damaged", path=path))
    if unsent := store.index.unsent():
        yield Diagnosis("state", "note", t("doctor.unsent", count=len(unsent)))
    if app.settings.cluster:
        folder = state_folder(app.settings)
        if left := sum(not store.index.owner(path.stem) for path in folder.glob("runs/*.json")):
            yield Diagnosis("state", "note", t("doctor.unmigrated", count=left, path=folder))


def _git() -> str:
    version = git(Path(), "--version").decode(errors="replace").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise ServiceError(
            t("doctor.old_git", version=version, oldest=".".join(map(str, OLDEST_GIT)))
        )
    return version


def _network(app: App) -> str:
    settings = app.settings.network
    app.setup().tools.network.tls  # noqa: B018  (reads ca_file)
    parts = [f"proxy {shown(settings.proxy)}"] if settings.proxy else []
    return ", ".join(parts + [f"ca_file {settings.ca_file}"] * bool(settings.ca_file)) or t(
        "doctor.direct"
    )


def _forge(app: App, name: str) -> str:
    with app.setup().tools.forge(name) as forge:
        return forge.check()


def _repo(app: App, repo: RepoSettings) -> str:
    parts = []
    if repo.path:
        _folder(repo.path)
        git(repo.path, "rev-parse", "--show-toplevel")
        parts.append(str(repo.path))
    if repo.forge and repo.project:
        with app.setup().tools.forge(repo.forge) as forge:
            parts.append(forge.check_project(repo.project))
    return "; ".join(parts)


def _service(app: App, name: str) -> str:
    from nodbot.tools.contracts.actions.services import reach

    return reach(app.setup().tools.network, name, app.settings.services[name])


def _command(command: CommandSettings) -> str:
    _folder(command.folder)
    programs = dict.fromkeys([*command.run[:1], *command.check[:1]])
    return ", ".join(_program(name, command.folder) for name in programs)


def _debuggers(app: App) -> str:
    from nodbot.tools.dumps.debuggers import find

    found = (find([kind], app.settings.dump, app.masker, Path()) for kind in ("cdb", "gdb", "lldb"))
    return ", ".join(_program(one.program) for one in found if one) or t("doctor.no_debugger")


def _program(name: str, folder: Path = Path()) -> str:
    path = str(folder / Path(name).expanduser()) if re.search(r"[/\\]", name) else name
    if not (found := shutil.which(path)):
        raise ServiceError(t("doctor.no_program", name=path))
    return found


def _searxng(app: App, url: str) -> str:
    from nodbot.tools.browsing.fetching import search

    search(app.setup().tools.network, url, "nodbot")
    return url


def _folder(path: Path) -> str:
    if not (path.is_dir() and os.access(path, os.R_OK)):
        raise ServiceError(t("doctor.no_folder", path=path))
    return str(path)


def _exposes_secret(app: App, path: Path) -> bool:
    if sys.platform == "win32" or not path.is_file() or not path.stat().st_mode & stat.S_IROTH:
        return False
    text = path.read_text("utf-8", errors="replace")
    return bool(app.masker.known(text) != text)
