"""`ctx.tools`: the configured tools."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nodbot.context import Tool

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import httpx

    from nodbot.masking import Masker
    from nodbot.network import Network
    from nodbot.settings import Settings
    from nodbot.tools.forges import Forge


class Toolbox(Tool):
    """Only `http` is public."""

    tool_name = "tools"

    def __init__(self, settings: Settings, network: Network, masker: Masker) -> None:
        self.settings, self.network, self.masker = settings, network, masker

    def http(self, url: str, **options: Any) -> httpx.Client:
        """An `httpx.Client` for the service at `url`, with `[network]`'s proxy and authorities."""
        options.setdefault("event_hooks", {})  # how much to read is the workflow's to say
        return self.network.client(url, **options)

    def forge(self, name: str) -> AbstractContextManager[Forge]:
        """The forge configured as `name`, for a `with` block."""
        from nodbot.tools import forges

        return forges.connect(self.settings, name, self.network.watching(f"forges.{name}"))
