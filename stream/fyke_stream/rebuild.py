"""Restores state from the log, and from the records in Kafka that the log doesn't hold yet.

Events can be applied in any order and any number of times, so the stream workers carry on meanwhile.
"""

import logging
from contextlib import AbstractContextManager, closing

from fyke_core.errors import BadInput
from fyke_core.live.replica import compact_feed
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_core.storage import local_folder, turn
from fyke_core.stores.sqlite import SqliteStore
from fyke_stream import journal
from fyke_stream.apply import Applier
from fyke_stream.bulk import Progress, apply_log
from fyke_stream.kafka.brokers import brokers_of, by_identity, within
from fyke_stream.kafka.decoding import Decoder
from fyke_stream.kafka.ledger import Ledger
from fyke_stream.kafka.reading import read_range

logger = logging.getLogger("fyke.stream")


def rebuild(settings: Settings, progress: Progress = lambda events: None) -> None:
    """Replace the state with what the events give. `progress` is told how many more are done."""
    move_journal(settings)
    log = Log(settings.data)
    if not log.files():  # a mistyped folder mustn't cost the state
        raise BadInput(f"there is no log in {settings.data} to rebuild from")
    if not (settings.redis or settings.kafka):
        with closing(SqliteStore(local_folder(settings.data))) as embedded:
            with embedded.transaction():  # readers see the old state until it ends, and so does a crash
                journal.move_to_log(embedded, settings.data)
                embedded.clear()
                apply_log(Applier(embedded, settings), log, progress)
            compact_feed(embedded, settings)
        return
    log.check()  # nor must a damaged file: Redis can't roll back
    ledger = Ledger(settings, timeout=30)
    with closing(ledger.store), _turn(settings):
        with brokers_of(settings) as brokers:
            brokers.prepare()
        ledger.lose_everything()  # if this is interrupted, the stream workers finish it
        ledger.store.clear()
        ledger.lose_everything()  # again: what another host has restored meanwhile is gone too
        _fill_gaps(settings, ledger, log, progress)


def move_journal(settings: Settings) -> None:
    """Put in the log what embedded mode has accepted, if it was ever used on this folder."""
    if (local_folder(settings.data) / "state.sqlite").exists():
        with closing(SqliteStore(local_folder(settings.data))) as embedded:
            journal.move_to_log(embedded, settings.data)


def restore_if_lost(settings: Settings, ledger: Ledger) -> bool:
    """Fill the gaps that the ledger shows. Returns whether there were any."""
    if not ledger.gaps()[0]:
        return False
    with _turn(settings):
        if not ledger.gaps()[0]:
            return False
        logger.warning("Redis has lost events that were applied; restoring them")
        _fill_gaps(settings, ledger, Log(settings.data), lambda events: None)
        logger.info("restored what Redis had lost")
    return True


def _turn(settings: Settings) -> AbstractContextManager[None]:
    """Saves work on one host. Hosts that restore at once only repeat each other."""
    return turn(local_folder(settings.data) / "rebuild.lock")


def _fill_gaps(settings: Settings, ledger: Ledger, log: Log, progress: Progress) -> None:
    with brokers_of(settings) as brokers:
        identities = brokers.identities(settings.stream.sources)
        # Read before the log is, so that the log holds all that comes before these offsets.
        archived = brokers.committed(settings.stream.group_id("archive"))
        firsts, ends = brokers.extent(identities)
    ledger.widen_gaps(by_identity(ends, identities))
    gaps, token = ledger.gaps()
    applier, decoder = Applier(ledger.store, settings), Decoder(settings)
    applier.writes_feed = ledger.begin_restore()
    keys = {(topic, number): (identities[topic], number) for topic, number in ends}
    if not applier.writes_feed:  # what the feed has yet to get is left to the workers
        counted = ledger.reached()[0]
        ends = {partition: min(end, counted.get(keys[partition], end)) for partition, end in ends.items()}
    starts = {partition: gaps.get(keys[partition], end) for partition, end in ends.items()}
    if gaps.keys() - keys.values() or starts != within(starts, firsts, ends):  # Kafka no longer has it all
        apply_log(applier, log, progress)
        starts = {partition: min(start, ends.get(partition, start)) for partition, start in archived.items()}
    for records in read_range(settings, within(starts, firsts, ends), ends):
        events = decoder.decode(records)[0]
        applier.apply(events)
        progress(len(events))
    compact_feed(ledger.store, settings)
    ledger.close_gaps(token)
