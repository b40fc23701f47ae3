"""What routes share: the runtime, and lists in pages."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from fastapi import Depends, HTTPException, Path, Query, Request, Response
from starlette.types import Message

from anabranch_connectors.config.stream import NAME_PATTERN
from anabranch_connectors.packing import plain
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.queries.view import StreamView
from anabranch_service.hosting.runtime import Runtime

Item = TypeVar("Item")


@dataclass
class Page(Generic[Item]):
    """Pass `next` as `cursor` to get the rest. It is null on the last page."""

    items: list[Item]
    next: str | None


async def _runtime(request: Request) -> Runtime:
    return request.app.state.runtime


TheRuntime = Annotated[Runtime, Depends(_runtime)]
StreamName = Annotated[str, Path(pattern=NAME_PATTERN)]
Limit = Annotated[int, Query(ge=1, le=10_000, description="The most items to return.")]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$", description="The last page's `next`.")]


def _view(name: StreamName, runtime: TheRuntime) -> StreamView:
    return stream_view(runtime.store, name)


TheView = Annotated[StreamView, Depends(_view)]


def limited(request: Request, limit: int, way_out: str = "") -> Request:
    """The same request, whose body is refused as soon as it is known to pass the limit."""
    refusal = HTTPException(413, f"The body is over the limit of {limit:,} bytes. {way_out}".strip())
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > limit:
            raise refusal
        return message

    return Request(request.scope, receive)


def page_of(items: list[Item], cursor: str | None, limit: int) -> Page[Item]:
    """One page of a list that starts at its beginning, and reaches past this page if there is more."""
    start = int(cursor or 0)
    return Page(items[start : start + limit], str(start + limit) if len(items) > start + limit else None)


to_json = msgspec.json.Encoder(enc_hook=plain).encode


def json_response(content: Any, status: int = 200) -> Response:
    """Dataclasses and arrays as JSON, with null for NaN, at a fraction of the cost of FastAPI's encoder."""
    return Response(to_json(content), status, media_type="application/json")
