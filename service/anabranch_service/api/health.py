"""/healthz, /readyz and /metrics."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from anabranch_service.api.common import TheRuntime
from anabranch_service.health.checkup import Health, check
from anabranch_service.health.metrics import ServiceMetrics

_UNWELL: dict[int | str, dict[str, Any]] = {503: {"model": Health, "description": "`problems` says why."}}

router = APIRouter(tags=["Operation"])


@router.get("/healthz", response_model=Health, responses=_UNWELL, summary="Is the service doing its work?")
def healthz(request: Request, runtime: TheRuntime) -> Response:
    """503 when Redis or the bus is down, or records wait and are not processed. Details need the token."""
    health = check(runtime).health
    return _answer(request, health, health.status != "failing")


@router.get("/readyz", response_model=Health, responses=_UNWELL, summary="Can it take requests?")
def readyz(request: Request, runtime: TheRuntime) -> Response:
    """503 when Redis or the bus is down. With no worker, records are still taken, and wait on the bus."""
    health = check(runtime).health
    return _answer(request, health, health.ready)


@router.get("/metrics", response_class=PlainTextResponse, summary="Metrics for Prometheus")
def metrics(runtime: TheRuntime) -> Response:
    registry = CollectorRegistry()
    registry.register(ServiceMetrics(runtime))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _answer(request: Request, health: Health, well: bool) -> Response:
    shown = asdict(health) if request.scope["trusted"] else {"status": health.status}
    return JSONResponse(shown, 200 if well else 503, {"cache-control": "no-store"})
