"""Picks the format of some input, and has it read."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pkgutil import resolve_name
from typing import IO

from anabranch_connectors.formats import inputs
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece
from anabranch_connectors.registry import FORMATS

_FIRST_LINE = re.compile(rb"(?:^|[\r\n])[ \t]*+(?![\[{]\s)[^\s%][^\r\n]*+[\r\n]")
_resolved = cache(resolve_name)


def formats() -> dict[str, Format]:
    return {name: _resolved(target) for name, target in FORMATS.items()}


def suggested_by(sign: str) -> str | None:
    """The format of a media type, or of a file name's suffix."""
    found = (name for name, format in formats().items() if sign in format.media_types + format.suffixes)
    return next(found, None)


def pieces_of(
    chunks: Iterable[bytes],
    file: IO[bytes] | None,
    columns: Columns,
    notices: list[str],
    hint: str | None = None,
    most_bytes: float = math.inf,
) -> Iterator[Piece]:
    """A binary format's mark decides; then the stream's setting, the text itself, and `hint`, in that order.

    `file` is where the chunks come from, if it can seek.
    """
    head, chunks = inputs.peek(inputs.unpacked(chunks, most_bytes), inputs.shows_kind)
    if not head:
        return
    known, asked = formats(), columns.options.format
    content = Content(head=head, chunks=chunks, file=file, columns=columns, notices=notices, hint=hint)

    def recognised(is_text: bool) -> str | None:
        found = (name for name, each in known.items() if each.is_text == is_text and each.recognises(content))
        return next(found, None)

    name = recognised(is_text=False) or asked or hint or "csv"
    if known[name].is_text:
        text = inputs.in_utf8(chunks, columns.options.encoding or "utf-8")
        content.head, content.chunks = inputs.peek(text, _shows_first_line)
        name = asked or recognised(is_text=True) or name
    yield from known[name].read(content)


def _shows_first_line(head: bytes) -> bool:
    """Spares the slow search where there is no line end, as in a JSON array on one line."""
    return (b"\n" in head or b"\r" in head) and _FIRST_LINE.search(head) is not None
