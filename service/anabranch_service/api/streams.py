"""Streams: their settings and status."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError

from anabranch import InputError
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.streams import statuses
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import NotFound
from anabranch_service.api.common import (
    Cursor,
    Limit,
    Page,
    StreamName,
    TheRuntime,
    TheView,
    json_response,
    limited,
    page_of,
)

MAX_SETTINGS_BYTES = 256 * 2**10

router = APIRouter(prefix="/streams", tags=["Streams"])
_config = TypeAdapter(StreamConfig)


def changed(config: StreamConfig | None, given: Mapping[str, Any]) -> StreamConfig:
    """The settings, with those that are given replaced. Nested ones are merged likewise."""
    merged = asdict(config or StreamConfig())
    for name, value in given.items():
        nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if nested else value
    try:
        config = _config.validate_python(merged, extra="forbid")
        msgspec.msgpack.encode(config)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    except OverflowError:
        raise InputError("A setting is a number too large to store.") from None
    return config


async def _given(request: Request) -> dict[str, Any]:
    body = await limited(request, MAX_SETTINGS_BYTES).body()
    try:
        return msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body must be a JSON object of settings: {error}.") from None


@router.get("", response_model=Page[StreamStatus], summary="List the streams")
def list_streams(runtime: TheRuntime, limit: Limit = 1_000, cursor: Cursor = None) -> Response:
    return json_response(page_of(statuses(runtime.store), cursor, limit))


@router.get("/{name}", response_model=StreamStatus, summary="Get a stream's settings and status")
def get_stream(view: TheView) -> Response:
    return json_response(view.status())


@router.put(
    "/{name}",
    response_model=StreamStatus,
    summary="Create a stream, or change its settings",
    responses={201: {"model": StreamStatus, "description": "The stream is new."}},
    openapi_extra={
        "requestBody": {
            "content": {
                "application/json": {
                    "schema": {"$ref": "#/components/schemas/StreamConfig"},
                    "example": {"group_size": 500, "label": "fault"},
                }
            }
        }
    },
)
def put_stream(name: StreamName, runtime: TheRuntime, given: Annotated[dict, Depends(_given)]) -> Response:
    """Settings that are left out keep their value."""
    if given.get("source") or given.get("outputs"):
        from anabranch_service.inputs.source_topics import check_topics

        present = None
        with suppress(NotFound):
            present = runtime.store.info(name).config
        check_topics(runtime, changed(present, given))
    info, created = runtime.store.configure(name, lambda config: changed(config, given))
    return json_response(StreamView(info, runtime.store.storage(info)).status(), 201 if created else 200)


@router.delete("/{name}", status_code=204, summary="Delete a stream, with all its records and results")
def delete_stream(view: TheView, runtime: TheRuntime) -> None:
    runtime.bus.forget(view.name)
    runtime.store.delete(view.name)
