"""The processes that a supervisor keeps alive, and how one starts: by `python -m` of this module."""

import json
import os
import signal
import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import NamedTuple

from anabranch import InputError
from anabranch_service.hosting.logs import configure_logs
from anabranch_service.hosting.settings import Settings
from anabranch_service.hosting.startup import lasting_objects

SETTINGS_VARIABLE = "ANABRANCH_CHILD_SETTINGS"
DESCRIPTOR_VARIABLE = "ANABRANCH_CHILD_DESCRIPTOR"


class Child(NamedTuple):
    """`target` is "module:function". It takes the settings, and runs until SIGTERM raises SystemExit.

    The loop of a `restless` one turns even when it has no work, so one that lies still is replaced.
    """

    name: str
    target: str
    wanted: Callable[[Settings], bool] = lambda settings: True
    delay: float = 0.0
    restless: bool = False
    environment: Mapping[str, str] = {}


# glibc would hand each body's buffers back to the system, and fault them in again for the next.
_KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(16 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}

WEB = Child("web", "anabranch_service.web.server:main", restless=True, environment=_KEEP_BUFFERS)

WORKERS = [
    Child("jobs", "anabranch_service.jobs.workers.process:main", restless=True),
    Child(
        "processor",
        "anabranch_service.processing.redis_loop:main",
        lambda settings: not settings.kafka,
        restless=True,
    ),
    Child(
        "processor",
        "anabranch_service.processing.kafka_loop:main",
        lambda settings: bool(settings.kafka),
        restless=True,
    ),
    Child(
        "relay",
        "anabranch_service.relay:main",
        lambda settings: bool(settings.kafka or settings.topics_kafka or settings.webhook or settings.notify),
        restless=True,
    ),
]
"""What `anabranch worker` runs, and `anabranch serve` too unless it is given --no-workers."""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = Settings(**json.loads(os.environ.pop(SETTINGS_VARIABLE)))
    configure_logs(sys.argv[-1], settings.log_format, settings.log_level, settings.secrets())
    try:
        with lasting_objects():
            target = resolve_name(sys.argv[1])
        target(settings)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
