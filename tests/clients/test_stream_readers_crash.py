"""What a stream's bindings and its readers' positions are after `kill -9`."""

import pika
from mqtt_client import numbered
from stream_readers import (
    alter,
    append,
    by_partition,
    connect_amqp,
    consume,
    count,
    declare,
    record_of,
    records,
    session,
)


def sync(client):
    """Returns once the session's lane has synced all that the client has acknowledged."""
    client.unsubscribe("nothing")


def test_bindings_of_every_exchange_type_feed_a_stream_across_a_kill(own_broker, name):
    bindings = {
        "direct": ("a.b", None),
        "topic": ("a.*", None),
        "fanout": ("", None),
        "headers": ("", {"kind": "x"}),
    }
    with connect_amqp(own_broker) as connection:
        channel = connection.channel()
        declare(channel, name)
        channel.exchange_declare("rest", "fanout", durable=True)
        channel.queue_bind(declare(channel, "unmatched").queue, "rest")
        for kind, (key, arguments) in bindings.items():
            alternate = {"alternate-exchange": "rest"}
            channel.exchange_declare(kind, kind, durable=True, arguments=alternate)
            channel.queue_bind(name, kind, key, arguments)
    own_broker.restart(3)
    with connect_amqp(own_broker) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        properties = pika.BasicProperties(headers={"kind": "x"})
        for kind, (key, arguments) in bindings.items():
            channel.basic_publish(kind, "a.b", b"bound", properties, mandatory=True)
            channel.queue_unbind(name, kind, key, arguments)
            channel.basic_publish(kind, "a.b", b"unbound", properties, mandatory=True)
        for stream, body in [(name, b"bound"), ("unmatched", b"unbound")]:
            assert count(channel, stream) == 4
            got = [(it.method.exchange, it.body) for it in consume(channel, stream).take(4)]
            assert got == [(kind, body) for kind in bindings]


def test_positions_survive_kills_with_other_shard_counts(own_broker, name):
    own_broker.create("stream", name, partitions=20)
    append(own_broker, name, [b"before the start"], 19)
    client = session(own_broker, name)
    client.subscribe(f"$stream/{name}")
    own_broker.restart(3)
    client.paho.socket().close()

    alter(own_broker, name, partitions=40)
    for partition in range(40):
        append(own_broker, name, numbered(0, 3), partition)
    client = session(own_broker, name)
    got = client.take(120)
    assert b"before the start" not in [it.payload for it in got]
    client.ack(*(it for it in got if int(it.payload) < record_of(it).partition % 4))
    sync(client)
    own_broker.restart(1)
    client.paho.socket().close()

    client = session(own_broker, name)
    assert client.subscribe(f"$stream/{name}") == [1]
    left = {p: list(range(p % 4 + (p == 19), 3 + (p == 19))) for p in range(40) if p % 4 < 3}
    assert by_partition(records(client, 60)) == left
    append(own_broker, name, [b"live"])
    assert client.payloads(1) == [b"live"]
    client.disconnect()


def test_a_rewind_survives_a_kill(own_broker, name):
    own_broker.create("stream", name)
    append(own_broker, name, numbered(0, 10))
    client = session(own_broker, name)
    client.subscribe(f"$stream/{name}/next")
    client.subscribe(f"$stream/{name}/7")
    own_broker.restart(2)
    client.paho.socket().close()
    client = session(own_broker, name)
    assert client.payloads(3) == numbered(7, 10)
    client.disconnect()
