"""The folder that a command writes to."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from anabranch import InputError
from anabranch_connectors.jobs.request import REPORT, RESULT, SUMMARY

_FORMAT_1_LABELS = ["labels.nc", "labels.nii.gz", "labels.vti", "labels.vtr"]


@contextmanager
def delivery(out: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    """A folder whose files move to `out` once all are written, so a failed run spoils no earlier result."""
    _protect([out / RESULT], inputs)
    try:
        out.mkdir(parents=True, exist_ok=True)
        drafts = TemporaryDirectory(prefix=".writing-", dir=out)
    except OSError as error:
        raise InputError(f"{out} cannot be used as the output folder: {error.strerror}.") from None
    with drafts as draft:
        yield Path(draft)
        targets = {path: out / path.name for path in Path(draft).iterdir()}
        _protect(list(targets.values()), inputs)
        if out / RESULT in targets.values():
            for path in _earlier_files(out):
                if not any(path.samefile(source) for source in inputs):
                    path.unlink()
        for path, target in targets.items():
            path.replace(target)


def _earlier_files(out: Path) -> list[Path]:
    """What the last analysis left in the folder, which would pass for part of the new result."""
    names = [REPORT]
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((out / SUMMARY).read_bytes())
        unlisted = _FORMAT_1_LABELS if summary["analysis"] == "volume" else []
        names += summary.get("exports", unlisted)
    return [path for path in out.iterdir() if path.name in names and path.is_file()]


def _protect(targets: Sequence[Path], inputs: Sequence[Path]) -> None:
    for target in targets:
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise InputError(f"{target} is an input, and the result would replace it. Choose another --out.")
