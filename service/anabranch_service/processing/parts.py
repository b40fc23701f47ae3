"""The parts of a checkpoint that grow with a fleet. Only those that have changed are written again."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from anabranch import IncidentDetector
from anabranch_connectors.packing import compress, decompress
from anabranch_connectors.store.storage import StreamStorage
from anabranch_service.processing.grouping import PackedRecords, Waiting
from anabranch_service.processing.shaping.codes import Codes
from anabranch_service.processing.state import State
from anabranch_service.processing.telemetry import Telemetry

PAGE = 64 * 1024
PART = "part:"
_DETECTOR, _PAGES = f"{PART}detector:", f"{PART}page:"
Saved = TypeVar("Saved")


def load_parts(state: State, storage: StreamStorage) -> tuple[IncidentDetector, Telemetry, "Pages"]:
    documents = dict(zip(state.parts, storage.documents(*state.parts), strict=True))
    detector, pages = (
        {
            name.removeprefix(kind): decompress(part or b"")
            for name, part in documents.items()
            if name.startswith(kind)
        }
        for kind in (_DETECTOR, _PAGES)
    )
    pager = Pages(pages)
    return (
        IncidentDetector.from_parts({name: bytes(part) for name, part in detector.items()}),
        pager.unpack(state.telemetry, Telemetry),
        pager,
    )


def save_parts(
    state: State, detector: IncidentDetector, telemetry: Telemetry, pages: "Pages"
) -> tuple[bytes, dict[str, bytes | None]]:
    """The value of `state.telemetry`, and the documents to write. It brings `state.parts` up to date."""
    head, changed = pages.pack(telemetry)
    documents = {_PAGES + name: page for name, page in changed.items()}
    documents |= {_DETECTOR + name: compress(part) for name, part in detector.parts().items()}
    state.parts = sorted(name for name in {*state.parts, *documents} if documents.get(name, b"") is not None)
    return head, documents


class Pages:
    """Packs dataclasses that hold arrays and records. Large contents go into pages of their own."""

    def __init__(self, stored: Mapping[str, memoryview]) -> None:
        self._pages = dict(stored)
        self._digests = {name: _digest(page) for name, page in self._pages.items()}

    def pack(self, value: Any) -> tuple[bytes, dict[str, bytes | None]]:
        """The rest, and each page that differs from the last time. One that is no more is None."""
        self._pages, self._arrays = {}, 0
        head = msgspec.msgpack.encode(value, enc_hook=self._encode)
        digests = {name: _digest(page) for name, page in self._pages.items()}
        changed: dict[str, bytes | None] = dict.fromkeys(self._digests.keys() - digests.keys())
        changed |= {
            name: compress(page)
            for name, page in self._pages.items()
            if digests[name] != self._digests.get(name)
        }
        self._digests, self._pages = digests, {}
        return head, changed

    def unpack(self, head: bytes, kind: type[Saved]) -> Saved:
        value = msgspec.msgpack.decode(head, type=kind, dec_hook=self._decode)
        self._pages = {}
        return value

    def _encode(self, value: Any) -> Any:
        if isinstance(value, Waiting):
            return value.pack()
        if isinstance(value, Codes):
            return value.limit, self._paged(memoryview(msgspec.msgpack.encode(value.names)))
        if isinstance(value, np.ndarray):
            contents = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
            return dtype_to_descr(value.dtype), value.shape, self._paged(contents)
        return value.item()

    def _decode(self, kind: type, value: Any) -> Any:
        if kind is Waiting:
            return Waiting(value and msgspec.convert(value, PackedRecords))
        if kind is Codes:
            return Codes(value[0], msgspec.msgpack.decode(self._joined(value[1])))
        described, shape, contents = value
        fields: Any = described if isinstance(described, str) else list(map(tuple, described))
        return np.frombuffer(self._joined(contents), descr_to_dtype(fields)).reshape(shape).copy()

    def _paged(self, contents: memoryview) -> memoryview | list[str]:
        if len(contents) < PAGE // 8:
            return contents
        self._arrays += 1
        pages = {
            f"{self._arrays}.{at // PAGE}": contents[at : at + PAGE] for at in range(0, len(contents), PAGE)
        }
        self._pages |= pages
        return list(pages)

    def _joined(self, contents: bytes | list[str]) -> bytes:
        return contents if isinstance(contents, bytes) else b"".join(self._pages[name] for name in contents)


def _digest(page: memoryview) -> bytes:
    return hashlib.sha1(page, usedforsecurity=False).digest()
