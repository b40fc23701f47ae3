"""What a page is: a function from a `Visit` to a `Screen`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bokeh.document import Document

from anabranch_dashboard.layout import Part

STORE_AWAY = "Redis, which holds the results, cannot be reached. This page recovers when it is back."

Callback = Callable[[], Awaitable[None] | None]


@dataclass(frozen=True)
class Screen:
    """A page's content.

    Attributes:
        section: The entry of the navigation bar to highlight.
        assets: Further .js and .css files. They are served locally, or written into a report.
        widgets: False spares the browser Bokeh's code for widgets.
    """

    title: str
    body: Part
    section: str = ""
    assets: list[Path] = field(default_factory=list)
    widgets: bool = True
    status: int = 200


@dataclass
class Visit:
    """One browser tab.

    Attributes:
        params: The URL's query and path parameters.
        state: The web application's shared objects.
        document: The tab's Bokeh document. Change it only from callbacks.
    """

    params: Mapping[str, str]
    state: Any
    read_only: bool
    document: Document
    base_url: str = ""
    timers: list[tuple[float, Callback]] = field(default_factory=list)

    def every(self, seconds: float, callback: Callback) -> None:
        """Repeats `callback` on the event loop until the tab closes. It may be a coroutine function."""
        self.timers.append((seconds, callback))


Page = Callable[[Visit], Screen]
"""Called in a worker thread, once for each tab. An `InputError` becomes a page with its message."""
