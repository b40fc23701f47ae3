"""On Kafka, over time

The soak of the embedded service, on a deployment with one worker: 50 million records of 12 variables go to
200 streams in turns, and another 50 million to one stream, each time into a new deployment with a disk budget
of 1 GB. Resident memory is averaged over the last tenth of the records, and set against the tenth that ends
half way.
"""

import tempfile
from pathlib import Path

from benchmarks.serving import warmed
from benchmarks.suites.long_service import soak
from testbed.deployment import Deployment
from testbed.kafka import Broker


def rows():
    for streams in (200, 1):
        with (
            tempfile.TemporaryDirectory() as name,
            Broker(Path(name) / "broker") as broker,
            Deployment(name, broker.hosts, env={"ANABRANCH_DISK_BUDGET": "1GB"}) as deployment,
        ):
            yield from soak(warmed(deployment.web), streams)
