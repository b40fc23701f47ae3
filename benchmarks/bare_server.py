"""The least that a web service on FastAPI does: the floor under the time of one request."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from fastapi import FastAPI, Response

from anabranch_service.hosting.listening import listen, url_of

app = FastAPI()


@app.get("/{name}")
def answer(name: str) -> Response:
    return Response(Path(name).read_bytes())


@app.post("/records")
def take(records: list[dict[str, float]]) -> None:
    with Path("records").open("a") as file:
        print(records, file=file, flush=True)
        os.fsync(file.fileno())


@contextmanager
def bare_server(folder: Path) -> Iterator[httpx.Client]:
    """Serves the folder's files, and appends posted records to one."""
    with listen("127.0.0.1", 0) as listener:
        command = [sys.executable, __file__, str(listener.fileno())]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as server:
            try:
                with httpx.Client(base_url=url_of(listener), trust_env=False, timeout=60) as client:
                    client.post("/records", json=[]).raise_for_status()
                    yield client
            finally:
                server.kill()


if __name__ == "__main__":
    uvicorn.run(app, fd=int(sys.argv[1]), log_level="warning")
