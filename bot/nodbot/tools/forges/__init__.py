"""The services that host merge requests. A new kind is one module, and one line in `_KINDS`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.network import Network
from nodbot.settings import Settings
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges.base import Busy, Forge, MergeRequest
from nodbot.tools.forges.github import GitHub
from nodbot.tools.forges.gitlab import GitLab

__all__ = ["Busy", "Forge", "MergeRequest", "connect"]

_KINDS: dict[str, Callable[[str, ForgeSettings, Network], Forge]] = {
    "gitlab": GitLab,
    "github": GitHub,
}


def connect(settings: Settings, name: str, network: Network) -> AbstractContextManager[Forge]:
    """The forge configured as `name`, for a `with` block. It connects when first asked."""
    if not (forge := settings.forges.get(name)):
        raise SettingsError(t("review.no_forge", name=name))
    return closing(_KINDS[forge.kind](name, forge, network))
