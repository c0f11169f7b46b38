"""Structured logs, as JSON or for a terminal. Tracebacks carry no local variables, so none can hold a token."""

from __future__ import annotations

import logging
import sys
from logging.handlers import RotatingFileHandler

import structlog
from structlog.typing import EventDict, Processor

from rayop.config.settings import Config
from rayop.errors import UserError
from rayop.wording import printable

COMMON_PROCESSORS: list[Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
    structlog.processors.format_exc_info,
]


def _make_printable(_: object, __: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
    }


def configure(config: Config) -> None:
    handlers: list[tuple[logging.Handler, str]] = [(logging.StreamHandler(sys.stdout), config.log_stdout_encoder)]
    if config.log_file:
        try:
            handlers.append(
                (RotatingFileHandler(config.log_file, maxBytes=100 * 2**20, backupCount=5), config.log_file_encoder)
            )
        except OSError as error:
            raise UserError(f"logFile: cannot write to {config.log_file}: {error.strerror}") from None
    for handler, encoder in handlers:
        console = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
        renderers: list[Processor] = (
            [structlog.processors.JSONRenderer()] if encoder == "json" else [_make_printable, console]
        )
        steps = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers]
        handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=steps, foreign_pre_chain=COMMON_PROCESSORS))
    # Libraries stay at WARNING: at DEBUG an HTTP client may log credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler for handler, _ in handlers], force=True)
    logging.getLogger("rayop").setLevel(logging.DEBUG)
    structlog.configure(
        processors=[*COMMON_PROCESSORS, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("rayop"),
        wrapper_class=structlog.make_filtering_bound_logger(config.log_level),
        cache_logger_on_first_use=True,
    )
