"""Connects to Redis, and refuses a server that could lose results."""

from typing import Any

import redis

from anabranch import InputError
from anabranch_connectors.store import keys
from anabranch_connectors.store.migrations import from_format_1
from anabranch_connectors.store.versions import FORMAT, check_format

OLDEST_VERSION = 7


def connect(url: str) -> Any:
    try:
        return redis.Redis.from_url(url, socket_timeout=30, socket_connect_timeout=5, protocol=2)
    except ValueError as error:
        raise InputError(f"The Redis URL cannot be used: {error}") from None


def check_server(client: Any, volatile: bool = False) -> None:
    """Changes nothing in a server that it refuses. It asks INFO, since hosted servers often hide CONFIG."""
    server = client.info()
    if server.get("loading"):  # until it has loaded, it reports appendonly as off
        raise redis.BusyLoadingError("Redis is loading its data.")
    if int(str(server["redis_version"]).split(".")[0]) < OLDEST_VERSION:
        raise InputError(f"Redis is version {server['redis_version']}, but 7.0 or later is needed.")
    if server.get("cluster_enabled"):
        raise InputError("This Redis is part of a cluster. Use a single server: cluster-enabled no.")
    if (policy := server.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise InputError(
            f"Redis has maxmemory-policy {policy}, so it may evict results. Set maxmemory-policy noeviction."
        )
    if not server.get("aof_enabled") and not volatile:
        raise InputError(
            "Redis has appendonly no, so a restart would lose results, which --allow-volatile-redis accepts. "
            "Set appendonly yes, with appendfsync always."
        )
    if check_format(client.get(keys.FORMAT), "Redis") == 1:
        from_format_1(client)
    client.set(keys.FORMAT, FORMAT, nx=True)
