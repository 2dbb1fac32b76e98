"""Where a replay starts, who can ask for one, and what it resends."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from cli_client import NOT_FOUND
from parties import Mqtt, dotted, numbered, payloads
from pika import BasicProperties
from queues import BRIEF_MS, api_error, channel_error, not_before, three_shards, with_field
from replays import keep_log, replay, start_replay, take_everything

pytestmark = three_shards


@pytest.fixture(autouse=True)
def log(broker):
    keep_log(broker)


@pytest.fixture(params=["api", "cli", "amqp", "mqtt"])
def ask(request, queues):
    """Asks for a replay in each way, and returns all that the queue then gives."""

    def ask(queue, start):
        consumer = None
        match request.param:
            case "api":
                start_replay(queues, queue, start)
            case "cli":
                queues.cli("replay", queue, "--from", start)
            case protocol:
                consumer = queues.consume(queue, protocol, ack=True, replay_from=start)
        return take_everything(queues, queue, consumer)

    return ask


def moment_between(queues):
    """A time that is clearly after all that has been published, and before all that will be."""
    queues.outlast(20)
    moment = datetime.now(UTC)
    queues.outlast(20)
    return moment


def test_a_new_queue_gets_what_matches_from_the_beginning(queues, ask, name):
    queues.send(name, *numbered(0, 3))
    queues.send(f"{name}/other", b"unmatched")
    queues.send(name, *numbered(3, 5))
    assert ask(queues.declare(), "beginning") == numbered(0, 5)


def test_an_existing_queue_gets_again_what_it_has_consumed(queues, ask):
    queue = queues.declare()
    queues.send(queue, *numbered(0, 5))
    assert payloads(queues.drain(queue)) == numbered(0, 5)
    assert ask(queue, "beginning") == numbered(0, 5)


def test_from_a_time(queues, ask, name):
    queues.send(name, b"before")
    moment = moment_between(queues).astimezone(timezone(timedelta(hours=-5, minutes=-30)))
    queues.send(name, b"after")
    assert ask(queues.declare(), moment.isoformat(timespec="milliseconds")) == [b"after"]


def test_from_a_while_ago(queues, ask, name):
    queue = queues.declare()
    queues.send(name, b"old")
    queues.outlast(BRIEF_MS)
    queues.drain(queue)
    assert ask(queue, "2h") == [b"old"]
    assert ask(queue, f"{BRIEF_MS // 2}ms") == []


def test_from_a_message_id(queues, ask, name):
    for number in range(5):
        queues.send(name, b"%d" % number, message_id=f"{name}-{number}")
    assert ask(queues.declare(), f"{name}-2") == numbered(2, 5)


def test_an_id_from_any_protocol_marks_its_oldest_message_matched_or_not(queues, publisher, name):
    marked = with_field(publisher, "message_id", name)
    publisher.publish(name, b"before")
    publisher.publish(f"{name}/other", b"unmatched", **marked)
    publisher.publish(name, b"between")
    publisher.publish(name, b"same id", **marked)
    queue = queues.declare()
    replay(queues, queue, name)
    assert payloads(queues.drain(queue)) == [b"between", b"same id"]


def test_an_id_that_looks_like_another_start_has_a_prefix(queues, name):
    queues.send(name, b"before")
    queues.send(name, b"marked", message_id="2h")
    queue = queues.declare()
    replay(queues, queue, "id:2h")
    assert payloads(queues.drain(queue)) == [b"marked"]


def test_an_amqp_consumer_may_give_a_timestamp(queues, name):
    queues.send(name, b"before")
    queues.outlast(1000)
    whole_second = datetime.fromtimestamp(int(time.time()), UTC)
    queues.send(name, b"after")
    consumer = queues.consume(queues.declare(), replay_from=whole_second)
    assert take_everything(queues, name, consumer) == [b"after"]


def test_the_time_is_the_brokers_and_not_the_publishers(queues, name):
    queues.send(name, b"claims to be new", timestamp=4_000_000_000)
    moment = moment_between(queues)
    queues.send(name, b"claims to be old", timestamp=1)
    queue = queues.declare()
    replay(queues, queue, moment.isoformat())
    assert payloads(queues.drain(queue)) == [b"claims to be old"]


def test_a_start_in_the_future_resends_nothing_and_keeps_the_backlog(queues):
    queue = queues.declare()
    queues.send(queue, b"waiting")
    assert replay(queues, queue, "2999-01-01")["resent"] == 0
    assert payloads(queues.drain(queue)) == [b"waiting"]


def test_a_topic_endpoint_gets_the_history_of_its_consumers_filter(queues, protocol, name):
    for level in "abab":
        queues.send(f"{name}/{level}", level.encode())
    endpoint = queues.declare(topic_endpoint=True)
    for level in "ab":
        if protocol == "amqp":
            source, options = endpoint, {"topic_filter": dotted(f"{name}/{level}")}
        else:
            source, options = f"{endpoint}/{name}/{level}", {}
        consumer = queues.consume(source, protocol, ack=True, replay_from="beginning", **options)
        assert take_everything(queues, endpoint, consumer) == [level.encode()] * 2


def test_one_mqtt_subscription_creates_a_queue_and_replays_into_it(queues, name):
    queues.send(f"{name}/a", b"history")
    consumer = queues.consume(f"{name}/{name}/#", "mqtt", replay_from="beginning")
    assert take_everything(queues, name, consumer) == [b"history"]


def test_a_replayed_message_is_the_one_that_was_delivered_live(queues, publisher, protocol, name):
    live = queues.declare("-live")
    queues.update(live, bind=[f"{name}/#"])
    sent = [bytes(range(256)), b"", b"x" * (1 << 20)]
    publisher.publish(f"{name}/a/b", *sent, headers={"mine": "kept", "x-correlation-id": "c1"})
    late = queues.declare("-late")
    queues.update(late, bind=[f"{name}/#"])
    replay(queues, late)

    def contents(queue):
        got = queues.consume(queue, protocol).take(3)
        whole = [vars(it.native[1] if protocol == "amqp" else it.native.properties) for it in got]
        return [(it.topic, it.payload, it.redelivered) for it in got], whole

    assert contents(late) == contents(live)


def test_only_guaranteed_messages_are_kept(queues, name):
    mqtt, channel = queues.connect(Mqtt), queues.amqp.connection.channel()
    mqtt.client.publish(name, b"QoS 0")
    mqtt.publish(name, b"QoS 1")
    channel.basic_publish("amq.topic", name, b"transient")
    channel.basic_publish("amq.topic", name, b"persistent", BasicProperties(delivery_mode=2))
    queues.amqp.channel.basic_publish("amq.topic", name, b"confirmed")
    queue = queues.declare()
    replay(queues, queue)
    assert payloads(queues.drain(queue)) == [b"QoS 1", b"persistent", b"confirmed"]


def test_direct_sends_and_exchange_bindings_count_as_filters(queues, name):
    channel, queue, other = queues.amqp.channel, queues.declare(), queues.declare("-other")
    channel.exchange_declare(name, "headers")
    channel.basic_publish("", queue, b"direct")
    channel.basic_publish("", other, b"another queue's")
    channel.basic_publish("amq.direct", name, b"by key")
    for colour in ["red", "blue"]:
        channel.basic_publish(name, "", colour.encode(), BasicProperties(headers={"is": colour}))
    queues.drain(queue)
    channel.queue_bind(queue, "amq.direct", name)
    channel.queue_bind(queue, name, "", {"is": "red"})
    replay(queues, queue)
    assert payloads(queues.drain(queue)) == [b"direct", b"by key", b"red"]


def test_a_queues_ttl_counts_from_the_replay(queues, name):
    queues.send(name, b"old")
    queues.outlast(2 * BRIEF_MS)
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    with not_before(BRIEF_MS):
        replay(queues, queue)
        queues.wait(dead, ready=1)


def test_a_replay_reaches_no_other_queue_and_does_not_feed_the_log(queues, name):
    queues.send(name, *numbered(0, 3))
    queue, bystander = queues.declare(), queues.declare("-bystander")
    queues.update(bystander, bind=[name])
    first = replay(queues, queue)
    queues.drain(queue)
    assert replay(queues, queue) == first
    assert (first["resent"], first["scanned"]) == (3, first["total"])
    assert queues.drain(bystander) == []


def test_a_bad_start_is_refused_in_each_protocols_terms_and_changes_nothing(broker, queues):
    queue = queues.declare()
    queues.send(queue, b"waiting")
    with api_error(404, "unknown-id"):
        start_replay(queues, queue, "unknown-id")
    with api_error(422, "2026-13-01"):
        start_replay(queues, queue, "2026-13-01")
    with api_error(404, "missing"):
        start_replay(queues, "missing")
    with channel_error(404, "unknown-id"):
        queues.consume(queue, replay_from="unknown-id")
    with channel_error(406, "x-replay-from"):
        queues.consume(queue, replay_from=True)
    assert queues.connect(Mqtt).try_subscribe(f"$queue/{queue}", replay_from="unknown").is_failure
    refused = broker.cli("replay", queue, "--from", "unknown-id")
    assert refused.returncode == NOT_FOUND and b"unknown-id" in refused.stderr
    assert [(it.payload, it.redelivered) for it in queues.drain(queue)] == [(b"waiting", False)]


def test_a_queue_that_a_message_reached_by_cc_gets_it_again(queues):
    queue = queues.declare()
    queues.send(f"{queue}-other", b"copied", headers={"CC": [queue]})
    assert payloads(queues.drain(queue)) == [b"copied"]
    replay(queues, queue)
    assert payloads(queues.drain(queue)) == [b"copied"]


@pytest.mark.parametrize(
    ("overflow", "kept"), [("drop-head", numbered(3, 5)), ("reject-publish", numbered(0, 5))]
)
def test_only_drop_head_holds_a_replay_to_the_queues_limit(queues, name, overflow, kept):
    queues.send(name, *numbered(0, 5))
    queue = queues.declare(max_length=2, overflow=overflow)
    replay(queues, queue)
    assert payloads(queues.drain(queue)) == kept
