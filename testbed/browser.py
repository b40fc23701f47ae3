"""Chromium through Playwright. A page fails its test on a console error or a request to another host."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from testbed.needs import program

TIMEOUT_MS = 60_000


@contextmanager
def chromium():
    """A browser. Only one can be open in a thread, so hold it in a fixture of module scope at most."""
    executable = program("chromium")
    with sync_playwright() as playwright:
        # The flags give WebGL in software, and exact heap sizes.
        flags = ["--enable-unsafe-swiftshader", "--enable-precise-memory-info"]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, size=(1440, 900), allowed=(), token=None):
    """Opens a URL or a file's `Path`, and waits until its Bokeh models are drawn.

    Console errors that hold one of the `allowed` texts are let through. With a `token`, it logs in first.
    """
    url = url if isinstance(url, str) else url.resolve().as_uri()
    host = urlsplit(url).netloc
    faults = []

    def check_host(address):
        parts = urlsplit(address)
        if parts.scheme not in ("data", "blob", "about") and parts.netloc != host:
            faults.append(f"request to another host: {address}")

    def check_message(message):
        if message.type == "error" and not any(text in message.text for text in allowed):
            faults.append(f"console error: {message.text} ({message.location['url']})")

    def refuse_dialog(dialog):
        if dialog.type == "confirm":
            dialog.accept()
        else:
            faults.append(f"dialog: {dialog.message}")
            dialog.dismiss()

    context = browser.new_context(viewport={"width": size[0], "height": size[1]}, reduced_motion="reduce")
    try:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("request", lambda request: check_host(request.url))
        page.on("websocket", lambda socket: check_host(socket.url))
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(f"uncaught: {error.stack or error}"))
        page.on("dialog", refuse_dialog)
        page.goto(url)
        if token:
            page.locator("input[type=password]").fill(token)
            page.keyboard.press("Enter")
        wait_until_drawn(page)
        yield page
    finally:
        context.close()
        assert not faults, "\n".join(faults)


def wait_until_drawn(page):
    page.wait_for_function(
        "document.body?.dataset.ready && Bokeh.index.roots.every((view) => view.has_finished())"
    )


def point_at(page, figure, x, y, steps=1):
    """Moves the pointer to a point, in data coordinates, of the figure with that `name`."""
    wait_until_drawn(page)
    left, top = page.evaluate(
        """([name, x, y]) => {
            const view = Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name(name));
            view.el.scrollIntoView({block: "nearest"});
            const box = view.el.getBoundingClientRect();
            return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
        }""",
        [figure, x, y],
    )
    page.mouse.move(left, top, steps=steps)


def click_at(page, figure, x, y):
    point_at(page, figure, x, y)
    page.mouse.down()
    page.mouse.up()
