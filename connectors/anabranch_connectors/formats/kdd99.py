"""The KDD Cup 1999 network data: a table with no header, whose names and label are known."""

from collections.abc import Iterator
from functools import partial

from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.delimited import split_message, table_pieces
from anabranch_connectors.formats.table_layout import table_layout
from anabranch_connectors.records.pieces import Piece, with_roles

NAMES = (
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land", "wrong_fragment",
    "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted",
    "num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds", "is_host_login",
    "is_guest_login", "count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate",
    "srv_rerror_rate", "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate", "dst_host_count",
    "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate", "dst_host_same_src_port_rate",
    "dst_host_srv_diff_host_rate", "dst_host_serror_rate", "dst_host_srv_serror_rate", "dst_host_rerror_rate",
    "dst_host_srv_rerror_rate", "label",
)  # fmt: skip


def _read(content: Content) -> Iterator[Piece]:
    pieces = table_pieces(content, partial(table_layout, columns=content.columns, usual_names=NAMES))
    return with_roles(pieces, {"label": "label"})


KDD99 = Format(read=_read, variant_of="csv", split=split_message)
