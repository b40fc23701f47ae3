"""The job worker's process."""

import os

from anabranch_service.hosting.settings import Settings
from anabranch_service.hosting.startup import lasting_objects


def main(settings: Settings) -> None:
    # Before the imports, which would otherwise slow the start of the rest of the service.
    os.nice(settings.job_niceness)
    with lasting_objects():
        from anabranch_service.jobs.workers.runner import run_jobs
    run_jobs(settings)
