"""The settings: one TOML file, checked as a whole before anything uses it."""

from nodbot.settings.reading import default_path, load, locate
from nodbot.settings.schema import Settings

__all__ = ["Settings", "default_path", "load", "locate"]
