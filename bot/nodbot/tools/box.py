"""`ctx.tools`: the configured tools."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nodbot.context import Tool

if TYPE_CHECKING:
    import httpx

    from nodbot.masking import Masker
    from nodbot.network import Network
    from nodbot.settings import Settings


class Toolbox(Tool):
    """Only `http` is public."""

    tool_name = "tools"

    def __init__(self, settings: Settings, network: Network, masker: Masker) -> None:
        self.settings, self.network, self.masker = settings, network, masker

    def http(self, url: str, **options: Any) -> httpx.Client:
        """An `httpx.Client` for the service at `url`, with `[network]`'s proxy and authorities."""
        return self.network.client(url, **options)
