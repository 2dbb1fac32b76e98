"""MQTT: the counters and the connection events under `$SYS`."""

import json
import re
import time

import mqtt_client
import mqtt_wire
import pytest
from broker import HOST, running
from mqtt_client import PERSISTENT, V5, V311, numbered
from parties import Amqp, drain_queue, payloads

mqtt, dial = mqtt_client.mqtt, mqtt_wire.dial

EVENTS = "$SYS/brokers/trifurca/clients"
LOADS = ["messages/received", "messages/sent", "bytes/received", "bytes/sent"]
LOADS += ["publish/received", "publish/sent", "publish/dropped"]
NUMBERS = [
    *(f"clients/{it}" for it in ("connected", "disconnected", "total", "maximum")),
    *(f"{it}/count" for it in ("subscriptions", "shared_subscriptions", "retained messages")),
    *(
        f"{it}/{way}"
        for it in ("messages", "publish/messages", "bytes")
        for way in ("received", "sent")
    ),
    "publish/messages/dropped",
    *(f"load/{it}/{minutes}min" for it in LOADS for minutes in (1, 5, 15)),
]


@pytest.fixture(params=[1, 8], ids="{}-shards".format)
def broker(request):
    """A broker for one test, so that its counters start at 0."""
    with running(request.param, "--sys-interval=100ms") as broker:
        yield broker


class Counters:
    """The latest values under `$SYS/broker/`, as one client with one subscription sees them."""

    def __init__(self, mqtt):
        self.values = {}
        self._client = mqtt(V5)
        self._client.subscribe("$SYS/broker/#")

    def until(self, condition):
        def is_met():
            for message in self._client.take(len(self._client.inbox)):
                self.values[message.topic.removeprefix("$SYS/broker/")] = message.payload.decode()
            return condition(self.values)

        try:
            self._client.until(is_met, "the counters")
        except AssertionError as error:
            error.add_note(str(self.values))
            raise

    def expect(self, expected):
        self.until(lambda values: all(values.get(k) == str(v) for k, v in expected.items()))


def test_every_counter_is_retained_and_hidden_from_a_leading_wildcard(mqtt):
    counters = Counters(mqtt)
    counters.until(lambda values: values.keys() >= {"version", "uptime", *NUMBERS})
    assert re.fullmatch(r"trifurca version \d+\.\d+\.\d+", counters.values["version"])
    assert re.fullmatch(r"\d+ seconds", counters.values["uptime"])
    assert all(float(counters.values[it]) >= 0 for it in NUMBERS)
    assert [(m.retain, m.qos) for m in mqtt(V5).retained("$SYS/broker/version")] == [(True, 0)]
    assert mqtt(V5).retained("#") == []


def test_the_counters_follow_sessions_subscriptions_and_retained_messages(mqtt):
    def expect(connected, away, subscriptions, shared, retained):
        clients = {"connected": connected, "disconnected": away, "total": connected + away}
        counters.expect(
            {f"clients/{key}": value for key, value in clients.items()}
            | {"clients/maximum": 4, "subscriptions/count": subscriptions}
            | {"shared_subscriptions/count": shared, "retained messages/count": retained}
        )

    counters = Counters(mqtt)
    leaver, first, second = mqtt(V311, "leaver", **PERSISTENT), mqtt(V5), mqtt(V5)
    leaver.subscribe("a", "b")
    for member in (first, second):
        member.subscribe("$share/group/c")
    for topic in ("x", "y", "y"):
        first.publish(topic, b"kept", retain=True)
    expect(connected=4, away=0, subscriptions=5, shared=1, retained=2)
    first.publish("x", b"", retain=True)
    for client in (leaver, first, second):
        client.disconnect()
    expect(connected=1, away=1, subscriptions=3, shared=0, retained=1)


def test_the_counters_follow_the_traffic_of_every_protocol_and_its_losses(broker, mqtt):
    counters, subscriber, small = Counters(mqtt), mqtt(V5), mqtt(V5, MaximumPacketSize=100)
    subscriber.subscribe("a")
    small.subscribe("a")
    mqtt(V5).publish("a", *[bytes(1000)] * 7)
    with Amqp(broker) as amqp:
        amqp.publish("a", *numbered(0, 3))
    subscriber.take(10)
    small.take(3)
    messages = {"messages/received": 10, "messages/sent": 13}
    counters.expect(messages | {f"publish/{key}": value for key, value in messages.items()})
    counters.expect({"publish/messages/dropped": 7})
    counters.until(lambda it: min(int(it["bytes/received"]), int(it["bytes/sent"])) > 7000)
    counters.until(lambda it: float(it["load/messages/received/1min"]) > 0)


def test_an_interval_of_0_turns_the_counters_off():
    with running(2, "--sys-interval=0s") as broker:
        client = mqtt_client.Client(broker, V5)
        assert client.retained("$SYS/broker/#") == []
        client.disconnect()


def test_a_bridge_may_report_its_state(mqtt):
    topic = "$SYS/broker/connection/edge/state"
    mqtt(V311).publish(topic, b"1", retain=True)
    assert [m.payload for m in mqtt(V5).retained(topic)] == [b"1"]


def test_a_clients_arrival_and_departure_are_described(mqtt):
    watcher = mqtt(V5)
    watcher.subscribe(f'{EVENTS}/a%2F"b/+', qos=2, retainAsPublished=True)
    before_ms = time.time_ns() // 1_000_000
    client = mqtt(V5, 'a/"b', user="ada", keep_alive_s=30, **PERSISTENT)
    client.disconnect()
    messages = watcher.take(2)
    after_ms = time.time_ns() // 1_000_000
    got = [(m.topic.rpartition("/")[2], m.qos, m.retain) for m in messages]
    assert got == [("connected", 1, False), ("disconnected", 1, False)]
    came, went = (json.loads(m.payload) for m in messages)
    for event, moment in [(came, "connected_at"), (went, "disconnected_at")]:
        # The broker's clock may round the other way.
        assert all(before_ms - 1000 < event.pop(it) < after_ms + 1000 for it in ("ts", moment))
        assert 0 < event.pop("sockport") < 65536
    common = {"clientid": 'a/"b', "username": "ada", "ipaddress": HOST}
    common |= {"proto_name": "MQTT", "proto_ver": 5}
    assert came == common | {"keepalive": 30, "clean_start": False, "expiry_interval": 3600}
    assert went == common | {"reason": "normal"}


def test_a_queue_gets_one_clients_events_in_order_with_each_reason(broker, mqtt, dial):
    broker.create("queue", "presence", f"{EVENTS}/device/+")
    mqtt(V311, "device").drop()
    offender = dial("device")
    offender.publish("a/#")
    offender.expect_close(0x90)
    first = mqtt(V5, "device")
    silent = mqtt(V5, "device", keep_alive_s=1)
    first.expect_close(0x8E)
    silent.expect_close(0x8D)
    mqtt(V5, "device")
    broker.stop()
    broker.start(broker.shards)
    events = [json.loads(it) for it in payloads(drain_queue(broker, "presence"))]
    reasons = ["tcp_closed", "protocol_error", "takenover", "keepalive_timeout", "shutdown"]
    assert [it.get("reason") for it in events] == [it for each in reasons for it in (None, each)]
    assert {it["username"] for it in events} == {None}


@pytest.mark.parametrize("qos", [0, 1])
def test_a_client_that_watches_the_events_may_leave_in_any_way(mqtt, dial, qos):
    watcher = mqtt(V5)
    watcher.subscribe(f"{EVENTS}/+/disconnected")
    for client_id in ["dropped", "taken", "stays"]:
        client = dial(client_id)
        client.subscribe("$SYS/brokers/#", options=qos)
        if client_id == "dropped":
            client.drop()
    dial("taken")
    reasons = sorted(json.loads(it)["reason"] for it in watcher.payloads(2))
    assert reasons == ["takenover", "tcp_closed"]
