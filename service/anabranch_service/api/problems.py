"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import redis
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from anabranch import InputError
from anabranch_connectors.bus.contract import BusUnavailable
from anabranch_connectors.bus.sender import BusFull
from anabranch_connectors.store.failures import redis_failure
from anabranch_connectors.store.model import Expired, NotFound
from anabranch_connectors.store.redis_store import Conflict

MEDIA_TYPE = "application/problem+json"
_RETRY = {"Retry-After": "1"}


@dataclass
class Problem:
    type: str
    title: str
    status: int
    detail: str


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    code: {
        "description": "A problem document, whose `detail` names the cause.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for code in ("4XX", "503")
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    # The detail may quote a user's text, which need not be valid Unicode.
    detail = detail.encode(errors="replace").decode()
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail)
    return JSONResponse(vars(document), status, headers, MEDIA_TYPE)


def handle_problems(app: FastAPI) -> None:
    def answer(kind: type[Exception], status: int, headers: Mapping[str, str] | None = None) -> None:
        app.add_exception_handler(kind, lambda _, error: problem(status, str(error), headers))

    answer(InputError, 422)
    answer(NotFound, 404)
    answer(Conflict, 409)
    answer(Expired, 410)
    answer(BusFull, 429, _RETRY)
    answer(BusUnavailable, 503, _RETRY)

    @app.exception_handler(redis.RedisError)
    def store_down(_: Request, error: redis.RedisError) -> JSONResponse:
        return problem(503, f"{redis_failure(error)} Try again.", _RETRY)

    @app.exception_handler(Exception)
    def failed(_: Request, error: Exception) -> JSONResponse:
        return problem(500, "The service failed. Its log has the cause.")

    @app.exception_handler(ClientDisconnect)
    def cut_short(_: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(400, "The body was cut short.")

    @app.exception_handler(HTTPException)
    def refused(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (
            f"{'.'.join(map(str, item['loc']))}: {item['msg'].removeprefix('Value error, ').rstrip('.')}."
            for item in error.errors()[:5]
        )
        return problem(422, " ".join(causes))
