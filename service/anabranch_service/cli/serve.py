"""`anabranch serve` and `anabranch demo`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from anabranch_service.cli import deployment
from anabranch_service.cli.spreading import spreading
from anabranch_service.jobs import flags as jobs

if TYPE_CHECKING:
    from anabranch_service.children import Child
    from anabranch_service.settings import Settings

Host = Annotated[
    str | None, Option(help="Any but a loopback address needs a token.", show_default="127.0.0.1")
]
Port = Annotated[int | None, Option(help="0 picks a free one.", show_default="8000")]
RedisUrl = Annotated[str | None, Option(metavar="URL", help="Use this Redis, and start no private one.")]
MaxBody = Annotated[
    str | None, Option(metavar="SIZE", help="Of a request with records.", show_default="256MiB")
]


@spreading(deployment.SharedOptions)
def serve(
    options: deployment.SharedOptions,
    port: Port = None,
    host: Host = None,
    redis: RedisUrl = None,
    no_workers: Annotated[bool, Option("--no-workers", help="Leave the work to `anabranch worker`.")] = False,
    max_body: MaxBody = None,
    token: deployment.Token = None,
    read_token: deployment.ReadToken = None,
    allowed_host: deployment.AllowedHost = None,
    allow_folder: jobs.AllowFolder = None,
    max_upload: jobs.MaxUpload = None,
    job_memory: jobs.Memory = None,
    job_disk: jobs.Disk = None,
    job_time: jobs.Time = None,
) -> None:
    """Start the API and the dashboard on one port, with the workers behind them. Ctrl-C stops it all."""
    given = dict(locals())
    given |= vars(given.pop("options"))
    from anabranch_service.children import WORKERS
    from anabranch_service.settings import load_settings

    settings = load_settings(**given)
    _start(settings, [] if settings.no_workers else WORKERS)


def demo(
    kdd99: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="Replay KDD99 from this file too."),
    ] = None,
    port: Port = None,
    host: Host = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where results are kept.", show_default="your cache folder")
    ] = None,
) -> None:
    """Start the service, and replay example streams into it without end. Nothing is downloaded."""
    from platformdirs import user_cache_path

    from anabranch_service.children import WORKERS, Child
    from anabranch_service.settings import load_settings

    if kdd99:
        os.environ["ANABRANCH_KDD99"] = str(kdd99.resolve())
    os.environ.setdefault("ANABRANCH_DISK_BUDGET", "1GB")
    settings = load_settings(port=port, host=host, data_dir=data_dir or user_cache_path("anabranch") / "demo")
    # The first picture needs no job worker, so that starts once the cores are free.
    workers = [child._replace(delay=5.0) if child.name == "jobs" else child for child in WORKERS]
    _start(settings, [*workers, Child("demo", "anabranch_service.demo:main")])


def _start(settings: "Settings", workers: Sequence["Child"]) -> None:
    from anabranch_service.children import WEB
    from anabranch_service.supervisor import supervise
    from anabranch_service.web import listen, url_of

    with listen(settings.host, settings.port) as listener:
        settings = settings.model_copy(update={"port": listener.getsockname()[1]})
        greeting = f"Anabranch is at {url_of(listener)}\nIts data is in {settings.data_dir}. Ctrl-C stops it."
        children = [WEB, *workers]
        supervise(settings, children, {WEB.name: listener.fileno()}, lambda: print(greeting, flush=True))
