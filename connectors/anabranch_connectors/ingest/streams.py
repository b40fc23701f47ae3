"""One stream's way in. Files, request bodies and a topic's messages all get their columns' roles here."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from email.message import Message
from functools import lru_cache

import msgspec
import numpy as np

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch, Rejected
from anabranch_connectors.config.reading import MAX_BODY_BYTES, MAX_BODY_VALUES, ReadOptions
from anabranch_connectors.formats import choosing, inputs
from anabranch_connectors.ingest.turning import oldest_first
from anabranch_connectors.records import numbers, times
from anabranch_connectors.records.cells import to_batches
from anabranch_connectors.records.columns import Columns, listed
from anabranch_connectors.records.pieces import Piece, quoted

WATCHED_TIMES = 20
NEWEST_FIRST = (
    "Records come newest first, so every rise shows as a fall. Send them oldest first, or as one file."
)
_AGED_AFTER = 10_000  # records of one input, after which its columns count as earlier ones
HOPELESS_AFTER = 10_000
"""Input that starts with this many bad records and no good one is refused without reading on."""


class Ingest:
    """Turns a stream's input into batches, and learns its columns as it goes.

    Args:
        stored: What `stored()` gave after the stream's last input. It is dropped if the options have changed.
        lenient: Lets the options name columns that have not come, as a stream's first records may lack some.

    Attributes:
        notices: Sentences on the last body, such as on a skipped title.

    Example:
        >>> first = Ingest()
        >>> first.body(b"flow,state\\n80.2,on\\n")[0].roles.variables
        ('flow',)
        >>> Ingest(stored=first.stored()).body(b"79.6,off\\n")[0].table.to_pylist()
        [{'flow': 79.6, 'state': 'off'}]
    """

    def __init__(
        self, options: ReadOptions | None = None, stored: bytes | None = None, lenient: bool = True
    ) -> None:
        self.options = options or ReadOptions()
        self.notices: list[str] = []
        known = msgspec.json.decode(stored, type=Columns) if stored else None
        self.columns = known if known and known.options == self.options else Columns(self.options)
        self.columns.lenient = lenient

    def stored(self) -> bytes:
        return msgspec.json.encode(replace(self.columns, options=self.options, lenient=True, earlier=0))

    def body(self, data: bytes, content_type: str | None = None) -> list[Batch]:
        """Reads a request's body, and numbers its records from 0. After an `InputError`, store nothing."""
        media_type, charset = _content_type(content_type or "application/octet-stream")
        self.columns.options = self.options if charset is None else replace(self.options, encoding=charset)
        with naming("the body"):
            hint, self.notices = choosing.suggested_by(media_type), []
            read = self.in_memory(data, "the body", hint, notices=self.notices)
            batches = list(oldest_first(read, "the body", self.notices, can_turn=True))
        self.watch_order(batches, were_turned=batches[0] is not read[0])
        return batches

    def watch_order(self, batches: list[Batch], were_turned: bool = False) -> None:
        """Says so if a stream's first requests or messages come newest first, which cannot be mended."""
        first = self.columns.first_times
        for batch in batches[: 1 if were_turned else None]:
            if len(first) < WATCHED_TIMES and (time := batch.roles.time) and len(batch.table):
                seconds = numbers.floats(batch.table[time].combine_chunks())
                # A body that was turned round rises within itself, so its start stands for it.
                seconds = seconds[np.isfinite(seconds)][: 1 if were_turned else None]
                first[:] = list(dict.fromkeys([*first, *seconds.tolist()]))[:WATCHED_TIMES]
            if batch.roles.time and times.is_falling(np.array(first), 1 if were_turned else 5):
                batch.roles.left_out[batch.roles.time] = f"the records' time. {NEWEST_FIRST}"
                self.notices = [NEWEST_FIRST]

    def in_memory(
        self,
        data: bytes,
        name: str,
        hint: str | None = None,
        whole: bool = True,
        notices: list[str] | None = None,
    ) -> list[Batch]:
        """All the batches of some bytes, within the limits for a request."""
        file, batches, values = io.BytesIO(data), [], 0
        notices = [] if notices is None else notices
        pieces = choosing.pieces_of(
            inputs.file_chunks(file), file, self.columns, notices, hint, MAX_BODY_BYTES
        )
        for batch in self.batches(pieces, name, whole=whole):
            batches.append(batch)
            values += (batch.stop - batch.start) * max(len(self.columns.known), 8) + 100 * len(batch.rejected)
            values += sum(text.nbytes for text in batch.table.columns if text.type == numbers.TEXT) // 8
            if values > MAX_BODY_VALUES:
                raise InputError(
                    f"it holds over {MAX_BODY_VALUES:,} values, which is the limit. Send it in parts."
                )
        if not batches:
            raise InputError("it holds no records.")
        return batches

    def batches(
        self, pieces: Iterable[Piece], name: str, start: int = 0, whole: bool = True, ahead: bool = False
    ) -> Iterator[Batch]:
        """Numbers the records from `start`.

        Args:
            whole: Refuses input that holds no good record. False only sets its records aside.
            ahead: Lets later records bear on earlier ones, as in a file. Without it, the outcome is the same
                however the records are batched.
        """
        held: list[Batch] | None = [] if whole else None
        aged, self.columns.earlier = start, len(self.columns.known)
        for piece in pieces:
            if start - aged >= _AGED_AFTER:
                aged, self.columns.earlier = start, len(self.columns.known)
            for batch in to_batches(piece, self.columns, start, name, ahead):
                start = batch.stop
                if len(batch.table):
                    self.columns.require_asked()
                    yield from held or ()
                    held = None
                if held is None:
                    yield batch
                else:
                    held.append(batch)
            if held and start - held[0].start >= HOPELESS_AFTER:
                break
        if held:
            raise _unreadable(held[0].rejected[0], self.columns)


@lru_cache(maxsize=64)
def _content_type(text: str) -> tuple[str, str | None]:
    header = Message()
    header["content-type"] = text
    return header.get_content_type(), header.get_content_charset()


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: it cannot be read ({error.strerror or error}).") from None


def _unreadable(first: Rejected, columns: Columns) -> InputError:
    if (texts := columns.named("text")) and not columns.variables:
        example = "".join(f", which holds {quoted(stray)}" for stray in columns.known[texts[0]].strays[:1])
        return InputError(f"no column holds numbers. The first of {listed(texts)} is text{example}.")
    if columns.known and not columns.variables and "no number" in first.cause:
        return InputError(f"no column is left to learn from. {' '.join(columns.notice().splitlines()[1:])}")
    return InputError(f"no record could be read. At {first.where.rpartition(', ')[2]}, {first.cause}")
