"""A message published on any protocol reaches consumers on every protocol, unchanged."""

import random
import subprocess
from contextlib import ExitStack

import pytest
from broker import HOST, PATIENCE_S, wait_for
from parties import (
    Amqp,
    KafkaConsumer,
    KafkaProducer,
    Mqtt,
    dotted,
    drain_queue,
    payloads,
    read_stream,
)

END = b"end"


@pytest.fixture
def consumers(broker, name):
    """Every way to consume, each with two filters that match `NAME/eu/new`."""
    filters = [f"{name}/#", f"{name}/+/new"]
    broker.create("subscription", name, *filters)
    broker.create("stream", name, *filters)
    broker.create("queue", f"{name}-mqtt", *filters)
    broker.create("queue", f"{name}-amqp", *filters)
    with ExitStack() as stack:

        def connect(party, *arguments):
            return stack.enter_context(party(broker, *arguments))

        yield {
            "MQTT filter": connect(Mqtt).subscribe(filters[0]).subscribe(filters[1]),
            "MQTT subscription": connect(Mqtt).subscribe(f"$subscription/{name}"),
            "MQTT queue": connect(Mqtt).subscribe(f"$queue/{name}-mqtt"),
            "AMQP exclusive queue": connect(Amqp).subscribe(*filters),
            "AMQP subscription": connect(Amqp).consume(f"$subscription/{name}"),
            "AMQP queue": connect(Amqp).consume(f"{name}-amqp"),
            "Kafka stream": connect(KafkaConsumer, name),
        }


def test_every_consumer_gets_each_message_once_intact_and_in_order(publisher, consumers, name):
    topic = f"{name}/eu/new"
    headers = {"region": "eu", "grüße": "日本語", "blank": ""}
    sent = [bytes(range(256)), b"", random.Random(1).randbytes(1 << 20)]
    sent += [b"%d" % number for number in range(40)]
    publisher.publish(topic, *sent, END, headers=headers)
    for way, consumer in consumers.items():
        got = consumer.take_through(END)
        assert payloads(got) == sent, way
        for message in got:
            assert message.topic == topic, way
            assert headers.items() <= message.headers.items(), way
            assert all(it.startswith("x-") for it in message.headers.keys() - headers), way


def test_properties_arrive_in_each_protocols_own_fields(publisher, consumers, name):
    reply_to, key = "$queue/replies", {"x-key": "k1"}
    reserved = {"x-content-type": "text/csv", "x-correlation-id": "c1", "x-reply-to": reply_to}
    fields = {
        Mqtt: dict(
            ContentType="text/csv", CorrelationData=b"c1", ResponseTopic=reply_to, headers=key
        ),
        Amqp: dict(content_type="text/csv", correlation_id="c1", reply_to="replies", headers=key),
        KafkaProducer: dict(key="k1", headers=reserved),
    }
    publisher.publish(f"{name}/eu/new", b"a,b", **fields[type(publisher)])
    for way, consumer in consumers.items():
        (message,) = consumer.take(1)
        if isinstance(consumer, Mqtt):
            it = message.native.properties
            got = it.ContentType, it.CorrelationData, it.ResponseTopic, message.headers["x-key"]
            assert got == ("text/csv", b"c1", reply_to, "k1"), way
        elif isinstance(consumer, Amqp):
            _, it = message.native
            got = it.content_type, it.correlation_id, it.reply_to, message.headers["x-key"]
            assert got == ("text/csv", "c1", "replies", "k1"), way
        else:
            assert message.native.key() == b"k1"
            assert message.headers == reserved | {"x-topic": f"{name}/eu/new"}


def test_dots_and_slashes_swap_between_mqtt_and_amqp(broker, name):
    topic, key = f"{name}/spBv1.0/plant", f"{name}.spBv1/0.plant"
    with Mqtt(broker) as mqtt, Amqp(broker) as amqp:
        mqtt.subscribe(f"{name}/spBv1.0/+")
        amqp.subscribe(f"{name}/spBv1.0/+")
        mqtt.publish(topic, b"from MQTT")
        amqp.channel.basic_publish("amq.topic", key, b"from AMQP")
        assert [it.native.topic for it in mqtt.take(2)] == [topic, topic]
        assert [it.native[0].routing_key for it in amqp.take(2)] == [key, key]


def test_a_routed_record_is_keyed_by_its_topic_and_partitioned_as_kafka_would(broker, name):
    broker.create("stream", name, f"{name}/+", partitions=5)
    topics = [f"{name}/{number}" for number in range(20)]
    with Mqtt(broker) as mqtt, KafkaProducer(broker, partitioner="murmur2") as kafka:
        for topic in topics:
            mqtt.publish(topic, b"routed")
            kafka.producer.produce(name, b"produced", key=topic)
        assert kafka.producer.flush() == 0
    places = {b"routed": {}, b"produced": {}}
    for message in read_stream(broker, name):
        places[message.payload][message.native.key().decode()] = message.native.partition()
    assert places[b"routed"].keys() == set(topics)
    assert places[b"routed"] == places[b"produced"]


def test_amqp_and_mqtt_consumers_share_a_queue(broker, name):
    broker.create("queue", name, f"{name}/#")
    sent = [b"%03d" % number for number in range(100)]
    with Amqp(broker) as amqp, Mqtt(broker, window=5) as mqtt, Mqtt(broker) as publisher:
        amqp.consume(name, prefetch=5)
        mqtt.subscribe(f"$queue/{name}")
        publisher.publish(f"{name}/job", *sent)

        def all_came():
            amqp.poll()
            mqtt.poll()
            return len(amqp.inbox) + len(mqtt.inbox) >= len(sent)

        wait_for(all_came, "every job")
        shares = payloads(amqp.inbox), payloads(mqtt.inbox)
    assert sorted(shares[0] + shares[1]) == sent
    assert all(len(share) >= 5 and share == sorted(share) for share in shares)
    wait_for(lambda: broker.show("queue", name)["consumers"] == 0, "the consumers to leave")
    assert (broker.show("queue", name)["ready"], broker.show("queue", name)["unacked"]) == (0, 0)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_compressed_batch_is_kept_in_its_stream_and_unpacked_for_a_queue(broker, name, codec):
    broker.create("queue", name, f"{name}/#")
    broker.create("stream", f"{name}.packed")
    sent = [b"%d " % number * 500 for number in range(50)]
    with KafkaProducer(broker, **{"compression.type": codec, "linger.ms": 1000}) as producer:
        producer.publish(f"{name}/packed", *sent, headers={"codec": codec})
    got = drain_queue(broker, name)
    assert payloads(got) == sent
    assert {it.headers["codec"] for it in got} == {codec}
    (partition,) = broker.show("stream", f"{name}.packed")["partition_stats"]
    assert partition["bytes"] < sum(map(len, sent)) / 4


def test_a_produced_record_does_not_echo_into_its_own_stream(broker, name):
    topic = f"{name}/own"
    with KafkaProducer(broker) as kafka, Mqtt(broker) as mqtt:
        kafka.publish(topic, b"produced")
        mqtt.publish(topic, b"routed")
        kafka.publish(topic, END)
    got = [(it.payload, it.topic) for it in read_stream(broker, dotted(topic))]
    assert got == [(b"produced", None), (b"routed", topic), (END, None)]


def test_x_topic_never_steers_a_record(broker, name):
    with KafkaProducer(broker) as kafka, Mqtt(broker) as mqtt:
        mqtt.subscribe(f"{name}/#")
        kafka.publish(f"{name}/real", b"record", END, headers={"x-topic": f"{name}/forged"})
        assert [it.topic for it in mqtt.take_through(END)] == [f"{name}/real"]


def test_a_key_that_libmosquitto_would_refuse_reaches_it_escaped(broker, name):
    command = ["mosquitto_sub", "-h", HOST, "-p", str(broker.port), "-c", "-i", name, "-q", "1"]
    command += ["-t", f"{name}/#", "-F", "%t"]
    subprocess.run([*command, "-E"], check=True, timeout=PATIENCE_S)
    topics = [f"{name}/a\tb", f"{name}/\x85\uffff"]
    with Amqp(broker) as amqp:
        amqp.subscribe(*topics)
        for topic in topics:
            amqp.publish(topic, b"x")
        assert [message.topic for message in amqp.take(2)] == topics
    output = subprocess.check_output([*command, "-C", "2"], text=True, timeout=PATIENCE_S)
    assert output.split() == [f"{name}/a%09b", f"{name}/%C2%85%EF%BF%BF"]


def test_a_subscriber_or_stream_that_taps_an_exchange_takes_nothing_from_its_alternate(
    broker, queues, name
):
    channel, rest = queues.amqp.channel, queues.declare()
    channel.exchange_declare(f"{name}-rest", "fanout")
    channel.exchange_declare(name, "direct", arguments={"alternate-exchange": f"{name}-rest"})
    channel.queue_bind(rest, f"{name}-rest")
    broker.create("stream", name, f"$exchange/{name}/#")
    tap = queues.connect(Mqtt).subscribe(f"$exchange/{name}/#")
    channel.basic_publish(name, "unbound", b"body")
    for got in [tap.take(1), read_stream(broker, name), queues.drain(rest)]:
        assert payloads(got) == [b"body"]
