"""Why Redis did not do what it was asked, in words for an operator."""

import redis
from redis import exceptions

FULL = "Redis is full: it is at its maxmemory. Raise that, or delete streams."

_CAUSES = {
    exceptions.OutOfMemoryError: FULL,
    exceptions.ReadOnlyError: "Redis is a read-only replica. Point --redis at its primary.",
    exceptions.BusyLoadingError: "Redis is loading its data.",
    exceptions.AuthenticationError: "Redis refuses the password.",
    exceptions.NoPermissionError: "Redis's ACL forbids a command that the service needs.",
}


def redis_failure(error: redis.RedisError) -> str:
    """Never the error's own text, which may quote a command and so a user's records.

    >>> redis_failure(redis.TimeoutError())
    'Redis does not answer (TimeoutError).'
    """
    if "MISCONF" in str(error):
        return "Redis cannot write to its disk, which may be full."
    return _CAUSES.get(type(error)) or f"Redis does not answer ({type(error).__name__})."
