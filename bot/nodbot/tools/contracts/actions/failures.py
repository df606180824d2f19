"""How a tool fails. The journal keeps a class's name, so these names are a stored format."""

from collections.abc import Iterator
from contextlib import contextmanager

from nodbot.errors import NodbotError, NotDone, Refused, StepFailed
from nodbot.i18n import labelled, phrase, t
from nodbot.tools.documents import DocumentError


class _MayPass(Exception):
    """The service may have asked us to `wait`, in seconds."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Failure(NotDone):
    """Nothing was changed."""


class Unreachable(_MayPass, Failure):
    """A service was not reached, or is busy."""


class Conflict(Failure):
    """The old value is no longer the one that was previewed."""


class Denied(Failure):
    """A path is out of bounds, or the system or the service said no."""


class Invalid(Failure):
    """The arguments or the target cannot be used."""


class Tripped(Failure):
    """The target's circuit breaker is open."""


class WrongTool(Failure):
    """It is forbidden, or not allowed."""


class Unanswered(_MayPass):
    """The world may have changed. The effect's check finds out, or a person does."""


class Exited(Exception):
    """A command or git failed, perhaps half way."""


BLOCKS = (Tripped.__name__, WrongTool.__name__)
_OURS = {"Failure", "Unanswered", "Exited", *(own.__name__ for own in Failure.__subclasses__())}
_KINDS = {
    "Unreachable": "network",
    "Unanswered": "network",
    "TimeoutError": "network",
    "ConnectionError": "network",
    "Conflict": "conflict",
    "Denied": "refused",
    **dict.fromkeys(("Invalid", "Stopped", *BLOCKS), "invalid"),
}


def kind(type: str) -> str:
    """From a class's name: a kind in `retryPolicy`, or "invalid", which is never retried."""
    return _KINDS.get(type, "failed")


def cause(failed: StepFailed) -> str:
    """The name of one of these classes would tell the reader nothing."""
    return failed.message if failed.type in _OURS else str(failed)


@contextmanager
def named_failures(where: object = "") -> Iterator[None]:
    """For code that has changed nothing when it raises nodbot's or the system's errors."""
    try:
        yield
    except Refused as error:
        raise Denied(str(error)) from None
    except DocumentError as error:
        raise Invalid(labelled(str(where), error)) from None
    except NodbotError as error:
        raise Invalid(str(error)) from None
    except (FileNotFoundError, NotADirectoryError):
        raise Invalid(t("input.no_file", path=where)) from None
    except TimeoutError:
        raise Unreachable(t("actions.locked", name=where)) from None
    except OSError as error:
        raise Denied(t("actions.system", name=where, problem=phrase(error.strerror))) from None
