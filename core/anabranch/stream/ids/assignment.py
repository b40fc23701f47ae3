"""Lasting ids: each part takes the id of the cluster whose remembered records land in it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, step
from anabranch.simd import count, first, load
from anabranch.stream.ids.memory import LATEST
from anabranch.stream.notes import BIRTH, EXPIRY, MERGE, RETURN, SPLIT, note
from anabranch.stream.points import ZERO, Doubles, Integers, Labels, widen

BIRTH_SIZE = 5
SPLIT_GROUPS = 3
EXPIRY_GROUPS = 20
DORMANT_KEPT = 256
MOST_SLOTS = 2048

CLUSTER = np.dtype(
    [
        (name, np.int64)
        for name in ("id", "last_seen", "sightings", "records", "apart_for", "alive", "counted_in")
    ]
)
Clusters = NDArray[np.void]
FIELDS = [
    ("slots", np.int64),
    ("next_id", np.int64),
    ("notes", np.int64),
    ("last_id", np.int64),
    ("just_looked", np.int64),
]


class Ties(NamedTuple):
    """Remembered records that must land in a part to tie it, and in one too small for an id of its own;
    and the share of the main piece's size with which another piece may split off."""

    votes: int = 3
    small_votes: int = 16
    split_share: float = 0.1


class ComponentParts(NamedTuple):
    """What ids are given to: the components, and after them the further parts of those that were cut."""

    wholes: Integers  # each one's component
    sizes: Integers
    needed: Integers  # the records that it needs for an id of its own


@leaf
def _record(space: Any, notes: Doubles, kind: int, cluster: int, other: int) -> None:
    note(space, notes, (float(kind), float(cluster), float(other), 0.0, 0.0))


@leaf
def _vacant_slot(space: Any, clusters: Clusters, group: int) -> int:
    """A new slot, or else the one unseen for longest; -1 when this group uses them all."""
    oldest, dormant = -1, 0
    for slot in range(space.slots if space.slots >= DORMANT_KEPT else 0):
        if clusters[slot].last_seen < group:
            dormant += 1
            if oldest < 0 or clusters[slot].last_seen < clusters[oldest].last_seen:
                oldest = slot
    if dormant < DORMANT_KEPT and space.slots < len(clusters):
        space.slots += 1
        return space.slots - 1
    return oldest


@step
def _claims(
    clusters: Clusters,
    landings: Labels,
    sizes: Integers,
    needed: Integers,
    ties: Ties,
    previous: int,
    opening: int,
) -> tuple[Integers, Integers, Integers]:
    """Each slot's home (where most of it lands); each part's heir among the slots at home in it; and
    for each part the slot that lands in it most."""
    homes, home_votes = np.empty(len(landings), np.int64), np.zeros(len(landings), np.int64)
    heirs, sources = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    source_votes, best_votes = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    for part in range(len(sizes)):
        heirs[part] = sources[part] = -1
    for slot in range(len(landings)):
        lanes, home = load(landings, (slot, 0)), -1
        left = lanes >= ZERO
        while left:
            part = widen(landings[slot, first(left)])
            votes = count(lanes == part)
            # The stream runs on from this cluster's latest record into the first of this group.
            if part == opening and landings[slot, LATEST] == opening and clusters[slot].id == previous:
                votes = max(votes, ties.votes)
            left &= lanes != part
            if votes < (ties.votes if sizes[part] >= needed[part] else ties.small_votes):
                continue
            if votes > source_votes[part]:
                sources[part], source_votes[part] = slot, votes
            if votes > home_votes[slot] or (votes == home_votes[slot] and sizes[part] > sizes[home]):
                home, home_votes[slot] = part, votes
        homes[slot] = home
        if home >= 0:
            best_votes[home] = max(best_votes[home], home_votes[slot])
    # Among clusters that overlap about as well, the one with most records keeps its id.
    for slot in range(len(landings)):
        home = homes[slot]
        if home < 0 or 2 * home_votes[slot] < best_votes[home]:
            continue
        if heirs[home] < 0 or clusters[slot].records > clusters[heirs[home]].records:
            heirs[home] = slot
    return homes, heirs, sources


@step
def assign_ids(
    space: Any,
    clusters: Clusters,
    landings: Labels,
    parts: ComponentParts,
    opening: int,
    group: int,
    ties: Ties,
    notes: Doubles,
) -> tuple[Integers, Integers]:
    """Each part's id, -1 for outliers, and its slot, -1 where there is none. Adds to `notes`."""
    sizes, needed, cut = parts.sizes, parts.needed, np.zeros(len(parts.sizes), np.bool_)
    for part, whole in enumerate(parts.wholes):
        cut[part] = cut[whole] = part != whole
    homes, slots, sources = _claims(clusters, landings, sizes, needed, ties, space.last_id, np.int64(opening))
    ids, parents = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    largest_piece = np.zeros(len(landings), np.int64)
    for part in range(len(sizes)):
        parents[part] = ids[part] = -1
    for part in range(len(sizes)):
        if slots[part] < 0 and sources[part] >= 0:
            main = homes[sources[part]]
            parents[part] = slots[main]
            if sizes[part] >= max(needed[part], ties.split_share * sizes[main]) and not cut[part]:
                largest_piece[slots[main]] = max(largest_piece[slots[main]], sizes[part])
    for slot in range(len(landings)):
        cluster, heir = clusters[slot], slots[homes[slot]] if homes[slot] >= 0 else -1
        cluster.apart_for = cluster.apart_for + 1 if largest_piece[slot] else 0
        if heir == slot:
            if not cluster.alive:
                _record(space, notes, RETURN, cluster.id, -1)
            cluster.alive, cluster.last_seen = True, group
        elif cluster.alive and (heir >= 0 or group - cluster.last_seen >= EXPIRY_GROUPS):
            _record(
                space,
                notes,
                MERGE if heir >= 0 else EXPIRY,
                cluster.id,
                clusters[heir].id if heir >= 0 else -1,
            )
            cluster.alive = False
    for part in range(len(sizes)):
        parent = parents[part]
        splits = (
            parent >= 0
            and clusters[parent].apart_for >= SPLIT_GROUPS
            and sizes[part] == largest_piece[parent]
        )
        splits |= parent >= 0 and cut[part] and space.just_looked and sizes[part] >= needed[part]
        if parent >= 0 and not splits:
            slots[part] = parent
        if slots[part] >= 0:
            ids[part] = clusters[slots[part]].id
        elif sizes[part] >= needed[part]:
            ids[part] = space.next_id
            space.next_id += 1
            _record(
                space,
                notes,
                SPLIT if splits else BIRTH,
                ids[part],
                clusters[parent].id if splits else -1,
            )
            if splits:
                clusters[parent].sightings = clusters[parent].apart_for = 0
            slots[part] = slot = _vacant_slot(space, clusters, group)
            if slot >= 0:
                cluster = clusters[slot]
                if cluster.alive:
                    _record(space, notes, EXPIRY, cluster.id, -1)
                cluster.id, cluster.last_seen, cluster.alive = ids[part], group, True
                cluster.sightings = cluster.records = cluster.apart_for = 0
                cluster.counted_in = -1
    space.just_looked = False
    return ids, slots


@leaf
def count_sighting(space: Any, cluster: Any, records: int) -> None:
    cluster.sightings += 1
    cluster.records += records
    if records and cluster.counted_in != space.window:
        space.window_clusters += 1
        cluster.counted_in = space.window
