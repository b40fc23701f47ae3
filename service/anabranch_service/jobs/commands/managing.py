"""`anabranch jobs`: the jobs of a running service."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from anabranch import InputError
from anabranch_connectors.client.transport import Api
from anabranch_connectors.jobs.limits import duration
from anabranch_service.cli.queries import Json, Token, Url
from anabranch_service.cli.terminal import print_table
from anabranch_service.jobs.commands.remote import wait_and_fetch

app = typer.Typer()

JobId = Annotated[str, typer.Argument(metavar="ID")]


@app.callback(invoke_without_command=True)
def jobs(
    context: typer.Context,
    url: Url = None,
    token: Token = None,
    limit: Annotated[int, typer.Option(min=1, help="The most jobs to list.")] = 50,
    as_json: Json = False,
) -> None:
    """List the jobs of a running service, from the newest."""
    if context.invoked_subcommand:
        return
    found = list(Api(url, token).items("/jobs", limit))
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("There is no job yet.")
    else:
        rows = (
            [job["id"], _time(job["submitted"]), job["analysis"], job["source"], _state(job)] for job in found
        )
        print_table(("Job", "Submitted (UTC)", "Analysis", "Input", "State"), rows, right=range(0))


@app.command()
def fetch(
    context: typer.Context,
    job_id: JobId,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for its files.")],
    url: Url = None,
    token: Token = None,
) -> None:
    """Wait for a job, and download its results."""
    api = _api(context, url, token)
    wait_and_fetch(api, api.json(_path(job_id)), out)


@app.command()
def cancel(context: typer.Context, job_id: JobId, url: Url = None, token: Token = None) -> None:
    """Stop a job that is queued or running."""
    state = _api(context, url, token).request("POST", f"{_path(job_id)}/cancel").json()["state"]
    print(
        f"Job {job_id} is cancelled." if state == "cancelled" else f"Job {job_id} had already ended: {state}."
    )


@app.command()
def delete(context: typer.Context, job_id: JobId, url: Url = None, token: Token = None) -> None:
    """Delete a job that has ended, with its uploads and results."""
    api = _api(context, url, token)
    if not (job := api.json(_path(job_id)))["finished"]:
        raise InputError(f"Job {job_id} is {job['state']}. Cancel it first.")
    api.request("DELETE", _path(job_id))
    print(f"Job {job_id} is deleted.")


def _api(context: typer.Context, url: str | None, token: str | None) -> Api:
    """The options may stand before the subcommand or after it."""
    before = {name: context.parent.params[name] for name in ("url", "token")} if context.parent else {}
    after = {"url": url, "token": token}
    # What was typed beats the environment, which fills in both places.
    typed = {
        name for name in after if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    }
    given = before | {name: after[name] for name in typed}
    return Api(given["url"], given["token"])


def _path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def _state(job: dict[str, Any]) -> str:
    if job["state"] == "running":
        left = "" if job["seconds_left"] is None else f", about {duration(job['seconds_left'])} left"
        return f"running: {job['progress']:.0%}{left}"
    return f"failed: {job['error']}" if job["error"] else job["state"]


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S}"
