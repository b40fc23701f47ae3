"""The web process. Its socket is the supervisor's, so requests wait, and do not fail, while it restarts."""

import os
import socket

from anabranch_service.hosting.children import DESCRIPTOR_VARIABLE
from anabranch_service.hosting.settings import Settings
from anabranch_service.hosting.startup import lasting_objects


def main(settings: Settings) -> None:
    with lasting_objects():
        import uvicorn

        from anabranch_service.web.app import create_app

        app = create_app(settings)
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    app.state.server = server = uvicorn.Server(config)
    server.run([socket.socket(fileno=int(os.environ[DESCRIPTOR_VARIABLE]))])
