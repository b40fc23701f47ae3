"""What an analysis of gridded fields declares.

The command, the job API, the dashboard's form and the job runner are all built from one declaration.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from anabranch.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr

    from anabranch.fields import Selection

Progress = Callable[[float, str], None]
"""Takes the share of the time that is done, from 0 to 1, and the stage in a few words. Cheap to call."""
Ask = Callable[[dict[str, Any]], Mapping[str, "np.ndarray"]]
"""Answers a page's question about a run's input. The question is plain JSON, and no array holds objects."""


class Options(BaseModel):
    """An analysis's options. Each field becomes a flag, an environment variable, an API key and a widget.

    A field has a default and a description. Its type is bool, int, float, str, a Literal of strings or a
    list of str or float, with or without None.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Example:
    """A built-in input. `build` is quick and always gives the same values; `options` replace defaults."""

    description: str
    build: Callable[[], xr.Dataset]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Inputs:
    """The opened files or the example, and the user's choice from them. Values may still be on disk."""

    data: xr.Dataset
    selection: Selection
    reference: xr.Dataset | None = None


@dataclass(frozen=True)
class Estimate:
    """What a run will take: seconds on one core, and bytes beyond those of the loaded libraries.

    `lower` ends the sentence that refuses a run, such as "Lower count, or choose a region."
    """

    seconds: float
    memory: float
    disk: float
    lower: str


@dataclass(frozen=True)
class Outcome:
    """What a run gives.

    Attributes:
        result: Becomes result.nc, with the settings added to its attributes. Variables that are computed
            on demand are written in slabs, so they may be larger than memory.
        summary: Becomes summary.json. Its "headline" is one sentence, shown wherever the job is listed.
        exports: Variables of the result, by file stem, to write alone: as NetCDF, and in the input's own
            format if that is VTK, or NIfTI, which holds only the first.
        files: More files, by name. A Dataset is written as NetCDF, and anything else as JSON.
    """

    result: xr.Dataset
    summary: dict[str, Any]
    exports: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    files: Mapping[str, Any] = field(default_factory=dict)


OptionsT = TypeVar("OptionsT", bound=Options)
ModelT = TypeVar("ModelT", bound=BaseModel)


@dataclass(frozen=True)
class Analysis(Generic[OptionsT]):
    """One analysis. The web process imports its module, so that module loads numba only inside `run`.

    Attributes:
        options: Its options.
        examples: Its built-in inputs, by name. The form offers the first.
        estimate: Called before a job is accepted. It reads shapes and coordinates but no field's values,
            and raises `InputError` for an input that the method cannot serve.
        run: Does the work, with no I/O. It need not watch for a cancel: its process is killed.
        reference: The help text of a second input, if it takes one.
        feeds: Analyses that can take its result.nc as their input.
        revisit: Takes the input and the result, if its page needs more than the result.
    """

    options: type[OptionsT]
    examples: Mapping[str, Example]
    estimate: Callable[[Inputs, OptionsT], Estimate]
    run: Callable[[Inputs, OptionsT, Progress], Outcome]
    reference: str | None = None
    feeds: tuple[str, ...] = ()
    revisit: Callable[[Inputs, xr.Dataset], Ask] | None = None


def checked(model: type[ModelT], values: Mapping[str, Any]) -> ModelT:
    """The model, or an `InputError` with one sentence for each wrong value."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(" ".join(_sentence(fault, model) for fault in error.errors()[:5])) from None


def _sentence(fault: Mapping[str, Any], model: type[BaseModel]) -> str:
    name = str(fault["loc"][0]) if fault["loc"] else ""
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] == "extra_forbidden":
        return f"Nothing is named {name!r:.80}: choose from {', '.join(model.model_fields)}."
    if fault["type"] == "missing":
        return f"{name} is needed."
    if not name:
        return f"{message}."
    message = message.replace("Input should", "it should")
    return f"{name} is {fault['input']!r:.80}, but {message[0].lower()}{message[1:]}."
