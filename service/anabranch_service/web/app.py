"""The web application: API, documentation and dashboard."""

from importlib.metadata import version
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter

from anabranch_dashboard.app import mount_dashboard
from anabranch_service.api import (
    details,
    events,
    groups,
    incidents,
    influxdb,
    records,
    results,
    stored_records,
    streams,
)
from anabranch_service.api import health as operation
from anabranch_service.api.problems import PROBLEM_RESPONSES, Problem, handle_problems
from anabranch_service.api.strictness import refuse_unknown_parameters
from anabranch_service.hosting.runtime import Runtime
from anabranch_service.hosting.settings import Settings
from anabranch_service.jobs.routes import endpoints as jobs
from anabranch_service.web.guard import Guard
from anabranch_service.web.prefix import UnderPath


def create_app(settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="Anabranch",
        version=version("anabranch"),
        summary="Live subspace clustering of data streams.",
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.settings = settings
    app.state.runtime = Runtime(settings)
    app.state.store = app.state.runtime.store
    handle_problems(app)
    for routes in (streams, records, stored_records, incidents, results, groups, details, events, jobs):
        app.include_router(
            routes.router,
            prefix="/api/v1",
            dependencies=[Depends(refuse_unknown_parameters)],
            responses=PROBLEM_RESPONSES,
        )
    app.include_router(influxdb.router, responses=PROBLEM_RESPONSES)
    jobs.add_job_service(app)
    app.include_router(operation.router)
    mount_dashboard(app, app.state.store, public_url=settings.public_url, guarded=bool(settings.token))
    app.add_middleware(
        Guard,
        token=settings.token,
        read_token=settings.read_token,
        allowed_hosts=settings.allowed_host,
        public_url=settings.public_url,
        frame_origins=settings.frame_origin,
    )
    app.add_middleware(UnderPath, urlsplit(settings.public_url or "").path.rstrip("/"))
    _describe_problems(app)
    return app


def _describe_problems(app: FastAPI) -> None:
    # FastAPI can attach a model only to its own media type, so this schema is added by hand.
    generate = app.openapi

    def openapi() -> dict:
        document = generate()
        document["components"]["schemas"]["Problem"] = TypeAdapter(Problem).json_schema()
        return document

    app.openapi = openapi  # type: ignore[method-assign]
