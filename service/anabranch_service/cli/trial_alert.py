"""`anabranch test-alert`: a made-up alert, straight to the operator's targets."""

import time
from typing import Any

import msgspec
import typer

from anabranch import InputError
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_service.alerts.message import Alert, AlertType
from anabranch_service.alerts.targets import targets_of
from anabranch_service.cli.serve import with_options
from anabranch_service.hosting.logs import configure_logs
from anabranch_service.hosting.settings import load_settings

_SENTENCE = "This is a test of Anabranch's alerts. Nothing is wrong."
_TURNS: tuple[AlertType, ...] = ("incident", "cleared")


@with_options(["webhook", "notify", "webhook_secret", "public_url", "data_dir"])
def send_test_alert(**given: Any) -> None:
    """Send a made-up alert, and then its all-clear, to every target. It needs no running service."""
    settings = load_settings(**given, host="127.0.0.1")
    configure_logs("test-alert", settings.log_format, settings.log_level, settings.secrets())
    if not (targets := targets_of(settings)):
        raise InputError("No target is named. Pass --notify URL or --webhook URL.")
    now, failed = time.time(), False
    incident = StoredIncident(
        id=0,
        kind="test",
        first_row=0,
        raised_row=0,
        peak_row=0,
        last_row=0,
        start_time=now,
        score=1.0,
        alert=True,
        sentence=_SENTENCE,
    )
    for target in targets:
        for turn in _TURNS:
            incident.open = turn == "incident"
            alert = Alert(
                id=f"test{now:.0f}-{turn}-0",
                type=turn,
                stream="test",
                time=now,
                sentence=_SENTENCE,
                link=f"{settings.link_base}/",
                group=0,
                incident=incident,
            )
            if failure := target.send(alert.id, msgspec.json.encode(alert)):
                failed = True
                break
        print(f"{target.name}: {f'failed, {failure.cause}' if failure else 'delivered'}")
    raise typer.Exit(int(failed))
