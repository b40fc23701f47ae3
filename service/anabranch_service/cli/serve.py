"""`anabranch serve`, `anabranch worker` and `anabranch demo`. Their options are made from `Settings`."""

import os
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_cache_path
from typer import Option

from anabranch import InputError
from anabranch_service.hosting.children import WEB, WORKERS, Child
from anabranch_service.hosting.listening import listen, url_of
from anabranch_service.hosting.settings import Flag, Settings, load_settings

_FLAGS = {
    name: flag
    for name, field in Settings.model_fields.items()
    for flag in field.metadata
    if isinstance(flag, Flag)
}


def _option(name: str) -> Any:
    """Text, or None if it is not given: `Settings` does the parsing, and has the default."""
    flag, default = _FLAGS[name], Settings.model_fields[name].default
    option = Option(
        f"--{name.replace('_', '-')}",
        metavar=flag.metavar,
        help=flag.help + " Repeat for more." * flag.repeats,
        show_default=flag.default or (str(default) if default else False),
        rich_help_panel=flag.panel,
    )
    kind: Any = list[str] if flag.repeats else str if flag.metavar else bool
    return Annotated[kind | None, option]


def with_options(names: Iterable[str]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        command.__annotations__ = kinds = {name: _option(name) for name in names}
        command.__signature__ = Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kinds[name]) for name in kinds]
        )
        return command

    return decorate


@with_options(_FLAGS)
def serve(**given: Any) -> None:
    """Start the API and the dashboard on one port, with the workers behind them. Ctrl-C stops it all."""
    settings = _checked(load_settings(**given))
    _start(settings, [] if settings.no_workers else WORKERS)


@with_options(name for name, flag in _FLAGS.items() if not flag.web)
def worker(**given: Any) -> None:
    """Process streams and run jobs for `serve --no-workers`. Start one for each core that it may use."""
    from anabranch_service.hosting.supervisor import supervise

    # A worker listens nowhere, so it needs no token.
    settings = load_settings(**given, host="127.0.0.1")
    if settings.redis is None:
        raise InputError("A worker needs --redis URL: the Redis that `anabranch serve` was given.")
    supervise(_checked(settings), WORKERS)


def _checked(settings: Settings) -> Settings:
    """Here and not in `Settings`, so that only the relay, of all the children, loads Apprise."""
    if settings.notify:
        from anabranch_service.alerts.targets import targets_of

        targets_of(settings)
    return settings


Port, Host = _option("port"), _option("host")


def demo(
    kdd99: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="Replay KDD99 from this file too."),
    ] = None,
    port: Port = None,  # type: ignore[valid-type]
    host: Host = None,  # type: ignore[valid-type]
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where results are kept.", show_default="your cache folder")
    ] = None,
) -> None:
    """Start the service, and replay example streams into it without end. Nothing is downloaded."""

    if kdd99:
        os.environ["ANABRANCH_KDD99"] = str(kdd99.resolve())
    os.environ.setdefault("ANABRANCH_DISK_BUDGET", "1GB")
    settings = load_settings(port=port, host=host, data_dir=data_dir or user_cache_path("anabranch") / "demo")
    # The first picture needs no job worker, so that starts once the cores are free.
    workers = [child._replace(delay=5.0) if child.name == "jobs" else child for child in WORKERS]
    _start(settings, [*workers, Child("demo", "anabranch_service.cli.demo_streams:main")])


def _start(settings: Settings, workers: Sequence[Child]) -> None:
    from anabranch_service.hosting.supervisor import supervise

    with listen(settings.host, settings.port) as listener:
        settings = settings.model_copy(update={"port": listener.getsockname()[1]})
        greeting = f"Anabranch is at {url_of(listener)}\nIts data is in {settings.data_dir}. Ctrl-C stops it."
        children = [WEB, *workers]
        supervise(settings, children, {WEB.name: listener.fileno()}, lambda: print(greeting, flush=True))
