"""A file, a named pipe, or standard input. A file may be followed as it grows, as `tail -F` does."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from anabranch.errors import InputError
from anabranch_connectors.formats import choosing, inputs
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece

STDIN = "-"
POLL_SECONDS = 0.1
ROTATION_GRACE_SECONDS = 0.5
TAIL_BYTES = 256


class File:
    def __init__(self, path: str, follow: bool = False) -> None:
        self._path, self._follow, self.done = path, follow, 0.0
        self.name = "standard input" if path == STDIN else path.encode(errors="replace").decode()
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"it is a folder. Name the files in it, as in {Path(path) / '*.csv'}.")
        self.size = status.st_size if stat.S_ISREG(status.st_mode) and path != STDIN else None

    def pieces(self, columns: Columns, notices: list[str]) -> Iterator[Piece]:
        path = Path(self._path)
        with nullcontext(sys.stdin.buffer) if self._path == STDIN else path.open("rb") as file:
            whole = file if file.seekable() and not self._follow else None
            if not file.seekable():
                chunks = inputs.pipe_chunks(file)
            else:
                chunks = inputs.file_chunks(file) if whole else _growing_chunks(path, file)
            hint = choosing.suggested_by(path.suffix.lower())
            for piece in choosing.pieces_of(chunks, whole, columns, notices, hint):
                self.done = file.tell() if whole else 0
                yield piece


def _growing_chunks(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    """The open file's bytes as they are written. Ends once `path` is another file, or is written anew."""
    position, tail, replaced_at = 0, b"", None
    while True:
        # Reading the last bytes again shows a file that was emptied, even if it has grown back since.
        data = os.pread(file.fileno(), len(tail) + inputs.BLOCK_BYTES, position - len(tail))
        if not data.startswith(tail):
            return
        if chunk := data[len(tail) :]:
            position, tail, replaced_at = position + len(chunk), data[-TAIL_BYTES:], None
            yield chunk
            continue
        # A writer goes on with the old file until it has opened the new one.
        if _is_replaced(path, file):
            replaced_at = replaced_at or time.monotonic()
            if time.monotonic() - replaced_at > ROTATION_GRACE_SECONDS:
                return
        time.sleep(POLL_SECONDS)


def _is_replaced(path: Path, file: IO[bytes]) -> bool:
    try:
        current = path.stat()
    except FileNotFoundError:
        return False
    return current.st_size > 0 and not os.path.samestat(current, os.fstat(file.fileno()))
