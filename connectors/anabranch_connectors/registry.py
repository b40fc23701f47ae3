"""The formats and the sources of records, as "module:object". Each is imported when it is first needed."""

from anabranch.errors import InputError

FORMATS = {
    "parquet": "anabranch_connectors.formats.parquet:PARQUET",
    "arrow": "anabranch_connectors.formats.arrow:ARROW",
    "spreadsheet": "anabranch_connectors.formats.spreadsheet:SPREADSHEET",
    "avro": "anabranch_connectors.formats.avro:AVRO",
    "protobuf": "anabranch_connectors.formats.avro:PROTOBUF",
    "remote-write": "anabranch_connectors.formats.remote_write:REMOTE_WRITE",
    "zeek": "anabranch_connectors.formats.zeek:ZEEK",
    "influx-csv": "anabranch_connectors.formats.annotated_csv:ANNOTATED_CSV",
    "line-protocol": "anabranch_connectors.formats.line_protocol:LINE_PROTOCOL",
    "prometheus": "anabranch_connectors.formats.prometheus:EXPOSITION",
    "prometheus-json": "anabranch_connectors.formats.prometheus:QUERY_ANSWER",
    "arff": "anabranch_connectors.formats.arff:ARFF",
    "json": "anabranch_connectors.formats.json_documents:JSON",
    "jsonl": "anabranch_connectors.formats.json_lines:JSON_LINES",
    "csv": "anabranch_connectors.formats.delimited:CSV",
    "kdd99": "anabranch_connectors.formats.kdd99:KDD99",
}
"""Each is a `formats.contract.Format`. The first that recognises some input reads it."""

SOURCES = {
    "river:": "anabranch_connectors.sources.river_datasets:RiverDataset",
}
"""By the start of a source's name. Each is called with the whole name, and gives a `sources.contract.Source`.
Any other name is a file's."""


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise InputError(f'format is "{name[:60]}", but it must be one of {", ".join(FORMATS)}.')
