"""What a format is, and what it is given to read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

from anabranch.errors import InputError
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.formats import inputs
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece


class NoRecords(InputError):
    """The input is sound, and its sender is right to send it, but it holds nothing to take."""


@dataclass(slots=True)
class Content:
    """One file, pipe, request body or message, decompressed. A format of text gets it in UTF-8.

    Attributes:
        head: Its start: at least 8 bytes, and of text the first line. `chunks` has all, to be read once.
        file: Where it comes from, if that is all there and can seek. It may be compressed.
        columns: What the stream knows, and its `options`.
        notices: Takes sentences for the user, such as on a skipped title.
        hint: The format that the file's name or the media type suggests.
    """

    head: bytes
    chunks: Iterator[bytes]
    file: IO[bytes] | None
    columns: Columns
    notices: list[str]
    hint: str | None = None

    def blocks(self) -> Iterator[inputs.ByteBlock]:
        """Text, as runs of whole lines."""
        blocks = inputs.blocks(self.chunks)
        return inputs.gathered(blocks) if self.file else blocks

    def seekable(self) -> IO[bytes]:
        """For a format that keeps its index at the end."""
        # An archive may hold a workbook, which starts alike.
        if self.file and not self.head.startswith(b"PK"):
            at = self.file.tell()
            self.file.seek(0)
            is_plain = self.file.read(4) == self.head[:4]
            self.file.seek(0 if is_plain else at)
            if is_plain:
                return self.file
        return inputs.seekable(inputs.as_file(self.chunks))


class Unreadable(NamedTuple):
    cause: str
    data: bytes = b""


@dataclass(frozen=True, kw_only=True)
class Format:
    """A way of writing records. It only parses: the columns' roles, and the counting, are not its concern.

    Attributes:
        read: Yields pieces as the content comes. A bad record is a `Flaw` in its piece, and content that
            cannot be read raises `InputError`. A piece may state its columns' roles.
        recognises: Tells from `Content.head` alone. It is asked of all input, so it must be quick and sure.
        is_text: Others get the bytes as they are, and are recognised even where another format is set.
        variant_of: As a stream's format, it also reads the topics whose messages have that one.
        split: A topic's message as one line for each record, so that many messages are read at once. It may
            raise `InputError`. Without it, each message is read as a file is.
        messages: Makes a faster reader of a topic. That returns a piece with one row or flaw for each
            message, numbered from 1, or None to have them read the other way.
    """

    read: Callable[[Content], Iterable[Piece]]
    recognises: Callable[[Content], object] = lambda content: False
    media_types: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    is_text: bool = True
    variant_of: str | None = None
    split: Callable[[bytes], Sequence[bytes | Unreadable]] | None = None
    messages: Callable[[Columns, TopicSource], Callable[[Sequence], Piece | None]] | None = None


def filled_lines(message: bytes) -> list[bytes]:
    """The `split` of a format with one record on each line."""
    return [line for line in message.splitlines() if line.strip()]
