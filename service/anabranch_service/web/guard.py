"""The door of the web process: Host, Origin and token are checked here, for requests and websockets alike."""

import base64
import hmac
import time
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qs, quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from anabranch_connectors.access import READ_ONLY, may_write
from anabranch_service.api.problems import problem

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
PROBES = ("/healthz", "/readyz")
"""Open to all, since an orchestrator's probes carry no token. They then say up or down and no more."""

LOGIN_SECONDS = 30 * 86_400
MAX_LOGIN_BYTES = 4_096
SAFETY_HEADERS = {
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


class Guard:
    """ASGI middleware. It sets `scope["trusted"]` and `may_write` for what it lets through.

    Without a token, only requests addressed to loopback or to `allowed_hosts` pass, which stops DNS
    rebinding. With one, any name passes unless `allowed_hosts` narrows them. Pages of `frame_origins` may
    show ours in a frame.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str | None = None,
        read_token: str | None = None,
        allowed_hosts: Sequence[str] = (),
        public_url: str | None = None,
        frame_origins: Sequence[str] = (),
    ) -> None:
        self.app = app
        self.token = token
        self.tokens = [each for each in (token, read_token) if each]
        self.public = urlsplit((public_url or "").lower())
        self.framed = bool(frame_origins)
        self.frame_policy = " ".join(["frame-ancestors 'self'", *frame_origins])
        self.any_host = bool(token) and not allowed_hosts
        self.hosts = {*LOOPBACK_NAMES, *map(str.lower, allowed_hosts), self.public.hostname} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SAFETY_HEADERS)
                if not self.framed:
                    headers["x-frame-options"] = "SAMEORIGIN"
                headers.append("content-security-policy", self.frame_policy)
            await send(message)

        connection = HTTPConnection(scope)
        held = self._token_held(connection)
        scope["trusted"] = held is not None or not self.tokens
        writer = not self.tokens or (held is not None and held == self.token)
        answer: ASGIApp | None = self._refuse_stranger(connection)
        if answer is None and self.tokens:
            match scope.get("method"), _route(scope):
                case "GET", "/login":
                    answer = _login_page(scope, connection.query_params.get("next", "/"), status=200)
                case "POST", "/login":
                    answer = await self._log_in(Request(scope, receive))
                case "POST", "/logout":
                    answer = self._with_cookie(connection, "/login", "", 0)
        answer = answer or self._refuse_unauthorized(connection, writer)
        if answer and scope["type"] == "websocket":
            answer = WebSocketClose()
        previous = may_write.set(writer)
        try:
            await (answer or self.app)(scope, receive, send_safely)
        finally:
            may_write.reset(previous)

    def _refuse_stranger(self, connection: HTTPConnection) -> Response | None:
        headers = connection.headers
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not self.any_host and name not in self.hosts and _route(connection.scope) not in PROBES:
            return problem(403, f'This service does not answer to "{name}". Add it with --allowed-host.')
        origin = headers.get("origin")
        if origin is not None:
            foreign = origin.lower().partition("://")[2] not in {host, self.public.netloc} - {""}
        else:  # Images and scripts are fetched with no Origin. Following a link here is fine.
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
                headers.get("sec-fetch-dest")
                not in (("document", "iframe") if self.framed else ("document",))
            )
        if foreign:
            return problem(
                403, "Pages of other sites may not call this service. Behind a proxy, set --public-url."
            )
        return None

    def _refuse_unauthorized(self, connection: HTTPConnection, writer: bool) -> Response | None:
        scope = connection.scope
        reading = scope.get("method", "GET") in ("GET", "HEAD")
        if scope["trusted"]:
            return None if writer or reading else problem(403, READ_ONLY)
        if _route(scope) in PROBES:
            return None
        if reading and "text/html" in connection.headers.get("accept", ""):
            path = quote(_route(scope))
            query = scope["query_string"].decode("latin-1")
            return _login_page(scope, f"{path}?{query}" if query else path)
        return problem(
            401,
            'Send the token as "Authorization: Bearer TOKEN", or set ANABRANCH_TOKEN.',
            {"www-authenticate": "Bearer"},
        )

    def _token_held(self, connection: HTTPConnection) -> str | None:
        scheme, _, offered = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() in ("bearer", "token"):  # InfluxDB's clients say "Token"
            return self._matching(offered.strip())
        if scheme.lower() == "basic" and _route(connection.scope) in (
            "/write",
            "/ping",
        ):  # those of InfluxDB 1
            with suppress(ValueError):
                return self._matching(base64.b64decode(offered).decode().partition(":")[2])
        cookie = connection.cookies.get(_cookie_name(connection), "")
        expiry = cookie.partition(".")[0]
        for token in self.tokens:
            if _same(cookie, _cookie(token, expiry)) and int(expiry) > time.time():
                return token
        return None

    def _matching(self, offered: str) -> str | None:
        return next((token for token in self.tokens if _same(offered, token)), None)

    async def _log_in(self, request: Request) -> Response:
        body = b""
        async for part in request.stream():
            body += part
            if len(body) > MAX_LOGIN_BYTES:
                return problem(413, f"A login form holds at most {MAX_LOGIN_BYTES:,} bytes.")
        form = {name: values[0] for name, values in parse_qs(body.decode("latin-1")).items()}
        # One leading slash, so that the form cannot send the browser to another site.
        target = "/" + quote(form.get("next", ""), safe="/?&=%+,:").lstrip("/")
        token = self._matching(form.get("token", "").strip())
        if token is None:
            return _login_page(request.scope, target, "That is not this service's token.")
        proof = _cookie(token, str(int(time.time()) + LOGIN_SECONDS))
        return self._with_cookie(request, target, proof, LOGIN_SECONDS)

    def _with_cookie(self, connection: HTTPConnection, target: str, value: str, seconds: int) -> Response:
        root = connection.scope.get("root_path", "")
        secure = connection.headers.get("origin", connection.scope["scheme"]).startswith("https")
        response = RedirectResponse(root + target, status_code=303)
        name = _cookie_name(connection)
        # In another site's frame, browsers keep only such a cookie. The check of Origin still stops forgery.
        framed = self.framed and secure
        response.set_cookie(
            name,
            value,
            seconds,
            path=root or "/",
            httponly=True,
            secure=secure,
            samesite="none" if framed else "lax",
        )
        if framed:
            response.headers["set-cookie"] += "; Partitioned"
        return response


def _route(scope: Scope) -> str:
    return scope["path"].removeprefix(scope.get("root_path", ""))


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(), secret.encode())


def _cookie(token: str, expiry: str) -> str:
    """Proof of the token, so that the browser never stores the token itself."""
    return f"{expiry}.{hmac.new(token.encode(), f'login until {expiry}'.encode(), 'sha256').hexdigest()}"


def _cookie_name(connection: HTTPConnection) -> str:
    """Browsers share cookies between ports, and two services on one host must not log each other out."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"anabranch-{port}" if port.isdecimal() else "anabranch"


def _login_page(scope: Scope, target: str, complaint: str = "", status: int = 401) -> Response:
    page = Template(files("anabranch_service.web").joinpath("login.html").read_text(encoding="utf-8"))
    root = escape(scope.get("root_path", ""))
    return HTMLResponse(
        page.substitute(root=root, next=escape(target), complaint=escape(complaint)),
        status,
        {"www-authenticate": "Bearer", "cache-control": "no-store"},
    )
