"""The options that `run` and `feed` share."""

from dataclasses import dataclass, fields, make_dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from anabranch.stream.settings import DEFAULT_GROUP_SIZE, StreamSettings, group_size_for
from anabranch_connectors.config.declaring import Setting, declared
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.config.stream import StreamConfig
from anabranch_service.cli.spreading import spreading

if TYPE_CHECKING:
    from anabranch_connectors.ingest.reader import Reader


def _method(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Method", show_default=False)


def _field(name: str, kind: Any, setting: Setting) -> tuple[str, Any, None]:
    option = Option(
        help=setting.help, metavar=setting.metavar, rich_help_panel=setting.panel, show_default=False
    )
    return name, Annotated[(list[str] if kind == tuple[str, ...] else kind) | None, option], None


_Declared: Any = make_dataclass("Declared", list(starmap(_field, declared(StreamConfig))), frozen=True)


@dataclass(frozen=True)
class StreamOptions(_Declared):
    """The stream's declared settings, and the method's. None stands for an option that was not given."""

    baseline: Annotated[list[Path] | None, _method("Normal data to learn from first.", "FILE")] = None
    method: Annotated[Literal["default", "paper"] | None, _method("paper needs both thresholds.")] = None
    subspaces: Annotated[bool | None, _method("Without, only the full space is clustered.")] = None
    threshold: Annotated[float | None, _method("Link records this close; a variable's range is 1.", "X")] = (
        None
    )
    threshold_scale: Annotated[float | None, _method("Under 1 parts clusters, over 1 joins them.", "X")] = (
        None
    )
    variable_threshold: Annotated[
        float | None, _method("Link variables where 1 - |r| is at most this.", "X")
    ] = None
    accept_after: Annotated[int | None, _method("Groups after which a shift is the new normal.", "N")] = None
    seed: Annotated[int | None, _method("Chooses the records that are sampled.", "N")] = None

    def having(self, **options: Any) -> "StreamOptions":
        return replace(self, **options)

    def given(self, kind: Any) -> dict[str, Any]:
        """The options that were given, among the fields of that dataclass."""
        values = {field.name: getattr(self, field.name, None) for field in fields(kind)}
        return {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
            if value is not None and value != []
        }

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(**self.given(ReadOptions))

    def config(self, reader: "Reader | None" = None) -> StreamConfig:
        """With a reader and no --group-size, looks ahead, and picks a small size for short input."""
        given = self.given(StreamConfig)
        given["method"] = StreamSettings(**self.given(StreamSettings))
        if reader is not None and self.group_size is None:
            records = reader.count_ahead()
            size = given["group_size"] = group_size_for(records)
            if size != DEFAULT_GROUP_SIZE:
                reader.notices.append(
                    f"The input is short ({records:,} records), so groups hold {size:,}. "
                    "--group-size sets another size."
                )
        return StreamConfig(**given)


with_stream_options = spreading(StreamOptions)
