"""The one place that wires the parts together."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Set
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from nodbot import bundled, importing, loader, settings
from nodbot.access import Access
from nodbot.errors import SettingsError, WorkflowError
from nodbot.i18n import speak, speaking, t
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.network import Network, Note
from nodbot.runtime import standin
from nodbot.runtime.engine import Engine
from nodbot.runtime.outbox import Channel, HasGroups, Outbox
from nodbot.runtime.setup import Setup
from nodbot.settings import Settings, state_folder
from nodbot.settings.web import MADE_TOKEN, SHARED_TOKEN
from nodbot.store import Store, disk
from nodbot.stores import cluster_store, open_store
from nodbot.tools.box import Toolbox

if TYPE_CHECKING:
    from nodbot.cluster.postgres.migration import Migration

# Makes a platform's channel, or gives None when the settings have no section for it.
ChannelMaker = Callable[["App"], Channel | None]


@cache
def built_in_workflows() -> loader.Library:
    hidden = loader.Library({standin.WORKFLOW.name: standin.WORKFLOW})
    return hidden.over(loader.load([bundled.WORKFLOWS]))


def _with_made_token(found: Settings, state: Path) -> Settings:
    """The token that `serve` made stands in for `[web] token`, so it is masked like any other."""
    with suppress(OSError, ValueError):
        if not found.web.token and (token := (state / MADE_TOKEN).read_text("ascii").strip()):
            web = found.web.model_copy(update={"token": SecretStr(token)})
            return found.model_copy(update={"web": web})
    return found


def migrate(found: Settings, report: Callable[[str], None]) -> "Migration":
    """Copy the state folder into the cluster. Making an `App` would write in that folder."""
    with closing(cluster_store(found, report)) as store:
        from nodbot.cluster.postgres.migration import Migration

        migration = Migration(state_folder(found), store, time.time())
        migration.run()
        return migration


def _share_token(store: Store, earlier: SecretStr | None) -> None:
    """A cluster has one made token, so that whoever signs in at one server is known at all."""
    own = earlier.get_secret_value() if earlier else secrets.token_hex(32)
    token = store.memory.get(SHARED_TOKEN) or store.memory.update(
        SHARED_TOKEN, lambda kept: kept or own
    )
    path, content = store.root / MADE_TOKEN, f"{token}\n".encode()
    if not path.exists() or path.read_bytes() != content:
        disk.replace(path, [content])


def make_setup(
    found: Settings,
    workflows: loader.Library,
    members: Callable[[str], Set[str]],
    note: Note | None = None,
) -> Setup:
    masker, network = Masker(found.secret_values()), Network(found.network, note)
    return Setup(
        found,
        workflows,
        Access(found, members),
        masker,
        Models(found, network, masker),
        Toolbox(found, network, masker),
    )


class App:
    """`report` is told of troubles that stop nothing, such as settings that an edit broke."""

    def __init__(
        self,
        config: Path | None,
        channels: Mapping[str, ChannelMaker],
        report: Callable[[str], None],
    ) -> None:
        importing.parents_first()
        self.config, self.report = settings.locate(config), report
        self._makers = channels
        self._channels: dict[str, Channel | None] = {}
        self.noted: dict[str, tuple[str, float]] = {}  # by connection: its trouble, and since when
        self._lock = threading.RLock()
        self._settings_stamp = self._stamp()
        self._written = settings.load(self.config)
        self._state = state_folder(self._written)
        self._token_stamp = loader.stamp_files([self._state / MADE_TOKEN])
        self._adopt()
        self._loaded: tuple[Settings, loader.Stamp, Setup] | None = None
        self.store = open_store(self.settings, self.report)
        self.engine = self._make_engine(self.store)
        self.outbox = Outbox(self.engine, self.channel)

    def _make_engine(self, store: Store) -> Engine:
        if not (cluster := self.settings.cluster):
            return Engine(store, self.setup, time.time)
        from nodbot.cluster.engine import ClusterEngine

        self._state = store.root
        with disk.reporting(self._state):
            disk.make_folder(self._state)
            if not self._written.web.token:
                _share_token(store, self.settings.web.token)
        self._token_stamp = loader.stamp_files([self._state / MADE_TOKEN])
        self._adopt()
        return ClusterEngine(store, self.setup, time.time, cluster, self.note)

    def setup(self) -> Setup:
        """The settings and workflows as they are on disk now. They are reloaded only if changed."""
        with self._lock:
            self._reload_settings()
            stamp = loader.stamp(self.settings.workflows)
            if (
                self._loaded is None
                or self._loaded[0] is not self.settings
                or self._loaded[1] != stamp
            ):
                with speaking(self.settings.language):
                    own = loader.load(self.settings.workflows, self.settings)
                    workflows = own.over(built_in_workflows())
                self._loaded = (
                    self.settings,
                    stamp,
                    make_setup(self.settings, workflows, self._members, self.note),
                )
                for problem in workflows.problems:
                    self.report(self.masker.text(problem.text))
            return self._loaded[2]

    def channel(self, kind: str) -> Channel | None:
        if self._channels.get(kind) is None and kind in self._makers:
            with self._lock:
                self._channels[kind] = self._channels.get(kind) or self._makers[kind](self)
        return self._channels.get(kind)

    def note(self, connection: str, trouble: str = "") -> None:
        """A connection has just worked, or has had this trouble."""
        before, since = self.noted.get(connection, ("", 0))
        changed = not since or bool(before) != bool(trouble)
        self.noted[connection] = (trouble, self.engine.clock() if changed else since)

    def _members(self, group: str) -> Set[str]:
        if isinstance(channel := self.channel("slack"), HasGroups):
            return channel.members(group)
        raise WorkflowError(t("access.group_needs_slack", name=group))

    def _stamp(self) -> loader.Stamp:
        return loader.stamp_files([self.config, self.config.with_name(".env")])

    def _reload_settings(self) -> None:
        stamps = self._stamp(), loader.stamp_files([self._state / MADE_TOKEN])
        if stamps == (self._settings_stamp, self._token_stamp):
            return
        edited = stamps[0] != self._settings_stamp
        self._settings_stamp, self._token_stamp = stamps
        try:
            # An editor may remove or empty the file for a moment. No settings would mean no limits.
            if edited and not (self.config.exists() and self.config.stat().st_size):
                raise SettingsError(t("settings.gone", path=self.config))
            self._written = settings.load(self.config) if edited else self._written
        except SettingsError as error:
            self._written = settings.without_removed(self._written, self.config)
            self.report(t("settings.kept", error=error))
        self._adopt()

    def _adopt(self) -> None:
        self.settings = _with_made_token(self._written, self._state)
        speak(self.settings.language)
        self.masker = Masker(self.settings.secret_values())
