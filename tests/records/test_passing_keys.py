"""Keys that come and go, such as those named after containers."""

import json

from anabranch.intake.variables import MAX_VARIABLES
from anabranch_connectors.ingest.streams import Ingest
from testbed.offline import Offline


def test_keys_that_came_and_went_leave_room_for_new_ones(tmp_path):
    stream, stored, width = Offline(tmp_path, group_size=30), None, 700
    requests = MAX_VARIABLES // width + 2
    for request in range(requests):
        names = ["load", *(f"pod-{request}-{index}" for index in range(width))]
        body = [{name: (row * 7 + index) % 11 for index, name in enumerate(names)} for row in range(30)]
        ingest = Ingest(stored=stored)
        view = stream.add(*ingest.body(json.dumps(body).encode()), source=str(request))
        stored = ingest.stored()
    assert (view.status().records, view.status().rejected) == (30 * requests, 0)
    assert view.group(requests - 1).variables == names
