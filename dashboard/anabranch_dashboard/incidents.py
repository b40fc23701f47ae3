"""How incidents are named and ranked, on home and on a stream's page."""

import time

from anabranch_connectors.store.incidents import SILENCE, StoredIncident
from anabranch_dashboard.formats import duration

_TITLES = {
    "level": "New level",
    "plateau": "New level",
    "relation": "Broken relation",
    "daily": "Off its daily rhythm",
    "weekly": "Off its weekly rhythm",
    "stuck": "Stuck value",
    "peers": "Unlike its peers",
    "key_silence": "Silent key",
    "text": "Unusual text values",
    "window": "New window",
    "surge": "Surge of outliers",
}


def title_of(kind: str) -> str:
    """For a kind of evidence."""
    return _TITLES.get(kind) or kind.replace("_", " ").capitalize()


def importance(incident: StoredIncident) -> tuple[bool, bool, float, int]:
    """Sorts alerts that nobody has dismissed to the front, and then goes by score."""
    dismissed = incident.muted or incident.verdict == "false_alarm"
    return dismissed, not incident.alert, -incident.score, -incident.id


def silent_for(since: float) -> str:
    return f"No record has come for {duration(max(0, time.time() - since))}."


def _grows(incident: StoredIncident) -> bool:
    """A silence is stored when it begins and when it ends, and only the clock knows its length between."""
    return incident.open and incident.kind == SILENCE and incident.start_time is not None


def sentence_of(incident: StoredIncident) -> str:
    return silent_for(incident.start_time or 0) if _grows(incident) else incident.sentence


def length_of(incident: StoredIncident) -> str:
    """Empty where its times do not tell."""
    start, end = incident.start_time, time.time() if _grows(incident) else incident.end_time
    return duration(end - start) if start is not None and end is not None and end > start else ""
