"""Records coming in."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel, Field, create_model

from anabranch import InputError
from anabranch_connectors.batches import Rejected
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.bus.messages import CHUNK_MEDIA_TYPE, Chunk, End, chunks
from anabranch_connectors.bus.sender import BusFull
from anabranch_connectors.config.declaring import declared
from anabranch_connectors.config.stream import StreamConfig, StreamInfo
from anabranch_connectors.formats import inputs, remote_write
from anabranch_connectors.formats.choosing import formats
from anabranch_connectors.formats.contract import NoRecords
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.queries.answers import SourceProgress
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.store.model import NotFound
from anabranch_service.api.common import StreamName, TheRuntime, TheView, json_response, limited
from anabranch_service.api.streams import changed
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.processing.seen import REQUEST

MAX_SOURCE_LENGTH = 200
_SHOWN_REJECTED = 10
_PATIENCE = 1.0  # Retry-After counts whole seconds, in which a busy processor would run dry
_TEXT = {"schema": {"type": "string"}}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_BODIES = {
    **{
        format.media_types[0]: _TEXT if format.is_text else _BINARY
        for format in formats().values()
        if format.media_types
    },
    "application/json": {
        "schema": {"type": "array", "items": {"type": "object"}},
        "example": [{"flow": 80.2, "pressure": 4.1}, {"flow": 79.6, "pressure": 4.2}],
    },
}

router = APIRouter(prefix="/streams/{name}", tags=["Records"])


class _Sending(BaseModel):
    uid: str | None = Field(None, max_length=64, description="Only the stream with this uid may take them.")
    baseline: bool = Field(False, description="These are normal records, to be learnt from and left out.")
    end: bool = Field(False, description="No more will come: make a group of the records that wait.")


_SETTINGS: dict[str, Any] = {
    name: (kind | None, Field(None, description=setting.help))
    for name, kind, setting in declared(StreamConfig)
}
Sending: Any = create_model("Sending", __base__=_Sending, **_SETTINGS)
"""A request's parameters. All but `uid`, `baseline` and `end` are settings of the stream, and are stored."""


@dataclass
class Receipt:
    """The accepted records are durable. `repeated`: the Idempotency-Key was known, so none counts twice."""

    accepted: int
    rejected: int
    repeated: bool
    first_rejected: list[Rejected]
    variables: list[str]
    left_out: dict[str, str]
    notices: list[str]


async def limited_body(request: Request, runtime: TheRuntime) -> bytes:
    return await limited(request, runtime.settings.max_body, "Send it in parts.").body()


@router.post(
    "/records",
    response_model=Receipt,
    summary="Send records",
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
def post_records(
    name: StreamName,
    request: Request,
    runtime: TheRuntime,
    sending: Annotated[Sending, Query()],
    body: Annotated[bytes, Depends(limited_body)],
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=MAX_SOURCE_LENGTH)] = None,
) -> Response:
    """Creates the stream if it is new. Bad records are set aside and counted; the rest are taken."""
    content_type = request.headers.get("content-type")
    try:
        return json_response(take_records(runtime, name, body, content_type, sending, idempotency_key))
    except NoRecords:
        return json_response(_receipt([], False, []))
    except BusFull as error:
        if (
            content_type == remote_write.MEDIA_TYPE
        ):  # Prometheus drops what gets a 429, and repeats after a 503.
            raise BusUnavailable(str(error)) from None
        raise


def take_records(
    runtime: Runtime,
    name: str,
    body: bytes,
    content_type: str | None,
    sending: Any,
    idempotency_key: str | None = None,
) -> Receipt:
    store, info, stored = runtime.store, _stream(runtime, name, sending.uid), None
    if info:
        runtime.sender.wait_for_room(info, _PATIENCE)
    given = sending.model_dump(exclude_none=True, exclude=set(_Sending.model_fields))
    config = info.config if info and not given else changed(info.config if info else None, given)
    key = _digest(idempotency_key.encode()) if idempotency_key else None
    source, ingest = REQUEST + (key or secrets.token_hex(10)), None
    if content_type == CHUNK_MEDIA_TYPE:
        ready = _decoded(body)
    else:
        stored = store.storage(info).columns() if info else None
        ingest = Ingest(config.reading, stored)
        batches = ingest.body(body, content_type)
        if key is None and all(batch.roles.stated.get(batch.roles.time or "") == "time" for batch in batches):
            # The senders of timed samples give no key, and the same samples again can only be a retry.
            body = b"".join(inputs.unpacked([body]))  # gzip stamps each try with its time
            source = REQUEST + (key := _digest(body))
        live = not sending.end
        ready = [
            chunk
            for batch in batches
            for chunk in chunks(batch, source, live=live, baseline=sending.baseline)
        ]
    if info is None or config != info.config:
        info, _ = store.configure(name, lambda present: changed(present, given))
    storage = store.storage(info)
    repeated = storage.note_request(key, _digest(body)) if key else None
    if repeated is False:
        raise InputError("This Idempotency-Key came before with another body. Give each body its own key.")
    if ingest and (learnt := ingest.stored()) != stored:
        storage.save_columns(learnt)
    runtime.sender.send_chunks(info, ready)
    if sending.end and ready:
        runtime.sender.mark(info, End(ready[-1].source))
    return _receipt(ready, bool(repeated), ingest.notices + ingest.columns.unread() if ingest else [])


@router.post(
    "/flush", status_code=202, response_class=Response, summary="Make a group of the records that wait"
)
def flush(
    view: TheView,
    runtime: TheRuntime,
    source: Annotated[
        str,
        Query(max_length=MAX_SOURCE_LENGTH, description="Only if the last of them came from this source."),
    ] = "",
) -> None:
    runtime.sender.mark(view.info, End(source))


@router.get("/sources/{source}", response_model=SourceProgress, summary="See how far a source has been taken")
def get_source(view: TheView, source: Annotated[str, Path(max_length=MAX_SOURCE_LENGTH)]) -> Response:
    return json_response(view.source(source))


@router.get("/columns", include_in_schema=False)
def get_columns(view: TheView, runtime: TheRuntime) -> Response:
    """With the route below, lets `feed`, which reads on its own machine, share the stream's column roles."""
    return Response(runtime.store.storage(view.info).columns() or b"", media_type="application/json")


@router.put("/columns", status_code=204, include_in_schema=False)
def put_columns(
    name: StreamName,
    runtime: TheRuntime,
    body: Annotated[bytes, Depends(limited_body)],
    uid: str | None = None,
) -> None:
    info = _stream(runtime, name, uid) or runtime.store.info(name)
    try:
        columns = msgspec.json.decode(body, type=Columns)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not a stream's columns: {error}.") from None
    if columns.options == info.config.reading:
        runtime.store.storage(info).save_columns(msgspec.json.encode(columns))


def _stream(runtime: Runtime, name: str, uid: str | None) -> StreamInfo | None:
    """The rest of a file must not start a new stream, which would lack its settings and its first records."""
    info = None
    with suppress(NotFound):
        info = runtime.store.info(name)
    if uid and (info is None or info.uid != uid):
        raise NotFound(f"The stream {name!r} was deleted while it was being fed. Start again for a new one.")
    return info


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _decoded(body: bytes) -> list[Chunk]:
    """Their tables are left for the stream's owner to open."""
    try:
        decoded = msgspec.msgpack.decode(body, type=list[Chunk])
        for chunk in decoded:
            chunk.check()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is no list of chunks: {error}.") from None
    return decoded


def _receipt(sent: list[Chunk], repeated: bool, notices: list[str]) -> Receipt:
    rejected = [item for chunk in sent for item in chunk.rejected]
    roles = next((chunk.roles for chunk in reversed(sent) if chunk.records), None)
    return Receipt(
        accepted=sum(chunk.records for chunk in sent),
        rejected=len(rejected),
        repeated=repeated,
        first_rejected=rejected[:_SHOWN_REJECTED],
        variables=list(roles.variables) if roles else [],
        left_out=roles.left_out if roles else {},
        notices=notices,
    )
