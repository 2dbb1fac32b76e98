"""MQTT: what outlives the broker's process, which comes back with another number of shards."""

import mqtt_client
import pytest
from broker import running
from mqtt_client import PERSISTENT, V5, V311, numbered, will

mqtt = mqtt_client.mqtt


@pytest.fixture(scope="module", params=[1, 8], ids="from-{}-shards".format)
def shards(request):
    return request.param


@pytest.fixture
def broker(shards):
    with running(shards, "--sys-interval=500ms") as broker:
        yield broker


def restart(broker, ending="kill"):
    getattr(broker, ending)()
    broker.start(8 if broker.shards == 1 else 1)


def leave_subscribed(mqtt, client_id, topic_filter, **options):
    client = mqtt(V5, client_id, **PERSISTENT)
    client.subscribe(topic_filter, **options)
    client.disconnect()


def test_retained_messages_keep_their_last_state(broker, mqtt):
    def retained():
        return {m.topic: m.payload for m in mqtt(V5).retained("state/+")}

    publisher, expected = mqtt(V5), {}
    for number in range(30):
        history = [b"old", b"new", b""][: 1 + number % 3]
        publisher.publish(f"state/{number}", *history, retain=True)
        expected |= {f"state/{number}": history[-1]} if history[-1] else {}
    publisher.publish("rich", b"x", qos=2, retain=True, ContentType="a", MessageExpiryInterval=600)
    restart(broker)
    assert retained() == expected
    subscriber = mqtt(V5)
    subscriber.subscribe("rich", qos=2)
    (rich,) = subscriber.take(1)
    assert (rich.qos, rich.retain, rich.properties.ContentType) == (2, True, "a")
    assert 500 < rich.properties.MessageExpiryInterval <= 600

    publisher = mqtt(V311)
    for topic in list(expected)[::2]:
        publisher.publish(topic, b"", retain=True)
        del expected[topic]
    restart(broker)
    assert retained() == expected


def test_a_session_keeps_its_subscription_options_and_its_backlog(broker, mqtt):
    options = {"qos": 2, "identifier": 9, "noLocal": True, "retainAsPublished": True}
    leave_subscribed(mqtt, "device", "commands/#", **options)
    mqtt(V5).publish("commands/a", b"before", qos=2, retain=True)
    restart(broker)
    device = mqtt(V5, "device", **PERSISTENT)
    device.publish("commands/a", b"own", qos=2)
    mqtt(V5).publish("commands/a", b"after", qos=2, retain=True)
    got = [
        (m.payload, m.qos, m.retain, m.properties.SubscriptionIdentifier) for m in device.take(2)
    ]
    assert got == [(b"before", 2, True, [9]), (b"after", 2, True, [9])]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_delayed_will_outlives_the_broker_unless_its_session_resumes(broker, mqtt, ending):
    leave_subscribed(mqtt, "watcher", "wills")
    for device, delay_s in [("returning", 3600), ("cleaned", 3600), ("gone", 1)]:
        last_words = will("wills", device, WillDelayInterval=delay_s)
        client = mqtt(V5, device, will=last_words, **PERSISTENT)
        client.subscribe("commands")
        client.drop()
    restart(broker, ending)
    watcher = mqtt(V5, "watcher", **PERSISTENT)
    assert watcher.payloads(1) == [b"gone"]
    assert mqtt(V5, "returning", **PERSISTENT).resumed
    mqtt(V5, "returning")
    mqtt(V5, "cleaned")
    assert watcher.payloads(1) == [b"cleaned"]


def test_a_crash_publishes_the_wills_of_connected_persistent_sessions_once(broker, mqtt):
    leave_subscribed(mqtt, "watcher", "wills/+")
    mqtt(V5, "polite", will=will("wills/polite"), **PERSISTENT).disconnect()
    mqtt(V5, "clean", will=will("wills/clean"))
    mqtt(V311, "prompt", will=will("wills/prompt", retain=True), **PERSISTENT)
    mqtt(V5, "delayed", will=will("wills/delayed", WillDelayInterval=1), **PERSISTENT)
    # A DISCONNECT has no answer, but is on disk once a later change to its session is.
    leave_subscribed(mqtt, "polite", "commands")
    restart(broker)
    watcher = mqtt(V5, "watcher", **PERSISTENT)
    assert [m.topic for m in watcher.take(2)] == ["wills/prompt", "wills/delayed"]
    watcher.disconnect()

    restart(broker, "stop")
    watcher = mqtt(V5, "watcher", **PERSISTENT)
    watcher.publish("wills/marker", b"marker")
    assert watcher.payloads(1) == [b"marker"]
    assert [m.topic for m in mqtt(V5).retained("wills/+")] == ["wills/prompt"]


def test_a_session_expires_although_the_broker_restarts(broker, mqtt):
    leave_subscribed(mqtt, "watcher", "wills")
    last_words = will("wills", WillDelayInterval=3600)
    brief = mqtt(V5, "brief", will=last_words, SessionExpiryInterval=1)
    brief.subscribe("commands")
    brief.drop()
    restart(broker)
    assert mqtt(V5, "watcher", **PERSISTENT).payloads(1) == [b"will"]
    assert not mqtt(V5, "brief", **PERSISTENT).resumed


def test_a_shared_subscription_keeps_its_persistent_members_and_its_backlog(broker, mqtt):
    for member in ("first", "second"):
        leave_subscribed(mqtt, member, "$share/workers/jobs")
    mqtt(V5).subscribe("$share/passers/$errands")
    mqtt(V5).publish("jobs", *numbered(0, 20))
    restart(broker)
    publisher = mqtt(V5)
    publisher.publish("jobs", *numbered(20, 30))
    second = mqtt(V5, "second", **PERSISTENT)
    assert second.payloads(30) == numbered(0, 30)
    second.disconnect()
    publisher.publish("jobs", b"next")
    assert mqtt(V5, "first", **PERSISTENT).payloads(1) == [b"next"]
    assert publisher.publish("$errands", b"") == 0x10


def test_packet_identifiers_go_on_after_a_session_has_been_idle(broker, mqtt):
    subscriber, publisher = mqtt(V5, "device", **PERSISTENT), mqtt(V5)
    subscriber.subscribe("commands", qos=2)
    publisher.publish("commands", b"first", qos=2)
    (first,) = subscriber.take(1)
    watcher = mqtt(V5)
    watcher.subscribe("$SYS/broker/uptime")
    while int(watcher.payloads(1)[0].split()[0]) < 4:
        pass

    publisher.publish("commands", b"second", qos=2)
    (second,) = subscriber.take(1)
    assert (second.payload, second.mid) == (b"second", first.mid + 1)
    subscriber.disconnect()
    publisher.publish("commands", b"third", qos=2)
    restart(broker)
    (third,) = mqtt(V5, "device", **PERSISTENT).take(1)
    assert (third.payload, third.mid, third.dup) == (b"third", first.mid + 2, False)
