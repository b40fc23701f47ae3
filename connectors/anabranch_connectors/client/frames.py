"""The service's API in terms of data frames."""

import io
import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Self

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa

from anabranch.errors import InputError
from anabranch.incidents.results import Verdict
from anabranch.stream.results import WindowSummary
from anabranch_connectors.client.transport import Api, stream_path
from anabranch_connectors.packing import table_bytes
from anabranch_connectors.queries.answers import Outlier, StreamStatus
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_connectors.store.model import QueuedFinding, RejectedRecord

BODY_BYTES = 8 << 20
ARROW_MEDIA_TYPE = "application/vnd.apache.arrow.stream"
ITEM_TYPES = {
    "windows": WindowSummary,
    "incidents": StoredIncident,
    "findings": QueuedFinding,
    "outliers": Outlier,
    "rejected": RejectedRecord,
}
TIME_FIELDS = ("time", "start_time", "end_time", "created", "updated", "last_record_at")


class Client:
    """Sends records to a running service, and reads its results as pandas data frames.

    `url` and `token` default to ANABRANCH_URL and ANABRANCH_TOKEN, and then to the local service.
    A refusal raises `ServiceError`. Times are in UTC.

    Example:
        >>> records = [{"flow": 50 + step % 7, "power": 5 + step % 3} for step in range(200)]
        >>> with Client() as client:  # with `anabranch serve` running
        ...     client.send("pump", records, flush=True)["records"]
        ...     len(client.windows("pump"))
        200
        1
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.api = Api(url, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.api.close()

    def configure(self, stream: str, **settings: Any) -> dict[str, Any]:
        """Creates a stream or changes its settings, such as `group_size`, `label` and `ignore`."""
        return self.api.request("PUT", stream_path(stream), json=settings).json()

    def send(
        self,
        stream: str,
        records: Any,
        *,
        baseline: bool = False,
        flush: bool = False,
        wait: bool = True,
        **settings: Any,
    ) -> dict[str, Any]:
        """Sends a pandas or polars frame, an Arrow table, a 2D array or a list of dicts. Returns the status.

        Args:
            baseline: The records are normal data, to learn from before the stream's first.
            flush: Makes a group of the last records, as at the end of a file. Otherwise they wait for more.
            wait: Returns only once the records are processed.
            settings: As for `configure`.
        """
        table = _as_table(records)
        if settings or not len(table):
            self.configure(stream, **settings)
        rows = max(1, len(table) * BODY_BYTES // max(1, table.nbytes))
        for start in range(0, len(table), rows):
            self.api.request(
                "POST",
                f"{stream_path(stream)}/records",
                content=bytes(table_bytes(table.slice(start, rows))),
                params={"baseline": baseline or None},
                headers={"Content-Type": ARROW_MEDIA_TYPE, "Idempotency-Key": uuid.uuid4().hex},
            )
        if flush:
            self.api.request("POST", f"{stream_path(stream)}/flush")
        return self.api.settled(stream) if wait else self.status(stream)

    def status(self, stream: str) -> dict[str, Any]:
        return self.api.json(stream_path(stream))

    def delete(self, stream: str) -> None:
        self.api.request("DELETE", stream_path(stream))

    def streams(self) -> pd.DataFrame:
        return _frame(list(self.api.items("/streams")), StreamStatus)

    def windows(self, stream: str, **filters: Any) -> pd.DataFrame:
        """A row for each window, oldest first. `filters` are the route's, as are those below."""
        return self._list(stream, "windows", None, filters)

    def incidents(self, stream: str, limit: int | None = None, **filters: Any) -> pd.DataFrame:
        """A row for each incident, oldest first."""
        return self._list(stream, "incidents", limit, filters)

    def verdict(self, stream: str, incident: int, verdict: Verdict | None, note: str | None = None) -> None:
        """A "false_alarm" quiets later incidents that are like it and no larger. None takes it back."""
        route = f"{stream_path(stream)}/incidents/{incident:d}/verdict"
        self.api.request("PUT", route, json={"verdict": verdict, "note": note})

    def mute(self, stream: str, seconds: float, **scope: Any) -> dict[str, Any]:
        """Holds back alerts for a while. `scope` may name a `start`, a `key`, `variables` and a `note`."""
        return self.api.request(
            "POST", f"{stream_path(stream)}/mutes", json={"seconds": seconds, **scope}
        ).json()

    def findings(self, stream: str, limit: int | None = 1_000, **filters: Any) -> pd.DataFrame:
        """A row for each finding, the most important first."""
        return self._list(stream, "findings", limit, filters)

    def outliers(self, stream: str, limit: int | None = 1_000, **filters: Any) -> pd.DataFrame:
        """A row for each outlier, the farthest first, with its values in the columns "values.NAME"."""
        return self._list(stream, "outliers", limit, filters)

    def rejected(self, stream: str, limit: int | None = 1_000) -> pd.DataFrame:
        """The records that were set aside, with the causes."""
        return self._list(stream, "rejected", limit, {})

    def records(self, stream: str, **filters: Any) -> pd.DataFrame:
        """All the stored records that match, with their clusters and their surprise."""
        response = self.api.request(
            "GET", f"{stream_path(stream)}/records", params={"format": "parquet", **filters}
        )
        return pd.read_parquet(io.BytesIO(response.content))

    def group(self, stream: str, index: int) -> pd.DataFrame:
        """One group's records, with their clusters."""
        response = self.api.request(
            "GET", f"{stream_path(stream)}/groups/{index:d}", params={"format": "parquet"}
        )
        return pd.read_parquet(io.BytesIO(response.content))

    def events(self, stream: str, after: int | None = None) -> Iterator[dict[str, Any]]:
        """Follows a stream without end, from now or from the event `after` (0 for the oldest that is kept).

        Each event has `id`, `kind` and `data`. None is lost or repeated when a connection drops.
        """
        return self._events(stream, self.status(stream)["last_event"] if after is None else after)

    def _events(self, stream: str, after: int) -> Iterator[dict[str, Any]]:
        while True:
            headers = {"Last-Event-ID": str(after)}
            response = self.api.request("GET", f"{stream_path(stream)}/events", stream=True, headers=headers)
            try:
                parts: dict[str, str] = {}
                for line in _lines(response):
                    name, _, value = line.decode().partition(": ")
                    if line:
                        parts[name] = value
                        continue
                    after = int(parts.get("id", after))
                    if "data" in parts:
                        yield {"id": after, "kind": parts["event"], "data": json.loads(parts["data"])}
                    parts = {}
            except httpx.TransportError:
                pass
            finally:
                response.close()
            time.sleep(0.2)

    def _list(self, stream: str, route: str, limit: int | None, filters: dict[str, Any]) -> pd.DataFrame:
        return _frame(
            list(self.api.items(f"{stream_path(stream)}/{route}", limit, **filters)), ITEM_TYPES[route]
        )


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Whole lines only. httpx's own also break at Unicode's separators, which a user's text may hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def _frame(items: list[dict[str, Any]], kind: Any) -> pd.DataFrame:
    frame = pd.json_normalize(items) if items else pd.DataFrame(columns=[item.name for item in fields(kind)])
    for name in frame.columns.intersection(TIME_FIELDS):
        frame[name] = pd.to_datetime(frame[name], unit="s", utc=True).dt.round("us")
    return frame


def _as_table(records: Any) -> pa.Table:
    if hasattr(records, "__arrow_c_stream__") and not isinstance(records, pd.DataFrame | pd.Series):
        return pa.table(records)
    if not isinstance(records, pd.DataFrame | np.ndarray | list | dict):
        raise InputError(
            f"The records are a {type(records).__name__}, but they must be a data frame or an array."
        )
    frame = pd.DataFrame(records).rename(columns=str).infer_objects()
    # Arrow takes no column of mixed types. As text, it is read as a file's column would be.
    frame = frame.astype({name: "string" for name, kind in frame.dtypes.items() if kind == "object"})
    keep_index = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    return pa.Table.from_pandas(frame.reset_index() if keep_index else frame, preserve_index=False)
