"""A stream's log as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import redis.asyncio
from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse

from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.keys import CHANGES
from anabranch_connectors.store.model import Event
from anabranch_service.api.common import TheView, to_json
from anabranch_service.api.ranges import MAX_INDEX

_KEEP_ALIVE_SECONDS = 15
_BATCH = 200

router = APIRouter(prefix="/streams/{name}", tags=["Events"])


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/events", response_class=EventStream, summary="Follow a stream's events")
def follow_events(
    request: Request,
    view: TheView,
    after: Annotated[int | None, Query(ge=0, le=MAX_INDEX, description="0 for all that are kept.")] = None,
    follow: Annotated[bool, Query(description="False ends the response once it has caught up.")] = True,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_INDEX)] = None,
) -> EventStream:
    """Starts after `Last-Event-ID`, or after `after`, or else now.

    The kinds are `groups`, `window`, `finding`, `incident`, `waiting` and `rejected`. One of the kind `gap`
    says that some that were asked for are no longer kept.
    """
    newest = view.progress().last_event
    start = next(value for value in (last_event_id, after, newest) if value is not None)
    # An id beyond the newest is from a deleted stream of the same name.
    events = _events(request, view, 0 if start > newest else start, follow)
    return EventStream(events, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


async def _events(request: Request, view: StreamView, after: int, follow: bool) -> AsyncIterator[bytes]:
    state = request.app.state
    client = redis.asyncio.from_url(state.settings.redis, socket_connect_timeout=5)
    # After an error the response just ends: the client reconnects, and resumes by its last id.
    with suppress(redis.RedisError):
        async with client, client.pubsub(ignore_subscribe_messages=True) as commits:
            if follow:
                await commits.subscribe(f"{CHANGES}:{view.name}")
            # With this id, even a client that has had no event resumes in the right place.
            yield b"retry: 1000\nid: %d\n\n" % after
            spoke = time.monotonic()
            while not getattr(getattr(state, "server", None), "should_exit", False):
                events = await asyncio.to_thread(view.events, after, _BATCH)
                if events:
                    yield _gap(after, events[0].id) + b"".join(map(_encoded, events))
                    after, spoke = events[-1].id, time.monotonic()
                elif not follow or not await asyncio.to_thread(view.exists):
                    return
                elif time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
                    yield b": alive\n\n"
                    spoke = time.monotonic()
                if follow and len(events) < _BATCH:
                    timeout = 1.0
                    while await commits.get_message(timeout=timeout):
                        timeout = 0.0


def _encoded(event: Event) -> bytes:
    return b"id: %d\nevent: %s\ndata: %s\n\n" % (event.id, event.kind.encode(), to_json(event.data))


def _gap(after: int, first: int) -> bytes:
    return b"" if first == after + 1 else b'event: gap\ndata: {"missed":%d}\n\n' % (first - after - 1)
