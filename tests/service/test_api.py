import csv
import io
import json
import re
import time

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from anabranch_connectors.packing import table_bytes
from anabranch_connectors.queries.streams import stream_view
from testbed.offline import SIZE, VARIABLES, Offline, batch, plant, results
from testbed.service import anabranch
from testbed.waiting import wait_for

TABLE = plant(95)
START = TABLE["time"][0].as_py()
SETTINGS = {"group_size": SIZE, "label": "state", "time": "time"}
ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


def as_csv(table):
    sink = io.BytesIO()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue()


def send(service, name, table, **params):
    body = bytes(table_bytes(table))
    response = service.http.post(
        f"/streams/{name}/records", content=body, headers=ARROW, params=SETTINGS | params
    )
    assert response.status_code == 200, response.text
    return service.settled(name)


def assert_problem(response, status, words):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


@pytest.fixture(scope="module")
def get(service):
    send(service, "plant", TABLE)

    def get(path, **params):
        return service.http.get(f"/streams/plant{path}", params=params).raise_for_status().json()

    return get


def test_the_service_gives_the_results_of_the_pipeline_alone(service, get, tmp_path):
    assert results(stream_view(service.store, "plant")) == results(Offline(tmp_path).add(batch(TABLE)))
    assert (get("")["records"], get("")["pending"], get("")["variables"]) == (len(TABLE), 0, list(VARIABLES))


@pytest.mark.parametrize(
    ("media_type", "encode"),
    [
        ("application/json", lambda table: json.dumps(table.to_pylist())),
        ("application/x-ndjson", lambda table: "\n".join(map(json.dumps, table.to_pylist()))),
        ("text/csv", as_csv),
    ],
)
def test_each_kind_of_body_gives_the_same_labels(service, get, name, media_type, encode):
    for start in (0, 250):
        receipt = service.http.post(
            f"/streams/{name}/records",
            content=encode(TABLE.slice(start, 250)),
            headers={"Content-Type": media_type},
            params=SETTINGS,
        ).json()
        assert (receipt["accepted"], receipt["rejected"], receipt["variables"]) == (250, 0, list(VARIABLES))
    status = service.settled(name)
    assert (status["records"], status["pending"]) == (400, 100)
    assert service.http.get(f"/streams/{name}/groups/1").json()["labels"] == get("/groups/1")["labels"]


def test_an_idempotency_key_counts_its_body_once_and_refuses_another(service, name):
    def post(key, records):
        return service.http.post(f"/streams/{name}/records", json=records, headers={"Idempotency-Key": key})

    assert [post(key, [{"x": 1}] * 3).json()["repeated"] for key in "aab"] == [False, True, False]
    assert_problem(post("a", [{"x": 2}]), 422, "another body")
    status = service.settled(name)
    assert (status["pending"], status["duplicates"]) == (6, 3)


def test_a_torn_line_is_set_aside_and_gaps_are_counted(service, name):
    lines = [json.dumps({"x": index % 7, "y": index % 3}) for index in range(40)]
    lines[5], lines[6], lines[7] = '{"x": 1, "y', '{"x": NaN, "y": 1}', '{"x": 1e999, "y": 1}'
    receipt = service.http.post(
        f"/streams/{name}/records?end=true",
        content="\n".join(lines),
        headers={"Content-Type": "application/x-ndjson"},
    ).json()
    status = service.settled(name)
    assert status["records"] + status["rejected"] == 40
    assert status["gaps"] + status["rejected"] == 3
    assert receipt["rejected"] == status["rejected"]
    first = service.http.get(f"/streams/{name}/rejected").json()["items"][0]
    assert (first["row"], first["text"]) == (5, lines[5])


@pytest.mark.parametrize("body", ["", "[]", '[{"colour": "red"}]', "{"])
def test_a_body_with_nothing_to_use_is_refused_and_makes_no_stream(service, name, body):
    headers = {"Content-Type": "application/json"}
    assert_problem(service.http.post(f"/streams/{name}/records", content=body, headers=headers), 422, "body")
    assert_problem(service.http.get(f"/streams/{name}"), 404, name)


def test_a_body_over_the_limit_is_refused_with_the_number(service, name):
    parts = (b"1,2\n" * 250_000 for _ in range(21))
    assert_problem(service.http.post(f"/streams/{name}/records", content=parts), 413, "20,000,000 bytes")


def test_settings_are_merged_checked_and_fixed_once_records_come(service, name):
    def put(**settings):
        return service.http.put(f"/streams/{name}", json=settings)

    assert put(group_size=50, method={"seed": 3}).status_code == 201
    changed = put(label="kind", method={"subspaces": False})
    settings = changed.json()["settings"]
    assert (changed.status_code, settings["group_size"], settings["label"]) == (200, 50, "kind")
    assert (settings["method"]["seed"], settings["method"]["subspaces"]) == (3, False)
    assert_problem(put(group_size=5), 422, "between 30 and")
    assert_problem(put(groupsize=50), 422, "groupsize")
    assert_problem(put(method={"accept_after": 10**30}), 422, "too large")
    assert_problem(put(encoding="klingon"), 422, "klingon")
    service.http.post(f"/streams/{name}/records", json=[{"x": 1}])
    assert_problem(put(group_size=60), 409, "group size of 50")
    assert put(**settings).status_code == 200
    assert service.http.delete(f"/streams/{name}").status_code == 204
    assert name not in [item["name"] for item in service.http.get("/streams").json()["items"]]


@pytest.mark.parametrize("path", ["/windows", "/findings", "/outliers", "/clusters", "/lineage"])
def test_pages_add_up_to_the_whole_list(get, path):
    whole, paged, page = get(path, limit=1_000), [], {"next": "0"}
    while page["next"]:
        page = get(path, limit=2, cursor=page["next"])
        paged += page["items"]
    assert paged == whole["items"]
    assert (len(paged) > 2, whole["next"]) == (True, None)


def test_windows_are_filtered_by_time_and_by_variable(get):
    first, second, *_ = get("/windows")["items"]
    assert get("/windows/1") == second
    assert get("/windows", until=second["start_time"] - 1)["items"] == [first]
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second["start_time"]))
    assert get("/windows", since=moment, until=moment)["items"] == [second]
    assert get("/windows", variable="noise", first_group=50)["items"][0] == second
    assert get("/windows", variable="rain")["items"] == get("/windows", first_group=10**6)["items"] == []


def test_a_river_and_a_trace_cover_the_range_that_is_asked_for(get):
    river = get("/river", since=START + 10 * SIZE, until=START + 12 * SIZE)
    assert (river["first_group"], river["records"]) == ([10, 11, 12], [SIZE] * 3)
    assert get("/river", window=1)["window"][0] == 1
    trace = get("/variables/humidity", first_group=94)
    assert trace["median"][0] > trace["usual_high"][0]


def test_a_group_comes_with_its_graph_and_exports_with_its_records(service, get):
    group = get("/groups/0")
    labels = [group["labels"][index] for index in group["graph"]["records"]]
    assert group["graph"]["edges"]
    assert all(labels[a] == labels[b] for a, b in group["graph"]["edges"])
    exported = pq.read_table(io.BytesIO(service.http.get("/streams/plant/groups/0?format=parquet").content))
    assert exported["cluster"].to_pylist() == group["labels"]
    assert exported.select([*VARIABLES, "state"]) == TABLE.slice(0, SIZE).drop_columns("time")


def test_an_outlier_comes_with_its_values_and_the_variable_to_blame(get):
    top = get("/outliers", limit=1, last_group=40)["items"][0]
    assert (top["row"] - 150) % 1_013 == 0
    assert next(iter(top["blame"])) == "inlet"
    assert top["values"]["inlet"] == TABLE["inlet"][top["row"]].as_py()


@pytest.mark.parametrize("path", ["groups/0", "outliers", "clusters", "rejected"])
def test_users_text_stays_text_in_a_csv_export(service, path):
    if not service.http.get("/streams/formulas").is_success:
        table = TABLE.slice(0, SIZE).rename_columns({"flow": "=flow", "noise": "row"})
        table = table.append_column("note", pa.array(["=1+1", "@SUM(A1)", " -x", "+cmd"] * (SIZE // 4)))
        service.http.post("/streams/formulas/records", content=as_csv(table) + b"=torn,1\n", params=SETTINGS)
        service.settled("formulas")
    response = service.http.get(f"/streams/formulas/{path}", headers={"Accept": "text/csv"})
    rows = list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))
    cells = [cell for row in rows for cell in row]
    assert [cell for cell in cells if re.match(r"\s*([=@+]|-\D)", cell)] == []
    assert any(cell.startswith("'=") for cell in cells)
    assert len(set(rows[0])) == len(rows[0])


def test_a_muted_finding_leaves_the_queue_and_an_accepted_shift_ends(service, name):
    send(service, name, TABLE)
    route = f"/streams/{name}/findings"

    def ids(**params):
        return [item["id"] for item in service.http.get(route, params=params).json()["items"]]

    shift = service.http.get(route, params={"kind": "shift", "variable": "humidity"}).json()["items"][0]
    version = service.status(name)["version"]
    assert service.http.put(f"{route}/{shift['id']}/mute").status_code == 204
    assert (shift["id"] in ids(), shift["id"] in ids(muted=True)) == (False, True)
    assert service.status(name)["version"] > version
    service.http.delete(f"{route}/{shift['id']}/mute")
    assert shift["id"] in ids()
    assert shift["active"]
    assert service.http.post(f"{route}/{shift['id']}/accept").status_code == 202
    wait_for(lambda: not service.http.get(f"{route}/{shift['id']}").json()["active"], "the shift to end")
    assert_problem(service.http.post(f"{route}/{ids(kind='window')[0]}/accept"), 422, "Only a shift")
    sampled = service.http.get(f"{route}/{ids(kind='new_cluster')[0]}").json()
    assert [record["row"] for record in sampled["records"]] == sampled["rows"] != []


def events_of(lines):
    fields = {}
    for line in lines:
        if line:
            fields.update([line.split(": ", 1)])
        elif "event" in fields:
            yield int(fields["id"]), fields.pop("event"), json.loads(fields["data"])


def test_events_come_live_and_resume_after_the_last_id(service, name):
    send(service, name, TABLE.slice(0, SIZE))
    route = f"/streams/{name}/events"
    with service.http.stream("GET", route) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        send(service, name, TABLE.slice(SIZE, SIZE))
        last, _, data = next(event for event in events_of(response.iter_lines()) if event[1] == "groups")
    assert (data["first_group"], data["records"]) == (1, [SIZE])
    send(service, name, TABLE.slice(2 * SIZE, SIZE))
    resumed = service.http.get(route, params={"follow": False}, headers={"Last-Event-ID": str(last)})
    events = list(events_of(resumed.iter_lines()))
    assert events[0][0] == last + 1
    assert [data["first_group"] for _, kind, data in events if kind == "groups"] == [2]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/streams/nothing/river", 404, "No stream is named"),
        ("/streams/a%20b", 422, "name"),
        ("/streams/plant/windows/99", 404, "no window 99"),
        ("/streams/plant/groups/95", 404, "has 95 groups"),
        ("/streams/plant/groups/0?space=99", 404, "no subspace 99"),
        ("/streams/plant/river?space=99", 404, "no subspace 99"),
        ("/streams/plant/variables/a/b", 404, "no variable 'a/b'"),
        ("/streams/plant/findings?kind=odd", 422, "kind"),
        ("/streams/plant/windows?since=yesterday", 422, "since"),
        ("/nowhere", 404, "Not Found"),
    ],
)
def test_mistakes_get_problem_documents(service, get, path, status, words):
    assert_problem(service.http.get(path), status, words)


def test_every_query_of_an_empty_stream_answers(service, name):
    service.http.put(f"/streams/{name}")
    for path in (
        "incidents",
        "windows",
        "findings",
        "outliers",
        "clusters",
        "lineage",
        "agreement",
        "rejected",
    ):
        within = "" if path == "rejected" else "?since=0&until=9"
        assert service.http.get(f"/streams/{name}/{path}{within}").json() == {
            "items": [],
            "next": None,
        }
    for path in ("river", "waiting", "outliers?format=csv", "clusters?format=parquet", "rejected?format=csv"):
        assert service.http.get(f"/streams/{name}/{path}").status_code == 200


def test_the_api_s_manual_is_served_from_here(service):
    page = service.http.get(f"{service.url}/docs").text
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert files
    assert all(file.startswith("/") and service.http.get(service.url + file).is_success for file in files)
    document = service.http.get(f"{service.url}/openapi.json")
    assert set(re.findall(r"#/components/schemas/([^\"]+)", document.text)) <= set(
        document.json()["components"]["schemas"]
    )


def test_the_query_commands_print_tables_and_json(service, get):
    assert re.search(
        r"^plant +\w+ +19,000 ", anabranch("streams", env={"ANABRANCH_URL": service.url}).stdout, re.M
    )
    windows = get("/windows")["items"]
    assert json.loads(anabranch("windows", "plant", "--json", "--url", service.url).stdout) == windows
    assert windows[1]["change"]["sentence"] in anabranch("windows", "plant", "--url", service.url).stdout
    missing = anabranch("windows", "nothing", "--url", service.url)
    assert (missing.returncode, missing.stderr) == (2, "Error: No stream is named 'nothing'.\n")
