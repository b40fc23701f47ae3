"""The text values that set an incident's records apart from those before them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from anabranch.stream.sentences import listing

MOST_NAMED = 6
LEAST_SHARE = 0.4
CHANCE = 1e-4
_LONGEST = 60


def setting_apart(inside: Sequence[str | None], before: Sequence[str | None]) -> str | None:
    """The commonest value `inside`, if it is common there, and was far rarer before."""
    for value, count in Counter(filter(None, inside)).most_common(1):
        share, usual = count / len(inside), (before.count(value) + 1) / (len(before) + 2)
        if count > 1 and share >= max(LEAST_SHARE, 2.5 * usual) and (usual / share) ** count < CHANCE:
            return value
    return None


def having(values: Mapping[str, str]) -> str:
    """As in: src "10.0.0.9" and state "REJ". Addresses come first, since they say who did it."""
    columns = sorted(values, key=lambda column: not _is_address(values[column]))
    return listing([f'{column} "{values[column][:_LONGEST]}"' for column in columns], MOST_NAMED)


def _is_address(value: str) -> bool:
    return value.count(".") == 3 or value.count(":") >= 2
