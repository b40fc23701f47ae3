"""From a burst of load to Alertmanager

Prometheus, its node exporter and Alertmanager run on loopback from the manual's recipe, with a scrape every
half second. After 500 calm scrapes, two processes keep the cores busy. Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row
from testbed.prometheus import monitoring
from testbed.service import Service
from testbed.waiting import wait_for

CALM_SCRAPES, INTERVAL, BURST_SECONDS = 500, 0.5, 30
_BURN = f"import time\nend = time.time() + {BURST_SECONDS}\nwhile time.time() < end: pass"


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder) as service,
        monitoring(Path(folder), service, f"{INTERVAL * 1000:.0f}ms") as alerts,
    ):
        time.sleep(CALM_SCRAPES * INTERVAL)
        earlier, began = service.status("hosts")["alerts"], time.time()

        def about_cpu() -> list[dict]:
            found = service.http.get(
                "/streams/hosts/incidents", params={"alert": True, "since": began}
            ).json()
            return [one for one in found["items"] if any("cpu" in name for name in one["variables"][:3])]

        with subprocess.Popen([sys.executable, "-c", _BURN]), subprocess.Popen([sys.executable, "-c", _BURN]):
            incident, *_ = wait_for(about_cpu, "an incident that names the CPU", 2 * BURST_SECONDS)
            raised = time.time() - began
            wait_for(lambda: any(alert.get("stream") == "hosts" for alert in alerts()), "Alertmanager")
            paged = time.time() - began
        print(incident["sentence"], file=sys.stderr)
        yield Row("Series in the stream", len(service.status("hosts")["variables"]), "")
        yield Row("Alerts before the burst", earlier, "")
        yield Row("Until an alert names CPU series", raised, "s")
        yield Row("Until Alertmanager has it", paged, "s")
