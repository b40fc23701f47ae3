"""A quicker start for every process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For imports, whose million objects never become garbage. Searching them would also stall a stream."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
