"""How a stream's records are to be read."""

from dataclasses import dataclass, replace

from anabranch.stream.sentences import listing

FRAGMENTS = "*"
"""As `names` and `value`: each record holds some of the variables of its time, under their own names."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What the options and the format say, and then what the stream's first records add to that.

    Attributes:
        by: The columns that together name a member of a fleet.
        names: In long form, the columns that together name the variable in `value`.
        every: The seconds for which events are summed up.
        step: How many seconds apart two records of one tick may be.
        events: Each record is a separate event, as in a log.
        waits: The records hold no number, so the wait before each one is their variable.
        width: How many variables the first records had.
        sequences: Variables that only number or time the records.
        advice: The option that would settle a doubt.
    """

    by: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    value: str | None = None
    every: float | None = None
    step: float = 0.0
    events: bool = False
    waits: bool = False
    width: int = 1
    sequences: tuple[str, ...] = ()
    advice: str = ""

    @property
    def key_column(self) -> str | None:
        return "/".join(self.by) or None

    @property
    def is_one_machine(self) -> bool:
        """Otherwise a run of records may lack a variable because of what they are, and that is no change."""
        return not (self.events or self.by or self.value or self.every)

    def with_stated(self, by: tuple[str, ...], names: tuple[str, ...], values: tuple[str, ...]) -> "Shape":
        """The reader states the options' columns too, unless the first records lack some of them."""
        shape = replace(self, by=by) if len(by) >= len(self.by) else self
        if values and not names and not self.value:
            return replace(shape, names=(FRAGMENTS,), value=FRAGMENTS)
        whole = len(values) == 1 and len(names) >= max(1, len(self.names))
        return replace(shape, names=names, value=values[0]) if whole else shape

    def sentence(self, rates: tuple[str, ...], keys: int) -> str:
        """Empty for a plain wide table."""
        clauses = []
        if self.value == FRAGMENTS:
            clauses.append("with the records of one time joined")
        elif self.value:
            clauses.append(f"in long form (--long {','.join(self.names)},{self.value})")
        if keys > 1:
            clauses.append(f"as a fleet of {keys:,} ({' '.join(f'--by {column}' for column in self.by)})")
        if self.every:
            clauses.append(f"as sums for every {self.every:,g} s")
        if rates:
            clauses.append(f"with the counter{'s' * (len(rates) > 1)} {listing(rates)} turned into rates")
        return " ".join(filter(None, (f"Read {', '.join(clauses)}." if clauses else "", self.advice)))
