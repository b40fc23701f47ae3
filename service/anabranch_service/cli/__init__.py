"""The `anabranch` command. A command's module is imported only when that command is asked for."""

import atexit
import gc
import sys
from pkgutil import resolve_name
from typing import Any

import typer

from anabranch import InputError
from anabranch.registry import ANALYSES

COMMANDS = {
    "demo": ("anabranch_service.cli.serve:demo", "Start the service with example streams."),
    "serve": ("anabranch_service.cli.serve:serve", "Start the API, the dashboard and the workers."),
    "worker": ("anabranch_service.cli.serve:worker", "Process streams and run jobs, for a deployment."),
    "feed": ("anabranch_service.cli.feed:feed", "Send records to a running service."),
    "run": ("anabranch_service.cli.run:run", "Process files with no server, and write the results."),
    "streams": ("anabranch_service.cli.queries:streams", "List the streams of a running service."),
    "incidents": ("anabranch_service.cli.queries:incidents", "List what went wrong in a stream."),
    "findings": (
        "anabranch_service.cli.queries:findings",
        "List a stream's findings, the most important first.",
    ),
    "windows": ("anabranch_service.cli.queries:windows", "List a stream's windows, and what changed."),
    "test-alert": (
        "anabranch_service.cli.trial_alert:send_test_alert",
        "Send a made-up alert to every target.",
    ),
    "jobs": (
        "anabranch_service.jobs.commands.managing:app",
        "List, cancel, fetch or delete the jobs of a running service.",
    ),
    **{name: (f"anabranch_service.jobs.commands.analyses:{name}", line) for name, line in ANALYSES.items()},
}
"""Each command's "module:function" (a Typer callback, or a Typer app) and its line in the help."""
_TWINS = "Each option has an environment twin: --some-name is ANABRANCH_SOME_NAME."


def _root(
    version: bool = typer.Option(False, "--version", help="Show the version."),
) -> None:
    """Live subspace clustering of data streams: what changed, in which variables and in which records."""
    if version:
        from importlib.metadata import version as version_of

        print(f"anabranch {version_of('anabranch')}")
        raise typer.Exit


def _add_twins(command: object) -> None:
    """Gives each option --some-name the environment variable ANABRANCH_SOME_NAME."""
    for parameter in getattr(command, "params", ()):
        names = [name for name in parameter.opts if name.startswith("--")]
        if names and not parameter.envvar:
            parameter.envvar = "ANABRANCH_" + names[0][2:].replace("-", "_").upper()
            parameter.show_envvar = False
    for subcommand in getattr(command, "commands", {}).values():
        _add_twins(subcommand)


def root_command(asked: str | None) -> Any:
    """All commands by name, with the options of the one `asked` for."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback(invoke_without_command=True)(_root)
    for name, (target, summary) in COMMANDS.items():
        command = resolve_name(target) if name == asked else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary, epilog=_TWINS)(command)
    root = typer.main.get_command(app)
    for subcommand in getattr(root, "commands", {}).values():
        _add_twins(subcommand)
    return root


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # spares the exit a search of all that was imported
    try:
        root_command(next(iter(arguments), None))(arguments, prog_name="anabranch")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
