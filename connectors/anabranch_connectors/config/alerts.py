"""Which of a stream's alerts are sent."""

from dataclasses import dataclass

from anabranch import InputError
from anabranch.incidents.results import ALERT_SCORE

MAX_COOL_DOWN = 30 * 86_400


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    """Which of a stream's incidents reach the operator's targets.

    Attributes:
        min_score: Incidents that reach this score raise an alert.
        cool_down: Seconds in which the same variables and key raise no second alert.
    """

    enabled: bool = True
    min_score: float = ALERT_SCORE
    cool_down: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise InputError(f"min_score is {self.min_score}, but scores lie between 0 and 1.")
        if not 0 <= self.cool_down <= MAX_COOL_DOWN:
            raise InputError(
                f"cool_down is {self.cool_down}, but it must lie between 0 and {MAX_COOL_DOWN:,} seconds."
            )
