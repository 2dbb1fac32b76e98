"""Topic endpoints: queues whose one filter comes from their consumer."""

import pytest
from parties import Mqtt, dotted, payloads
from queues import api_error, channel_error, three_shards

pytestmark = three_shards


@pytest.fixture
def endpoint(queues):
    return queues.declare(topic_endpoint=True)


def attach(queues, endpoint, topic_filter, protocol="amqp"):
    if protocol == "amqp":
        return queues.consume(endpoint, topic_filter=dotted(topic_filter))
    return queues.consume(f"{endpoint}/{topic_filter}", "mqtt")


def test_it_gathers_nothing_until_a_consumer_supplies_the_filter(
    queues, endpoint, publisher, protocol, name
):
    publisher.publish(f"{name}/a", b"early")
    consumer = attach(queues, endpoint, f"{name}/+", protocol)
    publisher.publish(f"{name}/a/b", b"other")
    publisher.publish(f"{name}/a", b"live")
    assert payloads(consumer.take(1)) == [b"live"]
    queues.wait(endpoint, filters=[f"{name}/+"], ready=0, unacked=1)


def test_the_same_filter_in_either_spelling_finds_the_backlog(queues, endpoint, protocol, name):
    attach(queues, endpoint, f"{name}/+").close()
    queues.send(f"{name}/a", b"kept")
    assert payloads(attach(queues, endpoint, f"{name}/+", protocol).take(1)) == [b"kept"]


def test_a_consumer_that_supplies_no_filter_keeps_the_present_one(queues, endpoint, protocol, name):
    attach(queues, endpoint, f"{name}/+").close()
    queues.send(f"{name}/a", b"kept")
    assert payloads(queues.consume(endpoint, protocol).take(1)) == [b"kept"]


def test_another_filter_replaces_it_and_empties_the_endpoint(queues, endpoint, protocol, name):
    attach(queues, endpoint, f"{name}/#").close()
    queues.send(f"{name}/new", b"backlog")
    queues.send(f"{name}/new", b"delayed", headers={"x-delay": 3_600_000})
    consumer = attach(queues, endpoint, f"{name}/new", protocol)
    queues.send(f"{name}/old", b"unmatched")
    queues.send(f"{name}/new", b"live")
    assert payloads(consumer.take(1)) == [b"live"]
    queues.wait(endpoint, filters=[f"{name}/new"], ready=0, delayed=0, unacked=1)


def test_another_filter_cancels_the_consumers_and_drops_what_they_held(queues, endpoint, name):
    old, cancels = attach(queues, endpoint, f"{name}/old"), []
    old.channel.add_on_cancel_callback(cancels.append)
    queues.send(f"{name}/old", b"held")
    old.take(1)
    new = attach(queues, endpoint, f"{name}/new")
    old.poll_until(lambda: cancels, "basic.cancel")
    old.close()
    queues.send(f"{name}/new", b"live")
    assert payloads(new.take(1)) == [b"live"]
    queues.wait(endpoint, consumers=1, ready=0, unacked=1)


def test_consumers_with_the_same_filter_share_it(queues, endpoint, name):
    consumers = [attach(queues, endpoint, name, protocol) for protocol in ["amqp", "mqtt"]]
    queues.send(name, b"a", b"b")
    assert sorted(it.take(1)[0].payload for it in consumers) == [b"a", b"b"]


def test_an_endpoint_takes_no_second_filter(queues, endpoint, name):
    attach(queues, endpoint, name)
    with channel_error(406, "endpoint"):
        queues.connect().channel.queue_bind(endpoint, "amq.topic", "more")
    with channel_error(406, "endpoint"):
        queues.connect().channel.queue_bind(endpoint, "amq.direct", "more")
    with api_error(409, "endpoint"):
        queues.update(endpoint, bind=["more"])
    queues.wait(endpoint, filters=[name])


def test_an_ordinary_queue_refuses_an_amqp_consumers_filter_and_adds_an_mqtt_one(queues, name):
    queue = queues.declare()
    queues.send(queue, b"kept")
    with channel_error(406, "endpoint"):
        attach(queues, queue, f"{name}/amqp")
    consumer = queues.connect(Mqtt).subscribe(f"$queue/{queue}/{name}/mqtt")
    assert payloads(consumer.take(1)) == [b"kept"]
    queues.wait(queue, filters=[name, f"{name}/mqtt"])
