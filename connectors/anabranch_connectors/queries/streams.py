"""From a service's store to its streams' answers."""

from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.status import status_of
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.redis_storage import snapshots
from anabranch_connectors.store.redis_store import Store


def stream_view(store: Store, name: str) -> StreamView:
    info = store.info(name)
    return StreamView(info, store.storage(info))


def statuses(store: Store) -> list[StreamStatus]:
    infos = store.infos()
    return list(map(status_of, infos, snapshots(store.redis, map(store.storage, infos))))
