"""The frame around every page, for the live dashboard and for offline files."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bokeh.core.json_encoder import serialize_json
from bokeh.document import Document
from bokeh.model.util import collect_models
from bokeh.models.widgets import Widget
from bokeh.resources import Resources
from markupsafe import Markup

from anabranch_dashboard.layout import STATIC, Block, join
from anabranch_dashboard.pages import Screen
from anabranch_dashboard.templating import render, script_json
from anabranch_dashboard.theme import THEME

NAVIGATION = {"Streams": "", "Jobs": "jobs", "API": "docs"}
_SHELL_ASSETS = [STATIC / "parts.css", STATIC / "shell.css", STATIC / "shell.js"]


def fill(document: Document, screen: Screen) -> Block:
    """Puts the screen's models in the document."""
    body = join(screen.body)
    document.theme = THEME
    # Bokeh's own reconnection cannot outlive a restart of the server. shell.js reloads the page instead.
    document.config.update(reconnect_session=False, notify_connection_status=False, notifications=None)
    with document.models.freeze():
        for model in body.models:
            document.add_root(model)
    return body


def live_page(
    screen: Screen,
    body: Block,
    token: str,
    root: str,
    url_of: Callable[[Path], str],
    bokeh: list[str],
    access: str,
) -> str:
    """`token` names the Bokeh session, and `bokeh` lists Bokeh's scripts. Their URLs all follow `root`.

    `access` is "full" or "read" for a viewer who has signed in, and empty if the service has no token.
    """
    assets = _SHELL_ASSETS + screen.assets
    styles, scripts = (map(url_of, _of_kind(assets, kind)) for kind in (".css", ".js"))
    return _render(
        screen,
        body,
        {"token": token},
        root=root,
        navigation=NAVIGATION,
        access=access,
        styles=_tags('<link rel="stylesheet" href="{}">', (root + url for url in styles)),
        scripts=_tags('<script src="{}"></script>', (root + url for url in (*bokeh, *scripts))),
        documents=Markup("{}"),
    )


def offline_page(screen: Screen) -> str:
    """The whole page with all its scripts. Python callbacks do nothing in it; `CustomJS` works."""
    document = Document()
    # A document would walk all linked figures again for each of them, to attach models that never change.
    with document.models.freeze():
        body = fill(document, screen)
        models = collect_models(*body.models)
        for model in models:
            THEME.apply_to_model(model)
        content = document.to_json(deferred=False)
        document.clear()
    assets = _SHELL_ASSETS + screen.assets
    # Bokeh would choose its own parts, but by walking every model once more.
    widgets = any(isinstance(model, Widget) for model in models)
    bokeh = Resources(
        "inline", log_level="warn", components=["bokeh", "bokeh-widgets"] if widgets else ["bokeh"]
    ).js_raw
    scripts = [*bokeh, *(path.read_text("utf-8") for path in _of_kind(assets, ".js"))]
    return _render(
        screen,
        body,
        {"docid": "report"},
        root="",
        navigation={},
        access="",
        styles=_tags("<style>{}</style>", (Markup(p.read_text("utf-8")) for p in _of_kind(assets, ".css"))),
        scripts=_tags("<script>{}</script>", (Markup(s.replace("</script", r"<\/script")) for s in scripts)),
        documents=script_json(serialize_json({"report": content})),
    )


def _render(screen: Screen, body: Block, source: dict[str, str], **values: Any) -> str:
    ids = [model.id for model in body.models]
    item = {**source, "root_ids": ids, "roots": {id_: f"model-{id_}" for id_ in ids}}
    return render("shell", screen=screen, body=body.html, item=script_json(json.dumps(item)), **values)


def _of_kind(paths: list[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.suffix == suffix]


def _tags(pattern: str, contents: Iterable[str]) -> Markup:
    return Markup("\n").join(Markup(pattern).format(content) for content in contents)
