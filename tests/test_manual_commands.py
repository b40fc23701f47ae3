"""The manual's shell examples run: each page's in order, beside a service on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from anabranch_connectors.queries.streams import stream_view
from testbed.data import KDD99
from testbed.jobs import AT_FULL_PRIORITY, job_when
from testbed.needs import program, real_data
from testbed.service import Service, anabranch, environment
from tests.support.manual import PAGES, ROOT, fenced, shell_lines, write_fields, write_records

URL = "http://127.0.0.1:8000"
RUN = re.compile(r"anabranch (?!serve|demo|worker)|curl |API=")
NOT_RUN = re.compile(
    r"://(?!127\.0\.0\.1:8000)|--download"  # other hosts
    r'|"source"|"outputs"'  # Kafka, which tests/deploy has
    r"|\.grib|members/|\.nii"  # optional formats, which tests/fields has
    r"|kdd99/|windows kdd99"  # the real data, below
    r"|test-alert"  # needs other hosts
    r"|--follow"  # never ends
)


def runnable(page):
    return [line for line in shell_lines(page) if RUN.match(line) and not NOT_RUN.search(line)]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    program("redis-server")
    program("curl")
    with Service(tmp_path_factory.mktemp("service"), env=AT_FULL_PRIORITY) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, service):
    """The user's files. The stream "plant" has had one, with the group size that an example asks for."""
    folder = tmp_path_factory.mktemp("user")
    write_records(folder)
    write_fields(folder)
    service.http.post("/streams/plant/records?group_size=200", content=(folder / "sensors.csv").read_bytes())
    service.settled("plant")
    return folder


def shell(script, folder, service):
    """What it prints. Commands find the service, and a refusal makes curl fail."""
    script = re.sub(r"anabranch (feed|streams|incidents|findings|windows)", rf"\g<0> --url {URL}", script)
    script = script.replace("curl ", "curl --silent --fail-with-body ").replace(URL, service.url)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = environment({"PATH": path, "no_proxy": "127.0.0.1"})
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def passed():
    """Several pages show the same command, and it is run once."""
    return set()


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_shell_examples_run(page, folder, service, passed):
    variables, job = "", None
    for line in runnable(page):
        if line.startswith("API="):
            variables = f"{line}\n"
        elif (command := re.sub(r" --out \S+$", "", line)) not in passed:
            if "/jobs/ID" in line:
                job_when(service, job, lambda job: job["state"] == "done")
            before = {path: path.stat().st_mtime_ns for path in folder.rglob("summary.json")}
            printed = shell(variables + line.replace("/jobs/ID", f"/jobs/{job}"), folder, service)
            for out in re.findall(r"--out (\S+)", line):
                summary = folder / out / "summary.json"
                assert summary.stat().st_mtime_ns != before.get(summary), line
            job = json.loads(printed)["id"] if "/jobs " in line else job
            passed.add(command)


def test_the_kdd99_walk_through_holds(tmp_path, service):
    queries = fenced(ROOT / "docs" / "kdd99.md", "sh")[2]
    fed = anabranch(
        "feed", real_data(KDD99), "--format", "kdd99", "--stream", "kdd99", "--url", service.url, "--wait"
    )
    assert fed.returncode == 0, fed.stderr
    printed = shell(queries, tmp_path, service)
    findings = stream_view(service.store, "kdd99").findings(limit=1_000)
    assert "serror_rate" in printed
    assert len((tmp_path / "outliers.csv").read_text().splitlines()) == 101
    told = {
        (finding.kind, finding.first_group, finding.variables[0]) for finding in findings if finding.variables
    }
    assert {
        ("shift", 7, "count"),
        ("new_cluster", 22, "num_failed_logins"),
        ("shift", 53, "serror_rate"),
    } <= told
