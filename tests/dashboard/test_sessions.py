"""Connections: who gets one, what it costs, and what happens when it is lost."""

import re
import threading
from contextlib import ExitStack
from socket import create_server

import httpx
import pytest
import uvicorn
from bokeh.util.token import get_token_payload
from fastapi import FastAPI
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from anabranch_connectors.client import Client
from anabranch_dashboard.app import mount_dashboard
from anabranch_dashboard.stream.panel import Panel
from testbed.browser import visit
from testbed.plant import plant
from testbed.service import Service
from testbed.tabs import Tab
from testbed.waiting import wait_for
from tests.dashboard.page import axis_ends_at, focus, see

TOKEN, READ_TOKEN = "full-" + "a" * 24, "read-" + "b" * 24


@pytest.fixture(scope="module")
def pages(service):
    """The service's pages served again from this process, where their state can be seen."""
    app = FastAPI()
    mount_dashboard(app, service.store)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield app.state, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def next_frame(tab, panel):
    return wait_for(lambda: tab.frames().get(panel), f"a frame of {panel}")


def test_tabs_share_each_frame_and_closed_tabs_are_freed(pages, client, monkeypatch):
    state, url = pages
    built, encoded = [], Panel.encoded

    def counted(panel, scene):
        if panel.name == "river":
            built.append(scene.status.version)
        return encoded(panel, scene)

    monkeypatch.setattr(Panel, "encoded", counted)
    with ExitStack() as stack:
        tabs = [stack.enter_context(Tab(url, "plant")) for _ in range(4)]
        rivers = [next_frame(tab, "river") for tab in tabs]
        assert rivers[0]["facts"]["extent"] == [0, 99]
        assert all(river == rivers[0] for river in rivers)
        assert len(built) == len(set(built)) > 0
        assert len(state.sessions) == 4
    wait_for(lambda: not len(state.sessions) and not state.hubs, "the sessions to be freed")


def test_a_tab_that_draws_nothing_is_sent_no_more_until_it_does(pages, client):
    state, url = pages
    tables = plant()
    client.send("unseen", next(tables))
    with Tab(url, "unseen") as tab:
        (viewer,) = wait_for(lambda: "unseen" in state.hubs and state.hubs["unseen"].viewers, "the tab")
        wait_for(lambda: client.send("unseen", next(tables)) and viewer.messages >= 12, "a backlog")
        groups = client.send("unseen", next(tables))["groups"]
        assert viewer.messages == 12
        wait_for(lambda: next_frame(tab, "river")["facts"]["extent"][1] == groups - 1, "the newest river")


@pytest.mark.parametrize(
    ("query", "panel", "problem"),
    [
        ("tab=records&group=5000", "graphs", "has 100 groups"),
        ("tab=incident&incident=9999", "incident", "no incident 9,999"),
        ("window=77", "variables", "no window 77"),
        ("tab=records&variable=nothing", "traces", "no variable 'nothing'"),
        ("tab=records&finding=999999", "traces", "no finding 999,999"),
    ],
)
def test_a_link_to_what_does_not_exist_says_so(service, query, panel, problem):
    with Tab(service.url, "plant", query) as tab:
        assert problem in next_frame(tab, panel)["problem"]


def test_no_cookie_reaches_the_page_and_no_made_up_token_opens_a_session(service):
    reply = httpx.get(f"{service.url}/streams/plant?a=secret", headers={"Cookie": "login=secret"}, timeout=60)
    payload = re.search(r'"token": "([^".]+)', reply.text)[1]
    assert "secret" not in repr(get_token_payload(payload)) + reply.text
    with pytest.raises(InvalidStatus):
        connect(f"ws://127.0.0.1:{service.port}/live/ws", subprotocols=["bokeh", payload], origin=service.url)
    assert httpx.get(f"{service.url}/streams/none", timeout=60).status_code == 404


def test_a_read_only_tab_outlives_a_restart_and_viewers_sign_out_and_in(browser, tmp_path, kernels):
    secrets = {"ANABRANCH_TOKEN": TOKEN, "ANABRANCH_READ_TOKEN": READ_TOKEN}
    with (
        Service(tmp_path, "--disk-budget", "2MB", env=secrets) as service,
        Client(service.url, TOKEN) as client,
    ):
        refusals = ("ERR_CONNECTION", "401")
        with visit(browser, service.url, allowed=refusals, token=READ_TOKEN) as page:
            see(page, f"--url {service.url}")
            tables = plant(50)
            client.send("plant", next(tables))
            wait_for(lambda: client.status("plant")["first_detailed_group"] > 3, "old records to expire")
            page.goto(f"{service.url}/streams/plant?tab=records&group=3")
            problem = page.locator("[data-panel=graphs][data-problem]")
            assert "disk budget" in problem.get_attribute("data-problem")
            page.locator("[data-incident]").first.wait_for()
            see(page, "Read-only")
            assert page.locator("[data-request]").count() > 0
            assert page.locator("[data-request]").filter(visible=True).count() == 0

            service.stop()
            see(page, "The connection to the service was lost")
            service.start()
            page.locator("#connection").wait_for(state="hidden")
            client.send("plant", next(tables))
            page.wait_for_function("document.body.dataset.ready")
            axis_ends_at(page, 100)
            assert page.locator("#connection").is_hidden()
            assert focus(page) == {"tab": "records", "group": "3"}

            page.get_by_role("button", name="Sign out").click()
            page.locator("input[type=password]").wait_for()
            assert not page.context.cookies()

        with visit(browser, f"{service.url}/streams/plant?incident=0", allowed=refusals, token=TOKEN) as page:
            assert page.get_by_text("Read-only").count() == 0
            page.context.clear_cookies()
            page.get_by_role("button", name="Real").click()
            see(page, "You are signed out, so nothing was changed.")
            page.get_by_role("link", name="Sign in again").click()
            page.locator("input[type=password]").fill(TOKEN)
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Real").click()
            see(page, "Incident 0 is marked: real.")
