"""One log format for our own lines and the libraries', on standard error, with secrets masked."""

import json
import logging
import sys
from collections.abc import Iterable
from typing import Any, Literal

import structlog

LogFormat = Literal["text", "json"]

# At info, Faust narrates each rebalance over a hundred lines, and httpx prints URLs that may hold a secret.
TALKATIVE = (
    "faust", "mode", "aiokafka", "anabranch_connectors.kafka.faust_app", "httpx", "httpcore", "bokeh",
    "bokeh_fastapi", "numba", "uvicorn", "websockets",
)  # fmt: skip
ECHO_SECONDS = 10


class MaskingFormatter(structlog.stdlib.ProcessorFormatter):
    """Masks the finished line, so that a secret inside a library's message or a traceback is caught too."""

    def __init__(self, secrets: Iterable[str], **arguments: Any) -> None:
        super().__init__(**arguments)
        spellings = {each for secret in secrets if secret for each in (secret, json.dumps(secret)[1:-1])}
        self.secrets = sorted(spellings, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in self.secrets:
            line = line.replace(secret, "***")
        return line


class NoEchoes(logging.Filter):
    """Lets a library's line through once in a while. Kafka's repeat many times a second in an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(record.msg, dict):  # One of our own.
            return True
        if record.created - self._since > ECHO_SECONDS:
            self._seen, self._since = set(), record.created
        message = f"{record.getMessage()} {record.exc_info and record.exc_info[1]!r}"
        is_new = message not in self._seen
        self._seen.add(message)
        return is_new


def configure_logs(
    process: str, log_format: LogFormat = "text", level: str = "info", secrets: Iterable[str] = ()
) -> None:
    """Call once in each process. Then log with `structlog.get_logger().info("what happened", key=value)`."""

    def name_process(_logger: Any, _method: str, event: Any) -> Any:
        return {**event, "process": process}

    shared: list[Any] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        name_process,
        structlog.processors.format_exc_info,
    ]
    renderer = (
        structlog.processors.JSONRenderer()
        if log_format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        MaskingFormatter(
            secrets, processor=renderer, foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared]
        )
    )
    handler.addFilter(NoEchoes())
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    for name in ("apprise", "urllib3"):  # They quote parts of URLs that are keys.
        logging.getLogger(name).propagate = False
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # It warns whenever a timer is late.
