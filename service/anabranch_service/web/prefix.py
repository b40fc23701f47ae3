"""Serves everything under the path of `--public-url`."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class UnderPath:
    """ASGI middleware. A proxy may pass the path on or strip it, and local callers need not know it."""

    def __init__(self, app: ASGIApp, path: str) -> None:
        self.app, self.path = app, path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.path and scope["type"] != "lifespan":
            if scope["path"] == self.path:  # The pages' links are relative, so they need the slash.
                await RedirectResponse(self.path + "/", 308)(scope, receive, send)
                return
            if not scope["path"].startswith(self.path + "/"):
                scope["path"] = self.path + scope["path"]
            scope["root_path"] = self.path
        await self.app(scope, receive, send)
