"""Where the data folder and Redis no longer agree."""

import math
from contextlib import suppress
from pathlib import Path

from anabranch_connectors.store.redis_store import Store
from anabranch_connectors.store.segments import damage_to, segments
from anabranch_connectors.store.storage import StreamStorage


def orphans(store: Store) -> list[Path]:
    """The folders of streams that Redis does not know, as after it has come back empty."""
    with suppress(FileNotFoundError):
        folders = sorted(store.folder.glob("?" * 32))  # First, since a stream is made before its folder.
        known = {info.uid for info in store.infos()}
        return [folder for folder in folders if folder.name not in known]
    return []


def damaged_files(storage: StreamStorage) -> list[str]:
    """Says of each segment file that is missing or cut short what is wrong with it."""
    return list(filter(None, (damage_to(storage, segment) for segment in segments(storage, 0, math.inf))))
