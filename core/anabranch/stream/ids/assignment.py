"""Lasting ids: each component takes the id of the cluster whose remembered records land in it."""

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
    + [("share", np.float64)]
)
Clusters = NDArray[np.void]
FIELDS = [("slots", np.int64), ("next_id", np.int64), ("notes", np.int64), ("last_id", np.int64)]


class Ties(NamedTuple):
    """Remembered records that must land in a component to tie it, and in one too small for an id of its own;
    and the share of the main piece's size with which another piece may split off."""

    votes: int = 3
    small_votes: int = 16
    split_share: float = 0.1


@step
def birth_sizes(records: int, homes: Labels, components: int, thin_edges: bool) -> Integers:
    """The records that each component needs for an id of its own.

    Where a cluster's edge is thin, in few variables or correlated ones, strings of records form there by
    chance. With `thin_edges`, a component needs more for each ball that it spans.
    """
    least = max(3, min(BIRTH_SIZE, records // 25))
    needed = np.zeros(components, np.int64)
    for home in homes:
        so_far = needed[home]
        needed[home] = least if so_far == 0 or not thin_edges else min(so_far + 2, 4 * least)
    return needed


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
    """Each slot's home (where most of it lands); each component's heir among the slots at home in it; and
    for each component the slot that lands in it most."""
    homes, home_votes = np.empty(len(landings), np.int64), np.zeros(len(landings), np.int64)
    heirs, sources = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    source_votes, best_votes = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    for component in range(len(sizes)):
        heirs[component] = sources[component] = -1
    for slot in range(len(landings)):
        lanes, home = load(landings, (slot, 0)), -1
        left = lanes >= ZERO
        while left:
            component = widen(landings[slot, first(left)])
            votes = count(lanes == component)
            # The stream runs on from this cluster's latest record into the first of this group.
            if component == opening and landings[slot, LATEST] == opening and clusters[slot].id == previous:
                votes = max(votes, ties.votes)
            left &= lanes != component
            if votes < (ties.votes if sizes[component] >= needed[component] else ties.small_votes):
                continue
            if votes > source_votes[component]:
                sources[component], source_votes[component] = slot, votes
            if votes > home_votes[slot] or (votes == home_votes[slot] and sizes[component] > sizes[home]):
                home, home_votes[slot] = component, votes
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
    sizes: Integers,
    needed: Integers,
    opening: int,
    group: int,
    ties: Ties,
    notes: Doubles,
) -> tuple[Integers, Integers]:
    """Each component's id, -1 for outliers, and its slot, -1 where there is none. Adds to `notes`."""
    homes, slots, sources = _claims(clusters, landings, sizes, needed, ties, space.last_id, np.int64(opening))
    ids, parents = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    largest_piece = np.zeros(len(landings), np.int64)
    for component in range(len(sizes)):
        parents[component] = ids[component] = -1
    for component in range(len(sizes)):
        if slots[component] < 0 and sources[component] >= 0:
            main = homes[sources[component]]
            parents[component] = slots[main]
            if sizes[component] >= max(needed[component], ties.split_share * sizes[main]):
                largest_piece[slots[main]] = max(largest_piece[slots[main]], sizes[component])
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
    for component in range(len(sizes)):
        parent = parents[component]
        splits = (
            parent >= 0
            and clusters[parent].apart_for >= SPLIT_GROUPS
            and sizes[component] == largest_piece[parent]
        )
        if parent >= 0 and not splits:
            slots[component] = parent
        if slots[component] >= 0:
            ids[component] = clusters[slots[component]].id
        elif sizes[component] >= needed[component]:
            ids[component] = space.next_id
            space.next_id += 1
            _record(
                space,
                notes,
                SPLIT if splits else BIRTH,
                ids[component],
                clusters[parent].id if splits else -1,
            )
            if splits:
                clusters[parent].sightings = clusters[parent].apart_for = 0
            slots[component] = slot = _vacant_slot(space, clusters, group)
            if slot >= 0:
                cluster = clusters[slot]
                if cluster.alive:
                    _record(space, notes, EXPIRY, cluster.id, -1)
                cluster.id, cluster.last_seen, cluster.alive = ids[component], group, True
                cluster.sightings = cluster.records = cluster.apart_for = 0
                cluster.counted_in = -1
    return ids, slots


@leaf
def count_sighting(space: Any, cluster: Any, records: int, share: float) -> None:
    cluster.share = share if cluster.sightings == 0 else 0.9 * cluster.share + 0.1 * share
    cluster.sightings += 1
    cluster.records += records
    if records and cluster.counted_in != space.window:
        space.window_clusters += 1
        cluster.counted_in = space.window
