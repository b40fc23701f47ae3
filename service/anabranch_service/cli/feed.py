"""`anabranch feed`: sends records to a running service."""

import copy
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from anabranch import InputError
from anabranch.stream.sentences import counted
from anabranch.stream.settings import StreamSettings
from anabranch_connectors.config.declaring import declared
from anabranch_connectors.config.stream import StreamConfig, check_name
from anabranch_service.cli import feed_topic as topics
from anabranch_service.cli.queries import Token, Url
from anabranch_service.cli.stream_options import StreamOptions, with_stream_options
from anabranch_service.cli.terminal import printable, reading_bar
from anabranch_service.hosting.startup import lasting_objects

if TYPE_CHECKING:
    from anabranch_connectors.client.feeding import Feed
    from anabranch_connectors.ingest.reader import Reader

KDD99 = "kdd99"


@with_stream_options
def feed(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Files in order, - for standard input, river:NAME, kdd99, or kafka://HOSTS/TOPIC.",
        ),
    ],
    options: StreamOptions,
    stream: Annotated[str | None, Option(metavar="NAME", help="The stream. Created if it is new.")] = None,
    url: Url = None,
    token: Token = None,
    rate: Annotated[float | None, Option(metavar="N", help="Replay at N records a second.")] = None,
    speed: Annotated[
        float | None, Option(metavar="X", help="Replay at X times the records' own pace.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Go on as the last file grows or is rotated.")] = False,
    again: Annotated[bool, Option("--again", help="Also send the records that the stream has had.")] = False,
    wait: Annotated[bool, Option("--wait", help="Return only once all is processed.")] = False,
    download: Annotated[bool, Option("--download", help="Fetch kdd99 (2 MB), unless it is cached.")] = False,
    start: topics.Start = "earliest",
    columns: topics.ColumnNames = None,
    schema_registry: topics.Registry = None,
    kafka_option: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="A librdkafka option, as for TLS or SASL. Repeat for more.",
            rich_help_panel="Kafka",
        ),
    ] = None,
) -> None:
    """Send records to a running service. A file that was sent before resumes where it stopped."""
    with lasting_objects():
        from anabranch_connectors.client.feeding import Feed
        from anabranch_connectors.client.replay import Pace
        from anabranch_connectors.client.transport import Api

    pace = Pace(rate, speed)
    if sources == [KDD99] and (download or not Path(KDD99).is_file()):
        sources, options, stream = [_kdd99(download)], options.having(format=KDD99), stream or KDD99
    elif download:
        raise InputError('--download fetches only KDD99, as in "anabranch feed kdd99 --download".')
    if stream is None:
        raise InputError("Name the stream to feed, with --stream NAME.")
    api, is_topic = Api(url, token), any(source.startswith("kafka://") for source in sources)
    if follow or (is_topic and not wait):  # A feed without end outlasts any outage.
        api.patience = math.inf
    sending = Feed(api, check_name(stream), pace, again, _say)
    try:
        if is_topic:
            topic = topics.find(sources, options, start, columns, kafka_option, schema_registry)
            options = _inheriting(sending, options.having(format=None))  # that is the messages' format
            _prepare(sending, options, None)
            topics.send(sending, *topic, options.reading, wait and not follow, schema_registry)
        else:
            _send(sending, sources, _inheriting(sending, options), follow, wait)
    finally:
        if sending.sent or sending.skipped:
            _say(_outcome(sending))
    if wait:
        status = sending.api.settled(stream)
        records, groups = counted(status["records"], "record"), counted(status["groups"], "group")
        if sentence := status["shape"]["sentence"]:
            _say(sentence)
        print(f"Processed: the stream holds {records} in {groups}.")


def _say(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr, flush=True)


def _inheriting(sending: "Feed", options: StreamOptions) -> StreamOptions:
    """The options, with the stream's stored settings for those that were not given."""
    existing = sending.api.status(sending.stream)
    if existing is None:
        return options
    stored = existing["settings"] | existing["settings"]["method"]
    unset = [name for name, value in vars(options).items() if value in (None, []) and name in stored]
    return options.having(**{name: stored[name] for name in unset})


def _kdd99(download: bool) -> str:
    from anabranch_connectors.sources import kdd99

    path = kdd99.cached_path()
    if not path.exists():
        if not download:
            raise InputError("KDD99 is not on this machine yet. Pass --download to fetch it (2 MB).")
        _say(f"Downloading KDD99 to {path}.")
    return str(kdd99.download(path) if download else path)


def _send(sending: "Feed", sources: list[str], options: StreamOptions, follow: bool, wait: bool) -> None:
    from anabranch_connectors.ingest.reader import Reader

    ingest = sending.ingest(options.reading)
    everything = Reader(sources, copy.deepcopy(ingest), follow)
    if follow and (everything.is_pipe or not Path(sources[-1]).is_file()):
        follow = False
    if not everything.is_live:
        everything.count_ahead()  # bad input is refused before a stream is made for it
        sending.pace.require_times(bool(everything.columns.named("time", "clock")))
    known = len(everything.notices)
    _prepare(sending, options, None if everything.is_live else everything)
    told = set(everything.notices[known:])
    for notice in everything.notices[known:]:
        _say(notice)
    is_begun = len(sources) == 1 and not everything.is_live
    for index, source in enumerate(sources):
        following = follow and index == len(sources) - 1
        reader = everything if is_begun else Reader([source], ingest, following, len(sources) > 1)
        _send_one(sending, reader, told)
        while following:
            _say(f"{source} was rotated or emptied. Following the new file.")
            _send_one(sending, Reader([source], ingest, following), told)
    # A pipe's last records wait for the next pipe's, unless the user waits for their results.
    if wait or not everything.is_pipe:
        sending.flush()


def _prepare(sending: "Feed", options: StreamOptions, reader: "Reader | None") -> None:
    """Stores the settings, and sends the baseline."""
    from anabranch_connectors.client.transport import stream_path
    from anabranch_connectors.ingest.reader import read_baseline

    baseline = read_baseline(options.baseline, options.reading, reader) if options.baseline else None
    config = asdict(options.config(reader))
    settings = {name: config[name] for name, *_ in declared(StreamConfig)}
    stored = sending.api.request(
        "PUT", stream_path(sending.stream), json=settings | {"method": options.given(StreamSettings)}
    )
    sending.uid = stored.json()["uid"]
    for _ in sending.send(baseline, baseline=True) if baseline else ():
        pass


def _send_one(sending: "Feed", reader: "Reader", told: set[str]) -> None:
    def tell() -> None:
        for notice in reader.news():
            if notice not in told:
                told.add(notice)
                _say(notice)

    with reading_bar(reader) as show:
        for _ in sending.send(reader):
            tell()
            show(sending.sent)
    tell()


def _outcome(sending: "Feed") -> str:
    outcome = f'Sent {counted(sending.sent, "record")} to "{sending.stream}"'
    if sending.skipped:
        outcome += f", skipped {sending.skipped:,} that it had already"
    if sending.rejected:
        route = f"{sending.api.url}/api/v1/streams/{sending.stream}/rejected"
        outcome += f", and set aside {sending.rejected:,} (see {route})"
    return f"{outcome}."
