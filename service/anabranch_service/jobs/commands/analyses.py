"""The command of each analysis, made from its declaration. This module's attribute NAME is that command."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.markup import escape

from anabranch import InputError
from anabranch.analysis import Analysis
from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.options import Option, as_typed, options_of
from anabranch_connectors.jobs.request import Choice
from anabranch_service.hosting.startup import lasting_objects
from anabranch_service.jobs.commands.terminal import print_result, progress_bar

_METAVARS = {"integer": "N", "number": "X", "array": "A,B", "string": "TEXT"}
_CHOICE_METAVARS = {
    "fields": "A,B",
    "select": "DIM=VALUE",
    "index": "DIM=N",
    "region": "BOX",
    "mask": "NAME",
    "axis": "ROLE=DIM",
    "units": "NAME=UNITS",
}


def __getattr__(name: str) -> Callable[..., None]:
    if name not in ANALYSES:
        raise AttributeError(name)
    with lasting_objects():
        analysis = load_analysis(name)

    def command(**given: Any) -> None:
        given = {key: value for key, value in given.items() if value not in (None, [])}
        options = {key: given.pop(key) for key in analysis.options.model_fields if key in given}
        _run(name, options=options, **given)

    parameters = _parameters(analysis)
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = (f"--example {key}: {example.description}" for key, example in analysis.examples.items())
    command.__doc__ = escape("\n\n".join([ANALYSES[name], *examples]))
    return command


def _parameters(analysis: Analysis[Any]) -> list[Parameter]:
    files = typer.Argument(
        metavar="FILE", help="The input: one file, or one for each field.", show_default=False
    )
    parameters = [
        _parameter("files", list[Path], files),
        _flag("out", Path, "The folder for result.nc, summary.json and report.html.", "DIR"),
        _flag("example", str, "A built-in input, in place of files.", "NAME"),
    ]
    if analysis.reference:
        parameters.append(_flag("reference", list[Path], analysis.reference, "FILE", "Method"))
    for option in options_of(Choice):
        kind = list[str] if option.kind == "array" else str
        text = f"{option.description} Example: {option.example}"
        parameters.append(_flag(option.name, kind, text, _CHOICE_METAVARS[option.name], "Input"))
    parameters += map(_method_flag, options_of(analysis.options))
    return [
        *parameters,
        _flag("url", str, "Run it as a job of the service at this address.", "URL", "As a job"),
        _flag("token", str, "The service's token, if it has one.", "TEXT", "As a job"),
        _flag(
            "on_server",
            bool,
            "The files are in the service's allowed folders: upload none.",
            None,
            "As a job",
        ),
        _flag("from_job", str, "Take this job's result as the input.", "ID", "As a job"),
        _flag("input_of", str, "Take this job's input again, with no new upload.", "ID", "As a job"),
        _flag("detach", bool, "Print the job's id, and do not wait.", None, "As a job"),
    ]


def _method_flag(option: Option) -> Parameter:
    # Values stay text here, so that the options' model checks them alike for every interface.
    text = option.description
    if option.default not in (None, []):
        text += f" Default: {as_typed(option.default)}."
    if option.kind == "boolean":
        return _parameter(option.name, bool, typer.Option(help=escape(text), rich_help_panel="Method"))
    if option.repeated:
        return _flag(option.name, list[str], f"{text} It may be repeated.", "TEXT", "Method")
    if option.choices:
        text += f" One of {', '.join(option.choices)}."
    return _flag(option.name, str, text, "NAME" if option.choices else _METAVARS[option.kind], "Method")


def _flag(name: str, kind: Any, text: str, metavar: str | None, panel: str | None = None) -> Parameter:
    flag = "--" + name.replace("_", "-")
    return _parameter(
        name, kind, typer.Option(flag, help=escape(text), metavar=metavar, rich_help_panel=panel)
    )


def _parameter(name: str, kind: Any, info: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, info])


def _run(
    analysis: str,
    files: Sequence[Path] = (),
    reference: Sequence[Path] = (),
    out: Path | None = None,
    url: str | None = None,
    token: str | None = None,
    on_server: bool = False,
    from_job: str | None = None,
    input_of: str | None = None,
    detach: bool = False,
    **request: Any,
) -> None:
    if url is not None:
        from anabranch_connectors.client.transport import Api
        from anabranch_service.jobs.commands.remote import submit, wait_and_fetch

        request |= {"analysis": analysis, "job": from_job, "input_of": input_of}
        if on_server:
            request |= {"files": list(map(str, files)), "reference": list(map(str, reference))}
            files = reference = ()
        api = Api(url, token)
        job = submit(api, request, files, reference)
        if detach:
            print(job["id"])
        else:
            print(f"Job {job['id']}: {api.url}/jobs/{job['id']}", flush=True)
            wait_and_fetch(api, job, out, [*files, *reference])
        return
    if on_server or from_job or input_of or detach:
        raise InputError(
            "--on-server, --from-job, --input-of and --detach are for jobs. Add --url with an address."
        )
    if out is None:
        raise InputError("There is no folder for the results. Add --out DIR.")
    with progress_bar() as show:
        with lasting_objects():
            from anabranch_service.jobs.commands.local import run_here

        summary = run_here(analysis, out, files, reference, show, **request)
    print_result(summary, out)
