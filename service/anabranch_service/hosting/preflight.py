"""What must hold before the service's processes start: the folder is free, and Redis and Kafka are fit."""

import fcntl
import os
import subprocess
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
from anabranch_service.hosting.settings import Settings

_REDIS_SECONDS = 30.0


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
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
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


def wait_for_redis(settings: Settings, server: subprocess.Popen | None, stopping: threading.Event) -> bool:
    """Waits until Redis has loaded its data. False if the service was stopped meanwhile."""
    client = connect(settings.redis or "")
    deadline = time.monotonic() + (_REDIS_SECONDS if server else 5)
    while not stopping.is_set():
        try:
            with client:
                check_server(client)
                if not settings.kafka and client.exists(KAFKA_LAYOUT):
                    raise InputError("This Redis holds streams whose bus is Kafka. Pass --kafka HOSTS too.")
            return True
        except redis.BusyLoadingError:
            deadline = time.monotonic() + _REDIS_SECONDS
        except (redis.AuthenticationError, redis.ResponseError) as error:
            raise InputError(f"Redis refused the connection: {error}. Check the --redis URL.") from None
        except redis.RedisError as error:
            if server and server.poll() is not None:
                raise InputError(
                    f"The embedded server did not start. Its log is {settings.data_dir}/redis/server.log."
                ) from None
            if time.monotonic() > deadline:
                raise InputError(f"Redis does not answer: {error} Check the --redis URL.") from None
        time.sleep(0.02)
    return False
