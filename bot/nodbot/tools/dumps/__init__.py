"""Crash dumps: what kind a file is, and the crash that it holds."""

from nodbot.tools.dumps.kinds import HEAD, Kind, kind

__all__ = ["HEAD", "Kind", "kind"]
