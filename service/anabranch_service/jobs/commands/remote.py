"""An analysis as a job of a running service, from the command line."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import httpx

from anabranch import InputError
from anabranch_connectors.client.transport import Api
from anabranch_connectors.jobs.request import MAX_FILES, REPORT, SUMMARY
from anabranch_service.cli.terminal import printable
from anabranch_service.jobs.commands.out_folder import delivery
from anabranch_service.jobs.commands.terminal import print_result, progress_bar

SHORTEST_POLL, LONGEST_POLL = 0.01, 0.2


def submit(
    api: Api, request: dict[str, Any], files: Sequence[Path], reference: Sequence[Path]
) -> dict[str, Any]:
    if not files and not reference:
        return api.request("POST", "/jobs", json=request).json()
    parts = [
        (key, *part) for key, paths in (("files", files), ("reference", reference)) for part in _parts(paths)
    ]
    if len(parts) > MAX_FILES:
        raise InputError(
            f"The input has {len(parts):,} files, but an upload takes {MAX_FILES:,} at most. "
            "Put it in one of the service's allowed folders, and add --on-server."
        )
    with ExitStack() as stack:
        try:
            uploads = [(key, (name, stack.enter_context(path.open("rb")))) for key, name, path in parts]
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        fields = request | {"options": json.dumps(request["options"])}
        return api.request("POST", "/jobs", data=fields, files=uploads, timeout=None).json()


def wait_and_fetch(api: Api, job: dict[str, Any], out: Path | None, inputs: Sequence[Path] = ()) -> None:
    """Shows a job's progress until it ends, and then downloads its files if there is a folder for them."""
    start = time.monotonic()
    try:
        with progress_bar() as show:
            while not job["finished"]:
                show(job["progress"], job["stage"] or "Waiting for a worker", job["seconds_left"])
                time.sleep(min(SHORTEST_POLL + (time.monotonic() - start) / 20, LONGEST_POLL))
                job = api.json(f"/jobs/{job['id']}")
    except KeyboardInterrupt:
        print(f"The job goes on. To stop it: anabranch jobs cancel {job['id']}", file=sys.stderr)
        raise
    if job["state"] != "done":
        raise InputError(
            f"Job {job['id']} failed. {job['error']}" if job["error"] else f"Job {job['id']} was cancelled."
        )
    if out is None:
        print(printable(job["headline"]))
        print(f"To download the results: anabranch jobs fetch {job['id']} --out DIR")
        return
    # The report comes last and apart: it is drawn now, and the result is worth keeping without it.
    for names in set(job["files"]) - {REPORT}, {REPORT}:
        with delivery(out, inputs) as draft:
            for name in names:
                _download(api, job["id"], name, draft)
    print_result(json.loads((out / SUMMARY).read_bytes()), out)


def _download(api: Api, job_id: str, name: str, folder: Path) -> None:
    response = api.request("GET", f"/jobs/{job_id}/result", stream=True, params={"file": name}, timeout=None)
    try:
        with closing(response), (folder / Path(name).name).open("wb") as file:
            file.writelines(response.iter_bytes())
    except httpx.TransportError:
        raise InputError(
            f"The download was cut short. Try again: anabranch jobs fetch {job_id} --out DIR"
        ) from None


def _parts(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each file, with the name that it is sent under. A Zarr store goes as its files."""
    for path in paths:
        if path.is_dir():
            store = path.resolve().name.removesuffix(".zarr") + ".zarr"
            yield from ((f"{store}/{p.relative_to(path)}", p) for p in sorted(path.rglob("*")) if p.is_file())
        else:
            yield path.name, path
