"""An alert, for programs and for people."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from anabranch_connectors.store.incidents import StoredIncident

AlertType = Literal["incident", "worse", "cleared", "silent", "resumed"]
_OPENINGS = {"worse": "Much worse: ", "cleared": "Over: "}


class Alert(msgspec.Struct, kw_only=True):
    """A webhook's body. `held_back` counts the incidents that ended untold since the last one."""

    id: str
    type: AlertType
    stream: str
    time: float
    sentence: str
    link: str
    group: int
    held_back: int = 0
    incident: StoredIncident

    @property
    def is_over(self) -> bool:
        return self.type in ("cleared", "resumed")

    @property
    def page(self) -> str:
        """The same for all alerts of one incident, as `title` is."""
        return f"{self.id.partition('-')[0]}-{self.incident.id}"

    @property
    def title(self) -> str:
        key = "" if self.incident.key is None else f", {self.incident.key[:80]}"
        return f"{self.stream}{key}: incident {self.incident.id}"

    @property
    def text(self) -> str:
        """What, since when, and a link."""
        start, end = self.incident.start_time or self.time, self.incident.end_time or self.time
        when = f"From {_moment(start)} to {_moment(end)}" if self.is_over else f"Since {_moment(start)}"
        return f"{_OPENINGS.get(self.type, '')}{self.sentence[:600]}\n{when} UTC\n{self.link}"


def _moment(seconds: float) -> str:
    moment = datetime.fromtimestamp(max(0, seconds), UTC)
    return f"{moment.day} {moment:%b %Y %H:%M:%S}"
