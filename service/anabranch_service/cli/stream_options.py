"""The options that `run` and `feed` share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from anabranch.stream.settings import DEFAULT_GROUP_SIZE, StreamSettings, group_size_for
from anabranch_connectors.config.reading import DateOrder, Format, ReadOptions
from anabranch_connectors.config.stream import StreamConfig
from anabranch_service.cli.spreading import spreading

if TYPE_CHECKING:
    from anabranch_connectors.ingest.reader import Reader

SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


def _column(help: str) -> Any:
    return Option(help=help, metavar="COLUMN", rich_help_panel="Columns", show_default=False)


def _reading(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Reading", show_default=False)


def _method(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Method", show_default=False)


@dataclass(frozen=True)
class StreamOptions:
    """None stands for an option that was not given."""

    label: Annotated[str | None, _column("Score against this column, and never learn from it.")] = None
    ignore: Annotated[list[str] | None, _column("Leave this column out. Repeat for more.")] = None
    time: Annotated[str | None, _column("The records' time, where it is not recognised.")] = None

    missing: Annotated[list[str] | None, _reading("Read this as a gap. Repeat for more.", "VALUE")] = None
    format: Annotated[
        Format | None, _reading("csv, json, jsonl, parquet, arrow, arff; or kdd99, for its names.", "NAME")
    ] = None
    encoding: Annotated[str | None, _reading("Of text that is not UTF-8, such as cp1252.", "NAME")] = None
    separator: Annotated[str | None, _reading("Between fields: a character, tab or space.", "MARK")] = None
    header: Annotated[bool | None, _reading("Whether the table has a line of names.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark, where 1,234 could be either.", "MARK")] = None
    date_order: Annotated[DateOrder | None, _reading("Where 01/02/2024 could be either.")] = None

    group_size: Annotated[
        int | None, _method("Records in a group: 1,000, or fewer in a short file.", "N")
    ] = None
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

    def given(self, kind: Any) -> dict[str, Any]:
        """The options that were given, among the fields of that dataclass."""
        values = {field.name: getattr(self, field.name, None) for field in fields(kind)}
        if "separator" in values:
            values["separator"] = SEPARATOR_WORDS.get(self.separator or "", self.separator)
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
