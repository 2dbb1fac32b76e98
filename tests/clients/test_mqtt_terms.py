"""MQTT 5: the terms that CONNECT and CONNACK agree on, and the settings behind them."""

import mqtt_client
import mqtt_wire
import pytest
from broker import running
from mqtt_client import V5, V311, Client, numbered
from mqtt_wire import PUBCOMP, PUBREC, PUBREL, Ack, MqttWire

mqtt, dial = mqtt_client.mqtt, mqtt_wire.dial

RECEIVE_MAXIMUM = 4


@pytest.fixture(scope="module", params=[1, 8], ids="{}-shards".format)
def broker(request):
    with running(request.param, f"--mqtt-receive-maximum={RECEIVE_MAXIMUM}") as broker:
        yield broker


def test_a_default_connack_withholds_no_feature(own_broker):
    client = Client(own_broker, V5, keep_alive_s=65535)
    connack = client.connack
    client.disconnect()
    assert (connack.ReceiveMaximum, connack.TopicAliasMaximum) == (32768, 128)
    assert connack.MaximumPacketSize > 16 << 20
    for feature in [
        "Retain",
        "WildcardSubscription",
        "SubscriptionIdentifier",
        "SharedSubscription",
    ]:
        assert getattr(connack, f"{feature}Available", 1) == 1
    for absent in ["MaximumQoS", "ServerKeepAlive", "ResponseInformation"]:
        assert not hasattr(connack, absent)


@pytest.mark.parametrize("shards", [1, 8], ids="{}-shards".format)
def test_the_server_keep_alive_binds_mqtt_5_clients_and_spares_older_ones(shards):
    with running(shards, "--mqtt-max-keep-alive=1") as broker:
        old = Client(broker, V311, keep_alive_s=0)
        silent = [Client(broker, V5, keep_alive_s=asked_s) for asked_s in (0, 600)]
        for client in silent:
            assert client.connack.ServerKeepAlive == 1
            client.expect_close(0x8D, "keep-alive")
        assert old.subscribe("alive") == [1]
        old.disconnect()


def test_a_publisher_may_fill_the_receive_maximum_and_not_exceed_it(mqtt, dial, name):
    bystander, wire = mqtt(V311), dial()
    bystander.subscribe(name)
    assert mqtt(V5).connack.ReceiveMaximum == RECEIVE_MAXIMUM
    for packet_id in range(1, RECEIVE_MAXIMUM + 1):
        wire.publish(name, b"within", 2, packet_id)
        assert wire.next() == Ack(PUBREC, packet_id)
    wire.ack(PUBREL, 1)
    assert wire.next() == Ack(PUBCOMP, 1)
    wire.publish(name, b"within", 2, 100)
    assert wire.next() == Ack(PUBREC, 100)
    wire.publish(name, b"beyond", 2, 101)
    wire.expect_close(0x93)
    bystander.publish(name, b"end")
    assert [m.payload for m in bystander.take_until(b"end")] == [b"within"] * (RECEIVE_MAXIMUM + 1)


def test_a_session_holds_100_000_subscriptions_and_no_more():
    # Each further shard would have to learn of every filter, which takes seconds.
    with running(1) as broker, MqttWire(broker) as wire:
        for start in range(0, 100_000, 10_000):
            assert set(wire.subscribe(*map(str, range(start, start + 10_000)))) == {0}
        assert wire.subscribe("more", "0") == [0x97, 0]


def test_a_3_1_1_publisher_has_no_receive_maximum(dial, name):
    wire, ids = dial(version=4), range(1, 3 * RECEIVE_MAXIMUM)
    for packet_id in ids:
        wire.publish(name, b"", 2, packet_id)
    assert [wire.next() for _ in ids] == [Ack(PUBREC, it) for it in ids]


def test_a_clients_receive_maximum_covers_all_its_subscriptions(mqtt, name):
    publisher, subscriber = mqtt(V311), mqtt(V5, manual_ack=True, ReceiveMaximum=2)
    subscriber.subscribe(f"{name}/a", f"$share/g/{name}/b", f"$queue/{name}/{name}/c")
    for level, payload in zip("abcabc", numbered(0, 6), strict=True):
        publisher.publish(f"{name}/{level}", payload)
    got = []
    for _ in range(3):
        held = subscriber.take(2)
        publisher.publish(f"{name}/a", b"marker", qos=0)
        assert subscriber.payloads(1) == [b"marker"]
        subscriber.ack(*held)
        got += [message.payload for message in held]
    assert sorted(got) == numbered(0, 6)


def test_a_request_is_answered_under_the_response_information(mqtt, name):
    requester, responder = mqtt(V5, f"{name}/a+", RequestResponseInformation=1), mqtt(V5)
    inbox = requester.connack.ResponseInformation
    assert inbox == f"reply/{name}%2Fa%2B"
    requester.subscribe(f"{inbox}/#")
    responder.subscribe(name)
    requester.publish(name, b"ping", ResponseTopic=f"{inbox}/1", CorrelationData=b"\0\xff")
    asked = responder.take(1)[0].properties
    responder.publish(asked.ResponseTopic, b"pong", CorrelationData=asked.CorrelationData)
    (answer,) = requester.take(1)
    assert (answer.payload, answer.properties.CorrelationData) == (b"pong", b"\0\xff")


def test_a_client_that_wants_no_problem_information_gets_codes_alone(mqtt, name):
    client = mqtt(V5, RequestProblemInformation=0)
    assert client.subscribe(f"$queue/{name}") == [0x83]
    assert not hasattr(client.suback, "ReasonString")


def test_a_reason_string_gives_way_to_the_maximum_packet_size(mqtt, name):
    client = mqtt(V5, name, MaximumPacketSize=64)
    assert client.subscribe(f"$queue/{name * 10}") == [0x83]
    assert len(client.suback.pack()) < 64
