"""Reads files, pipes and River datasets as batches, in flat memory."""

import copy
import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch, Rejected
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.formats import choosing, inputs
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.cells import to_batch
from anabranch_connectors.records.columns import Columns, listed
from anabranch_connectors.records.pieces import Piece, quoted
from anabranch_connectors.sources import river_datasets
from anabranch_connectors.sources.following import growing_chunks

STDIN = "-"
LOOK_AHEAD_RECORDS = 15_000
LOOK_AHEAD_BYTES = 64 << 20
HOPELESS_AFTER = 10_000
"""Input that starts with this many bad records and no good one is refused without reading on."""


class Reader:
    """Files in order, "-" for standard input, or "river:NAME". Iterate over it once, for its batches.

    Records are numbered on from one source to the next. With `follow`, the last file is read as it grows,
    until it is rotated. A bad record is set aside. A mistake in the input raises `InputError`, and so does
    input with no record, unless it `may_be_empty`.

    Attributes:
        columns: The columns' roles, known from the first batch on.
        notices: Sentences on what was skipped, such as a title.
        records: How many were accepted so far; `rejected` counts those set aside.
    """

    def __init__(
        self,
        sources: Sequence[str | Path],
        options: ReadOptions | Columns | None = None,
        follow: bool = False,
        may_be_empty: bool = False,
    ) -> None:
        self.sources = [str(source) for source in sources]
        self.columns = options if isinstance(options, Columns) else Columns(options or ReadOptions())
        self._first_columns = copy.deepcopy(self.columns)
        self.notices: list[str] = []
        self.records = self.rejected = 0
        self._follow, self._may_be_empty = follow, may_be_empty or follow
        self._told: set[str] = set()
        self._sizes = [_size(source) for source in self.sources]
        self._done_bytes = 0
        self._position: Callable[[], float] = lambda: 0
        self._ahead: deque[Batch] = deque()
        self._batches = self._read()

    def __iter__(self) -> Iterator[Batch]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._batches

    @property
    def is_pipe(self) -> bool:
        """Whether some of the input cannot be read a second time."""
        return STDIN in self.sources or None in self._sizes

    @property
    def is_live(self) -> bool:
        """Whether records may be slow to come: a pipe, or a followed file."""
        return self._follow or self.is_pipe

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, where its size is known."""
        if self.is_live:
            return None
        return min(1.0, (self._done_bytes + self._position()) / (sum(filter(None, self._sizes)) or 1))

    def reopened(self) -> "Reader":
        """The same files from their start, as far as they go now."""
        return Reader(self.sources, copy.deepcopy(self._first_columns))

    def news(self) -> list[str]:
        """The notices, and the lines on the columns, that an earlier call has not returned."""
        lines = [*self.notices, *(self.columns.notice().splitlines() if self.records else ())]
        new = [line for line in lines if line not in self._told]
        self._told.update(new)
        return new

    def count_ahead(self) -> int:
        """The number of records if the input is short; else at least 15,000. Call it before iterating."""
        while self.records < LOOK_AHEAD_RECORDS:
            if sum(batch.table.get_total_buffer_size() for batch in self._ahead) > LOOK_AHEAD_BYTES:
                return int(self.records / self.progress) if self.progress else LOOK_AHEAD_RECORDS
            if (batch := next(self._batches, None)) is None:
                break
            self._ahead.append(batch)
        return self.records

    def _read(self) -> Iterator[Batch]:
        for index, source in enumerate(self.sources):
            name = "standard input" if source == STDIN else source.encode(errors="replace").decode()
            follow = self._follow and index == len(self.sources) - 1
            before = self.records + self.rejected
            with naming(name):
                pieces = (
                    self._river_pieces(source)
                    if source.startswith(river_datasets.PREFIX)
                    else self._file_pieces(source, follow)
                )
                for batch in batches_of(pieces, self.columns, Path(name).name, before, whole=not follow):
                    self.records += len(batch.table)
                    self.rejected += len(batch.rejected)
                    yield batch
                if self.records + self.rejected == before and not follow:
                    if len(self.sources) == 1 and not self._may_be_empty:
                        raise InputError("it holds no records.")
                    self.notices.append(f"{name} holds no records.")
            self._done_bytes, self._position = self._done_bytes + (self._sizes[index] or 0), lambda: 0
        if not self.records and not self._may_be_empty:
            raise InputError(f"None of the {len(self.sources)} files holds a record.")

    def _file_pieces(self, source: str, follow: bool) -> Iterator[Piece]:
        with nullcontext(sys.stdin.buffer) if source == STDIN else Path(source).open("rb") as file:
            if not file.seekable():
                chunks = inputs.pipe_chunks(file)
            else:
                chunks = growing_chunks(Path(source), file) if follow else inputs.file_chunks(file)
                self._position = lambda: 0 if file.closed else file.tell()
            whole = file if file.seekable() and not follow else None
            yield from choosing.pieces_of(
                chunks, whole, self.columns, self.notices, choosing.by_suffix(source)
            )

    def _river_pieces(self, source: str) -> Iterator[Piece]:
        count, label, records = river_datasets.river_source(source, self.columns.options.label)
        self.columns.options = replace(self.columns.options, label=label)
        for piece in JsonRecords(self.columns).from_values(records):
            share = piece.lines.max(initial=0) / count
            self._position = lambda share=share: share  # type: ignore[misc]
            yield piece


def read_baseline(
    sources: Sequence[str | Path], options: ReadOptions, stream: Reader | None = None
) -> Reader:
    """Normal data, read as the stream's is, though it may lack the label and the ignored columns.

    Given the `stream`'s reader, refuses a baseline that is plainly of something else.
    """
    baseline = Reader(sources, Columns(options, lenient=True))
    baseline.count_ahead()
    if stream is not None and not stream.is_live:
        stream.count_ahead()
        theirs, ours = baseline.columns.variables, stream.columns.variables
        lacking = sorted(set(ours) - set(theirs))
        if 2 * len(lacking) > len(ours):
            raise InputError(
                f"The baseline has the variables {listed(theirs)}, but the input has {listed(ours)}."
            )
        if lacking:
            stream.notices.append(f"The baseline lacks {listed(lacking)}.")
    return baseline


def _size(source: str) -> int | None:
    """Refuses a missing file before any is read. None stands for a pipe."""
    if source.startswith(river_datasets.PREFIX):
        return 1
    with naming(source):
        status = os.fstat(sys.stdin.fileno()) if source == STDIN else Path(source).stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"it is a folder. Name the files in it, as in {Path(source) / '*.csv'}.")
        return status.st_size if stat.S_ISREG(status.st_mode) else None


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: it cannot be read ({error.strerror or error}).") from None


def batches_of(
    pieces: Iterable[Piece], columns: Columns, name: str, start: int, whole: bool
) -> Iterator[Batch]:
    """With `whole`, holds back batches of bad records until a good one shows that the input can be read."""
    held: list[Batch] | None = [] if whole else None
    for piece in pieces:
        batch = to_batch(piece, columns, start, name)
        if len(batch.table):
            columns.require_asked()
        if batch.stop == start:
            continue
        start = batch.stop
        if held is not None and not len(batch.table):
            held.append(batch)
            if start - held[0].start >= HOPELESS_AFTER:
                break
            continue
        yield from held or ()
        held = None
        yield batch
    if held:
        raise _unreadable(held[0].rejected[0], columns)


def _unreadable(first: Rejected, columns: Columns) -> InputError:
    if (texts := columns.named("text")) and not columns.variables:
        example = "".join(f", which holds {quoted(stray)}" for stray in columns.known[texts[0]].strays[:1])
        return InputError(f"no column holds numbers. The first of {listed(texts)} is text{example}.")
    if columns.known and not columns.variables and "no number" in first.cause:
        return InputError(f"no column is left to learn from. {' '.join(columns.notice().splitlines()[1:])}")
    return InputError(f"no record could be read. At {first.where.rpartition(', ')[2]}, {first.cause}")
