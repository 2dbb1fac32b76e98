"""MQTT: named queues and subscriptions."""

import mqtt_client
from broker import wait_for
from mqtt_client import V5, numbered

mqtt, version = mqtt_client.mqtt, mqtt_client.version

PERSISTENT = {"clean": False, "SessionExpiryInterval": 3600}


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
