"""An analysis's options as people type them, on the command line and in the form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel


@dataclass(frozen=True)
class Option:
    """`kind` is a JSON Schema type. `choices` is empty where any value of that type will do.

    A `repeated` option's flag may be given several times, and its model then gets a list.
    """

    name: str
    kind: str
    choices: list[str]
    default: Any
    description: str
    example: str
    repeated: bool


def options_of(model: type[BaseModel]) -> list[Option]:
    options = []
    for name, schema in model.model_json_schema()["properties"].items():
        value = next(choice for choice in schema.get("anyOf", [schema]) if choice.get("type") != "null")
        default = model.model_fields[name].get_default(call_default_factory=True)
        choices = value.get("enum", [])
        example = as_typed(schema["examples"][0]) if "examples" in schema else ""
        options.append(
            Option(
                name,
                value["type"],
                choices,
                default,
                schema.get("description", ""),
                example,
                schema.get("repeated", False),
            )
        )
    return options


def with_lists(model: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with "a,b" as a list where the option takes one."""
    lists = {option.name for option in options_of(model) if option.kind == "array"}
    return {
        name: [item.strip() for item in value.split(",")]
        if name in lists and isinstance(value, str)
        else value
        for name, value in values.items()
    }


def as_typed(value: Any) -> str:
    """A value as it would be typed. One that is left to the analysis is empty."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ",".join(map(as_typed, value))
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")
