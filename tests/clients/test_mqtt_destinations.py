"""MQTT: named queues and subscriptions."""

import mqtt_client
from broker import wait_for
from mqtt_client import PERSISTENT, V5, numbered
from parties import Amqp, drain_queue, payloads
from raw import Wire, mqtt_packet, text16

mqtt, version = mqtt_client.mqtt, mqtt_client.version


def wait_for_queue(broker, name, **state):
    wait_for(lambda: state.items() <= broker.show("queue", name).items(), f"the queue's {state}")


def test_a_queue_holds_what_is_sent_and_routed_until_puback(broker, mqtt, version, name):
    broker.create("queue", name, f"{name}/#")
    publisher, worker = mqtt(version), mqtt(version, manual_ack=True)
    publisher.publish(f"$queue/{name}", b"sent")
    publisher.publish(f"{name}/a", b"routed")
    assert worker.subscribe(f"$queue/{name}") == [1]
    got = worker.take(2)
    assert [(m.topic, m.payload) for m in got] == [
        (f"$queue/{name}", b"sent"),
        (f"{name}/a", b"routed"),
    ]
    wait_for_queue(broker, name, ready=0, unacked=2, consumers=1)
    worker.ack(*got)
    wait_for_queue(broker, name, ready=0, unacked=0)


def test_a_queue_name_is_one_escaped_level(broker, mqtt, name):
    broker.create("queue", f"{name}/a+b")
    client = mqtt(V5)
    assert client.publish(f"$queue/{name}%2Fa%2Bb", b"job") == 0
    client.subscribe(f"$queue/{name}%2Fa%2Bb")
    assert client.payloads(1) == [b"job"]
    assert client.publish(f"$queue/{name}", b"no such queue") == 0x10


def test_a_qos_0_worker_takes_messages_without_acks(broker, mqtt, version, name):
    broker.create("queue", name)
    client = mqtt(version)
    client.publish(f"$queue/{name}", *numbered(0, 50))
    assert client.subscribe(f"$queue/{name}", qos=0) == [0]
    assert [(m.payload, m.qos) for m in client.take(50)] == [(n, 0) for n in numbered(0, 50)]
    wait_for_queue(broker, name, ready=0, unacked=0)


def test_competing_workers_get_each_message_once(broker, mqtt, name):
    broker.create("queue", name)
    workers = [mqtt(V5, manual_ack=True, ReceiveMaximum=10) for _ in range(3)]
    for worker in workers:
        worker.subscribe(f"$queue/{name}")
    mqtt(V5).publish(f"$queue/{name}", *numbered(0, 35))
    shares = [worker.take(10) for worker in workers]
    wait_for_queue(broker, name, ready=5, unacked=30)
    workers[0].ack(*shares[0])
    shares[0] += workers[0].take(5)
    numbers = [[int(message.payload) for message in share] for share in shares]
    assert all(share == sorted(share) for share in numbers)
    assert sorted(sum(numbers, [])) == list(range(35))


def test_a_dropped_workers_messages_go_to_another_in_order(broker, mqtt, version, name):
    broker.create("queue", name)
    first, second = mqtt(version, manual_ack=True), mqtt(version)
    first.subscribe(f"$queue/{name}")
    second.publish(f"$queue/{name}", *numbered(0, 5))
    first.ack(first.take(5)[0])
    second.subscribe(f"$queue/{name}")
    first.drop()
    assert second.payloads(4) == numbered(1, 5)
    wait_for_queue(broker, name, ready=0, unacked=0, consumers=1)


def test_a_resumed_session_consumes_again_and_holds_nothing_offline(broker, mqtt, version, name):
    broker.create("queue", name)
    broker.create("subscription", name, name)
    worker, publisher = mqtt(version, name, **PERSISTENT), mqtt(version)
    worker.subscribe(f"$queue/{name}", f"$subscription/{name}")
    worker.disconnect()
    publisher.publish(name, b"missed")
    publisher.publish(f"$queue/{name}", b"waited")
    wait_for_queue(broker, name, ready=1, unacked=0, consumers=0)
    worker = mqtt(version, name, **PERSISTENT)
    assert worker.payloads(1) == [b"waited"]
    publisher.publish(name, b"live")
    assert worker.payloads(1) == [b"live"]


def next_packet_id(wire, topic, payload):
    """Reads as far as a PUBLISH, which must be this one at QoS 1."""
    while (packet := wire.mqtt_packet())[0] == 0x90:
        pass
    kind, body = packet
    assert kind & 0xF6 == 0x32 and body.startswith(text16(topic)) and body.endswith(payload)
    return body[len(text16(topic)) :][:2]


def test_a_puback_with_an_error_code_rejects_the_message(broker, mqtt, name):
    broker.create("queue", f"{name}-dead")
    broker.create("queue", name, dead_letter_exchange="", dead_letter_key=f"{name}-dead")
    topic = f"$queue/{name}".encode()
    mqtt(V5).publish(topic.decode(), b"job")
    with Wire(broker) as wire:
        wire.log_in_mqtt()
        wire.send(mqtt_packet(0x82, b"\0\1\0" + text16(topic) + b"\1"))
        wire.send(mqtt_packet(0x40, next_packet_id(wire, topic, b"job") + b"\x80"))
        wait_for_queue(broker, f"{name}-dead", ready=1)
        wait_for_queue(broker, name, ready=0, unacked=0, consumers=1)


def test_a_late_puback_from_the_last_connection_removes_no_other_message(broker, mqtt, name):
    broker.create("queue", name)
    topic, publisher = f"$queue/{name}".encode(), mqtt(V5)
    publisher.publish(topic.decode(), b"first")
    with Wire(broker) as wire:
        wire.log_in_mqtt(4, name.encode(), clean=False)
        wire.send(mqtt_packet(0x82, b"\0\1" + text16(topic) + b"\1"))
        old_id = next_packet_id(wire, topic, b"first")
    wait_for_queue(broker, name, ready=1, consumers=0)
    assert payloads(drain_queue(broker, name)) == [b"first"]
    publisher.publish(topic.decode(), b"second")
    with Wire(broker) as wire:
        wire.log_in_mqtt(4, name.encode(), clean=False)
        assert next_packet_id(wire, topic, b"second") != old_id
        wire.send(mqtt_packet(0x40, old_id) + mqtt_packet(0xC0, b""))
        assert wire.mqtt_packet() == (0xD0, b"")
    wait_for_queue(broker, name, ready=1, unacked=0, consumers=0)


def test_a_resumed_worker_that_is_shut_out_is_told_and_keeps_its_subscription(broker, mqtt, name):
    broker.create("queue", name)
    worker = mqtt(V5, name, **PERSISTENT)
    worker.subscribe(f"$queue/{name}")
    worker.disconnect()
    wait_for_queue(broker, name, consumers=0)
    with Amqp(broker) as rival:
        rival.channel.basic_consume(name, lambda *_: None, exclusive=True)
        mqtt(V5, name, **PERSISTENT).expect_close(0x98, "in use")
    wait_for_queue(broker, name, consumers=0)
    mqtt(V5).publish(f"$queue/{name}", b"job")
    assert mqtt(V5, name, **PERSISTENT).payloads(1) == [b"job"]


def test_a_resumed_worker_whose_queue_is_gone_is_told_once(broker, mqtt, name):
    broker.create("queue", name)
    worker = mqtt(V5, name, **PERSISTENT)
    worker.subscribe(f"$queue/{name}")
    worker.disconnect()
    broker.delete("queue", name)
    mqtt(V5, name, **PERSISTENT).expect_close(0x98, name)
    worker = mqtt(V5, name, **PERSISTENT)
    assert worker.resumed and worker.unsubscribe(f"$queue/{name}") == [0x11]


def test_an_unsubscribed_worker_may_still_ack(broker, mqtt, version, name):
    broker.create("queue", name)
    worker = mqtt(version, manual_ack=True)
    worker.subscribe(f"$queue/{name}")
    worker.publish(f"$queue/{name}", b"held")
    held = worker.take(1)
    worker.unsubscribe(f"$queue/{name}")
    worker.publish(f"$queue/{name}", b"left")
    worker.ack(*held)
    wait_for_queue(broker, name, ready=1, unacked=0, consumers=0)


def test_deleting_a_queue_disconnects_its_workers(broker, mqtt, version, name):
    broker.create("queue", name)
    worker = mqtt(version, name, **PERSISTENT)
    worker.subscribe(f"$queue/{name}")
    broker.delete("queue", name)
    worker.expect_close(0x98, "deleted")
    worker = mqtt(version, name, **PERSISTENT)
    assert worker.subscribe(f"$queue/{name}") == [0x83 if version == V5 else 0x80]
    broker.create("queue", name)
    assert worker.subscribe(f"$queue/{name}") == [1]
    worker.publish(f"$queue/{name}", b"again")
    assert worker.payloads(1) == [b"again"]


def test_a_worker_that_cannot_take_a_message_is_told_and_leaves_it(broker, mqtt, name):
    broker.create("queue", name)
    small, other = mqtt(V5, MaximumPacketSize=300), mqtt(V5)
    small.subscribe(f"$queue/{name}")
    other.publish(f"$queue/{name}", bytes(500))
    small.expect_close(0x98, "Maximum Packet Size")
    other.subscribe(f"$queue/{name}")
    assert other.payloads(1) == [bytes(500)]


def test_a_subscription_fans_out_and_follows_changes_of_its_filters(broker, mqtt, version, name):
    broker.create("subscription", name, f"{name}/a", f"{name}/a/#")
    listeners, publisher = [mqtt(version) for _ in range(3)], mqtt(version)
    for listener in listeners:
        assert listener.subscribe(f"$subscription/{name}") == [0]
    publisher.publish(f"{name}/a", b"before")
    change = {"bind": [f"{name}/b"], "unbind": [f"{name}/a", f"{name}/a/#"]}
    broker.api("PATCH", f"namespaces/default/subscriptions/{name}", change)
    publisher.publish(f"{name}/a", b"unbound")
    publisher.publish(f"{name}/b", b"after")
    for listener in listeners:
        assert listener.payloads(2) == [b"before", b"after"]
    assert broker.show("subscription", name)["consumers"] == 3
    broker.delete("subscription", name)
    for listener in listeners:
        listener.expect_close(0x98, "deleted")
