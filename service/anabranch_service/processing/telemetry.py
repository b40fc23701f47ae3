"""All that a stream keeps because of its shape. It is packed apart, since a fleet's is large."""

from dataclasses import dataclass

from anabranch.stream.sentences import counted
from anabranch_connectors.batches import Roles
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.store.fleet import FleetSummary
from anabranch_connectors.store.model import ShapeStatus
from anabranch_service.processing.key_history import KeyHistory
from anabranch_service.processing.shaping.shape import Shape
from anabranch_service.processing.shaping.shaper import Shaper
from anabranch_service.processing.watching import Watching


@dataclass
class Telemetry:
    """`watching` and `history` are made once the shape is settled.

    Attributes:
        begun: The stream's own records have begun, so a baseline is over.
    """

    shaper: Shaper
    begun: bool = False
    watching: Watching | None = None
    history: KeyHistory | None = None

    @classmethod
    def new(cls, options: ReadOptions) -> "Telemetry":
        *names, value = options.long_columns or [""]
        shape = Shape(by=options.by, names=tuple(names), value=value or None, every=options.every_seconds)
        return cls(Shaper(shape, options.conditions, options.only))

    @classmethod
    def plain(cls, begun: bool) -> "Telemetry":
        """For a stream of format 1, whose records were never reshaped."""
        return cls(Shaper(Shape(), settled=True, rates=None), begun)

    def take_stated(self, roles: Roles) -> None:
        """What the format says, and how the input spells the columns that the options name."""
        shaper = self.shaper
        by, names, values, counters = (
            tuple(name for name, stated in roles.stated.items() if stated == role)
            for role in ("key", "name", "value", "counter")
        )
        if shaper.rates and counters:
            shaper.rates.stated = tuple(dict.fromkeys((*shaper.rates.stated, *counters)))
        if not shaper.settled and not shaper.sample.count:
            shaper.shape = shaper.shape.with_stated(by, names, values)

    def watch(self) -> Watching:
        if self.watching is None:
            self.watching = Watching.of(self.shaper.shape)
            self.history = KeyHistory() if self.shaper.shape.by else None
        return self.watching

    def fleet(self) -> FleetSummary | None:
        if not (self.history and self.watching and self.watching.fleet):
            return None
        return self.history.summary(
            self.shaper.shape.key_column, self.shaper.keys.names, self.watching.fleet.silent
        )

    def status(self) -> ShapeStatus:
        shaper = self.shaper
        if not shaper.settled:
            return ShapeStatus(filtered=shaper.filtered)
        return ShapeStatus(
            sentence=shaper.shape.sentence(shaper.counters, len(shaper.keys)),
            key_column=shaper.shape.key_column,
            keys=len(shaper.keys),
            rates=list(shaper.counters),
            reshaped=bool(shaper.widening or shaper.spans or shaper.shape.waits),
            filtered=shaper.filtered,
            late=shaper.late,
            dropped=shaper.widening.dropped if shaper.widening else 0,
        )

    def notices(self, status: ShapeStatus) -> list[str]:
        noun, shaper = "value" if self.shaper.widening else "record", self.shaper
        fate = "counted in the span that was open" if shaper.spans else "read when they came"
        told = {
            status.sentence: bool(status.sentence),
            f"Left out by --where: {counted(status.filtered, 'record')}.": status.filtered,
            f"Late, and {fate}: {counted(status.late, noun)}.": status.late,
            f"Dropped, since a newer one had come: {counted(status.dropped, noun)}.": status.dropped,
        }
        return [sentence for sentence, due in told.items() if due]
