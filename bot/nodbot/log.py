"""The server's log. Every line is masked on its way out, those of libraries too."""

import logging
import sys
from collections.abc import Callable
from typing import Any


def get() -> Any:
    import structlog

    return structlog.wrap_logger(
        logging.getLogger("nodbot"),
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def configure(mask: Callable[[str], str]) -> None:
    """Write logfmt to standard error: one line for each event, whatever text it holds."""
    import structlog

    logfmt = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])

    def render(logger: Any, method: str, event: Any) -> str:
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
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("nodbot").setLevel(logging.INFO)
    # It would log each address, and some are secrets, if a workflow turned the root logger up.
    logging.getLogger("httpx").setLevel(logging.WARNING)
