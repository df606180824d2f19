"""Crash dumps: what kind a file is, and the crash that it holds. `reading` is the way in."""
