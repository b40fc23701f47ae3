"""`anabranch streams`, `incidents`, `findings` and `windows`."""

import json
import sys
from typing import Annotated, Any

from typer import Argument, Option

from anabranch_service.cli.terminal import moment, print_table

Url = Annotated[str | None, Option(help="The service, if it is not http://127.0.0.1:8000.")]
Token = Annotated[str | None, Option(help="The service's token, if it has one.")]
Json = Annotated[bool, Option("--json", help="Print a JSON list, with every field.")]
Stream = Annotated[str, Argument(metavar="STREAM")]
Named = Annotated[str | None, Option(metavar="NAME", help="Only those that name this variable.")]
Moment = Annotated[str | None, Option(metavar="TIME", help="ISO 8601, or seconds since the epoch.")]


def streams(as_json: Json = False, url: Url = None, token: Token = None) -> None:
    """List the streams of a running service."""
    from anabranch_connectors.client.transport import Api

    items = list(Api(url, token).items("/streams"))
    if as_json:
        _print_json(items)
    elif not items:
        print("There is no stream yet. Send one with: anabranch feed FILE --stream NAME")
    else:
        numbers = ("records", "pending", "rejected", "groups", "rate", "open_incidents")
        rows = (
            [item["name"], item["state"], *(f"{item[name]:,.0f}" for name in numbers), _news(item)]
            for item in items
        )
        headings = (
            "Stream",
            "State",
            "Records",
            "Pending",
            "Rejected",
            "Groups",
            "Records/s",
            "Open incidents",
            "Latest change",
        )
        print_table(headings, rows, right=range(2, 8))


def incidents(
    stream: Stream,
    as_json: Json = False,
    only_open: Annotated[bool, Option("--open", help="Only those that still last.")] = False,
    since: Moment = None,
    until: Moment = None,
    variable: Named = None,
    key: Annotated[str | None, Option(help="Only those of this member of a fleet.")] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List what went wrong in a stream, oldest first."""
    filters = {"since": since, "until": until, "variable": variable, "key": key, "open": only_open or None}
    items = _listed(url, token, stream, "incidents", **filters)
    if as_json:
        _print_json(items)
    elif not items:
        print("No incident matches." if any(filters.values()) else "The stream has had no incident.")
    else:
        rows = (
            [
                f"{item['id']}{' (open)' if item['open'] else ''}",
                moment(item["start_time"]),
                f"{item['first_row']}-{item['last_row']}",
                f"{item['score']:.2f}",
                (item["verdict"] or ("alert" if item["alert"] else "")).replace("_", " "),
                item["sentence"],
            ]
            for item in items
        )
        print_table(("Incident", "Start (UTC)", "Rows", "Score", "Status", "What"), rows, right=range(2, 4))


def findings(
    stream: Stream,
    as_json: Json = False,
    since: Moment = None,
    until: Moment = None,
    variable: Named = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List a stream's findings, the most important first."""
    items = _listed(url, token, stream, "findings", since=since, until=until, variable=variable)
    if as_json:
        _print_json(items)
    elif not items:
        print("No finding matches." if since or until or variable else "The stream has no finding.")
    else:
        rows = (
            [
                str(item["id"]),
                item["kind"],
                moment(item["start_time"]),
                f"{item['score']:.2f}",
                item["sentence"],
            ]
            for item in items
        )
        print_table(("Finding", "Kind", "Start (UTC)", "Score", "What"), rows, right=range(3, 4))


def windows(
    stream: Stream,
    as_json: Json = False,
    since: Moment = None,
    until: Moment = None,
    variable: Annotated[
        str | None, Option(metavar="NAME", help="In a subspace, or named by a change.")
    ] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List a stream's windows, oldest first, with what changed in each."""
    items = _listed(url, token, stream, "windows", since=since, until=until, variable=variable)
    if as_json:
        _print_json(items)
    elif not items:
        print("No window matches." if since or until or variable else "The stream has no group yet.")
    else:
        rows = (
            [
                f"{item['id']}{' (open)' if item['open'] else ''}",
                moment(item["start_time"]),
                f"{item['first_group']}-{item['last_group']}",
                f"{item['records']:,}",
                str(len(item["subspaces"])),
                item["change"]["sentence"],
            ]
            for item in items
        )
        headings = ("Window", "Start (UTC)", "Groups", "Records", "Subspaces", "Change")
        print_table(headings, rows, right=range(2, 5))


def _listed(url: str | None, token: str | None, stream: str, route: str, **filters: Any) -> list[Any]:
    from anabranch_connectors.client.transport import Api, stream_path

    return list(Api(url, token).items(f"{stream_path(stream)}/{route}", **filters))


def _news(status: dict[str, Any]) -> str:
    return status["error"] or (status["latest_change"] or {}).get("sentence", "")


def _print_json(items: list[Any]) -> None:
    json.dump(items, sys.stdout, indent=2)
    print()
