"""HTML from templates, which escape every value. It needs no Bokeh."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from anabranch_dashboard.formats import FILTERS
from anabranch_dashboard.incidents import length_of, sentence_of, title_of


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(FILTERS, length_of=length_of, sentence_of=sentence_of, title_of=title_of)
    return environment


def render(template: str, **values: Any) -> Markup:
    return Markup(templates().get_template(f"{template}.html").render(values))


def script_json(text: str) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(text.replace("<", r"\u003c"))
