"""Incidents on home and on a stream's page, and what users say of them."""

import time

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from anabranch_connectors.queries.streams import stream_view
from anabranch_dashboard.stream.focus import Focus
from anabranch_dashboard.stream.panels import waiting
from anabranch_dashboard.stream.scene import Archive, Scene
from testbed.browser import click_at, visit, wait_until_drawn
from testbed.offline import machine
from testbed.waiting import wait_for
from tests.dashboard.page import INCIDENT_STRIP, MARKUP, data, focus, rows, see, texts, total


@pytest.fixture
def pump(client, request):
    """A stream whose pressure rose at row 3,000 and is still high, and that incident."""
    name = request.node.name[5:45]
    client.send(name, machine(3_000))
    client.send(name, machine(1_000, 3_000, rise=12))
    (incident,) = client.incidents(name, open=True).to_dict("records")
    yield name, incident
    client.delete(name)


def test_home_leads_to_an_open_incident_with_its_onset_band_and_records(browser, service, pump):
    name, incident = pump
    with visit(browser, service.url) as page:
        page.locator(".incidents a", has_text=name).get_by_text(incident["sentence"]).click()
        page.wait_for_url(f"**/streams/{name}?*")
        wait_until_drawn(page)
        assert texts(page, "[data-slot=incident] .sentence") == [incident["sentence"]]
        assert texts(page, ".facts dd")[0] == "2023-11-14 23:03:20 row 3,000"
        lane = page.locator(".chart [data-variable=pressure]")
        usual, line, marked = (
            lane.locator(part).first.bounding_box() for part in (".usual", ".line", ".marked")
        )
        assert marked["y"] + marked["height"] < usual["y"]
        # 500 records come before the onset, and 1,000 after it.
        assert (marked["x"] - line["x"]) / line["width"] == pytest.approx(1 / 3, abs=0.01)
        total(page, "affected", 1_000)
        assert min(rows(page, "affected")) >= 3_000

        page.goto(f"{service.url}/streams/{name}")
        wait_until_drawn(page)
        peaks = dict(
            zip(data(page, "river.surprise", "left"), data(page, "river.surprise", "top"), strict=True)
        )
        assert min(peaks, key=peaks.get) == 3
        data(page, "river.incidents", "go")
        click_at(page, "river", 3.5, INCIDENT_STRIP)
        see(page, f"Incident {incident['id']}:")
        assert focus(page)["incident"] == str(incident["id"])


def test_verdicts_notes_and_mutes_can_each_be_undone(browser, service, client, pump):
    name, incident = pump

    def becomes(field, value):
        route = f"/streams/{name}/incidents/{incident['id']}"
        wait_for(lambda: service.http.get(route).json()[field] == value, f"{field} to be {value}")

    def undo():
        page.get_by_role("button", name="Undo", exact=True).click()
        see(page, "Undone.")

    with visit(browser, f"{service.url}/streams/{name}?incident={incident['id']}") as page:
        entry = page.locator(f"[data-incident='{incident['id']}']")
        page.get_by_role("button", name="False alarm").click()
        entry.get_by_text("False alarm").wait_for()
        undo()
        becomes("verdict", None)
        entry.get_by_text("False alarm").wait_for(state="detached")

        page.get_by_label("Note").fill(MARKUP)
        client.send(name, machine(1_000, 4_000, rise=12))
        see(page, "to row 4,999")
        page.keyboard.press("Enter")
        becomes("note", MARKUP)
        entry.get_by_text(MARKUP).wait_for()
        undo()
        becomes("note", "")

        page.locator("[data-slot=incident]").get_by_role("button", name="8 h").click()
        entry.get_by_text("Muted").wait_for()
        (mute,) = service.http.get(f"/streams/{name}/mutes").json()["items"]
        assert (mute["until"] - mute["start"], mute["variables"]) == (pytest.approx(28_800), ["pressure"])
        undo()
        becomes("muted", False)

        page.get_by_role("button", name="Mute all").click()
        page.locator("#maintenance").get_by_role("button", name="1 h").click()
        page.locator(".mutes", has_text="the whole stream").get_by_role("button", name="End").click()
        see(page, "The mute has ended.")
        becomes("muted", False)
        undo()
        becomes("muted", True)

        page.locator("[data-slot=incident]").get_by_role("button", name="Accept as normal").click()
        becomes("open", False)
        page.get_by_role("button", name="Undo Accept").wait_for()
        undo()
        becomes("accepted", False)


def test_a_double_click_acts_once_and_an_error_is_in_sight(browser, service, client):
    records = machine(6_000).to_pandas()
    for column, row in enumerate((2_500, 3_500, 4_500)):
        records.iloc[row : row + 100, column] += 30
    client.send("twice", records)

    def muted():
        return client.findings("twice", muted=True)["muted"].sum()

    with visit(browser, f"{service.url}/streams/twice?queue=findings", (1280, 500), ["404"]) as page:
        entries = page.locator("[data-finding]")
        entries.first.get_by_role("button", name="Mute").hover()
        first = page.locator(f"[data-finding='{entries.first.get_attribute('data-finding')}']")
        page.mouse.down()
        page.mouse.up()
        first.wait_for(state="detached")
        once = muted()
        entries.first.get_by_role("button", name="Mute").hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        page.get_by_role("button", name="Undo", exact=True).click()
        first.wait_for()
        assert (once, muted()) == (1, 0)

        page.route(
            "**/mute", lambda route: route.fulfill(status=404, json={"detail": "It is gone."}), times=1
        )
        page.evaluate("scrollTo(0, 10_000)")
        entries.first.get_by_role("button", name="Mute").click()
        expect(page.get_by_text("It is gone.")).to_be_in_viewport(ratio=1)

        for finding in client.findings("twice")["id"]:
            service.http.put(f"/streams/twice/findings/{finding}/mute", params={"seconds": 600})
        page.mouse.move(700, 20)
        see(page, "Every finding is muted.")


def test_live_updates_leave_focus_and_scrolling_alone(browser, service, client):
    def spiky(start):
        records = machine(4_000, start).to_pandas()
        for number, row in enumerate(range(500, 4_000, 500)):
            records.iloc[row, number % 4] += 10 * 3 ** (number // 4 + start // 2_000)
        return records

    client.send("steady", spiky(0))
    with visit(browser, f"{service.url}/streams/steady?tab=search", (1280, 420)) as page:
        link, table = page.locator("[data-incident] a").nth(2), page.locator("[data-slot=search] .records")
        total(page, "search", 4_000)
        link.focus()
        chosen = page.evaluate("document.activeElement.parentNode.dataset.incident")
        table.evaluate("(box) => box.scrollTo(0, 150)")
        client.send("steady", spiky(4_000))
        total(page, "search", 8_000)
        expect(page.locator("[data-incident]")).to_have_count(client.status("steady")["incidents"])
        assert page.evaluate("document.activeElement.parentNode.dataset.incident") == chosen
        assert table.evaluate("(box) => box.scrollTop") == 150

        page.goto(service.url)
        wait_until_drawn(page)
        page.get_by_role("link", name="steady", exact=True).focus()
        client.send("a-new-one", machine(1_000))
        see(page, "a-new-one")
        assert page.evaluate("document.activeElement.textContent") == "steady"


def test_a_silence_before_the_first_group_is_listed_and_grows(browser, service, client):
    client.configure("hush", silent_after=1)
    client.send("hush", [{"flow": 3.25}, {"flow": 3.5}])
    with visit(browser, f"{service.url}/streams/hush") as page:
        sentence = page.locator("[data-incident] .sentence")
        expect(sentence).to_contain_text("No record has come for")
        expect(sentence).not_to_have_text(sentence.inner_text())
        sentence.click()
        see(page, "Incident 0: Silence")
        assert page.locator("[data-pane=incident] [data-problem]").count() == 0
    client.delete("hush")


def test_a_feed_that_stopped_before_its_first_group_is_no_longer_collecting(service, client, monkeypatch):
    client.send("brief", [{"flow": 3.25}])
    view = stream_view(service.store, "brief")
    assert view.status().state == "collecting"
    later = time.time() + 13 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert view.status().state == "idle"
    shown = waiting.build(Scene(Archive(view), view.status(), Focus())).html["waiting"]
    assert "No record has come for 13 min." in shown
    assert "Collecting" not in shown


def test_an_incident_is_drawn_over_the_same_hours_of_earlier_days_before_its_group_closes(
    browser, service, client
):
    times = pd.date_range("2026-01-05", periods=288 * 6 + 150, freq="5min")
    load = 50 + 30 * np.sin(np.arange(len(times)) * 2 * np.pi / 288)
    load += np.random.default_rng(0).normal(size=len(times))
    load[-10:] += 200
    client.send("daily", pd.DataFrame({"time": times, "load": load}), group_size=200)
    incident = client.incidents("daily", open=True).iloc[-1]
    with visit(browser, f"{service.url}/streams/daily?incident={incident['id']}") as page:
        see(page, "the same hours on earlier days")
        see(page, "Its newest records wait for their group")
        lane = page.locator(".chart [data-variable=load]")
        expect(lane.locator(".marked")).not_to_have_attribute("d", "")
        earlier, marked = (lane.locator(part).bounding_box() for part in (".earlier", ".marked"))
        assert marked["y"] + marked["height"] < earlier["y"]
