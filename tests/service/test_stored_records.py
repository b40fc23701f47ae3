"""`GET /records` against pandas on the records that were sent."""

import io

import numpy as np
import pandas as pd
import pytest

from anabranch_connectors.client import Client
from testbed.offline import SIZE, plant

ROUTE = "/streams/stored/records"


@pytest.fixture(scope="module")
def everything(service):
    sent = (
        plant(12).to_pandas().assign(unit=lambda frame: np.where(frame.index % 7 == 0, "Nörth-1", "=south"))
    )
    sent["late"] = np.where(sent.index >= 5 * SIZE, sent.index % 5, np.nan)
    with Client(service.url) as client:
        client.send("stored", sent, flush=True, group_size=SIZE, label="state")
        groups = pd.concat([client.group("stored", index) for index in range(12)], ignore_index=True)
    return sent.assign(**groups[["row", "cluster", "outlier_score", "surprise"]])


FILTERS = [
    ({}, "row >= 0"),
    ({"cluster": 1}, "cluster == 1"),
    ({"outliers": True}, "cluster == -1"),
    ({"label": "fast", "first_group": 2, "last_row": 1_234}, "state == 'fast' and 400 <= row <= 1234"),
    ({"where": ["unit==south", "late=1", "late=3"]}, "unit == '=south' and late in (1, 3)"),
    ({"search": "NÖRTH"}, "unit == 'Nörth-1'"),
    (
        {"search": "FAS", "since": 1_700_000_250, "until": 1_700_000_777},
        "state == 'fast' and 250 <= row <= 777",
    ),
    ({"row": [5, 1_999, 10**6]}, "row in (5, 1999)"),
    ({"search": "nowhere"}, "row < 0"),
]


@pytest.mark.parametrize("sort", ["row", "-row", "-surprise", "late", "-late", "unit"])
@pytest.mark.parametrize(("filters", "condition"), FILTERS)
def test_pages_hold_the_matches_in_order(service, everything, filters, condition, sort):
    expected = everything.query(condition).sort_values(
        sort.strip("-"), ascending=sort[0] != "-", kind="stable"
    )
    for cursor in (0, 190, 1_390):
        page = service.http.get(ROUTE, params={**filters, "sort": sort, "limit": 30, "cursor": cursor}).json()
        wanted = expected[cursor : cursor + 30]
        assert (page["total"], page["next"]) == (
            len(expected),
            str(cursor + 30) if len(expected) > cursor + 30 else None,
        )
        found = [
            (one["row"], one["cluster"], one["values"]["flow"], one["text"]["unit"]) for one in page["items"]
        ]
        assert found == list(wanted[["row", "cluster", "flow", "unit"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("sort", ["row", "-flow"])
@pytest.mark.parametrize(("filters", "condition"), FILTERS)
def test_an_export_holds_every_match(service, everything, filters, condition, sort):
    expected = everything.query(condition).sort_values(sort.strip("-"), ascending=sort[0] != "-")
    with Client(service.url) as client:
        exported = client.records("stored", sort=sort, **filters)
    assert exported.row.tolist() == expected.row.tolist()
    for name in {"flow", "late", "surprise", "cluster"} & set(exported):
        np.testing.assert_array_equal(exported[name], expected[name])


def test_an_export_as_csv_has_columns_that_came_late_and_no_formula(service, everything):
    exported = pd.read_csv(io.BytesIO(service.http.get(ROUTE, params={"format": "csv"}).content))
    np.testing.assert_array_equal(exported.late, everything.late)
    assert set(exported.unit) == {"Nörth-1", "'=south"}


@pytest.mark.parametrize(
    ("route", "params", "status", "cause"),
    [
        (ROUTE, {"sort": "flwo"}, 404, "no column 'flwo'"),
        (ROUTE, {"where": "flow"}, 422, "COLUMN=VALUE"),
        (ROUTE, {"key": "d1"}, 404, "no fleet"),
        ("/streams/stored/findings", {"min_score": 0.5}, 422, "no parameter 'min_score'"),
        ("/jobs", {"state": "done"}, 422, "It takes: cursor, limit"),
    ],
)
def test_what_cannot_be_honoured_is_refused(service, everything, route, params, status, cause):
    answer = service.http.get(route, params=params)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)
