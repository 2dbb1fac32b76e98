"""MQTT: shared subscriptions, whose members divide the messages among them."""

import mqtt_client
import mqtt_wire
import pytest
from broker import ONE_AND_EIGHT, wait_for
from mqtt_client import PERSISTENT, V5, V311, numbered
from mqtt_wire import PUBACK

mqtt, version, dial = mqtt_client.mqtt, mqtt_client.version, mqtt_wire.dial
pytestmark = ONE_AND_EIGHT


@pytest.fixture
def share(name):
    return f"$share/workers/{name}/#"


def shares_of(members, count):
    """The numbers that each member gets, once they have `count` between them."""

    def have_all():
        for member in members:
            for _ in range(count):
                member.poll()
        return sum(len(member.inbox) for member in members) >= count

    wait_for(have_all, f"{count} messages")
    return [[int(it) for it in member.payloads(len(member.inbox))] for member in members]


@pytest.mark.parametrize("qos", [0, 1])
def test_members_take_turns_and_get_each_message_once(mqtt, name, share, qos):
    members, publisher = [mqtt(version) for version in (V311, V5, V5)], mqtt(V5)
    for member in members:
        assert member.subscribe(share, qos=qos) == [qos]
    for payload in numbered(0, 30):
        publisher.publish(f"{name}/job", payload)
    shares = shares_of(members, 30)
    assert sorted(sum(shares, [])) == list(range(30))
    assert [len(it) for it in shares] == [10] * 3
    assert all(it == sorted(it) for it in shares)


def test_each_group_and_filter_has_its_own_copy(mqtt, name, share):
    filters = [share, f"$share/others/{name}/#", f"$share/workers/{name}/+", f"{name}/#"]
    subscribers = [mqtt(V5) for _ in filters]
    for subscriber, topic_filter in zip(subscribers, filters, strict=True):
        subscriber.subscribe(topic_filter)
    mqtt(V5).publish(f"{name}/job", *numbered(0, 5))
    for subscriber in subscribers:
        got = [(m.topic, m.payload) for m in subscriber.take(5)]
        assert got == [(f"{name}/job", it) for it in numbered(0, 5)]


def test_subscribing_again_with_other_options_loses_nothing(mqtt, dial, name, share):
    member, publisher = mqtt(V5), dial()
    member.subscribe(share)
    for round_number in range(20):
        for number in range(20):
            publisher.publish(name, b"%d" % (20 * round_number + number), 1, number + 1)
        member.subscribe(share, identifier=round_number + 1)
        assert {publisher.next().code for _ in range(20)} == {0}
    assert sorted(map(int, member.payloads(400))) == list(range(400))


def test_a_member_gets_the_lower_of_the_two_qos(mqtt, version, name, share):
    member, publisher = mqtt(version), mqtt(version)
    member.subscribe(share, qos=2)
    for published, delivered in [(0, 0), (1, 1), (2, 1)]:
        publisher.publish(name, b"job", qos=published)
        assert member.take(1)[0].qos == delivered


def test_a_member_with_no_room_is_passed_over(mqtt, name, share):
    busy, free, publisher = mqtt(V5, manual_ack=True, ReceiveMaximum=2), mqtt(V5), mqtt(V5)
    busy.subscribe(share)
    publisher.publish(name, *numbered(0, 2))
    assert busy.payloads(2) == numbered(0, 2)
    free.subscribe(share)
    publisher.publish(name, *numbered(2, 20))
    assert free.payloads(18) == numbered(2, 20)


@pytest.mark.parametrize("session", [{}, PERSISTENT], ids=["clean", "persistent"])
def test_a_dying_members_unacknowledged_messages_go_to_another(mqtt, version, name, share, session):
    dying, heir = mqtt(version, name, manual_ack=True, **session), mqtt(V5)
    dying.subscribe(share)
    heir.publish(name, *numbered(0, 5))
    dying.ack(dying.take(5)[0])
    heir.subscribe(share)
    dying.drop()
    got = [(m.payload, m.dup, m.properties.UserProperty) for m in heir.take(4)]
    assert got == [(it, True, [("x-delivery-count", "1")]) for it in numbered(1, 5)]


def test_a_puback_with_an_error_code_discards_the_message(mqtt, dial, name, share):
    refuser, heir = dial(), mqtt(V5)
    refuser.subscribe(share, options=1)
    heir.publish(name, b"refused", b"unanswered")
    refused, _ = refuser.next(), refuser.next()
    heir.subscribe(share)
    refuser.ack(PUBACK, refused.packet_id, 0x80)
    refuser.drop()
    assert heir.payloads(1) == [b"unanswered"]


def test_an_offline_member_gets_no_turn(mqtt, version, name, share):
    away, present = mqtt(version, name, **PERSISTENT), mqtt(version)
    for member in (away, present):
        member.subscribe(share)
    away.disconnect()
    mqtt(V5).publish(name, *numbered(0, 10))
    assert present.payloads(10) == numbered(0, 10)


def test_qos_1_waits_for_whichever_member_comes_first_and_qos_0_does_not(mqtt, name, share):
    away, publisher = mqtt(V311, name, **PERSISTENT), mqtt(V5)
    away.subscribe(share)
    away.disconnect()
    publisher.publish(name, b"lost", qos=0)
    publisher.publish(name, *numbered(0, 10))
    newcomer = mqtt(V5)
    newcomer.subscribe(share)
    assert newcomer.payloads(10) == numbered(0, 10)
    newcomer.disconnect()
    publisher.publish(name, b"later", qos=2)
    assert mqtt(V311, name, **PERSISTENT).payloads(1) == [b"later"]


@pytest.mark.parametrize("ending", ["unsubscribe", "clean start", "expiry"])
def test_the_subscription_and_its_backlog_end_with_the_last_member(mqtt, name, share, ending):
    last = mqtt(V5, name, manual_ack=True, ReceiveMaximum=1, **PERSISTENT)
    other, publisher = mqtt(V5), mqtt(V5)
    for member in (last, other):
        member.subscribe(share)
    assert other.unsubscribe(share) == [0]
    assert publisher.publish(name, b"held", b"backlog") == 0
    assert last.payloads(1) == [b"held"]
    if ending == "unsubscribe":
        assert last.unsubscribe(share) == [0]
    elif ending == "clean start":
        mqtt(V5, name)
    else:
        last.disconnect(SessionExpiryInterval=0)
    wait_for(lambda: publisher.publish(name, b"probe") == 0x10, "the subscription to end")
    other.subscribe(share)
    publisher.publish(name, b"fresh")
    assert other.payloads(1) == [b"fresh"]
