"""The plain words in which an incident is told."""

from collections.abc import Collection, Sequence
from functools import partial

from anabranch.incidents.evidence.table import BY_NAME
from anabranch.incidents.results import Deviation
from anabranch.intake.variables import Variable
from anabranch.stream.sentences import listing, number

MOST_CLAUSES = 3
_WHEN = {"daily": " at this time of day", "weekly": " at this time of the week"}
_WITHOUT_RANGE = ("stuck", "gaps", "unrest")
_BESIDE_MEAN = ("level", "shift", "plateau")
_number = partial(number, sure=6)  # The detector works in float32, so further digits would be made up.


def sentence(deviations: Sequence[Deviation], rates: Collection[Variable], accepted: bool) -> str:
    """What the variables did, most to blame first, with the figures of each clause's first."""
    clauses: dict[tuple[str, str], list[Deviation]] = {}
    for deviation in deviations:
        clauses.setdefault(_predicates(deviation), []).append(deviation)
    words = []
    for (one, several), alike in list(clauses.items())[:MOST_CLAUSES]:
        names = [_name(deviation.variable, rates) for deviation in alike]
        figures = _figures(alike[0])
        if figures:
            figures = f" ({listing(names[:1])}: {figures})" if len(alike) > 1 else f" ({figures})"
        words.append(f"{listing(names)} {several if len(alike) > 1 else one}{figures}")
    if accepted:
        words.append("this has not cleared, but is now taken as the new normal")
    text = "; ".join(words)
    # A variable's name keeps its own case.
    ours = text.startswith(("variable ", "variables ", "the rate of "))
    return f"{text[0].upper() + text[1:] if ours else text}."


def silence(seconds: float, over: bool) -> str:
    if over:
        return f"No record came for {duration(seconds)}. The feed has resumed."
    return f"No record has come for at least {duration(seconds)}."


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}s"
    return f"{seconds:.3g} second{'' if seconds == 1 else 's'}"


def _name(variable: Variable, rates: Collection[Variable]) -> Variable:
    return f"the rate of {listing([variable])}" if variable in rates else variable


def _side(deviation: Deviation, value: float | None) -> int:
    if value is None or deviation.usual_low is None or deviation.usual_high is None:
        return 0
    return (value > deviation.usual_high) - (value < deviation.usual_low)


def _predicates(deviation: Deviation) -> tuple[str, str]:
    worst, latest = _side(deviation, deviation.worst), _side(deviation, deviation.value)
    if deviation.evidence in _WITHOUT_RANGE or not worst or (deviation.evidence == "relation" and not latest):
        return BY_NAME[deviation.evidence].one, BY_NAME[deviation.evidence].several
    if latest == -worst:
        verb = "rose above, then fell below," if worst > 0 else "fell below, then rose above,"
    elif deviation.evidence in _WHEN:
        side = "above" if worst > 0 else "below"
        return f"was {side} its usual range", f"were {side} their usual ranges"
    else:
        verb = "rose above" if worst > 0 else "fell below"
    return f"{verb} its usual range", f"{verb} their usual ranges"


def _figures(deviation: Deviation) -> str:
    low, high, value, worst = deviation.usual_low, deviation.usual_high, deviation.value, deviation.worst
    if deviation.evidence == "gaps" or value is None or worst is None or low is None or high is None:
        return ""
    step = high - low or abs(worst - low)
    usual = (
        _number(low, step)
        if _number(low, step) == _number(high, step)
        else f"{_number(low, step)} to {_number(high, step)}"
    )
    if deviation.evidence in _BESIDE_MEAN and not deviation.beyond and deviation.usual_mean is not None:
        step = abs(value - deviation.usual_mean)
        return f"about {_number(value, step)}; usually about {_number(deviation.usual_mean, step)}"
    latest, farthest = (_number(one, max(step, abs(one - low) / 1_000)) for one in (value, worst))
    if deviation.evidence == "stuck":
        now = f"stuck at {latest}"
    elif not deviation.beyond:
        now = f"about {latest}"
    elif latest == farthest:
        now = f"at worst {farthest}"
    else:
        now = f"about {latest}, at worst {farthest}"
    return f"{now}; usually {usual}{_WHEN.get(deviation.evidence, '')}"
