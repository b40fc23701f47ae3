"""From a file or a pipe to plain bytes: decompressed, in UTF-8, and cut at line ends."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import math
import select
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from anabranch.errors import InputError
from anabranch_connectors.config.reading import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_LINE_BYTES

BLOCK_BYTES = 2 << 20
WIDE_BYTES, GATHERED_LINES, GATHERED_BLOCKS = 1 << 20, 700, 8
LINGER_SECONDS = 0.05
HEAD_BYTES = 8

UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
    b"PK\x03\x04": lambda file: _only_member(seekable(file)),
    **{b"BZh%d1AY&" % level: bz2.open for level in range(1, 10)},
}


class ByteBlock(NamedTuple):
    """Whole lines, each ended by a line feed. `first` is the number of the first, from 1."""

    data: bytes
    first: int
    lines: int


class ChunkFile(io.RawIOBase):
    """Chunks of bytes as a file, for the libraries that want one."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def as_file(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(ChunkFile(chunks))


def seekable(file: IO[bytes]) -> IO[bytes]:
    """Copies to a temporary file, for the formats that keep their index at the end."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it goes when its reader does)
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def file_chunks(file: Any) -> Iterator[bytes]:
    while chunk := file.read(BLOCK_BYTES):
        yield chunk


def pipe_chunks(pipe: Any) -> Iterator[bytes]:
    """Large chunks from a fast writer, and no long wait for a slow one's."""
    while first := pipe.read1(BLOCK_BYTES):
        parts, size, deadline = [first], len(first), time.monotonic() + LINGER_SECONDS
        while size < BLOCK_BYTES and parts[-1] and (left := deadline - time.monotonic()) > 0:
            if select.select([pipe], [], [], left)[0]:
                parts.append(pipe.read1(BLOCK_BYTES - size))
                size += len(parts[-1])
        yield b"".join(parts)


def peek(chunks: Iterable[bytes], enough: Callable[[bytes], object]) -> tuple[bytes, Iterator[bytes]]:
    """The start of the input, read until it is `enough`, and the whole input again."""
    head, chunks = b"", iter(chunks)
    for chunk in chunks:
        head += chunk
        if len(head) > MAX_LINE_BYTES or enough(head):
            break
    return head, chain([head], chunks)


def shows_kind(head: bytes) -> bool:
    """Whether these first bytes are enough to tell text from each compression and binary format."""
    return len(head) >= HEAD_BYTES or b"\n" in head


def unpacked(chunks: Iterable[bytes], most: float = math.inf) -> Iterator[bytes]:
    """Decompresses, where the first bytes name a compression, to `most` bytes at most."""
    head, chunks = peek(chunks, shows_kind)
    unpacker = next((UNPACKERS[magic] for magic in UNPACKERS if head.startswith(magic)), None)
    if unpacker is None:
        yield from chunks
        return
    packed = plain = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed
        for chunk in chunks:
            for start in range(0, len(chunk), 1 << 14):
                packed += min(1 << 14, len(chunk) - start)
                yield chunk[start : start + (1 << 14)]

    try:
        for chunk in file_chunks(unpacker(as_file(counted()))):
            plain += len(chunk)
            check_expansion(plain, packed)
            if plain > most:
                raise InputError(f"it unpacks to over {most:,} bytes, which is the limit. Send it in parts.")
            yield chunk
    except (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"its compression is damaged or cut short ({error}).") from None


def check_expansion(plain: int, packed: int) -> None:
    if plain > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"it unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really holds records, store them without compression."
        )


def _only_member(file: IO[bytes]) -> IO[bytes]:
    """A workbook is an archive too, and stays as it is."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if "[Content_Types].xml" in names or "content.xml" in names:
        file.seek(0)
        return file
    if len(names) != 1:
        raise InputError(f"it is an archive of {len(names):,} files. Unpack it, and name the files in order.")
    return archive.open(names[0])


def in_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Text in UTF-8 is passed on unchecked: the parsers set aside just the lines that are not."""
    head, chunks = peek(chunks, shows_kind)
    if (marked := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):  # by a byte order mark
        encoding = marked
    if codecs.lookup(encoding).name.startswith("utf-8"):
        yield next(chunks).removeprefix(codecs.BOM_UTF8)
        yield from chunks
        return
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise InputError(f"it is not {encoding} text ({error}). Pass its --encoding.") from None


def blocks(chunks: Iterable[bytes]) -> Iterator[ByteBlock]:
    rest, first, ended_by_return = b"", 1, False
    for chunk in chain(filter(None, chunks), [b""]):
        data = rest + (chunk.removeprefix(b"\n") if ended_by_return else chunk)
        ended_by_return = chunk.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if data and not chunk:
            data += b"\n"
        if len(data) > MAX_LINE_BYTES and data.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
            raise InputError(f"line {first:,} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
        end = data.rfind(b"\n") + 1
        rest = data[end:]
        if end:
            lines = int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord("\n")))
            yield ByteBlock(data[:end], first, lines)
            first += lines


def gathered(blocks: Iterable[ByteBlock]) -> Iterator[ByteBlock]:
    """Joins blocks of very long lines, since each piece costs some time for each of its columns."""
    held: list[ByteBlock] = []
    for block in blocks:
        held.append(block)
        is_wide = len(block.data) > WIDE_BYTES and sum(part.lines for part in held) < GATHERED_LINES
        if not is_wide or len(held) == GATHERED_BLOCKS:
            yield joined(*held)
            held = []
    if held:
        yield joined(*held)


def joined(*blocks: ByteBlock) -> ByteBlock:
    return ByteBlock(
        b"".join(part.data for part in blocks), blocks[0].first, sum(part.lines for part in blocks)
    )


def at_most(block: ByteBlock, lines: int) -> Iterator[ByteBlock]:
    """The block, in parts of that many lines."""
    if block.lines <= lines:
        yield block
        return
    ends = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord("\n")) + 1
    for start in range(0, block.lines, lines):
        stop = min(start + lines, block.lines)
        yield ByteBlock(
            block.data[ends[start - 1] if start else 0 : ends[stop - 1]], block.first + start, stop - start
        )
