"""A tab without a browser: it speaks Bokeh's protocol as the stream's page does, and draws nothing."""

import json
import re
from contextlib import ExitStack

import httpx
from websockets.sync.client import connect


class Tab:
    def __init__(self, url, stream, query=""):
        self.html = httpx.get(f"{url}/streams/{stream}", timeout=120, trust_env=False).raise_for_status().text
        token = re.search(r'"token": "([^"]+)"', self.html)[1]
        address = f"{url.replace('http', 'ws', 1)}/live/ws"
        self._open = ExitStack()
        self.socket = self._open.enter_context(
            connect(address, subprotocols=["bokeh", token], origin=url, max_size=None, proxy=None)
        )
        self.seen = 0
        self._receive()
        self._send("PULL-DOC-REQ", {})
        roots = json.loads(self._receive()[1])["doc"]["roots"]
        self._channel = next(root["id"] for root in roots if root["attributes"]["name"] == "channel")
        self.set("query", f"?{query}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.close()

    def set(self, attribute, value):
        event = {"kind": "ModelChanged", "model": {"id": self._channel}, "attr": attribute, "new": value}
        self._send("PATCH-DOC", {"events": [event]})

    def skip(self, timeout=60):
        """Takes the next message of frames, confirms it as the page would, and returns it undecoded."""
        while (message := self._receive(timeout))[0] != "PATCH-DOC":
            pass
        self.seen += 1
        if self.seen % 6 == 0:
            self.set("seen", self.seen)
        return message[1]

    def frames(self, timeout=60):
        """The next frames, by panel."""
        return json.loads(json.loads(self.skip(timeout))["events"][0]["new"])["frames"]

    def _send(self, kind, content):
        for part in ({"msgid": "1", "msgtype": kind}, {}, content):
            self.socket.send(json.dumps(part))

    def _receive(self, timeout=60):
        header = json.loads(self.socket.recv(timeout))
        _, content = self.socket.recv(), self.socket.recv()
        return header["msgtype"], content
