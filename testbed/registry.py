"""A stand-in for a schema registry, with those routes and error codes of Confluent's that clients use."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit


@contextmanager
def schema_registry():
    """Yields its `url`, and `down`, which makes it answer 503. A subject keeps only its newest version."""
    state, schemas, subjects = SimpleNamespace(down=False), [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            schema = json.loads(self.rfile.read(int(self.headers["content-length"])))
            schemas.extend([schema] * (schema not in schemas))
            subject = unquote(urlsplit(self.path).path.split("/")[2])
            subjects[subject] = {**schema, "id": schemas.index(schema) + 1, "subject": subject, "version": 1}
            self.answer(200, subjects[subject])

        def do_GET(self):
            if state.down:
                self.answer(503, {"error_code": 50003, "message": "Error while forwarding the request"})
            elif found := re.match(r"/subjects/([^/]+)/versions/", self.path):
                self.answer(200, subjects[unquote(found[1])])
            elif (found := re.match(r"/schemas/ids/(\d+)", self.path)) and 0 < int(found[1]) <= len(schemas):
                self.answer(200, schemas[int(found[1]) - 1])
            else:
                self.answer(404, {"error_code": 40403 if found else 404, "message": "Not found"})

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()
