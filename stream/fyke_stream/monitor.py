"""How far the stream workers have got, and what they set aside. Each call blocks, and raises Unavailable in seconds."""

from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import brokers_of, records_between
from fyke_stream.kafka.dead_letters import DeadLetter, read_letters


def consumer_lag(settings: Settings) -> dict[str, int]:
    """The records that each consumer group has yet to commit: first the state's, then the archiver's."""
    options = settings.stream
    with brokers_of(settings) as brokers:
        groups = (options.group_id("state"), options.group_id("archive"))
        return {group: records_between(*brokers.unread(group, options.sources)) for group in groups}


def dead_letters(settings: Settings, limit: int) -> tuple[int, list[DeadLetter]]:
    """How many dead letters await a replay, and the newest of them, newest first."""
    with brokers_of(settings) as brokers:
        starts, ends = brokers.unread(settings.stream.group_id("replay"), [settings.stream.dead_letter_topic])
    newest = {partition: max(start, ends[partition] - limit) for partition, start in starts.items()}
    letters = [letter for some in read_letters(settings, newest, ends) for letter in some]
    return records_between(starts, ends), letters[::-1][:limit]
