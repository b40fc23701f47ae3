"""The main path in Firefox, with Kafka and a separate worker, in a tab that was hidden."""

from anabranch_connectors.client import Client
from testbed.deployment import Deployment
from testbed.firefox import Firefox
from testbed.kafka import Broker
from testbed.offline import machine
from testbed.waiting import wait_for
from tests.dashboard.page import model


def test_an_incident_that_began_while_the_tab_was_hidden_is_shown_and_judged(tmp_path, kernels):
    with (
        Firefox(tmp_path / "firefox") as firefox,
        Broker(tmp_path / "kafka") as broker,
        Deployment(tmp_path / "service", broker.hosts) as deployment,
        Client(deployment.web.url) as client,
    ):
        client.send("pump", machine(3_000))
        firefox.open(deployment.web.url)
        firefox.click(".streams .stream a")
        wait_for(lambda: firefox.evaluate("location.pathname") == "/streams/pump", "the stream's page")
        assert firefox.text(".legend li").startswith("Cluster")

        with firefox.hidden():
            for start in range(3_000, 8_000, 250):
                client.send("pump", machine(250, start, rise=12))
        (incident,) = client.incidents("pump", open=True).to_dict("records")
        wait_for(lambda: firefox.evaluate(f"{model('time')}.end") == 8, "the river to catch up")

        firefox.click(f"[data-incident='{incident['id']}'] a")
        assert firefox.text("[data-slot=incident] .sentence") == incident["sentence"]
        assert firefox.text(".chart [data-variable=pressure] b") == "pressure"
        assert firefox.text("[data-slot=affected] .total") == "1 to 25 of 5,000 records"
        firefox.click("[aria-label=Verdict] button")
        assert firefox.text("[data-incident] .badge.info") == "Real"

        firefox.click("[data-slot=affected] [data-row] a")
        assert firefox.text("[data-slot=picked] .lift").startswith("1 selected record")
        wait_for(lambda: firefox.evaluate(f"{model('graphs.nodes')}.data.row.length") == 1_000, "the graphs")
