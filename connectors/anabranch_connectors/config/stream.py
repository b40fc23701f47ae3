"""A stream's name and stored settings."""

import re
from dataclasses import dataclass, field, fields
from typing import Annotated

from anabranch import InputError
from anabranch.stream.settings import DEFAULT_GROUP_SIZE, MAX_GROUP_SIZE, MIN_GROUP_SIZE, StreamSettings
from anabranch_connectors.config.alerts import AlertSettings
from anabranch_connectors.config.declaring import Setting
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.config.topics import Output, TopicSource

MAX_STREAMS = 1_000
MIN_TIMED_GROUP = 60
"""A live stream's group closes by time only once it holds this many records."""
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
_YEAR = 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class StreamConfig(ReadOptions):
    """A stream's settings. `group_size` and `method` are fixed once it has been sent records.

    Attributes:
        group_time: Seconds after which a live stream's group closes, if it holds 60 records.
        silent_after: Seconds without records after which a live stream is reported silent. By default,
            ten times its longest recent pause, and at least a minute.
        source: A Kafka topic that the service reads into the stream.
        outputs: What the service writes to its result topics.
    """

    description: str = ""
    group_size: Annotated[
        int, Setting("Records in a group: 1,000, or fewer in a short file.", "N", "Method")
    ] = DEFAULT_GROUP_SIZE
    group_time: float = 60.0
    silent_after: float | None = None
    method: StreamSettings = field(default_factory=StreamSettings)
    source: TopicSource | None = None
    outputs: list[Output] = field(default_factory=list)
    alerts: AlertSettings = field(default_factory=AlertSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not MIN_GROUP_SIZE <= self.group_size <= MAX_GROUP_SIZE:
            raise InputError(
                f"The group size is {self.group_size:,}, but it must lie between {MIN_GROUP_SIZE} and "
                f"{MAX_GROUP_SIZE:,}: a smaller group teaches the model nothing."
            )
        for name in ("group_time", "silent_after"):
            value = getattr(self, name)
            if value is not None and not 0 < value <= _YEAR:
                raise InputError(f"{name} is {value}, but it must be above 0 and at most {_YEAR:,} seconds.")

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(**{option.name: getattr(self, option.name) for option in fields(ReadOptions)})

    @property
    def timed_group(self) -> int:
        return min(self.group_size, MIN_TIMED_GROUP)


@dataclass(frozen=True)
class StreamInfo:
    """`uid` differs between a stream and a deleted one of the same name."""

    name: str
    uid: str
    created: float
    config: StreamConfig


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{name[:120]!r} cannot name a stream. Use up to 100 letters, digits, dots, dashes and "
            "underscores, starting with a letter or a digit."
        )
    return name
