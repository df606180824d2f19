"""The one place that wires the parts together."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Set
from functools import cache
from pathlib import Path

import platformdirs

from nodbot import bundled, loader, settings
from nodbot.access import Access
from nodbot.errors import SettingsError, WorkflowError
from nodbot.i18n import speak, speaking, t
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.network import Network
from nodbot.runtime.engine import Engine
from nodbot.runtime.outbox import Channel, Outbox
from nodbot.runtime.setup import Setup
from nodbot.settings import Settings
from nodbot.store import Store
from nodbot.tools.box import Toolbox

# Makes a platform's channel, or gives None when the settings have no section for it.
ChannelMaker = Callable[["App"], Channel | None]


@cache
def built_in_workflows() -> loader.Library:
    return loader.load([bundled.WORKFLOWS])


def state_folder(found: Settings) -> Path:
    given = os.environ.get("NODBOT_STATE") or found.state
    return (
        Path(given or platformdirs.user_data_path("nodbot", appauthor=False))
        .expanduser()
        .absolute()
    )


def make_setup(
    found: Settings, workflows: loader.Library, members: Callable[[str], Set[str]]
) -> Setup:
    masker, network = Masker(found.secret_values()), Network(found.network)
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
        self.config, self.report = settings.locate(config), report
        self._makers = channels
        self._channels: dict[str, Channel | None] = {}
        self._lock = threading.RLock()
        self._settings_stamp = self._stamp()
        self.settings = settings.load(self.config)
        speak(self.settings.language)
        self.masker = Masker(self.settings.secret_values())
        self._loaded: tuple[Settings, loader.Stamp, Setup] | None = None
        self.store = Store(state_folder(self.settings), time.time, report)
        self.engine = Engine(self.store, self.setup, time.time)
        self.outbox = Outbox(self.engine, self.channel)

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
                    workflows = loader.load(self.settings.workflows).over(built_in_workflows())
                self._loaded = (
                    self.settings,
                    stamp,
                    make_setup(self.settings, workflows, self._members),
                )
                for problem in workflows.problems:
                    self.report(self.masker.text(problem.text))
            return self._loaded[2]

    def channel(self, kind: str) -> Channel | None:
        if self._channels.get(kind) is None and kind in self._makers:
            with self._lock:
                self._channels[kind] = self._channels.get(kind) or self._makers[kind](self)
        return self._channels.get(kind)

    def _members(self, group: str) -> Set[str]:
        if channel := self.channel("slack"):
            return channel.members(group)
        raise WorkflowError(t("access.group_needs_slack", name=group))

    def _stamp(self) -> loader.Stamp:
        return loader.stamp_files([self.config, self.config.with_name(".env")])

    def _reload_settings(self) -> None:
        if (stamp := self._stamp()) == self._settings_stamp:
            return
        self._settings_stamp = stamp
        try:
            # An editor may remove or empty the file for a moment. No settings would mean no limits.
            if not self.config.exists() or not self.config.stat().st_size:
                raise SettingsError(t("settings.gone", path=self.config))
            self.settings = settings.load(self.config)
            speak(self.settings.language)
            self.masker = Masker(self.settings.secret_values())
        except SettingsError as error:
            self.report(t("settings.kept", error=error))
