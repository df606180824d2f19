"""What can go wrong: first what workflows meet, then what nodbot reports to people."""

# A failure with one of these types has a message that was written for people.
_SELF_EXPLAINING = ("NodbotError", "Expired", "NotDone", "Stopped", "Overflow", "OverBudget")


class StepFailed(Exception):
    """Raised at the `yield` of a step that failed, the same live and on replay.

    Exceptions cannot be rebuilt from text in general, so `type` is the name of the original class.
    """

    def __init__(self, message: str, *, type: str = "Exception", step: str = "") -> None:
        super().__init__(message if type in _SELF_EXPLAINING else f"{type}: {message}".rstrip(": "))
        self.message = message
        self.type = type
        self.step = step
        self._place = ""
        self._positions = range(0)  # of the step, or of its whole `Parallel`


class Expired(StepFailed):
    """Nobody settled the question in time."""


class Cancelled(BaseException):
    """Raised at the next step of a cancelled run. `except Exception` does not swallow it."""


class Blocked(Exception):
    """Raise it in a workflow to stop the run until a person retries or cancels it."""


class NotDone(Exception):
    """Raise it in an effect or its check to say that the world has surely not changed."""


class NodbotError(Exception):
    """An error whose text names the cause and the fix, and needs no traceback."""

    futile = False  # a step that fails with it would fail again, so no retry is offered


class UsageError(NodbotError):
    """A command was typed wrongly."""


class SettingsError(UsageError):
    """The settings cannot be used."""


class Refused(NodbotError):
    """A command was understood, and may not or cannot be carried out."""


class Futile(Refused):
    """A step refuses what its run was given, which stays as it is."""

    futile = True


class TooMany(Refused):
    """A limit of rate. The same may be accepted later."""


class WorkflowError(NodbotError):
    """A workflow's code breaks a rule of the engine, or cannot be loaded."""


class StoreError(NodbotError):
    """The state folder cannot be read or written."""


class ServiceError(NodbotError):
    """An outside service or program failed or refused. It may have asked us to `wait` (seconds)."""

    lasting = False  # it is no outage, so waiting does not help

    def __init__(self, message: str = "", wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Overflow(ServiceError):
    """A prompt is too long for the model. Less of it may fit."""


class TooSlow(ServiceError):
    """There was no answer in time. The work may have been done, and charged for."""
