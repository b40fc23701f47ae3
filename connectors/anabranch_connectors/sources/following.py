"""Follows a file that grows, is rotated or is emptied, as `tail -F` does."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from anabranch_connectors.formats.inputs import BLOCK_BYTES

POLL_SECONDS = 0.1
ROTATION_GRACE_SECONDS = 0.5
TAIL_BYTES = 256


def growing_chunks(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    """The open file's bytes as they are written. Ends once `path` is another file, or is written anew."""
    position, tail, replaced_at = 0, b"", None
    while True:
        # Reading the last bytes again shows a file that was emptied, even if it has grown back since.
        data = os.pread(file.fileno(), len(tail) + BLOCK_BYTES, position - len(tail))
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
