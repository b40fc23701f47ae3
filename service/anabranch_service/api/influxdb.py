"""The routes to which InfluxDB's clients and Telegraf write. A bucket, or a database, is a stream."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from anabranch_connectors.config.stream import NAME_PATTERN
from anabranch_connectors.formats.line_protocol import LINE_PROTOCOL
from anabranch_service.api.common import TheRuntime
from anabranch_service.api.records import Sending, limited_body, take_records

router = APIRouter(tags=["Records"])
Body = Annotated[bytes, Depends(limited_body)]
Bucket = Annotated[str, Query(pattern=NAME_PATTERN, description="The stream.")]
Precision = Annotated[
    Literal["ns", "n", "us", "u", "ms", "s", ""],
    Query(description="Any of these is told from the times' size."),
]


@router.post("/api/v2/write", status_code=204, response_class=Response, summary="Write as to InfluxDB 2 or 3")
def write(runtime: TheRuntime, bucket: Bucket, body: Body, precision: Precision = "ns") -> None:
    """Takes line protocol. Bad lines are set aside, unless no line is good."""
    take_records(runtime, bucket, body, LINE_PROTOCOL.media_types[0], Sending())


@router.post("/write", status_code=204, response_class=Response, summary="Write as to InfluxDB 1")
def write_v1(runtime: TheRuntime, db: Bucket, body: Body, precision: Precision = "ns") -> None:
    write(runtime, db, body)


@router.api_route("/ping", methods=["GET", "HEAD"], status_code=204, include_in_schema=False)
def ping() -> None:
    """Clients ask this before they write."""
