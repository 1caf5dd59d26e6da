"""Gives dead letters another try."""

from contextlib import closing

from msgspec.structs import replace

from fyke.producer import Producer
from fyke_core.settings import Settings
from fyke_stream.kafka.brokers import brokers_of, unavailable
from fyke_stream.kafka.dead_letters import DeadLetterWriter, read_letters
from fyke_stream.kafka.decoding import Decoder


def replay_dead_letters(settings: Settings) -> tuple[int, int]:
    """Returns how many letters were sent, and how many went back to the end of their topic.

    Their events go to Fyke's own topic, so other readers of the one they came from don't see them twice.
    """
    decoder, group = Decoder(settings), settings.stream.group_id("replay")
    sent = kept = 0
    with brokers_of(settings) as brokers, Producer(settings=settings) as producer:
        starts, ends = brokers.unread(group, [settings.stream.dead_letter_topic])
        with closing(DeadLetterWriter(settings)) as writer:
            for letters in read_letters(settings, starts, ends):
                tries = [(letter, *decoder.retry(letter)) for letter in letters]
                still_bad = [replace(letter, reason=reason) for letter, _, reason in tries if reason]
                producer.publish([event for _, events, _ in tries for event in events])
                writer.write(still_bad)
                sent, kept = sent + len(letters) - len(still_bad), kept + len(still_bad)
        if not brokers.commit(group, ends):
            raise unavailable(settings, f"it refuses the offsets of the group {group}")
    return sent, kept
