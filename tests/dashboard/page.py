"""Reading a stream's page as a user or its figures see it."""

import re
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from testbed.browser import TIMEOUT_MS, point_at

expect.set_options(timeout=TIMEOUT_MS)

MARKUP = "<img src=x onerror=alert(1)>"
RIVER_MIDDLE, WINDOW_STRIP, MARK_STRIP, INCIDENT_STRIP = 150, 75, 57, 9


def model(name):
    return f"Bokeh.documents[0].get_model_by_name('{name}')"


def data(page, source, column):
    """A column of a figure's data, once it has any."""
    values = f"{model(source)}.data.{column}"
    return page.wait_for_function(f"{values}.length && [...{values}]").json_value()


def axis_ends_at(page, end):
    page.wait_for_function(f"{model('time')}.end === {end}")


def focus(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def see(page, text):
    page.get_by_text(text).filter(visible=True).first.wait_for()


def open_tab(page, name):
    page.locator("[data-tab]").get_by_text(name).click()


def texts(page, selector):
    """Of the matches that are in sight, once there is one."""
    found = page.wait_for_function(
        """(selector) => {
            const seen = [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
            return seen.length && seen.map((node) => node.innerText);
        }""",
        arg=selector,
    )
    return [" ".join(text.split()) for text in found.json_value()]


def whole_numbers(text):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]


def total(page, slot, records):
    """Waits until that table counts so many records."""
    words = re.compile(rf"(^|of ){records:,} records?$")
    expect(page.locator(f"[data-slot={slot}] .total")).to_have_text(words)


def rows(page, slot):
    lines = page.locator(f"[data-slot={slot}] [data-row]")
    return lines.evaluate_all("(lines) => lines.map((line) => Number(line.dataset.row))")


def drag(page, figure, start, end):
    point_at(page, figure, *start)
    page.mouse.down()
    point_at(page, figure, *end, steps=4)
    page.mouse.up()


def go(page, query):
    """Shows another view of the same stream, as Back does, which spares loading the page."""
    page.evaluate(
        "(query) => { history.pushState(null, '', `?${query}`); dispatchEvent(new Event('popstate')); }",
        query,
    )
