"""Requests to a running service, with its refusals as plain errors."""

import math
import os
import time
from collections.abc import Iterator
from typing import Any

import httpx

from anabranch.errors import InputError
from anabranch_connectors.config.stream import check_name

DEFAULT_URL = "http://127.0.0.1:8000"
PAGE_SIZE = 1_000
SHORTEST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.003, 0.5


class ServiceError(InputError):
    """The service refused, or could not be reached. `status` is the HTTP status, if there was one.

    >>> from anabranch_connectors.client import Client
    >>> try:  # with `anabranch serve` running
    ...     with Client() as client:
    ...         client.status("never-made")
    ... except ServiceError as error:
    ...     print(error.status)
    404
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    """`url` and `token` default to ANABRANCH_URL and ANABRANCH_TOKEN.

    Once the service has answered, it is given `patience` seconds to come back from a failure. Every
    request that changes something is safe to repeat. A full bus is waited for without limit.
    """

    def __init__(self, url: str | None = None, token: str | None = None, patience: float = 60.0) -> None:
        url = url or os.environ.get("ANABRANCH_URL") or DEFAULT_URL
        token = token or os.environ.get("ANABRANCH_TOKEN")
        url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/api/v1")
        try:
            parsed = httpx.URL(url)
            headers = httpx.Headers({"Authorization": f"Bearer {token.strip()}"} if token else {})
        except (httpx.InvalidURL, UnicodeError):
            raise InputError(
                f"The service's URL or token is malformed. A URL looks like {DEFAULT_URL}."
            ) from None
        self.url = str(parsed.copy_with(userinfo=b""))
        self.http = httpx.Client(
            base_url=f"{url}/api/v1",
            headers=headers,
            timeout=httpx.Timeout(120, connect=10),
            # Loading certificates takes longer than a small feed does, and a proxy cannot reach loopback.
            verify=parsed.scheme == "https",
            trust_env=parsed.host not in ("127.0.0.1", "localhost", "::1"),
        )
        self.patience = patience
        self._has_answered = False

    def close(self) -> None:
        self.http.close()

    def request(self, method: str, path: str, stream: bool = False, **arguments: Any) -> httpx.Response:
        """`path` lies under /api/v1. Parameters that are None are left out."""
        params = {
            name: value for name, value in (arguments.pop("params", None) or {}).items() if value is not None
        }
        deadline = None
        while True:
            try:
                response = self.http.send(
                    self.http.build_request(method, path, params=params, **arguments), stream=stream
                )
                self._has_answered = True
                if response.is_success:
                    return response
                response.read()
                failure, pause = _refusal(response), _retry_after(response)
            except httpx.TransportError as error:
                cause = type(error).__name__ if isinstance(error, httpx.LocalProtocolError) else error
                advice = 'Start one with "anabranch serve", or pass its --url.'
                failure, pause = ServiceError(f"No service answers at {self.url} ({cause}). {advice}"), 0.5
            if failure.status == 429:
                deadline = None
            else:
                deadline = deadline or time.monotonic() + self.patience
                passing = failure.status in (None, 502, 503, 504) and self._has_answered
                if not passing or time.monotonic() > deadline:
                    raise failure
            time.sleep(pause)

    def json(self, path: str, **params: Any) -> Any:
        response = self.request("GET", path, params=params)
        try:
            return response.json()
        except ValueError:
            raise ServiceError(f"What answers at {self.url} is not Anabranch.") from None

    def items(self, path: str, most: int | None = None, **params: Any) -> Iterator[Any]:
        """A list's items, page after page."""
        cursor = None
        while most is None or most > 0:
            page = self.json(path, **{"limit": min(PAGE_SIZE, most or PAGE_SIZE), "cursor": cursor, **params})
            yield from page["items"]
            cursor, most = page["next"], None if most is None else most - len(page["items"])
            if cursor is None:
                return

    def status(self, stream: str) -> dict[str, Any] | None:
        """None for a stream that does not exist."""
        try:
            return self.json(stream_path(stream))
        except ServiceError as error:
            if error.status == 404:
                return None
            raise

    def settled(self, stream: str) -> dict[str, Any]:
        """Waits until all that the stream has been sent so far is processed, and returns its status.

        Records that others send meanwhile are not waited for.
        """
        start = time.monotonic()
        while True:
            waited = time.monotonic() - start
            status = self.json(stream_path(stream))
            if status["error"] and self.patience < math.inf:
                raise ServiceError(f'The stream "{stream}" has stopped: {status["error"]}')
            # The lag is the age of the oldest message on the bus.
            if status["lag"] <= waited and (status["lag"] or not status["queued"]):
                return status
            time.sleep(min(SHORTEST_POLL_SECONDS + waited / 40, LONGEST_POLL_SECONDS))


def stream_path(name: str) -> str:
    return f"/streams/{check_name(name)}"


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        detail = str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The service answered {response.status_code} {response.reason_phrase}."
    if response.status_code == 401:
        detail += " Set ANABRANCH_TOKEN, or pass the token."
    return ServiceError(detail, response.status_code)


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(int(seconds), 30) if seconds.isdecimal() else 1.0
