"""A stream that is deleted while it is being fed."""

import pytest

from anabranch_connectors.queries.answers import SourceProgress
from testbed.offline import Offline, batch, plant
from testbed.service import ANABRANCH, Process
from testbed.waiting import wait_for


@pytest.mark.parametrize("made_again", [False, True])
def test_the_feed_ends_and_a_second_one_sends_everything(feed, service, name, tmp_path, made_again):
    path, lines = tmp_path / "growing.csv", [f"{number},{number % 7}\n" for number in range(50)]
    path.write_text("n,x\n" + "".join(lines[:20]))
    command = [*ANABRANCH, "feed", path, "--follow", "--stream", name, "--url", service.url]
    with Process(command, tmp_path / "log") as feeder:
        wait_for(
            lambda: service.http.get(f"/streams/{name}").json().get("pending") == 20, "the first records"
        )
        service.http.delete(f"/streams/{name}").raise_for_status()
        if made_again:
            service.http.put(f"/streams/{name}").raise_for_status()
        with path.open("a") as file:
            file.writelines(lines[20:])
        assert feeder.process.wait(60) == 2
    assert "was deleted while it was being fed" in feeder.log.read_text()
    assert service.http.get(f"/streams/{name}").json().get("pending") == (0 if made_again else None)
    assert "Sent 50 records" in feed(path)


def test_a_source_whose_start_is_missing_has_not_been_had(tmp_path):
    stream, table = Offline(tmp_path), plant(1)
    assert stream.add(batch(table, 50, 90)).source("file") == SourceProgress("file", 0, "")
    assert stream.add(batch(table, 0, 50)).source_position("file") == 90
