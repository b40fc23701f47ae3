"""Brings Redis's keys up to this format. A stream's checkpoint is upgraded by its owner, as it loads."""

from typing import Any

import msgspec

from anabranch_connectors.store import keys
from anabranch_connectors.store.incidents import finding_mute

_DEFAULTS = {("alerts", "cool_down"): (300, 0.0), ("method", "accept_after"): (1_000, None)}
"""Every stream stored its defaults, so those that have changed are replaced."""


def from_format_1(client: Any) -> None:
    """In one transaction, so that processes may start together, or die half way."""

    def attempt(step: Any) -> None:
        if step.get(keys.FORMAT) != b"1":
            return
        infos = [msgspec.json.decode(stored) for stored in step.hvals(keys.STREAMS)]
        prefixes = [keys.STREAM.format(uid=info["uid"]) for info in infos]
        muted = [step.smembers(prefix + "muted") for prefix in prefixes]
        step.multi()
        for info, prefix, subjects in zip(infos, prefixes, muted, strict=True):
            for (part, name), (old, new) in _DEFAULTS.items():
                if info["config"][part][name] == old:
                    info["config"][part][name] = new
            step.hset(keys.STREAMS, info["name"], msgspec.json.encode(info))
            for mute in (finding_mute(subject.decode()) for subject in subjects):
                step.hset(prefix + "mutes", mute.id, msgspec.json.encode(mute))
            step.unlink(prefix + "muted").hdel(prefix + "relay", "alerts")
        step.incr(keys.STREAMS_REVISION).set(keys.FORMAT, 2)

    client.transaction(attempt, keys.FORMAT, keys.STREAMS)
