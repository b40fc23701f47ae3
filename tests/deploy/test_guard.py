"""A service with tokens: who gets in, and that no request makes it fail."""

import asyncio
import re
import time

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from starlette.responses import PlainTextResponse
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from anabranch_service.web import guard
from anabranch_service.web.guard import Guard
from testbed.browser import chromium, wait_until_drawn
from testbed.faults import as_csv
from testbed.offline import SIZE, plant
from testbed.service import Service

TOKEN, READ_TOKEN = "the-full-token", "the-reading-token"
EXAMPLES = 10


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    env = {"ANABRANCH_TOKEN": TOKEN, "ANABRANCH_READ_TOKEN": READ_TOKEN, "ANABRANCH_JOB_TIME": 1}
    with Service(tmp_path_factory.mktemp("guarded"), env=env) as service:
        service.http.post(f"/streams/plant/records?group_size={SIZE}", content=as_csv(plant(30), header=True))
        service.settled("plant")
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def stranger(service):
    with httpx.Client(base_url=service.url, timeout=120, verify=False, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def api_schema(service):
    return schemathesis.openapi.from_url(f"{service.url}/openapi.json", headers=bearer(TOKEN))


def routes(api_schema):
    for path, operations in api_schema.raw_schema["paths"].items():
        for method in operations:
            yield method.upper(), re.sub(r"\{\w+\}", "0", path.replace("{name}", "plant"))


def test_without_the_token_only_the_probes_answer_and_they_say_one_word(api_schema, stranger):
    pages = [
        "/",
        "/streams/plant",
        "/docs",
        "/openapi.json",
        "/static/js/bokeh.min.js",
        "/healthz/../metrics",
    ]
    for method, path in [*routes(api_schema), *(("GET", page) for page in pages)]:
        for headers in ({}, bearer("wrong"), bearer(TOKEN[:-1]), {"Cookie": f"anabranch={TOKEN}"}):
            answer = stranger.request(method, path, headers=headers)
            if path in guard.PROBES:
                assert list(answer.json()) == ["status"]
            else:
                assert (answer.status_code, answer.json()["status"]) == (401, 401), path


def test_the_read_token_reads_and_changes_nothing(api_schema, stranger):
    for method, path in routes(api_schema):
        if method != "GET":
            assert stranger.request(method, path, headers=bearer(READ_TOKEN)).status_code == 403, path
    assert stranger.get("/api/v1/streams/plant", headers=bearer(READ_TOKEN)).json()["records"] == 30 * SIZE
    assert 'records_total{stream="plant"} 6000.0' in stranger.get("/metrics", headers=bearer(READ_TOKEN)).text


def test_a_browser_signs_in_and_its_websocket_is_closed_to_others(service):
    with chromium() as browser:
        page, sockets = browser.new_page(), []
        page.on("websocket", lambda socket: sockets.append(socket.url))
        page.goto(f"{service.url}/streams/plant?group=3")
        page.fill("#token", "wrong")
        page.click("button")
        assert "not this service's token" in page.inner_text("[role=alert]")
        page.fill("#token", TOKEN)
        page.click("button")
        wait_until_drawn(page)
        (cookie,) = page.context.cookies()
        assert "/streams/plant?" in page.url
        assert cookie["httpOnly"]
        assert TOKEN not in cookie["value"]
        assert cookie["value"] not in page.content()
        # Fetched but not shown: a tab would use its session up.
        session = re.search(r'"token":\s*"([^"]+)"', page.request.get(page.url).text())[1]

    def handshake(origin, **headers):
        options = {"origin": origin, "additional_headers": headers, "open_timeout": 60, "proxy": None}
        try:
            with connect(sockets[0], subprotocols=["bokeh", session], **options):
                return 101
        except InvalidStatus as refusal:
            return refusal.response.status_code

    signed_in = f"{cookie['name']}={cookie['value']}"
    assert handshake(service.url) == 403
    assert handshake("http://elsewhere.example", Cookie=signed_in) == 403
    assert handshake(service.url, Cookie=signed_in) == 101


def guarded(**options):
    """A client of the guard alone, in this process."""
    transport = httpx.ASGITransport(Guard(PlainTextResponse("inside"), **options))

    async def answer(request):
        response = await transport.handle_async_request(request)
        return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())

    in_process = httpx.MockTransport(lambda request: asyncio.run(answer(request)))
    return httpx.Client(transport=in_process, base_url="http://localhost:8000")


@pytest.mark.parametrize(
    ("options", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, {"Host": "[::1]:8000"}, 200),
        ({}, {"Host": "rebound.example:8000"}, 403),
        ({}, {"Host": "localhost.example"}, 403),
        ({"allowed_hosts": ["Plant.example"]}, {"Host": "plant.example"}, 200),
        ({"token": TOKEN}, {"Host": "any.example", **bearer(TOKEN)}, 200),
        ({"token": TOKEN, "allowed_hosts": ["plant.example"]}, {"Host": "any.example", **bearer(TOKEN)}, 403),
        ({}, {"Origin": "http://localhost:8000"}, 200),
        ({}, {"Origin": "http://localhost:3000"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({"public_url": "https://plant.example"}, {"Origin": "https://plant.example"}, 200),
        ({}, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({}, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_host_and_origin(options, headers, status):
    assert guarded(**options).get("/", headers=headers).status_code == status


@pytest.mark.parametrize(
    "target", ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/\r\nX: y"]
)
def test_signing_in_leads_only_to_this_service(target):
    answer = guarded(token=TOKEN).post("/login", data={"token": TOKEN, "next": target})
    assert re.fullmatch(r"/[^/\\\s]\S*", answer.headers["location"])


def test_a_login_ends_with_its_time_or_its_token_and_keeps_its_rights(monkeypatch):
    client = guarded(token=TOKEN, read_token=READ_TOKEN)
    client.post("/login", data={"token": READ_TOKEN})
    assert (client.get("/").status_code, client.post("/").status_code) == (200, 403)
    cookie = {"Cookie": "; ".join(map("=".join, client.cookies.items()))}
    assert guarded(token=TOKEN).get("/", headers=cookie).status_code == 401
    later = time.time() + guard.LOGIN_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert client.get("/", headers=cookie).status_code == 401


def test_no_request_gets_a_server_error(api_schema):
    operations = [each.ok() for each in api_schema.get_all_operations()]
    assert len(operations) > 25

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def call(case):
        if case.path.endswith("/events"):
            case.query = {**(case.query or {}), "follow": "false"}
        # Made-up names would end nearly every request at a 404.
        if case.path.startswith("/api/v1/streams/") and case.method.upper() == "GET":
            case.path_parameters = {**(case.path_parameters or {}), "name": "plant"}
        case.call_and_validate(headers=bearer(TOKEN), checks=[not_a_server_error], timeout=120)

    for operation in operations:
        cases = st.one_of(
            [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )
        given(cases)(call)()
