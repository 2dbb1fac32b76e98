"""A requester on any protocol is answered by an ordinary responder on another."""

from contextlib import ExitStack

import pika
import pytest
from parties import Amqp, KafkaConsumer, KafkaProducer, Mqtt

DIRECT = "amq.rabbitmq.reply-to"
IDS = [b"id-1", b"\xff\x00\xfe" * 5, b"x-base64:/w==", b"x-base64:YQ=="]


@pytest.fixture
def connect(broker):
    with ExitStack() as stack:
        yield lambda party, *arguments: stack.enter_context(party(broker, *arguments))


def as_bytes(text):
    """pika gives a short string as text if it is UTF-8."""
    return text.encode() if isinstance(text, str) else text


def amqp_responder(broker, connect, topic, name):
    """RabbitMQ's tutorial: it answers through the default exchange and echoes the id."""
    broker.create("queue", name, topic)
    amqp = connect(Amqp).consume(name)

    def answer():
        (request,) = amqp.take(1)
        _, asked = request.native
        properties = pika.BasicProperties(correlation_id=asked.correlation_id)
        amqp.channel.basic_publish("", asked.reply_to, request.payload.upper(), properties, True)

    return answer


def mqtt_responder(broker, connect, topic, name):
    mqtt = connect(Mqtt).subscribe(topic)

    def answer():
        (request,) = mqtt.take(1)
        asked, reply = request.native.properties, request.payload.upper()
        mqtt.publish(asked.ResponseTopic, reply, CorrelationData=asked.CorrelationData)

    return answer


def kafka_responder(broker, connect, topic, name):
    broker.create("stream", f"{name}-requests", topic)
    broker.create("stream", f"{name}-answers", allow_publish_to=True)
    consumer, producer = connect(KafkaConsumer, f"{name}-requests"), connect(KafkaProducer)

    def answer():
        (request,) = consumer.take(1)
        asked = dict(request.native.headers())
        headers = {
            "x-publish-to": asked["x-reply-to"],
            "x-correlation-id": asked["x-correlation-id"],
        }
        producer.publish(f"{name}-answers", request.payload.upper(), headers=headers)

    return answer


def mqtt_requester(broker, connect, topic, name):
    reply_to = f"{name}/replies/v1.0 100%"
    mqtt = connect(Mqtt).subscribe(reply_to)

    def call(id, answer):
        mqtt.publish(topic, b"ping", ResponseTopic=reply_to, CorrelationData=id)
        answer()
        (reply,) = mqtt.take(1)
        return reply.payload, reply.native.properties.CorrelationData

    return call


def amqp_requester(declare):
    def requester(broker, connect, topic, name):
        amqp = connect(Amqp)
        reply_to = declare(amqp.channel, name)
        amqp.siphon(reply_to)

        def call(id, answer):
            amqp.publish(topic, b"ping", reply_to=reply_to, correlation_id=id)
            answer()
            (reply,) = amqp.take(1)
            return reply.payload, as_bytes(reply.native[1].correlation_id)

        return call

    return requester


def kafka_requester(broker, connect, topic, name):
    reply_to = f"{name}/replies"
    broker.create("stream", f"{name}.work")
    broker.create("stream", f"{name}.replies", reply_to)
    consumer, producer = connect(KafkaConsumer, f"{name}.replies"), connect(KafkaProducer)

    def call(id, answer):
        producer.publish(topic, b"ping", headers={"x-reply-to": reply_to, "x-correlation-id": id})
        answer()
        (reply,) = consumer.take(1)
        return reply.payload, dict(reply.native.headers())["x-correlation-id"]

    return call


RESPONDERS = {"mqtt": mqtt_responder, "amqp": amqp_responder, "kafka": kafka_responder}
REQUESTERS = {
    "mqtt": mqtt_requester,
    "kafka": kafka_requester,
    "amqp-named": amqp_requester(lambda it, name: it.queue_declare(f"{name}/+%").method.queue),
    "amqp-exclusive": amqp_requester(
        lambda it, _: it.queue_declare("", exclusive=True).method.queue
    ),
    "amqp-direct": amqp_requester(lambda *_: DIRECT),
}
PAIRS = [(one, other) for one in REQUESTERS for other in RESPONDERS if not one.startswith(other)]


@pytest.mark.parametrize(("requester", "responder"), PAIRS)
def test_a_reply_reaches_its_requester_with_its_id(broker, connect, name, requester, responder):
    answer = RESPONDERS[responder](broker, connect, f"{name}/work", name)
    call = REQUESTERS[requester](broker, connect, f"{name}/work", name)
    assert [call(id, answer) for id in IDS] == [(b"PING", id) for id in IDS]


def test_an_amqp_responder_sees_text_and_an_address_that_it_may_declare(connect, name):
    amqp = connect(Amqp).subscribe(name)
    connect(Mqtt).publish(name, b"", ResponseTopic="replies/v1.0", CorrelationData=b"\xff")
    _, asked = amqp.take(1)[0].native
    assert asked.reply_to == "amq.reply-topic.replies%2Fv1.0"
    assert asked.correlation_id == "x-base64:/w=="
    assert amqp.channel.queue_declare(asked.reply_to, passive=True).method.queue == asked.reply_to
    with pytest.raises(pika.exceptions.UnroutableError):
        amqp.channel.basic_publish("", asked.reply_to, b"nobody listens", mandatory=True)


def test_an_address_and_an_id_that_are_too_long_for_amqp_are_headers(connect, name):
    reply_to, id = f"{name}/{'r' * 230}", b"\xff" * 184
    amqp, mqtt = connect(Amqp).subscribe(name), connect(Mqtt).subscribe(reply_to)
    mqtt.publish(name, b"ping", ResponseTopic=reply_to, CorrelationData=id)
    (request,) = amqp.take(1)
    assert (request.native[1].reply_to, request.native[1].correlation_id) == (None, None)
    assert request.headers == {"x-reply-to": reply_to, "x-correlation-id": id}
    amqp.publish(reply_to, b"pong", headers={"x-correlation-id": id})
    assert mqtt.take(1)[0].native.properties.CorrelationData == id
