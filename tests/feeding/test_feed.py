"""`anabranch feed` against a real service."""

import hashlib
import http.server
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from anabranch import InputError
from anabranch_connectors.sources import kdd99
from testbed.service import ANABRANCH, environment
from testbed.waiting import wait_for
from tests.support.records import plant

LINES = plant(400).to_csv(index=False).splitlines(keepends=True)


def text(start, stop):
    return LINES[0] + "".join(LINES[1 + start : 1 + stop])


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "plant.csv"
    path.write_text(text(0, 200))
    return path


def append(path, more):
    with path.open("a") as file:
        file.write(more)


def taken(service, name):
    status = service.http.get(f"/streams/{name}").json()
    return status.get("records", 0) + status.get("waiting", 0)


def test_a_short_file_gets_small_groups_and_says_what_it_used(feed, path, service, name):
    printed = feed(path, "--label", "ok")
    assert "groups hold 60" in printed
    assert 'Using 3 variables: "flow", "pressure in", "count".' in printed
    assert "holds 200 records in 4 groups" in printed
    assert service.status(name)["label_column"] == "ok"


def test_a_file_fed_again_adds_only_its_new_rows_whatever_it_is_called(feed, path, service, name):
    feed(path)
    assert "Sent 0 records" in feed(shutil.copy(path, path.with_name("copy.csv")))
    append(path, "".join(LINES[201:251]))
    assert f'Sent 50 records to "{name}", skipped 200' in feed(path)
    assert taken(service, name) == 250
    feed(path, "--again")
    assert taken(service, name) == 500


def test_another_file_that_starts_alike_is_not_taken_for_the_first(feed, path, service, name):
    other = path.with_name("other.csv")
    other.write_text(text(0, 100) + "".join(LINES[301:]))
    assert "but then differs" in feed(path, other)
    assert taken(service, name) == 400
    assert "Sent 0 records" in feed(path, other)


def test_a_line_that_was_half_written_is_sent_once_it_is_whole(feed, path, service, name):
    append(path, LINES[201][:25])
    assert "Set aside plant.csv, line 202: it has 2 fields" in feed(path)
    append(path, LINES[201][25:] + LINES[202])
    feed(path)
    assert taken(service, name) == 202


def test_a_baseline_is_learnt_once_and_left_out(feed, path, service, name):
    normal = path.with_name("normal.csv")
    plant(300, seed=1).drop(columns="ok").to_csv(normal, index=False)
    for _ in range(2):
        feed(path, "--baseline", normal, "--label", "ok")
    status = service.status(name)
    assert (status["records"], status["baseline_records"]) == (200, 300)


def test_a_baseline_of_other_variables_is_refused(feed, path):
    normal = path.with_name("normal.csv")
    normal.write_text("1,2\n" * 50)
    assert 'baseline has the variables "0", "1", but the input has "flow"' in feed(
        path, "--baseline", normal, status=2
    )


def test_a_stream_keeps_its_settings(feed, path, service, name):
    feed(path, "--group-size", 50, "--ignore", "count", "--no-subspaces")
    path.write_text(text(200, 400))
    feed(path, "--rate", 1e6)
    status = service.status(name)
    assert (status["groups"], status["variables"]) == (8, ["flow", "pressure in", "ok"])
    assert "group" in feed(path, "--group-size", 100, status=2)


def test_a_feed_inherits_all_the_settings_that_a_stream_has_stored(feed, path, client, name):
    client.configure(name, encoding="cp1252", separator="tab", decimal=",", date_order="dmy", header=True)
    rows = "".join(f"01/02/2024 10:{minute:02}\t1,{minute:03}\té\n" for minute in range(60))
    path.write_bytes(f"when\t400\tstate\n{rows}".encode("cp1252"))
    feed(path)
    group = client.group(name, 0)
    assert (group["400"].max(), group["state"][0]) == (pytest.approx(1.059), "é")
    assert str(client.windows(name).start_time[0]) == "2024-02-01 10:00:00+00:00"


def test_files_and_requests_share_a_stream_s_column_roles(feed, path, service, name):
    def post(record):
        return service.http.post(f"/streams/{name}/records", json=[record]).json()["variables"]

    path.write_text("a,code\n" + "".join(f"{row},X{row}\n" for row in range(100)))
    feed(path)
    assert post({"a": 1, "code": 7}) == ["a"]
    path.write_text("a,code\n" + "".join(f"{row}.5,{row}\n" for row in range(100)))
    assert 'Using 1 variable: "a".' in feed(path)


def test_a_growing_file_resumes_though_its_last_word_proves_to_be_the_first_of_many(feed, path):
    path.write_text("a,b\n" + "".join(f"{row},1\n" for row in range(100)) + "100,Bad\n")
    feed(path)
    append(path, "101,Bad\n102,1\n")
    assert "Sent 2 records" in feed(path)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "holds no records"),
        ("name\nAda\nBo\n", [], "no column holds numbers"),
        ("a\n1\n", ["--label", "b"], 'names the column "b"'),
        ("a\n1\n", ["--rate", "0"], "above 0"),
        ("a\n1\n", ["--speed", "2"], "needs the records' times"),
        ("a\n1\n", ["--download"], "only KDD99"),
    ],
)
def test_a_mistake_gets_one_message_and_makes_no_stream(content, options, cause, feed, path, service, name):
    path.write_text(content)
    (message,) = feed(path, *options, status=2).splitlines()
    assert cause in message
    assert service.http.get(f"/streams/{name}").status_code == 404


def test_no_service_gets_a_message(command, path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert f"No service answers at {url}" in command(
            "feed", path, "--stream", "s", "--url", url, status=2
        )


@contextmanager
def feeding(service, name, *arguments):
    command = [*ANABRANCH, "feed", *map(str, arguments), "--stream", name, "--url", service.url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment()
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_pipe_sends_each_record_as_it_comes(service, name):
    with feeding(service, name, "-") as process:
        for count, more in enumerate([text(0, 1), LINES[2], LINES[3]], 1):
            process.stdin.write(more)
            process.stdin.flush()
            wait_for(lambda count=count: taken(service, name) == count, f"record {count}")
        process.stdin.close()
        assert process.wait(60) == 0


def test_a_followed_file_may_grow_be_rotated_and_be_emptied(feed, path, service, name):
    def expect(count):
        wait_for(lambda: taken(service, name) == count, f"{count} records")

    path.write_text("")
    with feeding(service, name, path, "--follow") as process:
        append(path, text(0, 10) + LINES[11][:25])
        expect(10)
        append(path, LINES[11][25:])
        expect(11)
        rotated = path.rename(path.with_suffix(".1"))
        append(rotated, LINES[12])
        path.write_text(text(12, 20))
        expect(20)
        path.write_text(text(20, 60))
        expect(60)
        process.send_signal(signal.SIGINT)
        printed = process.communicate(timeout=60)[1]
    assert "Sent 60 records" in printed
    assert "Traceback" not in printed
    append(path, LINES[61])
    assert "Sent 1 record " in feed(path)
    assert service.status(name)["rejected"] == 0


def test_kdd99_is_fetched_only_when_asked_for_and_checked_by_its_hash(command, tmp_path, monkeypatch):
    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/gone" else 200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(kdd99, "cached_path", lambda: tmp_path / "cache" / "kdd.gz")
    assert "Pass --download" in command("feed", "kdd99", status=2)
    path, right = kdd99.cached_path(), hashlib.sha256(b"/right").hexdigest()
    with http.server.HTTPServer(("127.0.0.1", 0), Host) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in ("gone", "wrong", "right"))
        with pytest.raises(InputError, match=r"404.*wrong SHA-256"):
            kdd99.download(path, urls[:2], right)
        assert not path.exists()
        assert kdd99.download(path, urls, right).read_bytes() == b"/right"
        server.shutdown()
