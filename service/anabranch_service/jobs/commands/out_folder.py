"""The folder that a command writes to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from anabranch import InputError
from anabranch_connectors.jobs.request import REPORT, RESULT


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
        (out / REPORT).unlink(missing_ok=True)
        for path, target in targets.items():
            path.replace(target)


def _protect(targets: Sequence[Path], inputs: Sequence[Path]) -> None:
    for target in targets:
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise InputError(f"{target} is an input, and the result would replace it. Choose another --out.")
