"""Debian's Firefox, driven through WebDriver BiDi. Playwright can drive only a Firefox of its own build."""

import itertools
import json
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path

from websockets.sync.client import connect

from testbed.needs import program
from testbed.service import Process
from testbed.waiting import wait_for

# It looks up no name, so it reaches nothing but loopback addresses.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "ui.prefersReducedMotion": 1,
}


class Firefox:
    """One tab. An error in the page fails the test when the browser closes."""

    def __init__(self, folder):
        self._folder, self._ids, self._errors = Path(folder), itertools.count(), []

    def __enter__(self):
        profile, log = self._folder / "profile", self._folder / "firefox.log"
        profile.mkdir(parents=True)
        lines = (
            f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items()
        )
        (profile / "user.js").write_text("\n".join(lines))
        command = [program("firefox-esr"), "--headless", "--profile", profile, "--remote-debugging-port", 0]
        with ExitStack() as stack:
            stack.enter_context(Process(command, log, {"HOME": self._folder}))
            address = wait_for(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), "Firefox")[1]
            self._socket = stack.enter_context(connect(f"{address}/session", max_size=None, proxy=None))
            self._call("session.new", capabilities={})
            self._call("session.subscribe", events=["log.entryAdded"])
            self._tab = self._call("browsingContext.create", type="tab")["context"]
            self._call(
                "browsingContext.setViewport", context=self._tab, viewport={"width": 1280, "height": 900}
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()
        assert not self._errors, self._errors

    def open(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, expression):
        script = f"JSON.stringify(({expression}) ?? null)"
        answer = self._call(
            "script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=False
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def text(self, selector):
        """Of the first match that is in sight, once there is one."""
        return wait_for(lambda: self.evaluate(f"{_first(selector)}?.innerText"), selector)

    def click(self, selector):
        """With the pointer, in the middle of the first match."""
        wait_for(lambda: self.evaluate(f"Boolean({_first(selector)})"), selector)
        self.evaluate(f"{_first(selector)}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{_first(selector)}.getBoundingClientRect()")
        move = {"type": "pointerMove", "x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        steps = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        actions = [{"type": "pointer", "id": "mouse", "actions": steps}]
        self._call("input.performActions", context=self._tab, actions=actions)

    @contextmanager
    def hidden(self):
        """Another tab is in front meanwhile."""
        other = self._call("browsingContext.create", type="tab", background=False)["context"]
        wait_for(lambda: self.evaluate("document.hidden"), "the tab to be hidden")
        yield
        self._call("browsingContext.close", context=other)
        self._call("browsingContext.activate", context=self._tab)

    def _call(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120))).get("id") != number:
            if message.get("params", {}).get("level") == "error":
                self._errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


def _first(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})].find((node) => node.checkVisibility())"
