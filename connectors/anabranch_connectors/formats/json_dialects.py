"""JSON that names its variables in its values: Telegraf's metrics, and lists of named readings."""

from typing import Any

from anabranch_connectors.batches import StatedRole
from anabranch_connectors.formats import series

_NAMES = ("name", "tag", "id", "n", "metric", "key", "alias")
_VALUES = ("value", "v", "val", "doubleValue", "floatValue", "intValue", "longValue", "booleanValue")


def is_telegraf(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("fields"), dict)
        and isinstance(record.get("name"), str)
        and isinstance(record.get("tags"), dict | None)
        and record.keys() <= {"name", "fields", "tags", "timestamp"}
    )


def telegraf_batch(record: Any) -> list[Any] | None:
    metrics = record.get("metrics") if isinstance(record, dict) and len(record) == 1 else None
    return metrics if isinstance(metrics, list) and metrics and is_telegraf(metrics[0]) else None


def from_telegraf(
    metric: dict[str, Any], by: tuple[str, ...], roles: dict[str, StatedRole]
) -> dict[str, Any]:
    """The record that its line protocol would give. Adds the columns' roles to `roles`."""
    keys, suffix = series.identify({tag: str(value) for tag, value in (metric.get("tags") or {}).items()}, by)
    fields = {
        series.variable_name(metric["name"], name, suffix): value for name, value in metric["fields"].items()
    }
    roles |= {name: "text" if isinstance(value, str) else "value" for name, value in fields.items()}
    roles |= {series.TIME: "time", series.SOURCE: "key"}
    stamp = metric.get("timestamp")
    time = series.epoch_seconds(stamp) if isinstance(stamp, int | float) and abs(stamp) < 1e30 else stamp
    return {**({} if time is None else {series.TIME: time}), **keys, **fields}


def named_readings(items: list[Any]) -> dict[str, Any] | None:
    """The values by name, if the list is of readings that each have a name of their own.

    Example:
        >>> named_readings([{"name": "PT101", "value": 4.1}, {"name": "TT101", "value": 80}])
        {'PT101': 4.1, 'TT101': 80}
    """
    readings, valued = {}, False
    for item in items:
        name = next((key for key in _NAMES if key in item), None) if isinstance(item, dict) else None
        if name is None:
            return None
        value = next((key for key in _VALUES if key in item), None)
        readings[f"alias {item[name]}" if name == "alias" else str(item[name])] = value and item[value]
        valued |= value is not None
    return readings if valued and len(readings) == len(items) else None
