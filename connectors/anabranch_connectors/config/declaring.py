"""A stream's setting is declared once, as a field of `ReadOptions` or `StreamConfig`:

    label: Annotated[str | None, column("Score against this column.")] = None

It is then an option of `run` and `feed`, a parameter of `POST /records`, and stored with the stream. A field
of type `tuple[str, ...]` may be repeated. Check its value in its class's `__post_init__`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints


@dataclass(frozen=True)
class Setting:
    """How a setting is shown: `metavar` stands for its value, and `panel` is its heading in --help."""

    help: str
    metavar: str | None = "NAME"
    panel: str = "Reading"


def column(help: str) -> Setting:
    return Setting(help, "COLUMN", "Columns")


def declared(settings: type) -> Iterator[tuple[str, Any, Setting]]:
    """The name, the type and the `Setting` of each field that has one."""
    for name, hint in get_type_hints(settings, include_extras=True).items():
        if isinstance(setting := (get_args(hint) or [None])[-1], Setting):
            yield name, get_args(hint)[0], setting
