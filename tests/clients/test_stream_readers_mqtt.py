"""MQTT: subscribing to `$stream/NAME`, and where a persistent session goes on."""

import subprocess

import mqtt_client
import pytest
from broker import HOST, PATIENCE_S
from mqtt_client import V5, V311, numbered
from queues import three_shards
from stream_readers import append, by_partition, record_of, records, session

mqtt, version = mqtt_client.mqtt, mqtt_client.version
pytestmark = three_shards


@pytest.fixture
def stream(broker, name):
    """A stream that is bound to the topics below its name, with the records 0 to 9."""
    broker.create("stream", name, f"{name}/#")
    append(broker, name, numbered(0, 10))
    return name


def test_the_start_can_be_a_level_of_the_address(broker, mqtt, version, name):
    broker.create("stream", name)
    append(broker, name, numbered(0, 4), timestamps_ms=[0, 1000, 3_600_000, 7_200_000])
    for start, first in [("first", 0), ("last", 3), ("1", 1), ("1970-01-01T03:00:00%2B02:00", 2)]:
        client = mqtt(version)
        assert client.subscribe(f"$stream/{name}/{start}") == [1]
        assert client.payloads(4 - first) == numbered(first, 4)


def test_a_message_has_its_own_topic_and_properties_and_its_place(mqtt, stream):
    reader = mqtt(V5)
    reader.subscribe(f"$stream/{stream}", user={"stream-offset": "last"})
    user = [("b", "1"), ("stream-offset", "forged"), ("b", "2")]
    mqtt(V5).publish(f"{stream}/a", b"routed", UserProperty=user, ContentType="text/csv")
    produced, routed = reader.take(2)
    assert (produced.topic, routed.topic) == (stream, f"{stream}/a")
    assert routed.properties.ContentType == "text/csv"
    place = [("stream-offset", "10"), ("stream-partition", "0")]
    assert routed.properties.UserProperty == [("b", "1"), ("b", "2"), *place]


def test_mosquitto_sub_reads_from_an_offset(broker, stream):
    command = ["mosquitto_sub", "-h", HOST, "-p", str(broker.port), "-V", "5", "-q", "1", "-C", "2"]
    command += ["-t", f"$stream/{stream}", "-F", "%p %P"]
    command += ["-D", "subscribe", "user-property", "stream-offset", "8"]
    lines = subprocess.check_output(command, text=True, timeout=PATIENCE_S).splitlines()
    assert [line.split()[0] for line in lines] == ["8", "9"]
    assert "stream-offset:8 stream-partition:0" in lines[0]


def test_one_partition_can_be_read_alone(broker, mqtt, name):
    broker.create("stream", name, partitions=3)
    for partition in range(3):
        append(broker, name, [b"a", b"b"], partition)
    client = mqtt(V5)
    client.subscribe(f"$stream/{name}/first", user={"stream-partition": "2"})
    assert records(client, 2) == [(2, 0, b"a"), (2, 1, b"b")]


@pytest.mark.parametrize("spelling", ["", "/first", "/5"])
def test_any_spelling_unsubscribes(mqtt, stream, spelling):
    client = mqtt(V5)
    client.subscribe(f"$stream/{stream}/first")
    client.take(10)
    assert client.unsubscribe(f"$stream/{stream}{spelling}") == [0]
    client.publish(f"{stream}/a", b"unseen")
    client.subscribe(f"$stream/{stream}/first")
    assert client.payloads(1) == [b"0"]


def test_a_stream_and_a_queue_share_the_receive_maximum(broker, mqtt, stream):
    broker.create("queue", stream)
    mqtt(V5).publish(f"$queue/{stream}", *[b"queued"] * 100)
    append(broker, stream, [b"logged"] * 100)
    client = mqtt(V5, manual_ack=True, ReceiveMaximum=2)
    client.subscribe(f"$queue/{stream}", f"$stream/{stream}/10")
    got = []
    for _ in range(200):
        [message] = client.take(1)
        assert len(client.inbox) < 2
        client.ack(message)
        got.append(message.payload)
    assert set(got[:50]) == {b"queued", b"logged"} and got.count(b"logged") == 100


def test_a_record_over_the_maximum_packet_size_is_skipped_and_counted(broker, mqtt, stream):
    dropped = broker.counter("dropped_too_large")
    append(broker, stream, [bytes(1000), b"small"])
    client = mqtt(V5, MaximumPacketSize=500)
    client.subscribe(f"$stream/{stream}/10")
    assert records(client, 1) == [(0, 11, b"small")]
    assert broker.counter("dropped_too_large") == dropped + 1


def test_a_wrong_start_is_refused_by_name(mqtt, stream):
    client = mqtt(V5)
    for address, user, code, text in [
        (f"{stream}/soon", None, 0x8F, '"soon"'),
        (f"{stream}/#", None, 0x8F, '"#"'),
        ("+", None, 0x8F, "stream name"),
        (stream, {"stream-offset": "-1"}, 0x83, "stream-offset"),
        (stream, {"stream-partition": "one"}, 0x83, "stream-partition"),
        (stream, {"stream-partition": "1"}, 0x83, "no partition 1"),
    ]:
        assert client.subscribe(f"$stream/{address}", "other", user=user) == [code, 1]
        assert text in client.suback.ReasonString


def test_a_session_goes_on_at_its_lowest_unacknowledged_record(broker, stream, version):
    client = session(broker, stream, version)
    client.subscribe(f"$stream/{stream}/first")
    got = client.take(10)
    client.ack(*got[:4], got[6])
    client.disconnect()
    append(broker, stream, [b"10"])
    client = session(broker, stream, version)
    again = client.take(7)
    assert [it.payload for it in again] == numbered(4, 11)
    assert [it.dup for it in again] == [True] * 6 + [False]
    client.disconnect()


def test_a_session_at_qos_0_goes_on_after_what_was_sent(broker, stream):
    client = session(broker, stream, V311)
    client.subscribe(f"$stream/{stream}/first", qos=0)
    client.take(10)
    client.disconnect()
    append(broker, stream, [b"10"])
    client = session(broker, stream, V311)
    assert client.payloads(1) == [b"10"]
    client.disconnect()


def test_only_another_start_rewinds_a_session(broker, stream):
    client = session(broker, stream)
    client.subscribe(f"$stream/{stream}/first")
    client.ack(*client.take(10))
    for offset, (address, options, code) in enumerate(
        [
            (f"{stream}/first", {}, 1),
            (stream, {}, 1),
            (stream, {"user": {"stream-offset": "first"}}, 1),
            (stream, {"user": {"stream-partition": "9"}}, 0x83),
            (f"{stream}/first", {"qos": 0}, 0),
        ],
        start=10,
    ):
        client.disconnect()
        client = session(broker, stream)
        assert client.subscribe(f"$stream/{address}", **options) == [code]
        append(broker, stream, [b"more"])
        [message] = client.take(1)
        assert record_of(message).offset == offset
        client.ack(message)
    client.subscribe(f"$stream/{stream}/8")
    assert client.payloads(2) == [b"8", b"9"]
    client.disconnect()


def test_a_position_means_nothing_in_a_later_stream_of_the_same_name(broker, stream):
    client = session(broker, stream)
    client.subscribe(f"$stream/{stream}/next")
    client.disconnect()
    broker.delete("stream", stream)
    broker.create("stream", stream)
    append(broker, stream, [b"new"] * 12)
    client = session(broker, stream)
    assert by_partition(records(client, 12)) == {0: list(range(12))}
    client.disconnect()


def test_a_session_whose_stream_is_gone_is_told_once(broker, stream):
    client = session(broker, stream)
    client.subscribe(f"$stream/{stream}")
    client.disconnect()
    broker.delete("stream", stream)
    session(broker, stream).expect_close(0x98, stream)
    client = session(broker, stream)
    assert client.resumed and client.unsubscribe(f"$stream/{stream}") == [0x11]
    client.disconnect()


def test_only_a_key_and_a_time_of_the_publishers_own_come_back(broker, mqtt, name):
    broker.create("stream", name, f"{name}/#", key_level=2)
    reader, publisher = mqtt(V5), mqtt(V5)
    reader.subscribe(f"$stream/{name}")
    own = [("x-timestamp-ms", "1700000000123"), ("x-key", "order-7")]
    publisher.publish(f"{name}/device/a", b"bare")
    publisher.publish(f"{name}/device/a", b"keyed", UserProperty=own)
    assert [it.properties.UserProperty[:-2] for it in reader.take(2)] == [[], own]
