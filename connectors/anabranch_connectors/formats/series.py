"""What the formats of time-series systems share: which tags name a machine, and which a variable."""

from collections.abc import Collection, Mapping
from typing import Any

from anabranch_connectors.batches import StatedRole

TIME, SOURCE, NAME, VALUE = "time", "source", "name", "value"
LONG_ROLES: dict[str, StatedRole] = {TIME: "time", SOURCE: "key", NAME: "name", VALUE: "value"}
_HOST_TAGS = ("host", "hostname", "instance", "node")


def identify(
    tags: Mapping[str, str], by: Collection[str], are_labels: bool = False
) -> tuple[dict[str, str], str]:
    """The columns that name a series' machine, and what its other tags add to the names of its variables.

    Beside a host's name, tags such as "cpu" or "path" tell its parts apart. With no such name, InfluxDB's
    tags all describe the device, but Prometheus's labels (`are_labels`) still describe the metric.

    Example:
        >>> identify({"host": "h1", "path": "/"}, by=())
        ({'source': 'h1'}, '{path=/}')
    """
    host = next((tag for tag in _HOST_TAGS if tag in tags), None)
    if by:
        naming, keys = by, {tag: tags[tag] for tag in by if tag in tags}
    else:
        # A Prometheus instance has one job, which would only lengthen every name.
        naming = [host, "job"] if host == "instance" else [host] if host else [] if are_labels else tags
        source = tags[host] if host else "/".join(tags[tag] for tag in sorted(naming))
        keys = {SOURCE: source} if source else {}
    others = ",".join(f"{tag}={value}" for tag, value in sorted(tags.items()) if tag not in naming)
    return keys, others and f"{{{others}}}"


def variable_name(measurement: str, field: str, suffix: str) -> str:
    return (measurement if field == VALUE else f"{measurement}.{field}") + suffix


def epoch_seconds(stamp: Any) -> Any:
    """From seconds, or their thousandths, millionths or billionths. The size tells which, from 1973 on."""
    return stamp / 1e3 ** ((abs(stamp) >= 1e11) * 1 + (abs(stamp) >= 1e14) + (abs(stamp) >= 1e17))
