"""What is done ahead of a run: imports and, after an install, compiling."""

import os
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import anabranch
from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.request import JobRequest, completed, drafted
from anabranch_service.hosting.startup import lasting_objects
from anabranch_service.jobs.forking import fork


@cache
def load_libraries(analysis: str) -> None:
    """The heavy imports of a run."""
    with lasting_objects():
        load_analysis(analysis)
        import_module("anabranch_service.jobs.execution")
        import_module("numba.core.registry").cpu_target.target_context.refresh()


def _rehearse(name: str) -> None:
    """Runs a corner of the analysis's first example."""
    from anabranch_connectors.jobs.inputs import opened

    analysis = load_analysis(name)
    request = JobRequest(analysis=name, example=next(iter(analysis.examples)), index=["x=0:12", "y=0:12"])
    task = completed(drafted(request, [], []))
    with opened(task) as inputs:
        analysis.run(inputs, task.typed_options(), lambda share, stage: None).result.load()


def compile_in_background() -> None:
    """Fills numba's cache after an install, at the lowest priority."""
    if stale := [name for name in ANALYSES if not _is_compiled(name)]:
        fork(lambda: _compile(stale))


def _folder(name: str) -> Path:
    return Path(anabranch.__path__[0], name)


def _is_compiled(name: str) -> bool:
    def newest(pattern: str) -> float:
        return max((path.stat().st_mtime for path in _folder(name).glob(pattern)), default=0)

    return newest("__pycache__/*.nbi") > newest("*.py")


def _compile(names: list[str]) -> None:
    os.nice(19)
    for name in names:
        _rehearse(name)
        # A change to a file with no kernel leaves the cache good, but older than the source.
        with suppress(OSError):
            for index in _folder(name).glob("__pycache__/*.nbi"):
                index.touch()
