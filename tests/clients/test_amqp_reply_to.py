"""AMQP: direct reply-to."""

import amqp_client
import pika
import pytest
from amqp_client import Consumer, refused, send
from api_client import listed
from broker import wait_for
from mqtt_client import V5, Client
from pika.exceptions import UnroutableError
from queues import three_shards

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue
pytestmark = three_shards

PSEUDO_QUEUE = "amq.rabbitmq.reply-to"


def request(requester, queue):
    """Sends a request, and returns the consumer of its replies."""
    replies = Consumer(requester, PSEUDO_QUEUE, auto_ack=True)
    send(requester, queue, b"ping", reply_to=PSEUDO_QUEUE, correlation_id="c", headers={"n": 1})
    return replies


def is_heard(channel, address):
    try:
        channel.basic_publish("", address, b"", mandatory=True)
    except UnroutableError:
        return False
    return True


def test_each_channel_gets_its_own_replies(connect, channel, queue):
    server, connection = Consumer(channel, queue, auto_ack=True), connect()
    for body in (b"first", b"second"):
        replies = request(connection.channel(), queue)
        properties = server.take(1)[0].properties
        assert properties.reply_to.startswith(f"{PSEUDO_QUEUE}.")
        assert (properties.correlation_id, properties.headers) == ("c", {"n": 1})
        send(channel, properties.reply_to, body)
        ((method, _, got),) = replies.take(1)
        assert (method.exchange, method.routing_key, got) == ("", properties.reply_to, body)


@pytest.mark.parametrize("ending", ["cancel", "channel", "connection"])
def test_a_responder_can_tell_whether_the_requester_still_waits(connect, channel, queue, ending):
    requester = connect().channel()
    replies = request(requester, queue)
    address = Consumer(channel, queue).take(1)[0].properties.reply_to
    for passive in (True, False):
        assert channel.queue_declare(address, passive).method.consumer_count == 1
    assert is_heard(channel, address)
    match ending:
        case "cancel":
            requester.basic_cancel(replies.tag)
        case "channel":
            requester.close()
        case "connection":
            requester.connection.close()
    wait_for(lambda: not is_heard(channel, address), "the address to go")
    with refused(404):
        channel.queue_declare(address, passive=True)


def test_a_channel_can_consume_replies_again_after_a_cancel(channel, queue):
    server = Consumer(channel, queue, auto_ack=True)
    for body in (b"first", b"second"):
        replies = request(channel, queue)
        send(channel, server.take(1)[0].properties.reply_to, body)
        assert replies.bodies(1) == [body]
        channel.basic_cancel(replies.tag)


def test_the_pseudo_queue_can_be_declared_and_only_rightly_consumed(channel, queue):
    for passive in (True, False):
        assert channel.queue_declare(PSEUDO_QUEUE, passive).method.queue == PSEUDO_QUEUE
    properties = pika.BasicProperties(reply_to=PSEUDO_QUEUE)
    for text, attempt in {
        "cannot acknowledge": lambda other: Consumer(other, PSEUDO_QUEUE),
        "already set": lambda other: [Consumer(other, PSEUDO_QUEUE, auto_ack=True) for _ in "ab"],
        "does not exist": lambda other: other.basic_publish("", queue, b"", properties),
    }.items():
        other = channel.connection.channel()
        other.confirm_delivery()
        with refused(406, text):
            attempt(other)


def test_an_mqtt_responder_answers_on_the_response_topic(broker, channel, queue):
    responder, replies = Client(broker, V5), request(channel, queue)
    responder.subscribe(f"$queue/{queue}")
    asked = responder.take(1)[0].properties
    responder.publish(asked.ResponseTopic, b"pong", CorrelationData=asked.CorrelationData)
    (reply,) = replies.take(1)
    assert (reply.body, reply.properties.correlation_id) == (b"pong", "c")
    assert not [it for it in listed(broker, "queues") if it["name"].startswith(PSEUDO_QUEUE)]
    responder.disconnect()
