"""A stream that release 0.1.0 saved, during a shift, with what it said of that and of the next group."""

import itertools
import lzma
from pathlib import Path

import msgspec

from anabranch import SubspaceStream
from anabranch.stream.synthetic import VARIABLES, planted_changes


def test_a_saved_stream_keeps_its_window_findings_and_ids():
    saved = msgspec.msgpack.decode(
        lzma.decompress(Path(__file__).with_name("format-1.msgpack.xz").read_bytes())
    )
    stream = SubspaceStream.from_bytes(saved["state"])
    window, findings = msgspec.json.decode(msgspec.json.encode([stream.window, stream.findings]))
    assert any(finding["kind"] == "shift" and finding["active"] for finding in saved["findings"])
    assert findings == [finding | {"active": False} for finding in saved["findings"]]
    assert window == saved["window"]

    group = next(itertools.islice(planted_changes(records=100), 95, None)).round(1)
    result = SubspaceStream.from_bytes(stream.to_bytes()).update(group, VARIABLES)
    merges = {
        event.cluster: event.other for event in result.lineage if (event.kind, event.space) == ("merge", 0)
    }
    assert result.labels.tolist() == [merges.get(label, label) for label in saved["labels"]]
    assert len(set(result.labels)) == len(set(saved["labels"])) == 3
    assert (result.group, result.window) == (16, window["id"])
