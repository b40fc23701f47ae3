"""The messages of a stream. All that changes its results travels here, so that a replay ends the same."""

import struct
import time
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from anabranch import InputError
from anabranch.incidents.results import Incident, Verdict
from anabranch.intake.variables import MAX_VARIABLES
from anabranch_connectors.batches import Batch, Origins, Rejected, Roles
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from anabranch_connectors.packing import compress, decompress, table_bytes, table_from

CHUNK_MEDIA_TYPE = "application/vnd.anabranch.chunk"
MAX_CHUNK_BYTES = 64 * 2**20
"""What a chunk may hold once it is decompressed."""
_TARGET_BYTES = 4 * 2**20
_ENVELOPE_BYTES = 100
_FILL = 0.9  # of a message, so that few chunks turn out too large and are compressed twice
_FORMAT = struct.pack("3sB", b"ANB", 1)


class Chunk(msgspec.Struct, tag="chunk", frozen=True):
    """A `Batch` on its way: an Arrow IPC stream under LZ4, and the range of its source that it covers.

    Records of a `live` source are grouped by time as well as by number. Those of a `baseline` are only
    learnt from. `digest` is the sender's own check of the source up to `stop`, which it can ask for later.
    """

    source: str
    start: int
    stop: int
    records: int
    roles: Roles
    table: bytes
    rejected: list[Rejected] = []
    live: bool = True
    baseline: bool = False
    sources: list[str] = []
    places: bytes | None = None
    digest: str = ""

    def check(self) -> None:
        """Raises ValueError if the header contradicts itself."""
        size = self.stop - self.start
        if not 0 <= self.start <= self.stop < 2**62 or not 0 <= self.records <= MAX_CHUNK_BYTES // 8:
            raise ValueError("its range is out of bounds")
        rejected = {item.position for item in self.rejected if self.start <= item.position < self.stop}
        if len(rejected) != len(self.rejected) or size != self.records + len(rejected):
            raise ValueError("its range and its number of records differ")
        if self.records * len(self.roles.variables) * 8 > 8 * MAX_CHUNK_BYTES:
            raise ValueError("it holds too many values")

    def batch(self) -> Batch:
        """Raises ValueError, OSError or an Arrow error if the chunk is not what it says."""
        self.check()
        table = table_from(decompress(self.table, MAX_CHUNK_BYTES))
        table.validate(full=True)
        if table.num_rows != self.records:
            raise ValueError("it holds another number of records than it states")
        origins = None
        if self.places is not None:
            places = np.frombuffer(self.places, "<i8").reshape(self.stop - self.start, 2)
            if ((places < 0) | (places >= [len(self.sources), 2**63 - 1])).any():
                raise ValueError("it names a source that it does not list")
            origins = Origins(self.sources, places)
        return Batch(table, self.roles, self.start, self.stop, self.rejected, origins)


class Cut(msgspec.Struct, tag="cut", frozen=True):
    """Closes group `group` with the records that wait, unless it has closed since."""

    group: int


class End(msgspec.Struct, tag="end", frozen=True):
    """A file is over: the records that wait form a group, however few, if the last came from `source`."""

    source: str


class Accept(msgspec.Struct, tag="accept", frozen=True):
    """The level of these variables is normal, as it stood in `incident` when a user looked at it."""

    variables: list[str]
    incident: Incident | None = None


class UndoAccept(msgspec.Struct, tag="undo_accept", frozen=True):
    """What was normal before a user accepted `incident` is so again."""

    incident: Incident


class Judge(msgspec.Struct, tag="judge", frozen=True):
    """A user's verdict. The incident travels with it, since the detector keeps only the recent ones."""

    incident: Incident
    verdict: Verdict | None


class Silence(msgspec.Struct, tag="silence", frozen=True):
    """Nothing has come for `seconds`, unless the stream has had more than `rows` records by now."""

    rows: int
    seconds: float


Content = Chunk | Cut | End | Accept | UndoAccept | Judge | Silence


class Message(msgspec.Struct, array_like=True, frozen=True):
    """`uid` tells a stream from a deleted one of the same name. `sent` is the only clock that results see."""

    uid: str
    sent: float
    content: Content


_decoder = msgspec.msgpack.Decoder(Message)


def encode(uid: str, content: Content) -> bytes:
    return _FORMAT + msgspec.msgpack.encode(Message(uid, time.time(), content))


def decode(data: bytes) -> Message:
    """Raises ValueError for what is no message."""
    if data[: len(_FORMAT)] != _FORMAT:
        raise ValueError("it is not in this version's message format")
    return _decoder.decode(memoryview(data)[len(_FORMAT) :])


def chunks(batch: Batch, source: str, *, live: bool = True, baseline: bool = False) -> Iterator[Chunk]:
    """Cuts a batch of any length into chunks that fit the bus. Each one's size sets the next's length."""
    check_width(batch.roles)
    start, length = batch.start, _FILL * MAX_MESSAGE_BYTES / (8 * batch.table.num_columns + 8)
    while True:
        part = batch.between(start, min(start + max(1, int(length)), batch.stop))
        raw, origins = table_bytes(part.table), part.origins
        chunk = Chunk(
            source=source,
            start=part.start,
            stop=part.stop,
            records=len(part.table),
            roles=part.roles,
            table=compress(raw),
            rejected=part.rejected,
            live=live,
            baseline=baseline,
            sources=origins.sources if origins else [],
            places=origins.places.astype("<i8").tobytes() if origins else None,
        )
        size = len(chunk.table) + len(msgspec.msgpack.encode(msgspec.structs.replace(chunk, table=b"")))
        room = (MAX_MESSAGE_BYTES - _ENVELOPE_BYTES) / size
        length = (part.stop - part.start) * min(_FILL * room, _TARGET_BYTES / len(raw))
        if room >= 1 and len(raw) <= MAX_CHUNK_BYTES:
            yield chunk
        elif part.stop - part.start > 1:
            continue
        else:
            yield from chunks(_set_aside(part), source, live=live, baseline=baseline)
        if (start := part.stop) == batch.stop:
            return


def check_width(roles: Roles) -> None:
    if len(roles.variables) > MAX_VARIABLES:
        raise InputError(
            f"The records have {len(roles.variables):,} variables, but a stream takes {MAX_VARIABLES:,} "
            "at most. Ignore some columns, or send them to several streams."
        )


def _set_aside(batch: Batch) -> Batch:
    """For one record, or none, that no chunk can hold."""
    records = batch.record_positions()
    if not batch.roles.variables and not len(records):
        raise InputError(f"The column names take more than the limit of {MAX_MESSAGE_BYTES:,} bytes.")
    cause = f"the record takes more than the limit of {MAX_MESSAGE_BYTES:,} bytes, even compressed"
    rejected = batch.rejected or [Rejected(position, cause) for position in records.tolist()]
    return replace(batch, table=pa.table({}), roles=Roles(()), rejected=rejected)
