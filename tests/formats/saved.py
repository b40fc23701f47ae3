"""Saves a data folder of this version: `python -m tests.formats.saved`. Run it once for each format."""

import itertools
import json
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from anabranch.stream.synthetic import VARIABLES, planted_changes
from anabranch_connectors.store.versions import FORMAT
from testbed.service import Service
from testbed.waiting import wait_for

HERE = Path(__file__).parent
GROUP, SAVED_RECORDS = 100, 1_450
ROUTES = [
    "windows",
    "incidents",
    "findings",
    "river",
    "lineage",
    "clusters",
    "outliers",
    "rejected",
    "groups/3",
    "variables/flow",
]
LEFT_OUT = (".log", "lock", "report.html")  # a report is a megabyte of Bokeh, and is only ever downloaded
COUNTS = ["records", "pending", "rejected", "groups", "outliers", "variables"]


def records():
    """Two windows and a shift."""
    groups = list(itertools.islice(planted_changes(records=GROUP), 100))
    frame = pd.concat(
        pd.DataFrame(group, columns=VARIABLES) for group in groups[39:50] + groups[90:97]
    ).round(2)
    return frame.assign(time=pd.date_range("2026-01-01", periods=len(frame), freq="s"), shift="early")


def send(service, text, key):
    headers = {"Content-Type": "text/csv", "Idempotency-Key": key}
    parameters = {"group_size": GROUP}
    service.http.post(
        "/streams/plant/records", content=text, headers=headers, params=parameters
    ).raise_for_status()
    return service.settled("plant")


def first_records():
    return records()[:SAVED_RECORDS].to_csv(index=False) + "torn,line\n"


def answers(service):
    """All that a user can read back."""

    def get(path):
        return service.http.get(path).raise_for_status()

    found = {route: get(f"/streams/plant/{route}").json() for route in ROUTES}
    found["status"] = {name: service.status("plant")[name] for name in COUNTS}
    (job,) = get("/jobs").json()["items"]
    found["job"] = {name: job[name] for name in ("id", "analysis", "state", "headline", "files")}
    found["result"] = len(get(f"/jobs/{job['id']}/result").content)
    return found


def main():
    with tempfile.TemporaryDirectory() as folder:
        with Service(folder) as service:
            service.http.put(
                "/streams/plant", json={"group_size": GROUP, "group_time": 365 * 86_400}
            ).raise_for_status()
            send(service, first_records(), "first")
            finding = service.http.get("/streams/plant/findings").json()["items"][-1]
            service.http.put(f"/streams/plant/findings/{finding['id']}/mute").raise_for_status()
            request = {
                "analysis": "bootstrap",
                "example": "vortices",
                "region": "0,0.4,0,0.4",
                "options": {"count": 3},
            }
            job = service.http.post("/jobs", json=request).raise_for_status().json()["id"]
            wait_for(lambda: service.http.get(f"/jobs/{job}").json()["state"] == "done", "the job", 300)
            (Path(folder) / "answers.json").write_text(json.dumps(answers(service)))
        with tarfile.open(HERE / f"format-{FORMAT}.tar.xz", "w:xz") as archive:
            archive.add(Path(folder) / "answers.json", "answers.json")
            archive.add(
                service.data_dir,
                "data",
                filter=lambda member: None if member.name.endswith(LEFT_OUT) else member,
            )


if __name__ == "__main__":
    main()
