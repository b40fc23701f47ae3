"""Every figure on every tab, worked out again from the exported records: on KDD99 and on a fleet."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import adjusted_rand_score

from anabranch_connectors.client import Client
from anabranch_connectors.queries.view import AGREEMENT_GROUPS
from anabranch_dashboard.formats import count, moment, number, percent, rounded
from anabranch_dashboard.palette import HEAT
from anabranch_dashboard.stream.panels.fleet import LEVELS
from testbed.browser import visit
from testbed.data import KDD99
from testbed.needs import real_data
from testbed.service import anabranch
from testbed.telemetry import fleet, sunlit
from tests.dashboard.page import axis_ends_at, data, go, rows, see, texts, total, whole_numbers


@pytest.fixture(scope="module", params=["kdd99", "fleet"])
def stream(request, service, browser):
    name = request.param
    with Client(service.url) as client:
        if name == "kdd99":
            fed = anabranch("feed", real_data(KDD99), "--stream", name, "--url", service.url)
            assert fed.returncode == 0, fed.stderr
        else:
            values = sunlit(1_000, 12)
            values[700:740, 4, 0] *= 0.3
            client.send(name, fleet(values, seconds=900), group_size=300)
        status = service.settled(name)

        def items(route):
            return service.http.get(f"/streams/{name}/{route}", params={"limit": 10_000}).json()["items"]

        with visit(browser, f"{service.url}/streams/{name}?span=0") as page:
            axis_ends_at(page, status["groups"])
            yield SimpleNamespace(
                name=name,
                page=page,
                status=status,
                records=client.records(name),
                of=cache(lambda **filters: client.records(name, **filters)),
                windows=items("windows"),
                incidents=items("incidents"),
                lineage=items("lineage"),
                group=lambda index: service.http.get(f"/streams/{name}/groups/{index}?graph=false").json(),
            )


def tally(records):
    return f"{count(records.query('cluster >= 0')['cluster'].nunique(), 'cluster')}, {outliers(records)}"


def outliers(records):
    return count((records["cluster"] < 0).sum(), "outlier")


def some(items, most=5):
    return items[:: -(-len(items) // most)]


def test_the_heading_and_the_river(stream):
    page, records = stream.page, stream.records
    figures = dict(zip(texts(page, ".stats dt"), texts(page, ".stats dd"), strict=True))
    expected = {
        "Incidents": len(stream.incidents),
        "Alerts": sum(incident["alert"] for incident in stream.incidents),
        "Records": len(records),
        "Variables": len(records.drop(columns=["outlier_score", "surprise"]).select_dtypes(float).columns),
        "Windows": records["window"].nunique(),
        "Outliers": (records["cluster"] < 0).sum(),
    }
    assert {label: figures[label] for label in expected} == {k: count(v) for k, v in expected.items()}
    shares = records.query("cluster >= 0")["cluster"].value_counts()[:7] / len(records)
    assert sorted(texts(page, ".legend li")) == sorted(f"Cluster {k} {percent(v)}" for k, v in shares.items())
    swatches = page.locator(".legend i").evaluate_all("(all) => all.map((one) => one.style.background)")
    assert len(set(swatches)) == len(shares)
    by_group = records.groupby("group")
    assert texts(page, ".strip small") == [
        f"up to {rounded(records['surprise'].max())}",
        f"up to {percent(share)}"
        if (share := by_group["cluster"].agg(lambda c: (c < 0).mean()).max())
        else "none",
    ]
    peaks = by_group["surprise"].max()
    assert data(page, "river.surprise", "tip") == [f"Highest surprise {rounded(v)}" for v in peaks[peaks > 0]]


def test_variables_and_subspaces(stream):
    page = stream.page
    for window in some([window for window in stream.windows if window["subspaces"]]):
        own = stream.records[stream.records["window"] == window["id"]]
        go(page, f"span=0&tab=variables&window={window['id']}")
        see(page, f"move together in window {window['id']}")
        (summary,) = texts(page, "[data-slot=window] header p")
        assert summary.startswith(f"Groups {own['group'].min():,} to {own['group'].max():,}")
        subspaces = count(len(window["subspaces"]), "subspace")
        assert summary.endswith(f"{count(len(own), 'record')}, {subspaces}, {tally(own)}.")

        go(page, f"span=0&tab=subspaces&window={window['id']}")
        see(page, f"each subspace of window {window['id']}")
        groups = own["group"].unique()
        sampled = np.linspace(groups[0], groups[-1], min(len(groups), AGREEMENT_GROUPS)).round()
        for lane, subspace in enumerate(window["subspaces"][:3]):
            there = stream.of(window=window["id"], space=subspace["id"])
            assert texts(page, ".lane .caption")[lane].startswith(tally(there))
            both = own.merge(there, on=["row", "group"]).query("group in @sampled")
            full, sub = both["cluster_x"], both["cluster_y"]
            either = (full < 0) | (sub < 0)
            same = f"{100 * ((full < 0) & (sub < 0)).sum() / either.sum():.0f}%" if either.any() else "none"
            index = max(0, adjusted_rand_score(full[~either], sub[~either]))
            expect(page.locator(f"[data-slot=agreement-{subspace['id']}] b")).to_have_text(
                [f"{100 * index:.0f}%", same]
            )
        assert ("from a sample" in texts(page, "[data-slot=stand-in]")[0]) >= (len(sampled) < len(groups))


def test_the_moves_are_those_of_the_stored_groups(stream):
    page = stream.page
    go(page, "span=0&tab=variables")
    see(page, "How the variables moved")
    cells = pd.DataFrame({name: data(page, "moves.cells", name) for name in ("left", "right", "tip")})
    changes = [change for window in stream.windows for change in (window["change"], *window["amendments"])]
    # A change is drawn from its onset, and holds once it is confirmed. Before the next, both agree.
    for group in {change["began_group"] - 1 for change in changes[1:]} | {stream.status["groups"] - 1}:
        drawn = cells.query("left <= @group < right")["tip"]
        stored = stream.group(group)["spaces"][1:]
        expected = {f"{name}: subspace {space['id']}" for space in stored for name in space["variables"]}
        assert {tip for tip in drawn if ": subspace" in tip} == expected, group


def test_records_and_outliers(stream):
    page, records = stream.page, stream.records
    index = (records["cluster"] < 0).groupby(records["group"]).sum().idxmax()
    own = records[records["group"] == index]
    go(page, f"span=0&tab=records&group={index}")
    see(page, f"{count(len(own), 'record')} in window {own['window'].iloc[0]}")
    assert texts(page, "[data-slot=caption-full] p")[0].endswith(tally(own))
    for space in page.locator("[data-slot=caption-subspace] select").evaluate_all(
        "(all) => all.map((s) => s.value)"
    ):
        there = stream.of(first_group=index, last_group=index, space=space)
        assert tally(there) in texts(page, "[data-slot=caption-subspace] p")[0]
    total(page, "picked", len(own))

    ranked = records.query("cluster < 0").sort_values(["outlier_score", "row"], ascending=[False, True])
    skip = max(0, len(ranked) - 1) // 25 * 25
    go(page, f"span=0&tab=outliers&skip={skip}")
    total(page, "outliers", len(ranked))
    assert rows(page, "outliers") == ranked["row"][skip:].tolist()

    go(page, "span=0&tab=search&sort=-surprise")
    total(page, "search", len(records))
    names, cells = texts(page, "[data-slot=search] th"), texts(page, "[data-slot=search] td")
    shown = pd.DataFrame(np.reshape(cells, (-1, len(names))), columns=names)
    expected = records.set_index("row").loc[rows(page, "search")]
    assert expected["surprise"].tolist() == records["surprise"].nlargest(25).tolist()
    for name in stream.status["variables"]:
        assert shown[name].tolist() == expected[name].map(number).tolist()
    for name in stream.status["text_columns"]:
        assert shown[name].tolist() == expected[name].tolist()


def test_clusters(stream):
    page, records = stream.page, stream.records
    go(page, "span=0&tab=clusters")
    see(page, "Commonest text")
    page.locator(".profiles .chip").first.wait_for()
    for line in page.locator(".profiles tbody tr").all():
        own = records[records["cluster"] == int(line.get_attribute("data-id"))]
        life, size, _, text, medoid = line.locator("td").all_inner_texts()
        assert whole_numbers(life)[1:] == [own["group"].min(), own["group"].max()]
        assert size.split() == [count(len(own)), percent(len(own) / len(records))]
        assert whole_numbers(medoid)[0] in own["row"].to_numpy()
        for column, *pairs in map(str.split, text.strip().splitlines()):
            shares = own[column].value_counts(normalize=True)
            assert pairs[1::2] == shares[:2].map(percent).tolist()
            assert pairs[1::2] == shares[pairs[::2]].map(percent).tolist()
    splits = [entry for entry in stream.lineage if entry["kind"] == "split"]
    if 0 < len(splits) <= 3:
        assert sum("split from" in tip for tip in data(page, "lineage.marks", "tip")) == len(splits)


def test_incidents(stream):
    page, records = stream.page, stream.records
    for incident in some([each for each in stream.incidents if each["kind"] != "silence"]):
        own = records[records["row"].between(incident["first_row"], incident["last_row"])]
        if incident["key"]:
            own = own[own["device"] == incident["key"]]
        go(page, f"tab=incident&incident={incident['id']}")
        see(page, f"Incident {incident['id']}:")
        total(page, "affected", len(own))
        onset = texts(page, ".facts dd")[0]
        assert onset.endswith(f"row {own['row'].min():,}")
        if stream.status["time_column"]:
            assert onset.startswith(moment(own["time"].min().timestamp()))
        assert set(rows(page, "affected")) <= set(own["row"])


def test_the_heat_map_and_a_key_beside_its_peers(stream):
    page, records = stream.page, stream.records
    go(page, "span=0&tab=fleet")
    if stream.name != "fleet":
        page.locator("[data-panel=fleet][data-problem*='no fleet']").wait_for()
        assert page.locator("[data-tab=fleet]").is_hidden()
        return
    see(page, "12 keys, worst first")
    assert texts(page, ".heat .name")[0] == "d4"
    for key, own in records.groupby("device"):
        line = page.locator(f"[data-key={key}]")
        assert line.get_attribute("title") == f"{key}: {count(len(own), 'record')}"
        colours = line.locator("rect").evaluate_all("(all) => all.map((one) => one.getAttribute('fill'))")
        assert max(map(HEAT.index, colours)) == np.searchsorted(LEVELS, own["surprise"].max(), "right")
    page.locator("[data-key=d4]").click()
    see(page, "the middle 80% of the other keys")
    own = records.query("device == 'd4'")["surprise"]
    assert texts(page, "[data-slot=key] .surprise small") == [rounded(own.max()), "0"]
    page.get_by_role("link", name="Its records").click()
    total(page, "search", 1_000)
