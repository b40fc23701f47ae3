"""Why a message did not arrive."""

from typing import NamedTuple


class Failure(NamedTuple):
    """`cause` never holds the URL. `refused` means that the receiver calls the request itself bad."""

    cause: str
    refused: bool = False
    retry_after: float = 0.0

    @classmethod
    def of_status(cls, status: int, retry_after: float = 0.0) -> "Failure":
        return cls(f"status {status}", status < 500 and status not in (408, 429), retry_after)
