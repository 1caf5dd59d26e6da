"""A backup is a copy of the log, from which state and bundles can be made again, and its place in Kafka."""

import msgspec

from fyke_core.errors import BadInput, Damaged
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_core.storage import Storage, is_remote, open_storage
from fyke_core.storage.places import check_url
from fyke_stream.bulk import Progress
from fyke_stream.kafka.brokers import brokers_of, by_identity, within
from fyke_stream.rebuild import move_journal, rebuild

FORMAT = 1
SEAL = "seal.json"  # written last


class _Seal(msgspec.Struct):
    format: int
    rows: int
    offsets: list[tuple[str, int, int]]  # a topic's identity, a partition, and how far the log holds its records


def back_up(settings: Settings, target: str) -> int:
    """Everything else can keep running. `target` is a folder or URL. Returns how many rows were copied."""
    storage, log, copy, archived = _storage_of(target), Log(settings.data), Log(target), {}
    if storage.names() or copy.storage.names():
        raise BadInput(f"{target} holds a log or a backup already")
    if settings.kafka:
        with brokers_of(settings) as brokers:  # before the log is read, so that it holds all that comes before these
            committed = brokers.committed(settings.stream.group_id("archive"))
            archived = by_identity(committed, brokers.identities(settings.stream.sources))
    move_journal(settings)
    if not log.files():
        raise BadInput(f"there is no log in {settings.data} to back up")
    log.check()  # or the backup couldn't be restored
    log.copy_to(copy)
    seal = _Seal(FORMAT, copy.rows(), [(*partition, offset) for partition, offset in archived.items()])
    storage.write(SEAL, msgspec.json.encode(seal))
    return seal.rows


def restore(settings: Settings, source: str, progress: Progress = lambda events: None) -> None:
    """Add a backup's events to the log, have what Kafka got since then archived again, and rebuild the state."""
    storage, copy = _storage_of(source), Log(source)
    try:
        seal = msgspec.json.decode(storage.read(SEAL), type=_Seal)
    except FileNotFoundError, msgspec.DecodeError, UnicodeError:
        raise BadInput(f"{source} is not a finished backup: its backup/{SEAL} is missing or damaged") from None
    if (seal.format, seal.rows) != (FORMAT, copy.rows()):
        raise Damaged(f"the backup in {source} has lost or gained files, or is not in format {FORMAT}")
    copy.check()
    if settings.kafka:
        _rewind_archive(settings, {(identity, number): offset for identity, number, offset in seal.offsets})
    copy.copy_to(Log(settings.data))
    rebuild(settings, progress)


def _storage_of(place: str) -> Storage:
    if is_remote(place):
        try:
            check_url(place)
        except ValueError as error:
            raise BadInput(str(error).replace("`data`", "backup")) from None
    return open_storage(place, "backup")


def _rewind_archive(settings: Settings, held: dict[tuple[str, int], int]) -> None:
    with brokers_of(settings) as brokers:
        brokers.prepare()
        identities = brokers.identities(settings.stream.sources)
        firsts, ends = brokers.extent(identities)
        starts = {(topic, number): held.get((identities[topic], number), 0) for topic, number in ends}
        if not brokers.commit(settings.stream.group_id("archive"), within(starts, firsts, ends)):
            raise BadInput("stop all stream workers before restoring a backup")
