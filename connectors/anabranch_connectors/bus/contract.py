"""What every bus promises."""

from collections.abc import Sequence
from typing import Protocol

MAX_MESSAGE_BYTES = 900_000
"""Under Kafka's default limit of 1 MB, with room for its own framing."""


class BusUnavailable(ConnectionError):
    """The bus did not confirm a message. It may or may not hold it; sending it again is safe."""


class Bus(Protocol):
    """Carries opaque messages, in order for each stream.

    A position is an integer from 0 that rises along a stream's messages. Positions may have gaps, and a
    message may arrive twice, at two positions. The bus must keep a message until the stream's checkpoint
    is past it. Methods may be called from several threads.
    """

    def capacity(self, streams: int) -> int:
        """The bytes that may wait for one stream, out of so many, before its senders are slowed."""

    def publish(self, stream: str, messages: Sequence[bytes]) -> list[int]:
        """Returns the messages' positions, once a crash can no longer lose them."""

    def publish_job(self, request: bytes) -> None:
        """Hands a request to one of the job workers, at least once. Returns once it is durable."""

    def forget(self, stream: str) -> None:
        """Frees what a deleted stream holds, where the bus can. Owners skip whatever stays."""

    def close(self) -> None: ...
