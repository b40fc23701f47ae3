"""Prometheus, its node exporter and Alertmanager on loopback, set up from the manual's recipe."""

import re
import shutil
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from testbed.kafka import free_ports
from testbed.needs import program
from testbed.service import Process

ROOT = Path(__file__).parents[1]


@contextmanager
def monitoring(folder, service, interval, exporter_options=()):
    """Yields a function that lists the labels of Alertmanager's alerts. Only ports and intervals differ."""
    node, alertmanager, prometheus = (f"127.0.0.1:{port}" for port in free_ports(3))
    recipe = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "integrations.md").read_text(), re.DOTALL)[1]
    changes = {
        "127.0.0.1:9100": node,
        "127.0.0.1:9093": alertmanager,
        ":8000": f":{service.port}",
        "15s": interval,
    }
    (folder / "prometheus.yml").write_text(re.sub("|".join(changes), lambda found: changes[found[0]], recipe))
    (folder / "alertmanager.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    shutil.copy(ROOT / "docker" / "anabranch.rules.yml", folder)
    commands = {
        "prometheus-node-exporter": [f"--web.listen-address={node}", *exporter_options],
        "prometheus-alertmanager": [
            f"--web.listen-address={alertmanager}",
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alerts",
            "--cluster.listen-address=",
        ],
        "prometheus": [
            f"--web.listen-address={prometheus}",
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/samples",
            "--storage.remote.flush-deadline=1s",
        ],
    }

    def alerts():
        with suppress(httpx.TransportError):
            answer = httpx.get(f"http://{alertmanager}/api/v2/alerts", trust_env=False, timeout=30)
            return [alert["labels"] for alert in answer.json()]
        return []

    with ExitStack() as stack:
        for name, options in commands.items():
            stack.enter_context(Process([program(name), *options], folder / f"{name}.log"))
        yield alerts
