"""What runs in a reader's process. Its parent imports this module once, so that a reader starts warm."""

import io
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pydantic_core import to_json

from anabranch import InputError
from anabranch.analysis import Ask
from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.inputs import opened, revisited
from anabranch_connectors.jobs.request import Task, completed

_held_open = ExitStack()


def serve(pipe: Connection) -> None:
    """Replies to each question with a refusal, which is empty if all went well, and an answer."""
    with suppress(EOFError):
        while True:
            work, description, folder, question = msgspec.json.decode(pipe.recv_bytes())
            try:
                reply = "", _WORK[work](description, Path(folder), question)
            except InputError as error:
                reply = str(error), b""
            except Exception as error:
                traceback.print_exc()
                source = Task.model_validate_json(description).source
                reply = f"{source} could not be read: {type(error).__name__}: {error}", b""
            pipe.send_bytes(msgspec.msgpack.encode(reply))


def _inspect(description: str, folder: Path, _question: None) -> bytes:
    task = completed(Task.model_validate_json(description))
    with opened(task, folder) as inputs:
        return to_json((task, load_analysis(task.analysis).estimate(inputs, task.typed_options())))


def _revisit(description: str, folder: Path, question: dict[str, Any]) -> bytes:
    arrays = io.BytesIO()
    np.savez(arrays, **_revisited(description, folder)(question))  # type: ignore[arg-type]
    return arrays.getvalue()


@cache
def _revisited(description: str, folder: Path) -> Ask:
    task = Task.model_validate_json(description)
    return revisited(task, _held_open.enter_context(opened(task, folder.parent)), folder)


_WORK: dict[str, Callable[[str, Path, Any], bytes]] = {"inspect": _inspect, "revisit": _revisit}

for name in ANALYSES:
    load_analysis(name)
