"""Where jobs are requested, looked up, cancelled and deleted."""

import secrets
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from rich.filesize import decimal

from anabranch.analysis import Estimate
from anabranch.errors import InputError
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from anabranch_connectors.bus.sender import BusFull
from anabranch_connectors.jobs.folders import AllowedFolders, JobFolders, flush, stamped, unchanged
from anabranch_connectors.jobs.limits import Limits, check_fit
from anabranch_connectors.jobs.request import RESULT, RESULT_OF, InputFile, JobRequest, Task, drafted
from anabranch_connectors.jobs.store import Job, JobStore, Order
from anabranch_connectors.store.model import NotFound
from anabranch_connectors.store.redis_store import Conflict

MAX_UNFINISHED = 1_000


@dataclass(frozen=True)
class Upload:
    name: str
    content: BinaryIO


@dataclass
class JobService:
    """What the routes and the pages share.

    Attributes:
        inspect: Completes a draft, and estimates it from its files.
        revisit: Takes a task, the folder of its result and a question for its analysis's `revisit`.
        publish: Returns once the request is durable.
        disk: The bytes for all jobs' files. By default, half of what they and the free space come to.
    """

    store: JobStore
    folders: JobFolders
    allowed: AllowedFolders
    limits: Limits
    inspect: Callable[[Task, Path], tuple[Task, Estimate]]
    revisit: Callable[[Task, Path, dict[str, Any]], Mapping[str, Any]]
    publish: Callable[[bytes], None]
    disk: int | None = None

    def submit(
        self, request: JobRequest, files: Sequence[Upload] = (), reference: Sequence[Upload] = ()
    ) -> Job:
        """Checks a request, keeps its uploads and sends it on. A refused request leaves nothing behind."""
        if self.store.unfinished() >= MAX_UNFINISHED:
            raise BusFull(f"{MAX_UNFINISHED:,} jobs are waiting, which is the limit. Try again later.")
        job_id = secrets.token_hex(6)
        folder = self.folders.of(job_id)
        folder.mkdir(parents=True)
        try:
            order = self._order(job_id, request, files, reference)
            flush(folder)
            payload = order.model_dump_json().encode()
            if len(payload) > MAX_MESSAGE_BYTES:
                raise InputError(
                    f"The request takes {len(payload):,} bytes, but the limit is {MAX_MESSAGE_BYTES:,}."
                )
            self.publish(payload)
        except BaseException:
            shutil.rmtree(folder)
            raise
        self.store.record(payload, due=False)
        return self.get(job_id)

    def get(self, job_id: str) -> Job:
        job = self.store.get(job_id)
        if job is None:
            raise NotFound(f'There is no job "{job_id}".')
        return job

    def cancel(self, job_id: str) -> Job:
        self.store.cancel(job_id)
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        """Removes a job with its uploads and results. Files in allowed folders stay."""
        job = self.get(job_id)
        self.store.forget(job.id)
        shutil.rmtree(self.folders.of(job.id), ignore_errors=True)

    def results(self, job: Job) -> Path:
        """The folder of a job's output files."""
        if job.state != "done":
            why = f"it failed. {job.error}" if job.error else f"it is {job.state}."
            raise Conflict(f"Job {job.id} has no result: {why}")
        folder = self.folders.results(job.id, job.fence)
        if not (folder / RESULT).exists():
            raise NotFound(f"The files of job {job.id} are not in the data folder. Workers must share it.")
        return folder

    def _order(
        self, job_id: str, request: JobRequest, files: Sequence[Upload], reference: Sequence[Upload]
    ) -> Order:
        folder = self.folders.of(job_id)
        inputs = self._gather(request.files, files, folder / "input")
        second = self._gather(request.reference, reference, folder / "reference")
        source = None
        others = [other for other in (request.job, request.input_of) if other]
        if others and (inputs or request.example or len(others) > 1):
            raise InputError("There are both a job and another input. Give one or the other.")
        if request.job:
            result = self.results(self.get(request.job)) / RESULT
            _link(result, folder / RESULT)
            inputs, source = [stamped(folder / RESULT, folder)], RESULT_OF + request.job
        if request.input_of:
            earlier = self.get(request.input_of).order.task
            inputs, source = self._again(request.input_of, earlier.files, folder), earlier.source
            request = request.model_copy(update={"example": earlier.example})
        if request.reference_of and not second:
            second = self._again(
                request.reference_of, self.get(request.reference_of).order.task.reference, folder
            )
        draft = drafted(request, inputs, second, source)
        task, estimate = self.inspect(draft, folder)
        check_fit(estimate, self.limits, folder)
        self._check_room(estimate, folder)
        now = datetime.now(UTC)
        return Order(id=job_id, submitted=now, task=task, limits=self.limits, estimate=estimate)

    def _check_room(self, estimate: Estimate, folder: Path) -> None:
        """Results are never deleted to make room, and jobs must not fill the disk that streams need."""
        held = self.folders.size()
        limit = self.disk or (held + shutil.disk_usage(folder).free) // 2
        taken = held + int(self.store.promised_bytes())
        if taken + estimate.disk > limit:
            raise InputError(
                f"This would take about {decimal(int(estimate.disk))} of disk, but uploads and results "
                f"already take {decimal(taken)}, and their limit is {decimal(limit)} (--job-disk). "
                f"{estimate.lower} Deleting a finished job frees its share."
            )

    def _gather(self, names: Sequence[str], uploads: Sequence[Upload], folder: Path) -> list[InputFile]:
        named = [stamped(self.allowed.find(name)) for name in names]
        return named + [stamped(path, folder.parent) for path in _save(uploads, folder)]

    def _again(self, job_id: str, files: Sequence[InputFile], folder: Path) -> list[InputFile]:
        """Another job's input files. One in an allowed folder is taken as it is now, if still allowed."""
        taken = []
        for file in files:
            if file.stamp:
                taken.append(stamped(self.allowed.find(file.path)))
            else:
                _link(unchanged(file, self.folders.of(job_id)), folder / file.path)
                taken.append(file)
        return taken


def _link(source: Path, link: Path) -> None:
    """Gives a file, or each in a Zarr store, a second name, so that either job can be deleted."""
    if source.is_dir():
        for part in source.iterdir():
            _link(part, link / part.name)
        return
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.hardlink_to(source)
    except OSError:  # Some network file systems have no hard links.
        shutil.copyfile(source, link)


def _save(uploads: Sequence[Upload], folder: Path) -> list[Path]:
    """Writes uploads under their own names, which may name their fields. Returns the files and stores.

    Only the last part of a name counts, except within a Zarr store, which arrives as its files.
    """
    saved: dict[Path, None] = {}
    for upload in uploads:
        parts = upload.name.replace("\\", "/").split("/")
        parts = parts[next((at for at, part in enumerate(parts) if part.endswith(".zarr")), -1) :]
        if any(
            part in ("", ".", "..") or not part.isprintable() or len(part.encode()) > 255 for part in parts
        ):
            raise InputError(f"An upload is named {upload.name!r:.300}, which is not a file's name.")
        path = folder.joinpath(*parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                shutil.copyfileobj(upload.content, file, 1 << 20)
        except FileExistsError:
            raise InputError(f'Two uploads are named "{path.name}". Rename one.') from None
        except OSError as error:
            raise InputError(f'"{path.name}" could not be stored: {error.strerror}.') from None
        saved[folder / parts[0]] = None
    return list(saved)
