"""How a tool fails. The journal keeps a class's name, so these names are a stored format."""

from collections.abc import Iterator
from contextlib import contextmanager

from nodbot.errors import NodbotError, NotDone, Refused, StepFailed
from nodbot.i18n import labelled, phrase, t
from nodbot.tools.documents import DocumentError


class Failure(NotDone):
    """Nothing was changed."""


class Unreachable(Failure):
    """A service was not reached, or is busy."""


class Conflict(Failure):
    """The old value is no longer the one that was previewed."""


class Denied(Failure):
    """A path is out of bounds, or the system or the service said no."""


class Invalid(Failure):
    """The arguments or the target cannot be used."""


class Unanswered(Exception):
    """The world may have changed. The effect's check finds out, or a person does."""


class Exited(Exception):
    """A command or git failed, perhaps half way."""


KINDS = ("network", "conflict", "refused", "invalid", "failed")
_KINDS = {
    "Unreachable": "network",
    "Unanswered": "network",
    "TimeoutError": "network",
    "ConnectionError": "network",
    "Conflict": "conflict",
    "Denied": "refused",
    "Invalid": "invalid",
}


def kind(failed: StepFailed) -> str:
    """One of `KINDS`, the same live and on replay."""
    return _KINDS.get(failed.type, "failed")


def unchanged(failed: StepFailed) -> bool:
    """An effect fails only once it surely changed nothing, or when a person stops it in doubt."""
    return failed.type != "Stopped"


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
