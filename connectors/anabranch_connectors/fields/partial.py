"""Files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LEAST_ROOM = 2**20


@contextmanager
def in_place_when_whole(path: Path) -> Iterator[Path]:
    """A name to write to, with the same suffix. The file becomes `path` at the end, or goes on an error."""
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        # On a full disk the NetCDF library says "Permission denied", or "HDF error".
        if path.parent.is_dir() and shutil.disk_usage(path.parent).free < _LEAST_ROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
