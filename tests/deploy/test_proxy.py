"""The service behind a real nginx, set up as the manual says: at a path, with TLS and a token."""

import re
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from testbed.browser import chromium, wait_until_drawn
from testbed.faults import as_csv
from testbed.kafka import free_ports
from testbed.needs import program
from testbed.offline import SIZE, plant
from testbed.service import Process, Service
from testbed.waiting import wait_for

TOKEN = "the-token-behind-the-proxy"
MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"
CONFIG = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/certificate.pem;
        ssl_certificate_key {folder}/key.pem;
        {location}
        location /portal {{
            default_type text/html;
            return 200 '<iframe width=1400 height=900 src="{url}/"></iframe>';
        }}
    }}
}}
"""


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """A client of the public URL. The portal that may frame it is the same nginx, by the name localhost."""
    folder, (port,) = tmp_path_factory.mktemp("proxy"), free_ports(1)
    url, certificate = f"https://127.0.0.1:{port}/tools/anabranch", folder / "certificate.pem"
    request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", folder / "key.pem", "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    options = "--public-url", url, "--frame-origin", f"https://localhost:{port}"
    with Service(folder, *options, env={"ANABRANCH_TOKEN": TOKEN}) as service:
        location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        location = location.replace("/anabranch/", "/tools/anabranch/").replace(":8000", f":{service.port}")
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        config = CONFIG.format(folder=folder, port=port, location=location, url=url, temporary=temporary)
        (folder / "nginx.conf").write_text(config)
        trust, headers = ssl.create_default_context(cafile=certificate), {"Authorization": f"Bearer {TOKEN}"}
        with (
            Process([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log"),
            httpx.Client(base_url=url, headers=headers, verify=trust, trust_env=False, timeout=120) as client,
        ):
            wait_for(lambda: answers(client), "nginx")
            records = as_csv(plant(6), header=True)
            client.post(
                f"/api/v1/streams/plant/records?group_size={SIZE}", content=records
            ).raise_for_status()
            service.settled("plant")
            yield client


def answers(client):
    with suppress(httpx.TransportError):
        return client.get("/healthz")


@pytest.fixture
def page():
    with chromium() as browser, browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def sign_in(frame):
    frame.locator("input[type=password]").fill(TOKEN)
    frame.locator("input[type=password]").press("Enter")
    wait_until_drawn(frame)


def test_pages_websocket_api_and_links_work_under_the_path(proxied, page):
    root, failed = str(proxied.base_url), []
    page.goto(f"{root}streams/plant")
    page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    sign_in(page)
    assert page.url.startswith(f"{root}streams/plant")
    proxied.post("/api/v1/streams/plant/records", content=as_csv(plant(7)[6 * SIZE :], header=True))
    page.get_by_text("1,400").first.wait_for()
    for name in (None, "Streams", "Jobs"):
        if name:
            page.get_by_role("navigation").first.get_by_role("link", name=name).click()
            wait_until_drawn(page)
        links = page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
        assert links
        assert [link for link in links if not link.startswith(root)] == []
    page.get_by_role("link", name="API", exact=True).click()
    page.get_by_text("List the streams").wait_for()
    assert failed == []
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/tools/anabranch"]
    assert "event: groups" in proxied.get("/api/v1/streams/plant/events?after=0&follow=false").text


def test_a_named_site_can_frame_the_pages_and_no_other(proxied, page):
    page.goto(f"https://localhost:{proxied.base_url.port}/portal")
    sign_in(page.frames[1])
    page.frames[1].get_by_role("link", name="plant", exact=True).wait_for()
    policies = proxied.get("/").headers.get_list("content-security-policy")
    assert f"frame-ancestors 'self' https://localhost:{proxied.base_url.port}" in policies


def test_signing_out_ends_the_browsers_access(proxied):
    with httpx.Client(base_url=proxied.base_url, verify=False, trust_env=False) as browser:
        assert browser.post("/login", data={"token": TOKEN}).headers["location"] == "/tools/anabranch/"
        assert browser.get("/api/v1/streams").status_code == 200
        assert browser.post("/logout").headers["location"] == "/tools/anabranch/login"
        assert browser.get("/api/v1/streams").status_code == 401
