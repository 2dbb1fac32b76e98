"""What a consumer on another protocol publishes again, as it got it, arrives as it first left."""

import datetime
import itertools
import random
from contextlib import ExitStack
from decimal import Decimal

import kafka_client
import pika
import pytest
from broker import PATIENCE_S
from parties import Amqp, Mqtt, dotted

rdkafka = kafka_client.rdkafka

PROTOCOLS = ["mqtt", "amqp", "kafka"]
TIME_MS = 1_700_000_000_123
TEXTS = ["", "text", "7", "true", "grüße 日本語", "[1]"]
BYTES = [b"", b"text", b"\x00", b"\xff\xfe", b"a\nb", b"x-null:", b"x-base64:/w=="]


def by_name(pairs):
    """Headers in the only order that is promised: that among those of one name."""
    return sorted(pairs, key=lambda pair: pair[0])


class MqttSide:
    """A message is a dict of its payload and of its properties, as paho names them."""

    def __init__(self, client, topic):
        self.client = client.subscribe(topic)

    def send(self, topic, message):
        fields = {name: value for name, value in message.items() if name != "payload"}
        self.client.publish(topic, message["payload"], **fields)

    def receive(self):
        (got,) = self.client.take(1)
        properties = got.native.properties
        names = [name.replace(" ", "") for name in properties.names]
        fields = {name: getattr(properties, name) for name in names if hasattr(properties, name)}
        if "UserProperty" in fields:
            fields["UserProperty"] = by_name(fields["UserProperty"])
        return {"payload": got.payload, **fields}

    @staticmethod
    def forget_topic(message):
        message["UserProperty"] = [it for it in message["UserProperty"] if it[0] != "x-topic"]

    @staticmethod
    def sample(rng):
        headers = [(rng.choice("abc"), rng.choice([*TEXTS, "x-null:"])) for _ in range(4)]
        headers += [("x-key", "x-base64:/w=="), ("x-timestamp-ms", str(TIME_MS))]
        optional = {
            "PayloadFormatIndicator": 1,
            "MessageExpiryInterval": rng.choice([60, 2**32 - 1]),
            "ContentType": rng.choice(TEXTS),
            "ResponseTopic": rng.choice(["replies/v1.0", "$queue/a%2Fb", "r" * 300]),
            "CorrelationData": rng.choice([*BYTES, rng.randbytes(300)]),
        }
        message = {"payload": rng.choice([b"", b"body"]), "UserProperty": by_name(headers)}
        return message | dict(rng.sample(sorted(optional.items()), 3))


class AmqpSide:
    """A message is a dict of its payload and of its properties, as pika names them."""

    def __init__(self, client, topic):
        self.client = client.subscribe(topic)

    def send(self, topic, message):
        fields = {name: value for name, value in message.items() if name != "payload"}
        properties = pika.BasicProperties(**fields)
        self.client.channel.basic_publish(
            "amq.topic", dotted(topic), message["payload"], properties
        )

    def receive(self):
        (got,) = self.client.take(1)
        fields = vars(got.native[1]).items()
        return {"payload": got.payload} | {name: it for name, it in fields if it is not None}

    @staticmethod
    def forget_topic(message):
        message["headers"].pop("x-topic", None)

    @staticmethod
    def sample(rng):
        when = datetime.datetime(2026, 1, 31, tzinfo=datetime.UTC)
        scalars = [*TEXTS, *BYTES, None, True, -7, 1 << 40, Decimal("-0.05"), when]

        def value(depth):
            kind = rng.randrange(4 if depth else 1)
            if kind < 2:
                return rng.choice(scalars)
            values = [value(depth - 1) for _ in range(rng.randrange(4))]
            return values if kind == 2 else dict(zip("klm", values, strict=False))

        optional = {
            "content_type": "text/csv",
            "content_encoding": "gzip",
            "priority": rng.randrange(256),
            "correlation_id": rng.choice(["id", b"\xff\x00", "x-base64:/w==", "x-base64:YQ=="]),
            "reply_to": rng.choice(["a/b", "amq.reply-topic.a%2Fb"]),
            "expiration": rng.choice(["60000", "60001"]),
            "message_id": "m",
            "type": "order",
            "app_id": "shop",
        }
        message = {"payload": rng.choice([b"", b"body"]), "delivery_mode": 2}
        message["timestamp"] = TIME_MS // 1000
        message["headers"] = {name: value(2) for name in "abcd"} | {"x-key": "k"}
        return message | dict(rng.sample(sorted(optional.items()), 6))


class KafkaSide:
    """A message is the keywords of `produce`."""

    def __init__(self, rdkafka, topic):
        self.producer, self.consumer = (
            rdkafka.producer(linger_ms=0),
            rdkafka.consumer(dotted(topic)),
        )

    def send(self, topic, message):
        self.producer.produce(dotted(topic), **message)
        assert self.producer.flush(PATIENCE_S) == 0

    def receive(self):
        (got,) = kafka_client.take(self.consumer, 1)
        headers = by_name(got.headers())
        return dict(value=got.value(), key=got.key(), timestamp=got.timestamp()[1], headers=headers)

    @staticmethod
    def forget_topic(message):
        message["headers"] = [it for it in message["headers"] if it[0] != "x-topic"]

    @staticmethod
    def sample(rng):
        names = ["a", "b", "größe", "n" * 300, "x-correlation-id", "x-content-type", "x-reply-to"]
        headers = [(rng.choice(names), rng.choice([*BYTES, None])) for _ in range(5)]
        headers.append(("x-expiry-ms", rng.choice([b"60000", b"60001"])))
        return {
            "value": rng.choice([None, b"", b"body"]),
            "key": rng.choice(BYTES),
            "timestamp": rng.choice([TIME_MS, 2000]),
            "headers": by_name(headers),
        }


class Sides:
    """A client on each protocol, which gets what is published to `NAME/PROTOCOL`."""

    def __init__(self, name, **sides):
        self.name, self.sides = name, sides

    def __getitem__(self, protocol):
        return self.sides[protocol]

    def carry(self, message, *way):
        """Publishes it on the first protocol, and again on each next one but the last."""
        for here, there in itertools.pairwise(way):
            self[here].send(f"{self.name}/{there}", message)
            message = self[there].receive()
        return message


@pytest.fixture
def sides(broker, rdkafka, name):
    broker.create("stream", f"{name}.kafka", f"{name}/kafka")
    broker.create("stream", f"{name}.mqtt")
    broker.create("stream", f"{name}.amqp")
    with ExitStack() as stack:
        yield Sides(
            name,
            mqtt=MqttSide(stack.enter_context(Mqtt(broker)), f"{name}/mqtt"),
            amqp=AmqpSide(stack.enter_context(Amqp(broker)), f"{name}/amqp"),
            kafka=KafkaSide(rdkafka, f"{name}/kafka"),
        )


@pytest.mark.parametrize("home", PROTOCOLS)
def test_seeded_messages_come_back_by_every_way(sides, home):
    others = [it for it in PROTOCOLS if it != home]
    ways = [*itertools.permutations(others, 1), *itertools.permutations(others, 2)]
    for seed, way in enumerate(ways * 8):
        sent = sides[home].sample(random.Random(seed))
        got = sides.carry(sent, home, *way, home)
        sides[home].forget_topic(got)
        assert got == sent, (seed, way)
        if home == "amqp":
            # As text too, since `True == 1`.
            assert repr(by_name(got["headers"].items())) == repr(by_name(sent["headers"].items()))


def test_a_typed_header_is_text_elsewhere_and_stays_text_once_it_is_changed(sides):
    sent = {"payload": b"", "headers": {"tries": 1, "urgent": True, "where": {"zone": 3}}}
    got = sides.carry(sent, "amqp", "mqtt")
    headers = dict(got["UserProperty"])
    assert headers.keys() == {"tries", "urgent", "where", "x-amqp-types"}
    assert (headers["tries"], headers["urgent"], headers["where"]) == ("1", "true", '{"zone":3}')
    got["UserProperty"] = list((headers | {"tries": "2"}).items())
    assert sides.carry(got, "mqtt", "amqp")["headers"] == sent["headers"] | {"tries": "2"}


def test_plain_text_headers_cross_with_no_other(sides):
    pairs = [("a", "1"), ("b", "x"), ("b", "y")]
    got = sides.carry({"payload": b"", "UserProperty": pairs}, "mqtt", "amqp")
    assert got["headers"] == {"a": "1", "b": ["x", "y"]}
    assert sides.carry(got, "amqp", "mqtt")["UserProperty"] == pairs


def test_a_stream_adds_the_topic_a_key_and_a_time(sides, name):
    got = sides.carry({"payload": b""}, "mqtt", "kafka", "mqtt")
    headers = dict(got["UserProperty"])
    assert int(headers.pop("x-timestamp-ms")) > TIME_MS
    assert headers == {"x-topic": f"{name}/kafka", "x-key": f"{name}/kafka"}


def test_a_marked_empty_payload_is_a_null_value(sides):
    for payload, value in [(b"", None), (b"body", b"body")]:
        marked = {"payload": payload, "UserProperty": [("x-null-payload", "true")]}
        assert sides.carry(marked, "mqtt", "kafka")["value"] == value
        marked = {"payload": payload, "headers": {"x-null-payload": True}}
        assert sides.carry(marked, "amqp", "kafka")["value"] == value


def test_an_exact_expiry_counts_until_the_interval_is_changed(sides):
    got = sides.carry({"payload": b"", "expiration": "60001"}, "amqp", "mqtt")
    assert (got["MessageExpiryInterval"], got["UserProperty"]) == (61, [("x-expiry-ms", "60001")])
    changed = got | {"MessageExpiryInterval": 90}
    assert sides.carry(changed, "mqtt", "amqp")["expiration"] == "90000"


def test_an_unacknowledged_publish_is_not_made_assured(broker, sides, name):
    sides["mqtt"].client.client.publish(f"{name}/amqp", b"", qos=0)
    assert sides["amqp"].receive()["delivery_mode"] == 1
    channel = sides["amqp"].client.connection.channel()
    for delivery_mode, qos in [(1, 0), (2, 1)]:
        properties = pika.BasicProperties(delivery_mode=delivery_mode)
        channel.basic_publish("amq.topic", f"{name}.mqtt", b"", properties)
        assert sides["mqtt"].client.take(1)[0].native.qos == qos
