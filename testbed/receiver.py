"""An HTTP server on loopback that stands in for whatever takes alerts."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_YS1zaWduaW5nLXNlY3JldA=="


@contextmanager
def receiver(answer=lambda: 204, headers=None, body=b""):
    """Yields its URL, and the list of the (status, headers, body) of each call."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = answer()
            calls.append((status, self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(status)
            for header in (headers or {}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hooks/secret-path", calls
        server.shutdown()
