"""All that a checkpoint holds. The same messages always lead to the same state."""

import msgspec
from msgspec import field

from anabranch.incidents.results import Incident
from anabranch.stream.scores import LabelScores
from anabranch_connectors.packing import compress, decompress
from anabranch_connectors.store.model import Progress
from anabranch_connectors.store.points import Point
from anabranch_service.processing.grouping import PackedRecords
from anabranch_service.processing.seen import Ranges


class Announced(msgspec.Struct, array_like=True, gc=False):
    """What the last event of a finding said, and the times that the finding spans."""

    score: float
    active: bool
    start_time: float | None
    end_time: float | None


class Followed(msgspec.Struct, array_like=True, gc=False):
    """Where a recent incident lies among the groups and the times of arrival, and its sample records."""

    first_group: int
    last_group: int
    last_row: int
    first_sent: float | None
    last_sent: float | None
    open: bool = True
    paged: bool = False
    rows: list[int] = []
    groups: list[int] = []


class State(msgspec.Struct):
    """`engine`, `telemetry`, `waiting` and `baseline` are filled in only while the state is packed.

    Attributes:
        format: A checkpoint of format 1 does not state it.
        rows: How many records have come, the rejected included: the next one's row.
        parts: The documents that hold the rest of the checkpoint: the detector, and a fleet's large arrays.
        unfinished: The parts of each river tier's next point.
        starts: When each of the latest groups began, since a finding may reach back a few.
        first_rows: The first row of each of the latest groups, since an incident's onset may lie in one.
        unsettled: The incidents that have changed since the last group closed.
        finding_base: An incident's own finding has this id, less the incident's.
        sampled: The rows that are stored as samples of findings, each with the key of its names.
        pause: The longest recent wait between two arrivals, in seconds.
    """

    group_size: int
    format: int = 1
    progress: Progress = field(default_factory=Progress)
    rows: int = 0
    engine: bytes = b""
    telemetry: bytes = b""
    parts: list[str] = []
    waiting: PackedRecords | None = None
    baseline: PackedRecords | None = None
    files: dict[str, Ranges] = {}
    requests: dict[str, Ranges] = {}
    last_source: str = ""
    order: tuple[str, ...] = ()
    left_out: dict[str, str] = {}
    label_codes: dict[str, int] = {}
    scores: LabelScores | None = None
    unfinished: list[list[Point]] = []
    starts: list[float | None] = []
    announced: dict[int, Announced] = {}
    sampled: dict[int, int] = {}
    first_rows: list[int] = field(default_factory=lambda: [0])
    followed: dict[int, Followed] = {}
    unsettled: dict[int, Incident] = {}
    finding_base: int = -1
    first_record_at: float | None = None
    pause: float = 0.0


def pack(state: State) -> bytes:
    return compress(msgspec.msgpack.encode(state))


def unpack(data: bytes) -> State:
    return msgspec.msgpack.decode(decompress(data), type=State)
