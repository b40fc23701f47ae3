"""HTML from templates, which escape every value. It needs no Bokeh."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup
from platformdirs import user_cache_path

from anabranch_dashboard.formats import FILTERS
from anabranch_dashboard.incidents import length_of, sentence_of, title_of


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling them would take longer than all the frames of a small file's report."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(str(cache_folder())),
    )
    environment.filters.update(FILTERS, length_of=length_of, sentence_of=sentence_of, title_of=title_of)
    return environment


def cache_folder() -> Path:
    return user_cache_path("anabranch")


def render(template: str, **values: Any) -> Markup:
    return Markup(templates().get_template(f"{template}.html").render(values))


def script_json(text: str) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(text.replace("<", r"\u003c"))
