"""Which of a stream's alerts are sent."""

from dataclasses import dataclass

from anabranch import InputError

MAX_COOL_DOWN = 30 * 86_400


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    """When a stream calls the operator's webhooks.

    Attributes:
        min_score: Findings that reach this score raise an alert.
        cool_down: Seconds in which the same subject raises no second alert.
    """

    enabled: bool = True
    min_score: float = 0.8
    cool_down: float = 300.0

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise InputError(f"min_score is {self.min_score}, but scores lie between 0 and 1.")
        if not 0 <= self.cool_down <= MAX_COOL_DOWN:
            raise InputError(
                f"cool_down is {self.cool_down}, but it must lie between 0 and {MAX_COOL_DOWN:,} seconds."
            )
