"""Sends sources of records to a stream, each record once."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

import msgspec

from anabranch_connectors.batches import Batch, Rejected
from anabranch_connectors.bus.messages import CHUNK_MEDIA_TYPE, chunks
from anabranch_connectors.client.fingerprints import Digests, digests_at, fingerprint
from anabranch_connectors.client.replay import Pace
from anabranch_connectors.client.transport import Api, stream_path
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest

MOST_SHOWN_REJECTED = 5


class Resume(NamedTuple):
    """`redo_last` says that the last record sent has changed since, as one does that was half written."""

    source: str
    position: int = 0
    redo_last: bool = False


@dataclass
class Feed:
    """Sends readers' records to one stream, and counts them.

    Attributes:
        uid: The stream's. With it, nothing goes to a later stream of the same name.
        again: Counts every input as new, even if the stream has had it.
        say: Gets each sentence that the user should read.
        skipped: Records that the stream had had already.
    """

    api: Api
    stream: str
    pace: Pace = field(default_factory=Pace)
    again: bool = False
    say: Callable[[str], None] = print
    uid: str | None = None
    sent: int = 0
    skipped: int = 0
    rejected: int = 0
    _last_source: str | None = None
    _shared: bytes | None = None

    def ingest(self, options: ReadOptions, lenient: bool = False) -> Ingest:
        """Starts from the roles that the stream's columns have."""
        if self.api.status(self.stream):
            self._shared = self.api.request("GET", f"{stream_path(self.stream)}/columns").content
        return Ingest(options, self._shared, lenient)

    def share(self, ingest: Ingest) -> None:
        """Tells the stream what has been learnt of its columns, for its other senders."""
        if (learnt := ingest.stored()) != self._shared:
            self.api.request(
                "PUT", f"{stream_path(self.stream)}/columns", content=learnt, params={"uid": self.uid}
            )
            self._shared = learnt

    def send(self, reader: Reader, baseline: bool = False) -> Iterator[Batch]:
        """Yields each batch once the service has it safe."""
        batches, held = iter(reader), []
        for batch in batches:
            held.append(batch)
            if len(batch.table):
                break
        if not held:
            return
        if reader.is_pipe or not len(held[-1].table) or (self.again and not baseline):
            resume = Resume(uuid.uuid4().hex)
        else:
            name = f"{'baseline' if baseline else 'file'}-{fingerprint(held[-1])}"
            resume = self._resume(name, reader)
        live = not baseline and (reader.is_live or self.pace.is_set)
        digests = Digests()
        self._last_source = self._last_source or (None if baseline else resume.source)
        new = self._new(chain(held, batches), resume, digests, live, baseline)
        for batch in new if baseline else self.pace(new):
            if not baseline:
                self.share(reader.ingest)
            self._post(batch, resume.source, digests, live, baseline)
            yield batch

    def flush(self) -> None:
        """Makes a group of the records that wait, as at the end of a file."""
        if self._last_source:
            self.api.request(
                "POST", f"{stream_path(self.stream)}/flush", params={"source": self._last_source}
            )

    def _resume(self, name: str, reader: Reader) -> Resume:
        """Files that start alike are told apart by a digest of all that was sent of each."""
        self.api.settled(self.stream)
        earlier = []
        for number in count():
            state = self.api.json(f"{stream_path(self.stream)}/sources/{name}-{number}")
            if not state["position"]:
                break
            earlier.append(state)
        if not earlier:
            return Resume(state["source"])
        shown = " and ".join(reader.sources)
        found = digests_at(reader.reopened(), [known["position"] for known in earlier])
        for known in sorted(earlier, key=lambda known: -known["position"]):
            digest = found.get(known["position"], "")
            if digest and digest.partition("-")[0] == known["digest"].partition("-")[0]:
                self.say(
                    f"The stream has had the first {known['position']:,} records of {shown}, "
                    "so only those after them are sent. --again sends them all."
                )
                return Resume(known["source"], known["position"], digest != known["digest"])
        self.say(f"{shown} starts as earlier input did, but then differs, so all of it is sent.")
        return Resume(state["source"])

    def _new(
        self, batches: Iterable[Batch], resume: Resume, digests: Digests, live: bool, baseline: bool
    ) -> Iterator[Batch]:
        for batch in batches:
            digests.add(batch)
            if batch.start >= resume.position:
                yield batch
                continue
            self.skipped += min(batch.stop, resume.position) - batch.start
            if resume.redo_last and resume.position <= batch.stop:
                last = batch.between(resume.position - 1, resume.position)
                self._post(last, f"{resume.source}-{digests.at(resume.position)}", digests, live, baseline)
                self.skipped -= 1
            if resume.position < batch.stop:
                yield batch.between(resume.position, batch.stop)

    def post_live(self, batch: Batch, source: str) -> None:
        """For a source that keeps its own place, such as a topic."""
        self._post(batch, source, None, live=True, baseline=False)

    def _post(self, batch: Batch, source: str, digests: Digests | None, live: bool, baseline: bool) -> None:
        parts = [
            msgspec.structs.replace(chunk, digest=digests.at(chunk.stop)) if digests else chunk
            for chunk in chunks(batch, source, live=live, baseline=baseline)
        ]
        self.api.request(
            "POST",
            f"{stream_path(self.stream)}/records",
            content=msgspec.msgpack.encode(parts),
            params={"uid": self.uid},
            headers={"Content-Type": CHUNK_MEDIA_TYPE},
        )
        self._tell_of(batch.rejected)
        if not baseline:
            self.sent += len(batch.table)
            self._last_source = source

    def _tell_of(self, rejected: list[Rejected]) -> None:
        for item in rejected[: max(0, MOST_SHOWN_REJECTED - self.rejected)]:
            self.say(f"Set aside {item.where}: {item.cause}")
        self.rejected += len(rejected)
