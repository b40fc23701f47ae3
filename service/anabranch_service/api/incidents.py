"""A stream's incidents, and what users say of them: verdicts, accepted levels and mutes."""

import math
import time
import uuid
from contextlib import suppress
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from anabranch import InputError
from anabranch.incidents.results import Verdict
from anabranch_connectors.bus.messages import Accept, Judge, UndoAccept
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.fleet import FleetSummary, fleet_of
from anabranch_connectors.store.incidents import SILENCE, Mute, Review, StoredIncident, finding_mute
from anabranch_connectors.store.model import NotFound, QueuedFinding
from anabranch_connectors.store.redis_store import Conflict
from anabranch_service.api.common import Cursor, Limit, Page, TheRuntime, TheView, json_response
from anabranch_service.api.ranges import Id, TheRange
from anabranch_service.hosting.runtime import Runtime

MAX_MUTES = 1_000
_YEAR = 365 * 86_400
_SEARCHED_FOR_FINDING = 1_000

router = APIRouter(prefix="/streams/{name}", tags=["Incidents"])
Note = Annotated[str, Field(max_length=2_000)]
Name = Annotated[str, Field(max_length=1_000)]


class VerdictBody(BaseModel):
    """A verdict of null takes the last one back. A note that is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")
    verdict: Verdict | None
    note: Note | None = None


class MuteBody(BaseModel):
    """Holds back alerts for `seconds`, from now or from `start`: of one key or all, some variables or all."""

    model_config = ConfigDict(extra="forbid")
    seconds: float = Field(gt=0, le=_YEAR)
    start: FiniteFloat | None = Field(None, description="Seconds since the epoch.")
    key: Name | None = None
    variables: list[Name] = Field([], max_length=200)
    note: Note = ""


@router.get("/incidents", response_model=Page[StoredIncident], summary="List the incidents")
def list_incidents(
    view: TheView,
    within: TheRange,
    open: bool | None = None,
    alert: Annotated[bool | None, Query(description="Whether it paged.")] = None,
    key: str | None = None,
    variable: str | None = None,
    min_score: Annotated[float, Query(ge=0, le=1)] = 0,
    newest: Annotated[bool, Query(description="The newest first.")] = False,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Oldest first."""
    first, last = within.groups(view, by_time=False)
    ids = (0, math.inf) if cursor is None else (0, int(cursor)) if newest else (int(cursor), math.inf)
    found = (
        incident
        for incident in view.incidents(open, newest, *ids)
        if alert in (None, incident.alert)
        and key in (None, incident.key)
        and variable in (None, *incident.variables)
        and incident.score >= min_score
        and (first is None or incident.last_group >= first)
        and (last is None or incident.first_group <= last)
        and within.overlaps(incident.start_time, incident.end_time)
    )
    items = list(islice(found, limit + 1))
    return json_response(Page(items[:limit], str(items[limit].id) if len(items) > limit else None))


@router.get("/keys", response_model=FleetSummary, summary="List a fleet's worst keys")
def list_keys(view: TheView) -> Response:
    return json_response(fleet_of(view.storage))


@router.get("/incidents/{id}", response_model=StoredIncident, summary="Get an incident")
def get_incident(view: TheView, id: Id) -> Response:
    return json_response(view.incident(id))


@router.put("/incidents/{id}/verdict", response_model=StoredIncident, summary="Give a verdict on an incident")
def put_verdict(view: TheView, runtime: TheRuntime, id: Id, body: VerdictBody) -> Response:
    """A false alarm quiets later incidents that are like it and no larger."""
    _judge(view, runtime, view.incident(id), body.verdict, body.note)
    return json_response(view.incident(id))


@router.post(
    "/incidents/{id}/accept", status_code=202, response_class=Response, summary="Accept its level as normal"
)
def accept_incident(view: TheView, runtime: TheRuntime, id: Id) -> None:
    """The level that the incident shows becomes usual for its variables, and it closes."""
    incident = view.incident(id)
    if all(deviation.usual_low is None for deviation in incident.deviations):
        raise InputError("This incident names no level to accept. Call it a false alarm, or mute it.")
    if incident.open:
        runtime.sender.mark(view.info, Accept([str(name) for name in incident.variables], incident))
        runtime.store.storage(view.info).review(id, Review(incident.verdict, incident.note, accepted=True))


@router.delete("/incidents/{id}/accept", status_code=202, response_class=Response, summary="Undo accepting")
def undo_accepting(view: TheView, runtime: TheRuntime, id: Id) -> None:
    """What was usual before is so again. If the level still lasts, a new incident opens."""
    if (incident := view.incident(id)).accepted:
        runtime.sender.mark(view.info, UndoAccept(incident))
        runtime.store.storage(view.info).review(id, Review(incident.verdict, incident.note, accepted=False))


@router.get("/mutes", response_model=Page[Mute], summary="List the mutes that last, or are yet to start")
def list_mutes(view: TheView) -> Response:
    mutes = [mute for mute in view.storage.mutes() if not mute.is_over(time.time())]
    return json_response(Page(sorted(mutes, key=lambda mute: (mute.start, mute.id)), None))


@router.post("/mutes", status_code=201, response_model=Mute, summary="Hold back alerts for a while")
def add_mute(view: TheView, runtime: TheRuntime, body: MuteBody) -> Response:
    """An incident that is still open when the mute ends alerts then."""
    start = time.time() if body.start is None else body.start
    mute = Mute(
        id=uuid.uuid4().hex[:16],
        start=start,
        until=start + body.seconds,
        key=body.key,
        variables=body.variables,
        note=body.note,
    )
    _add(view, runtime, mute)
    return json_response(mute, 201)


@router.delete("/mutes/{id}", status_code=204, summary="End a mute")
def end_mute(view: TheView, runtime: TheRuntime, id: Annotated[str, Path(pattern="^[0-9a-f]{16}$")]) -> None:
    if id not in {mute.id for mute in view.storage.mutes()}:
        raise NotFound(f"The stream {view.name!r} has no mute {id}.")
    runtime.store.storage(view.info).unmute(id)


@router.put("/findings/{id}/mute", status_code=204, tags=["Findings"], summary="Mute a finding's subject")
def mute_finding(
    view: TheView,
    runtime: TheRuntime,
    id: Id,
    seconds: Annotated[float | None, Query(gt=0, le=_YEAR, description="Until the mute ends.")] = None,
) -> None:
    """Findings that say the same thing leave the queue. With no end, its incident is a false alarm too."""
    finding = view.finding(id)
    _add(view, runtime, finding_mute(finding.subject, id, seconds and time.time() + seconds))
    if seconds is None and (incident := _raised_by(view, finding)):
        _judge(view, runtime, incident, "false_alarm")


@router.delete("/findings/{id}/mute", status_code=204, tags=["Findings"], summary="Undo the muting")
def unmute_finding(view: TheView, runtime: TheRuntime, id: Id) -> None:
    subject = view.finding(id).subject
    for mute in view.storage.mutes():
        if mute.subject == subject:
            runtime.store.storage(view.info).unmute(mute.id)
            if mute.until is None and mute.finding is not None:
                with suppress(NotFound):
                    incident = _raised_by(view, view.finding(mute.finding))
                    if incident and incident.verdict == "false_alarm":
                        _judge(view, runtime, incident, None)


@router.post(
    "/findings/{id}/accept",
    status_code=202,
    response_class=Response,
    tags=["Findings"],
    summary="Accept a shift as normal",
)
def accept_finding(view: TheView, runtime: TheRuntime, id: Id) -> None:
    """As accepting its incident does."""
    finding = view.finding(id)
    if finding.kind != "shift":
        raise InputError(
            f"Only a shift can be accepted, and this is of the kind {finding.kind}. Mute it instead."
        )
    if finding.incident is not None:
        accept_incident(view, runtime, finding.incident)


def _judge(
    view: StreamView,
    runtime: Runtime,
    incident: StoredIncident,
    verdict: Verdict | None,
    note: str | None = None,
) -> None:
    # The bus first: a verdict that shows must also take effect.
    runtime.sender.mark(view.info, Judge(incident, verdict))
    runtime.store.storage(view.info).review(
        incident.id, Review(verdict, incident.note if note is None else note, incident.accepted)
    )


def _add(view: StreamView, runtime: Runtime, mute: Mute) -> None:
    if sum(not old.is_over(time.time()) for old in view.storage.mutes()) >= MAX_MUTES:
        raise Conflict(f"The stream has {MAX_MUTES:,} mutes, which is the limit. End one first.")
    runtime.store.storage(view.info).mute(mute)


def _raised_by(view: StreamView, finding: QueuedFinding) -> StoredIncident | None:
    if finding.incident is not None:
        incident = view.incident(finding.incident)
        return None if incident.kind == SILENCE else incident
    recent = islice(view.incidents(newest=True), _SEARCHED_FOR_FINDING)
    return next((incident for incident in recent if incident.findings[:1] == [finding.id]), None)
