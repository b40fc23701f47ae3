"""A report's page is the same for every stream but for its name and frames, so it is made once and cached.

Importing Bokeh and making the figures would otherwise take longer than all the frames.
"""

import hashlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile

from markupsafe import Markup, escape

from anabranch_dashboard.templating import cache_folder

_NAME, _FRAMES = "__stream_name__", "__stream_frames__"


def report_page(name: str, frames: Markup) -> str:
    before, after = _blank_page().split(_FRAMES)
    return "".join([before.replace(_NAME, escape(name)), frames, after])


def _blank_page() -> str:
    install = hashlib.sha256(__file__.encode()).hexdigest()[:8]
    cache, version = cache_folder() / f"blank-report-{install}.html", _version()
    with suppress(OSError, ValueError):
        page = cache.read_text("utf-8")
        if page.endswith(version):
            return page.removesuffix(version)

    from anabranch_dashboard.shell import offline_page
    from anabranch_dashboard.stream.board import stream_screen

    script = Markup('<script type="application/json" id="frames">{}</script>').format(_FRAMES)
    page = offline_page(stream_screen(_NAME, script, offline=True))
    with suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", encoding="utf-8", dir=cache.parent, delete=False) as file:
            file.write(page + version)
        Path(file.name).replace(cache)
    return page


def _version() -> str:
    """Changes with any file of this package, and when Bokeh is installed anew."""
    files = [path for path in Path(__file__).parents[1].rglob("*.*") if path.suffix != ".pyc"]
    files += [Path(spec.origin) for spec in [find_spec("bokeh")] if spec and spec.origin]
    return hashlib.sha256(
        repr(sorted((str(path), path.stat().st_ctime_ns) for path in files)).encode()
    ).hexdigest()
