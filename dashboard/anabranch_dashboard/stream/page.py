"""A stream's live page: the board, tied to the stream's hub through the tab's Bokeh session."""

from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

from bokeh.core.properties import Int, String
from bokeh.document import Document
from bokeh.model import DataModel
from redis import RedisError

from anabranch import InputError
from anabranch_connectors.queries.streams import stream_view
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.pages import Screen, Visit
from anabranch_dashboard.stream.board import stream_screen
from anabranch_dashboard.stream.focus import read_focus
from anabranch_dashboard.stream.hub import Hub, Viewer
from anabranch_dashboard.stream.panels import findings, incidents
from anabranch_dashboard.stream.scene import Archive, Scene


class Channel(DataModel):
    """The browser sets `query`, `seen` and `actions`. The server sets `opening` and `message`."""

    opening = String()
    query = String()
    seen = Int(0)
    actions = Int(0)
    message = String()


def stream_page(visit: Visit) -> Screen:
    name, store = visit.params["name"], visit.state.store
    channel = Channel(name="channel")
    try:
        channel.update(opening=_opening(stream_view(store, name), visit))
    except NotFound as error:
        raise InputError(str(error)) from error
    except RedisError:
        pass  # the hub says so, and recovers
    hubs: dict[str, Hub] = visit.state.hubs
    document = visit.document
    viewer = Viewer(lambda message: _send(document, channel, message), read_focus({}))

    def refocus(attr: str, old: str, query: str) -> None:
        viewer.focus = read_focus(dict(parse_qsl(query.lstrip("?"))))
        if name not in hubs:
            hubs[name] = Hub(lambda: stream_view(store, name))
        hubs[name].attend(viewer)

    def hurry(attr: str, old: int, new: int) -> None:
        if hub := hubs.get(name):
            hub.hurry()

    def leave(context: object) -> None:
        if hub := hubs.get(name):
            hub.viewers.discard(viewer)
            if not hub.viewers:
                del hubs[name]

    channel.on_change("query", refocus)
    channel.on_change("seen", lambda attr, old, seen: setattr(viewer, "seen", seen))
    channel.on_change("actions", hurry)
    document.on_session_destroyed(leave)
    return stream_screen(name, channel, read_only=visit.read_only)


def _opening(view: StreamView, visit: Visit) -> str:
    """Completes a short link, such as an alert's, with the tab and the range that show its subject."""
    focus = read_focus(visit.params)
    scene = Scene(Archive(view), view.status(), focus)
    if "tab" in visit.params or focus.last is not None:
        return ""
    with suppress(NotFound):
        if focus.incident is not None:
            return urlencode(incidents.destination(scene, scene.incident))
        if scene.finding:
            return urlencode(findings.destination(scene, scene.finding))
        if focus.group is not None:
            return urlencode({"tab": "records", **scene.around(focus.group, focus.group)})
        if focus.window is not None:
            return scene.window_zoom
    if focus.incident is not None:
        return "tab=incident"
    return "tab=fleet" if scene.status.shape.keys > 1 else ""


async def _send(document: Document, channel: Channel, message: str) -> None:
    async def assign(_: Document) -> None:
        channel.update(message=message)

    if (context := document.session_context) is not None:
        await context.with_locked_document(assign)
