"""What must hold before the service's processes start: the folder is free, and Redis and Kafka are fit."""

import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import redis

from anabranch import InputError
from anabranch_connectors.store.keys import KAFKA_LAYOUT
from anabranch_connectors.store.server import check_server, connect
from anabranch_connectors.store.versions import check_folder
from anabranch_service.hosting.settings import Settings

_REDIS_SECONDS = 30.0


def prepare_folder(data_dir: Path) -> None:
    """From here on, what this process and its children write is closed to other users."""
    check_folder(data_dir)
    try:
        tempfile.TemporaryFile(dir=data_dir).close()
    except OSError as error:
        raise InputError(
            f"The data folder {data_dir} cannot be written: {error.strerror}. Choose another with --data-dir."
        ) from None
    # A folder that its group may write to is shared on purpose.
    closed = stat.S_IRWXO if data_dir.stat().st_mode & stat.S_IWGRP else stat.S_IRWXO | stat.S_IRWXG
    os.umask(closed)
    for name in ("format", "lock", "mark", "streams", "jobs"):
        with suppress(OSError):  # It is not there yet, or is another user's.
            (data_dir / name).chmod((data_dir / name).stat().st_mode & ~closed)


@contextmanager
def locked(data_dir: Path) -> Iterator[int]:
    with (data_dir / "lock").open("a+") as file:
        deadline = time.monotonic() + 10
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            file.seek(0)
            holder = file.read().strip()
            # The server of a supervisor that has just been killed takes a moment to follow it.
            if is_alive(holder) or time.monotonic() > deadline:
                raise InputError(
                    f"The data folder {data_dir} is in use by another Anabranch (process {holder}). "
                    "Stop that one, or pass another --data-dir."
                )
            time.sleep(0.05)
        with suppress(OSError):  # On a full disk the service starts all the same, and health says so.
            file.truncate(0)
            os.write(file.fileno(), b"%d\n" % os.getpid())
        yield file.fileno()


def is_alive(pid: str) -> bool:
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except (ValueError, psutil.Error):
        return False


def check_kafka_options(settings: Settings) -> None:
    """A broker that is down is waited for, but a misspelt option would never come right."""
    for hosts, options in (
        (settings.kafka, settings.kafka_option),
        (settings.topics_kafka, settings.topics_kafka_option),
    ):
        if hosts and options:
            from anabranch_connectors.kafka.cluster import KafkaCluster

            KafkaCluster(hosts, options).producer()
    if settings.kafka and settings.kafka_option:
        from anabranch_connectors.kafka.faust_app import credentials

        credentials(settings.kafka_option)


def wait_for_redis(settings: Settings, server: subprocess.Popen | None, stopping: threading.Event) -> bool:
    """Waits until Redis has loaded its data. False if the service was stopped meanwhile."""
    client = connect(settings.redis or "")
    deadline = time.monotonic() + (_REDIS_SECONDS if server else 5)
    while not stopping.is_set():
        try:
            with client:
                check_server(client, settings.allow_volatile_redis)
                if not settings.kafka and client.exists(KAFKA_LAYOUT):
                    raise InputError("This Redis holds streams whose bus is Kafka. Pass --kafka HOSTS too.")
            return True
        except redis.BusyLoadingError:
            deadline = time.monotonic() + _REDIS_SECONDS
        except redis.exceptions.OutOfMemoryError:
            return True  # Only a running service can delete streams.
        except (redis.AuthenticationError, redis.ResponseError) as error:
            raise InputError(f"Redis refused the connection: {error}. Check the --redis URL.") from None
        except redis.RedisError as error:
            if server and server.poll() is not None:
                raise InputError(
                    f"The embedded server did not start. Its log is {settings.data_dir}/redis/server.log. "
                    f"Its disk has {shutil.disk_usage(settings.data_dir).free / 1e6:,.0f} MB free."
                ) from None
            if time.monotonic() > deadline:
                raise InputError(f"Redis does not answer: {error} Check the --redis URL.") from None
        time.sleep(0.02)
    return False
