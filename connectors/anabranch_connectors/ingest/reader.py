"""Reads named sources as batches, in flat memory."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.ingest.streams import Ingest, naming
from anabranch_connectors.ingest.turning import oldest_first
from anabranch_connectors.records.columns import listed
from anabranch_connectors.registry import SOURCES
from anabranch_connectors.sources.contract import Source
from anabranch_connectors.sources.files import File

LOOK_AHEAD_RECORDS = 15_000
LOOK_AHEAD_BYTES = 64 << 20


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
        options: ReadOptions | Ingest | None = None,
        follow: bool = False,
        may_be_empty: bool = False,
    ) -> None:
        self.sources = [str(source) for source in sources]
        self.ingest = options if isinstance(options, Ingest) else Ingest(options, lenient=False)
        self.columns, self._first_ingest = self.ingest.columns, copy.deepcopy(self.ingest)
        self.notices: list[str] = []
        self.records = self.rejected = 0
        self._follow, self._may_be_empty = follow, may_be_empty or follow
        self._told: set[str] = set()
        self._opened = [
            _source(name, follow and number == len(sources)) for number, name in enumerate(self.sources, 1)
        ]
        self._ahead: deque[Batch] = deque()
        self._batches = self._read()

    def __iter__(self) -> Iterator[Batch]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._batches

    @property
    def is_pipe(self) -> bool:
        """Whether some of the input cannot be read a second time."""
        return any(source.size is None for source in self._opened)

    @property
    def is_live(self) -> bool:
        """Whether records may be slow to come: a pipe, or a followed file."""
        return self._follow or self.is_pipe

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, where its size is known."""
        if self.is_live:
            return None
        size = sum(source.size or 0 for source in self._opened)
        return min(1.0, sum(source.done for source in self._opened) / (size or 1))

    def reopened(self) -> "Reader":
        """The same files from their start, as far as they go now."""
        return Reader(self.sources, copy.deepcopy(self._first_ingest))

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
        for source in self._opened:
            is_followed = self._follow and source is self._opened[-1]
            before = self.records + self.rejected
            with naming(source.name):
                pieces = source.pieces(self.columns, self.notices)
                name = Path(source.name).name
                batches = self.ingest.batches(pieces, name, before, whole=not is_followed, ahead=True)
                for batch in oldest_first(
                    batches, name, self.notices, source.size is not None and not is_followed
                ):
                    self.records += len(batch.table)
                    self.rejected += len(batch.rejected)
                    yield batch
                if self.records + self.rejected == before and not is_followed:
                    if len(self.sources) == 1 and not self._may_be_empty:
                        raise InputError("it holds no records.")
                    self.notices.append(f"{source.name} holds no records.")
            source.done = source.size or 0
        if not self.records and not self._may_be_empty:
            raise InputError(f"None of the {len(self.sources)} files holds a record.")


def read_baseline(
    sources: Sequence[str | Path], options: ReadOptions, stream: Reader | None = None
) -> Reader:
    """Normal data, read as the stream's is, though it may lack the label and the ignored columns.

    Given the `stream`'s reader, refuses a baseline that is plainly of something else.
    """
    baseline = Reader(sources, Ingest(options))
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


def _source(name: str, follow: bool) -> Source:
    """Refuses a missing file before any is read."""
    with naming(name):
        kind = next((SOURCES[start] for start in SOURCES if name.startswith(start)), None)
        return resolve_name(kind)(name) if kind else File(name, follow)
