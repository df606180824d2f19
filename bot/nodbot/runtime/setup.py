"""What the engine is given."""

from collections.abc import Callable
from dataclasses import dataclass

from nodbot.access import Access
from nodbot.loader import Library
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.settings import Settings
from nodbot.store import Journal
from nodbot.tools.box import Toolbox


@dataclass(frozen=True)
class Setup:
    """The settings and code of one moment. A run uses one `Setup` until it next waits."""

    settings: Settings
    workflows: Library
    access: Access
    masker: Masker
    models: Models
    tools: Toolbox


class Listener:
    """Whoever hosts the engine: a terminal, the server or a test. No method may block for long."""

    def ready(self, run: str) -> None:
        """This run has something to do, and needs an `advance`."""

    def recorded(self, journal: Journal) -> None:
        """This run may have messages to deliver."""

    def stepped(self) -> None:
        """The runner has recorded something, and is about to look at what is next."""

    def progress(self, step: str, done: int, total: int) -> None:
        """Slow work has begun, or part of it has ended."""

    def keep_time(self, job: Callable[[], float] | None) -> None:
        """A server calls `job` whenever it wakes, and wakes by the time that the job gives."""

    def undelivered(self) -> dict[str, str]:
        """By run, why its messages did not arrive at the last try. Only a server knows."""
        return {}
