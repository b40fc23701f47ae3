"""One attempt at a job, in a process that the worker watches and can kill."""

import shutil
import time
from dataclasses import dataclass

from rich.filesize import decimal

from anabranch_connectors.jobs.folders import JobFolders
from anabranch_connectors.jobs.limits import duration
from anabranch_connectors.jobs.store import Claim
from anabranch_service.jobs.progress import Forecast
from anabranch_service.jobs.workers.job_process import Done, Failed, JobProcess, Loaded, Step


@dataclass(frozen=True)
class Died:
    exit_code: int | None


class Attempt:
    def __init__(self, claim: Claim, folders: JobFolders, process: JobProcess) -> None:
        self.claim, self.process = claim, process
        self.forecast = Forecast(claim.order.estimate.seconds)
        self.ending: Done | Failed | Died | None = None
        self._out = folders.results(claim.order.id, claim.fence)
        for fence in range(1, claim.fence):
            shutil.rmtree(folders.results(claim.order.id, fence), ignore_errors=True)
        self._base_memory: int | None = None
        self._started = time.monotonic()
        process.start(claim.order, self._out)

    def check(self) -> None:
        """Reads the process's messages and holds it to its limits. Sets `ending` when it is over."""
        try:
            while self.ending is None and self.process.pipe.poll():
                match self.process.receive():
                    case Loaded(memory):
                        self._base_memory = memory
                    case Step(share, stage):
                        self.forecast.update(share, stage)
                    case ending:
                        self.ending = ending
        except (EOFError, ConnectionError):
            self.ending = Died(self.process.stop())
        if self.ending is None and (limit := self._passed_limit()):
            self.process.stop()
            lower = self.claim.order.estimate.lower
            self.ending = Failed(f"The job was stopped at its limit of {limit}. {lower}")

    def discard(self) -> None:
        self.process.stop()
        shutil.rmtree(self._out, ignore_errors=True)

    def _passed_limit(self) -> str | None:
        memory = 0 if self._base_memory is None else self.process.memory - self._base_memory
        limits = self.claim.order.limits
        if limits.seconds is not None and time.monotonic() - self._started > limits.seconds:
            return f"{duration(limits.seconds)} (--job-time)"
        return f"{decimal(limits.memory)} of memory (--job-memory)" if memory > limits.memory else None
