"""The dashboard's pages, mounted on the service's FastAPI application."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import bokeh
from bokeh.server.session import ServerSession
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from threadpoolctl import threadpool_limits

from anabranch import InputError
from anabranch_connectors.access import may_write
from anabranch_dashboard.layout import Block, card, notice
from anabranch_dashboard.pages import Page, Screen, Visit
from anabranch_dashboard.sessions import Sessions
from anabranch_dashboard.shell import fill, live_page

PAGES = {
    "/": "home:home_page",
    "/streams/{name}": "stream.page:stream_page",
    "/jobs": "jobs.page:jobs_page",
    "/jobs/{id}": "jobs.page:job_page",
}
"""Each URL's `Page`, as module:function within this package. It is imported at the first visit."""

_HEADERS = {
    "Cache-Control": "no-store",
    # Bokeh compiles callbacks from text, so this only keeps other hosts out.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
}


def mount_dashboard(
    app: FastAPI,
    store: object,
    pages: dict[str, Page] | None = None,
    public_url: str | None = None,
    guarded: bool = False,
) -> None:
    """Adds the pages, their scripts and their websocket. Pages reach shared objects through `app.state`.

    A `guarded` service has a token, so its viewers have signed in.
    """
    threadpool_limits(1, "blas")  # a click's small matrices must not wait for a core that the stream is using
    app.state.store = store
    app.state.hubs = {}
    app.state.sessions = sessions = Sessions(app)
    assets: dict[str, Path] = {}

    def url_of(path: Path) -> str:
        assets[path.name] = path
        return f"assets/{path.name}?v={path.stat().st_mtime_ns:x}"

    def route(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def show(request: Request) -> Response:
            session = await sessions.open()
            params = {**request.query_params, **request.path_params}
            base_url = (public_url or str(request.base_url)).rstrip("/")
            visit = Visit(params, app.state, not may_write.get(), session.document, base_url)
            screen = await asyncio.to_thread(_build, page, visit)
            # Bokeh's annotation leaves out that this is a coroutine.
            body = await cast(Awaitable[Block], session.with_document_locked(_start, session, visit, screen))
            html = live_page(
                screen,
                body,
                session.token,
                request.scope.get("root_path", "") + "/",
                url_of,
                _bokeh_scripts(screen),
                access=("read" if visit.read_only else "full") if guarded else "",
            )
            return HTMLResponse(html, screen.status, _HEADERS)

        return show

    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404, "No page uses a file of that name.")
        return FileResponse(assets[name], headers={"Cache-Control": "private, max-age=31536000, immutable"})

    async def ping() -> Response:
        return Response(status_code=204)

    for path, page in (pages or {path: _lazy(name) for path, name in PAGES.items()}).items():
        app.add_api_route(path, route(page), include_in_schema=False)
    app.add_api_route("/assets/{name}", asset, include_in_schema=False)
    app.add_api_route("/live/ping", ping, include_in_schema=False)


def _lazy(name: str) -> Page:
    return lambda visit: resolve_name(f"{__package__}.{name}")(visit)


def _build(page: Page, visit: Visit) -> Screen:
    try:
        return page(visit)
    except InputError as error:
        visit.timers.clear()
        return Screen("Not found", card("This page cannot be shown", notice(str(error), "warn")), status=404)


def _start(session: ServerSession, visit: Visit, screen: Screen) -> Block:
    body = fill(session.document, screen)

    def start_timers() -> None:
        while visit.timers:
            seconds, callback = visit.timers.pop()
            session.document.add_periodic_callback(cast(Any, callback), round(seconds * 1000))

    # Not before: a page that is only fetched should cost nothing more.
    session.document.on_event("document_ready", lambda event: start_timers())
    return body


def _bokeh_scripts(screen: Screen) -> list[str]:
    names = ["bokeh", "bokeh-widgets"] if screen.widgets else ["bokeh"]
    return [f"static/js/{name}.min.js?v={bokeh.__version__}" for name in names]
