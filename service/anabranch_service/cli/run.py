"""`anabranch run`: the service's processing, with no server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from anabranch.stream.sentences import counted
from anabranch_service.cli.stream_options import StreamOptions, with_stream_options
from anabranch_service.cli.terminal import moment, printable, reading_bar

if TYPE_CHECKING:
    from anabranch_service.offline.running import RunResults

_SHOWN_INCIDENTS, _SHOWN_FINDINGS, _SHOWN_REJECTED = 10, 5, 3


@with_stream_options
def run(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files in order, - for standard input, or river:NAME.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results. Made if it is new.")],
    options: StreamOptions,
) -> None:
    """Process files with no server.

    Writes incidents.json, labels.parquet, windows.json, findings.json, summary.json and report.html.
    """
    from anabranch_connectors.ingest.reader import Reader, read_baseline
    from anabranch_service.offline.running import run_offline

    reader = Reader(files, options.reading)
    config = options.config(reader)
    reader.count_ahead()  # so that the columns are known, and bad input is refused before anything is made
    baseline = read_baseline(options.baseline, options.reading, reader) if options.baseline else None

    def tell() -> None:
        for notice in reader.news():
            print(printable(notice), file=sys.stderr)

    tell()
    with reading_bar(reader) as show:
        outcome = run_offline(reader, config, out, baseline or (), show)
    if baseline and baseline.rejected:
        reader.notices.append(f"Set aside from the baseline: {counted(baseline.rejected, 'record')}.")
    tell()
    print(printable("\n".join(_lines(outcome, out))))


def _lines(outcome: "RunResults", out: Path) -> list[str]:
    summary = outcome.summary
    counts = [counted(summary[f"{noun}s"], noun) for noun in ("record", "group", "window", "outlier")]
    lines = ["{} in {}: {}, {}.".format(*counts)]
    if summary["gaps"]:
        lines.append(f"Missing or infinite: {counted(summary['gaps'], 'value')}, read as gaps.")
    if summary["rejected"]:
        lines.append(f"Set aside: {counted(summary['rejected'], 'record')}, listed in summary.json.")
        shown = summary["rejected_records"][:_SHOWN_REJECTED]
        lines += [f"  {item['where'] or 'row ' + str(item['row'])}: {item['cause']}" for item in shown]
    names = {"purity": "purity", "group_ari": "group ARI", "stream_ari": "stream ARI"}
    scores = summary.get("scores") or {}
    if known := [
        f"{word} {scores[name]:.3f}" for name, word in names.items() if scores.get(name) is not None
    ]:
        lines.append(f"Against the label: {', '.join(known)}.")
    lines += summary["notices"]
    if incidents := outcome.incidents:
        worst = sorted(incidents, key=lambda one: (not one.alert, -one.score))[:_SHOWN_INCIDENTS]
        told = f"{counted(len(incidents), 'incident')}, {summary['alerts']:,} of which would alert"
        lines.append(told + (":" if len(worst) == len(incidents) else f". The worst {len(worst)}:"))
        for incident in sorted(worst, key=lambda one: one.id):
            when = (
                f", {moment(incident.start_time)} UTC"
                if summary["time_column"] and incident.start_time
                else ""
            )
            lines.append(f"  From row {incident.first_row:,}{when}: {incident.sentence}")
    else:
        lines.append("No incident.")
    if findings := [finding.sentence for finding in outcome.findings if finding.incident is None]:
        lines.append(f"Findings ({min(_SHOWN_FINDINGS, len(findings))} of {len(findings):,}):")
        lines += [f"  {sentence}" for sentence in findings[:_SHOWN_FINDINGS]]
    return [*lines, f"Open {out / 'report.html'} to see it all."]
