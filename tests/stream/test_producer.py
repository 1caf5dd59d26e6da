import subprocess
import sys

import msgpack
import pytest

import fyke
from fyke_stream.kafka.brokers import brokers_of
from fyke_stream.kafka.reading import read_range
from tests.scene import click


def records_in(cluster):
    with brokers_of(cluster.settings) as brokers:
        extent = brokers.extent([cluster.topic])
    return [record for records in read_range(cluster.settings, *extent) for record in records]


def test_importing_it_loads_no_heavy_library():
    code = "import sys, fyke; fyke.Producer; print({'torch', 'faust', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_each_users_events_are_packed_in_order_on_one_partition(cluster):
    cluster.send([click(number % 50, number) for number in range(1000)])
    records, homes = records_in(cluster), {}
    assert len(records) == 4
    assert {record.timestamp_type for record in records} == {1}  # the broker's time
    for record in records:
        events = msgpack.unpackb(record.value)
        assert all(homes.setdefault(event["user"], record.partition) == record.partition for event in events)
    events = sorted((event for record in records for event in msgpack.unpackb(record.value)), key=lambda e: e["ts"])
    assert [event["item"] for event in events] == [str(number) for number in range(1000)]


def test_a_batch_beyond_the_brokers_limit_is_divided(cluster):
    page = [f"{number:0200}" for number in range(1000)]
    cluster.send([{"type": "exposure", "user": "u", "items": page}] * 20)  # 4 MB
    assert sum(len(msgpack.unpackb(record.value)) for record in records_in(cluster)) == 20


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"type": "click", "user": "u"}, "event 1: field `item`"),
        ({"type": "exposure", "user": "u", "items": ["x" * 200] * 6000}, "event 1: is over Kafka's limit"),
    ],
)
def test_with_one_bad_event_none_is_sent(cluster, bad, message):
    with pytest.raises(fyke.BadInput, match=message):
        cluster.send([click("u", "lost"), bad])
    cluster.send(click("u", "sent"))
    assert [event["item"] for record in records_in(cluster) for event in msgpack.unpackb(record.value)] == ["sent"]


def test_a_record_that_the_broker_refuses_is_reported(cluster):
    with brokers_of(cluster.settings) as brokers:
        brokers._admin.create_topics({cluster.topic: {"configs": {"max.message.bytes": "200"}}}, wait_for_metadata=True)
    cluster.producer.send(click("u", "x" * 250))
    with pytest.raises(fyke.Unavailable, match="weren't delivered"):
        cluster.producer.flush()
    cluster.send(click("u", "x"))
    assert len(records_in(cluster)) == 1


@pytest.mark.parametrize("address", ["localhost", "kafka://localhost:9092", "localhost:port", "a:1,"])
def test_a_malformed_address_is_explained(address):
    with pytest.raises(fyke.BadInput, match="HOST:PORT"):
        fyke.Producer(address)
