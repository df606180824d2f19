"""The settings: one TOML file, checked as a whole before anything uses it."""

from nodbot.settings.reading import load, state_folder, without_removed
from nodbot.settings.schema import Settings
from nodbot.settingsfile import default_path, locate

__all__ = ["Settings", "default_path", "load", "locate", "state_folder", "without_removed"]
