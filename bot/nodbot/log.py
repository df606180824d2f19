"""The server's log. Every line is masked on its way out, those of libraries too."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_run: ContextVar[str] = ContextVar("run", default="")


@contextmanager
def about(run: str) -> Iterator[None]:
    """Meanwhile, every line that this thread logs names the run, whichever logger it uses."""
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)


def get() -> Any:
    import structlog

    return structlog.wrap_logger(
        logging.getLogger("nodbot"),
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _wanted(record: logging.LogRecord) -> bool:
    """Notes are kept if they are ours or a run's. Those of idle libraries are noise."""
    return record.levelno != logging.INFO or record.name == "nodbot" or bool(_run.get())


def configure(mask: Callable[[str], str]) -> None:
    """Write logfmt to standard error: one line for each event, whatever text it holds."""
    import structlog

    logfmt = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])

    def render(logger: Any, method: str, event: Any) -> str:
        event = {"run": _run.get(), **event}
        masked = {name: mask(str(value)) for name, value in event.items() if value != ""}
        return "".join(c if c.isprintable() else " " for c in logfmt(logger, method, masked))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper("iso"),
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                render,
            ]
        )
    )
    handler.addFilter(_wanted)
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.captureWarnings(True)
    # It would log each address, and some are secrets.
    logging.getLogger("httpx").setLevel(logging.WARNING)
