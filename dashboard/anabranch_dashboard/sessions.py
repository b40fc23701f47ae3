"""Bokeh sessions on the FastAPI application. All pages share one websocket route.

bokeh-fastapi 0.1.8 never frees a closed session, and opens one for any token that it is shown. Both are
mended here. It checks no origin either: the service's guard does, before a request gets this far.
"""

import secrets

from bokeh.application import Application
from bokeh.application.handlers.document_lifecycle import DocumentLifecycleHandler
from bokeh.server.contexts import ApplicationContext
from bokeh.server.session import ServerSession
from bokeh.util.token import generate_jwt_token, generate_session_id
from bokeh_fastapi import BokehFastAPI
from bokeh_fastapi.handler import WSHandler
from fastapi import FastAPI, WebSocket
from tornado.ioloop import IOLoop

SOCKET_PATH = "/live/ws"
CONNECT_WITHIN_MS = 120_000
"""How long a session waits for its browser, which may be loading scripts over a slow line."""
MOST_UNCONNECTED = 50


class Sessions(BokehFastAPI):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            {},
            app=app,
            secret_key=secrets.token_bytes(32),
            sign_sessions=True,
            check_unused_sessions_milliseconds=2_000,
            unused_session_lifetime_milliseconds=CONNECT_WITHIN_MS,
        )
        self._context = ApplicationContext(Application(DocumentLifecycleHandler()))
        self._applications[SOCKET_PATH] = self._context
        app.add_api_websocket_route(SOCKET_PATH, self._connect)

    def __len__(self) -> int:
        return len(list(self._context.sessions))

    async def open(self) -> ServerSession:
        """A session with an empty document. Its token is readable in the page, so it holds no cookie."""
        # A client that fetches pages and never connects must not pile sessions up.
        unconnected = [session for session in self._context.sessions if not session.connection_count]
        for session in unconnected[:-MOST_UNCONNECTED]:
            session.request_expiration()
        self._context._loop = IOLoop.current()
        session_id = generate_session_id(self.secret_key, signed=True)
        token = generate_jwt_token(session_id, self.secret_key, signed=True)
        return await self._context.create_session_if_needed(session_id, token=token)

    async def _connect(self, websocket: WebSocket) -> None:
        offered = websocket.scope["subprotocols"]
        session = next((s for s in self._context.sessions if offered == ["bokeh", s.token]), None)
        if session is None:
            await websocket.close()
            return
        handler = WSHandler(self, self._context)
        try:
            await handler.ws_connect(websocket)
        finally:
            handler.on_close(1000, "the tab closed")
            session.request_expiration()
