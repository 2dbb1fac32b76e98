"""MQTT: keep-alive, persistent sessions and takeover."""

import time

import mqtt_client
from broker import wait_for
from mqtt_client import PERSISTENT, V5, V31, V311, numbered, will

mqtt, version = mqtt_client.mqtt, mqtt_client.version


def test_keep_alive_ends_a_silent_client_and_spares_one_that_pings(mqtt, name):
    pinging, unlimited = mqtt(V311, keep_alive_s=1), mqtt(V5, keep_alive_s=0)
    pinging.subscribe(name)
    started = time.monotonic()
    silent = [mqtt(version, keep_alive_s=1, will=will(name)) for version in (V311, V5)]
    assert pinging.payloads(2) == [b"will", b"will"]
    assert time.monotonic() - started >= 1.4
    for client in silent:
        client.expect_close(0x8D, "keep-alive")
    pinging.until(lambda: pinging.pongs >= 1, "PINGRESP")
    unlimited.publish(name, b"alive")
    assert pinging.payloads(1) == [b"alive"]


def test_an_offline_session_keeps_qos_1_in_order_and_no_qos_0(mqtt, version, name):
    client, publisher = mqtt(version, name, **PERSISTENT), mqtt(version)
    assert not client.resumed
    client.subscribe(f"{name}/#")
    client.disconnect()
    publisher.publish(name, b"lost", qos=0)
    publisher.publish(name, *numbered(0, 100))
    client = mqtt(version, name, **PERSISTENT)
    assert client.resumed
    publisher.publish(name, b"100")
    got = client.take(101)
    assert [message.payload for message in got] == numbered(0, 101)
    assert not any(message.dup for message in got)


def test_a_backlog_larger_than_the_window_and_the_buffers_arrives_whole(mqtt, name):
    client = mqtt(V311, name, **PERSISTENT)
    client.subscribe(name)
    client.disconnect()
    payloads = [number.ljust(8000) for number in numbered(0, 1500)]
    mqtt(V311).publish(name, *payloads)
    assert mqtt(V311, name, **PERSISTENT).payloads(len(payloads)) == payloads


def test_unacknowledged_messages_come_again_with_dup_and_their_ids(mqtt, version, name):
    client, publisher = mqtt(version, name, manual_ack=True, **PERSISTENT), mqtt(version)
    client.subscribe(name)
    publisher.publish(name, *numbered(0, 3))
    first, second, third = client.take(3)
    client.ack(second)
    client.drop()
    publisher.publish(name, b"new")
    *again, new = mqtt(version, name, **PERSISTENT).take(3)
    assert [(m.payload, m.mid, m.dup) for m in again] == [
        (m.payload, m.mid, True) for m in (first, third)
    ]
    assert (new.payload, new.dup) == (b"new", False)


def test_a_clean_start_discards_the_backlog_and_the_filters(mqtt, version, name):
    client, publisher = mqtt(version, name, **PERSISTENT), mqtt(version)
    client.subscribe(f"{name}/old")
    client.disconnect()
    publisher.publish(f"{name}/old", b"backlog")
    client = mqtt(version, name)
    assert not client.resumed
    client.subscribe(f"{name}/new")
    publisher.publish(f"{name}/old", b"live")
    publisher.publish(f"{name}/new", b"marker")
    assert client.payloads(1) == [b"marker"]
    client.disconnect()
    assert not mqtt(version, name, **PERSISTENT).resumed


def test_a_session_ends_when_its_expiry_has_passed(mqtt, name):
    client, publisher = mqtt(V5, name, clean=False, SessionExpiryInterval=1), mqtt(V5)
    client.subscribe(f"${name}")
    started = time.monotonic()
    client.disconnect()
    wait_for(lambda: publisher.publish(f"${name}", b"") == 0x10, "the session's filter to go")
    assert time.monotonic() - started >= 0.9
    assert not mqtt(V5, name, **PERSISTENT).resumed


def test_disconnect_may_end_a_persistent_session(mqtt, name):
    mqtt(V5, name, **PERSISTENT).disconnect(SessionExpiryInterval=0)
    assert not mqtt(V5, name, **PERSISTENT).resumed


def test_a_waiting_message_expires_or_has_its_interval_reduced(mqtt, name):
    client, publisher = mqtt(V5, name, **PERSISTENT), mqtt(V5)
    client.subscribe(name)
    client.disconnect()
    publisher.publish(name, b"brief", MessageExpiryInterval=1)
    publisher.publish(name, b"lasting", MessageExpiryInterval=600)
    # A delayed will tells that a second has passed on the broker's own clock.
    publisher.subscribe(f"{name}/timer")
    mqtt(V5, will=will(f"{name}/timer", WillDelayInterval=1), **PERSISTENT).drop()
    publisher.take(1)
    (got,) = mqtt(V5, name, **PERSISTENT).take(1)
    assert got.payload == b"lasting"
    assert 500 < got.properties.MessageExpiryInterval < 600


def test_a_takeover_moves_the_session_to_the_new_connection(mqtt, version, name):
    watcher = mqtt(version)
    watcher.subscribe(f"{name}/will")
    old = mqtt(version, name, manual_ack=True, will=will(f"{name}/will"), **PERSISTENT)
    old.subscribe(name)
    watcher.publish(name, b"unacked")
    old.take(1)
    new = mqtt(version, name, **PERSISTENT)
    assert new.resumed
    old.expect_close(0x8E)
    watcher.publish(name, b"next")
    assert new.payloads(2) == [b"unacked", b"next"]
    assert watcher.payloads(1) == [b"will"]


def test_an_assigned_client_id_is_unique_and_resumes_its_session(mqtt):
    clients = [mqtt(V5, SessionExpiryInterval=60) for _ in range(10)]
    ids = [client.connack.AssignedClientIdentifier for client in clients]
    assert len(set(ids)) == len(ids)
    for client, assigned in zip(clients, ids, strict=True):
        assert mqtt(V5, assigned, clean=False).resumed
        client.expect_close(0x8E)


def test_an_mqtt_3_1_session_keeps_each_qos_and_resumes_in_a_later_version(mqtt, name):
    client, publisher = mqtt(V31, name, **PERSISTENT), mqtt(V31, f"{name}-publisher")
    assert client.subscribe(name, qos=2) == [2]
    for qos in (0, 1, 2):
        publisher.publish(name, b"live", qos=qos)
        assert [(m.payload, m.qos) for m in client.take(1)] == [(b"live", qos)]
    client.disconnect()
    publisher.publish(name, b"waited", qos=2)
    client = mqtt(V5, name, **PERSISTENT)
    assert client.resumed and client.payloads(1) == [b"waited"]


def test_clients_without_an_id_do_not_take_each_other_over(mqtt, name):
    clients = [mqtt(V311) for _ in range(3)]
    for client in clients:
        client.subscribe(name)
    clients[0].publish(name, b"all")
    assert [client.payloads(1) for client in clients] == [[b"all"]] * 3


def test_disconnect_may_lengthen_a_sessions_expiry(mqtt, name):
    mqtt(V5, name, clean=False, SessionExpiryInterval=1).disconnect(SessionExpiryInterval=3600)
    # The will of a session that left later, with the same expiry, tells when that has passed.
    watcher = mqtt(V5)
    watcher.subscribe(name)
    mqtt(V5, will=will(name, WillDelayInterval=3600), SessionExpiryInterval=1).drop()
    assert watcher.payloads(1) == [b"will"]
    assert mqtt(V5, name, **PERSISTENT).resumed
