"""Dead letters: where they go, what they carry, and chains and cycles of queues."""

import time

import pika
import pytest
from broker import wait_for
from parties import KafkaConsumer, Mqtt, numbered, payloads
from queues import LONG_MS, dead_letters_to, deaths, not_before


def test_a_rejected_message_keeps_its_content_and_gains_the_reason(queues, publisher, protocol):
    queue, dead = queues.declare_with_dead_letters()
    publisher.publish(queue, *numbered(0, 3), headers={"mine": "kept"})
    consumer = queues.consume(queue, protocol)
    consumer.reject(*consumer.take(3))
    got = queues.consume(dead, protocol).take(3)
    assert payloads(got) == numbered(0, 3)
    for message in got:
        assert deaths(message) == [(queue, "rejected", 1)]
        assert message.headers["mine"] == "kept"
        assert message.headers["x-first-death-reason"] == "rejected"
        assert not message.redelivered
    queues.wait(queue, ready=0, unacked=0)


def test_x_death_has_rabbitmqs_fields_and_the_expiration_moves_into_it(queues):
    queue, dead = queues.declare_with_dead_letters()
    headers = {"number": 7, "nested": {"list": [1, "two", True]}}
    fields = {"priority": 3, "message_id": "m1", "reply_to": "me", "timestamp": 1_700_000_000}
    queues.send(queue, b"body", headers=headers, expiration=str(LONG_MS), **fields)
    before_s = int(time.time())
    queues.reject(queue, 1)
    (message,) = queues.take(dead, 1)
    method, properties = message.native
    assert (method.exchange, method.routing_key) == ("", dead)
    assert {name: getattr(properties, name) for name in fields} == fields
    assert (properties.expiration, properties.delivery_mode) == (None, 2)
    assert before_s <= message.headers["x-death"][0].pop("time").timestamp() <= time.time()
    death = {"queue": queue, "reason": "rejected", "exchange": "amq.topic"}
    more = {"count": 1, "routing-keys": [queue], "original-expiration": str(LONG_MS)}
    summary = {f"x-{end}-death-{it}": death[it] for end in ["first", "last"] for it in death}
    assert message.headers == headers | summary | {"x-death": [death | more]}


@pytest.mark.parametrize("kind", ["direct", "topic", "fanout", "headers"])
def test_a_dead_letter_is_routed_by_its_own_key_and_headers(queues, name, kind):
    channel = queues.amqp.channel
    channel.exchange_declare(name, kind, internal=True)
    queue = queues.declare(dead_letter_exchange=name)
    targets = [queues.declare(f"-dead{index}") for index in range(3)]
    for target in targets:
        channel.queue_bind(target, name, queue, {"colour": "red"} if kind == "headers" else None)
    queues.send(queue, b"body", headers={"colour": "red"})
    queues.reject(queue, 1)
    for target in targets:
        method, _ = queues.take(target, 1)[0].native
        assert (method.exchange, method.routing_key) == (name, queue)


def test_a_directly_sent_message_dies_under_its_queues_name(queues, name):
    queue, dead = queues.declare(dead_letter_exchange="amq.direct"), queues.declare("-dead")
    queues.amqp.channel.queue_bind(dead, "amq.direct", queue)
    queues.amqp.channel.basic_publish("", queue, b"body")
    queues.reject(queue, 1)
    (death,) = queues.take(dead, 1)[0].headers["x-death"]
    assert (death["exchange"], death["routing-keys"]) == ("", [name])


def test_a_dead_letter_follows_an_alternate_exchange(queues, name):
    channel, dead = queues.amqp.channel, queues.declare("-dead")
    channel.exchange_declare(f"{name}-rest", "fanout")
    channel.exchange_declare(name, "direct", arguments={"alternate-exchange": f"{name}-rest"})
    channel.queue_bind(dead, f"{name}-rest")
    queues.send(queues.declare(dead_letter_exchange=name, max_length=0), b"body")
    assert payloads(queues.take(dead, 1)) == [b"body"]


def test_subscribers_and_streams_get_dead_letters_that_go_to_a_topic(broker, queues, name):
    broker.create("stream", name, f"{name}/dead")
    watcher = queues.connect(Mqtt).subscribe(f"{name}/dead")
    route = {"dead_letter_exchange": "amq.topic", "dead_letter_routing_key": f"{name}.dead"}
    queue = queues.declare(max_length=0, **route)
    queues.send(queue, b"body")
    for message in watcher.take(1) + queues.connect(KafkaConsumer, stream=name).take(1):
        assert (message.topic, deaths(message)) == (f"{name}/dead", [(queue, "maxlen", 1)])


def test_a_chain_of_queues_lists_every_death_with_the_latest_first(queues):
    last = queues.declare("-last")
    full = queues.declare("-full", max_length=0, **dead_letters_to(last))
    brief = queues.declare("-brief", message_ttl=1, **dead_letters_to(full))
    first = queues.declare(**dead_letters_to(brief))
    queues.send(first, b"body")
    queues.reject(first, 1)
    (message,) = queues.take(last, 1)
    assert deaths(message) == [(full, "maxlen", 1), (brief, "expired", 1), (first, "rejected", 1)]
    ends = [message.headers[f"x-{end}-death-queue"] for end in ["first", "last"]]
    assert ends == [first, full]


def test_a_retry_loop_through_a_waiting_queue_counts_its_rounds(queues, protocol, name):
    waiting = queues.declare("-waiting", message_ttl=50, **dead_letters_to(name))
    work = queues.declare(**dead_letters_to(waiting))
    consumer = queues.consume(work, protocol)
    queues.send(work, b"body")
    (message,) = consumer.take(1)
    for rounds in range(1, 4):
        with not_before(50):
            consumer.reject(message)
            (message,) = consumer.take(1)
        assert deaths(message) == [(waiting, "expired", rounds), (work, "rejected", rounds)]


def test_a_client_may_republish_a_dead_letter_to_the_queue_where_it_expired(queues):
    waiting, work = queues.declare_with_dead_letters(message_ttl=1)
    consumer, properties = queues.consume(work, ack=True), pika.BasicProperties()
    for _ in range(3):
        queues.amqp.channel.basic_publish("", waiting, b"body", properties)
        (message,) = consumer.take(1)
        properties = message.native[1]
        assert deaths(message)[0][:2] == (waiting, "expired")


def test_a_rejected_message_may_go_to_the_back_of_its_own_queue(queues, name):
    queue = queues.declare(**dead_letters_to(name))
    queues.send(queue, b"a", b"b")
    queues.amqp.reject(queues.amqp.get(queue, ack=False))
    queues.wait(queue, ready=2, unacked=0)
    assert payloads(queues.drain(queue)) == [b"b", b"a"]


@pytest.mark.parametrize("cause", [{"message_ttl": 1}, {"max_length": 0}], ids=["ttl", "length"])
@pytest.mark.parametrize("length", [1, 3])
def test_a_cycle_without_a_rejection_ends_after_one_round(queues, name, length, cause):
    channel, witness = queues.amqp.channel, queues.declare("-witness")
    for index in range(length):
        route = {"dead_letter_routing_key": f"{name}-{(index + 1) % length}"}
        queue = queues.declare(f"-{index}", dead_letter_exchange="amq.topic", **route, **cause)
        channel.queue_bind(witness, "amq.topic", queue)
    channel.basic_publish("", f"{name}-0", b"body")
    queues.wait(witness, ready=length)
    queues.outlast(50)
    assert [len(deaths(it)) for it in queues.drain(witness)] == list(range(1, length + 1))


@pytest.mark.parametrize("cause", ["no exchange", "no route", "full", "cycle"])
def test_a_dead_letter_that_nothing_takes_is_dropped_and_counted(broker, queues, name, cause):
    full = queues.declare("-full", max_length=0, overflow="reject-publish")
    route = {
        "no exchange": {"dead_letter_exchange": name},
        "no route": {"dead_letter_exchange": "amq.direct"},
        "full": dead_letters_to(full),
        "cycle": dead_letters_to(name),
    }[cause]
    before = broker.counter("dead_letters_dropped")
    queue = queues.declare(message_ttl=1, **route)
    queues.send(queue, *numbered(0, 3))
    wait_for(lambda: broker.counter("dead_letters_dropped") == before + 3, "the count")
    queues.wait(queue, ready=0, unacked=0)


def test_the_dead_letter_exchange_may_be_declared_after_the_queue(queues, name):
    queue, dead = queues.declare(dead_letter_exchange=name), queues.declare("-dead")
    queues.send(queue, b"body")
    queues.amqp.channel.exchange_declare(name, "fanout")
    queues.amqp.channel.queue_bind(dead, name)
    queues.reject(queue, 1)
    assert payloads(queues.take(dead, 1)) == [b"body"]


def test_acks_purges_and_deletions_make_no_dead_letters(queues):
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, b"acked", b"purged")
    queues.amqp.ack(queues.amqp.get(queue, ack=False))
    queues.amqp.channel.queue_purge(queue)
    queues.send(queue, b"rejected", b"deleted")
    queues.amqp.reject(queues.amqp.get(queue, ack=False))
    queues.wait(dead, ready=1)
    queues.amqp.channel.queue_delete(queue)
    assert payloads(queues.drain(dead)) == [b"rejected"]


def test_a_long_backlog_and_a_large_message_die_in_order(queues):
    queue, dead = queues.declare_with_dead_letters()
    sent = [*numbered(0, 2000), b"x" * (4 << 20), b"last"]
    queues.connect(Mqtt).publish(queue, *sent)
    consumer = queues.consume(queue, window=0)
    consumer.take(len(sent))
    consumer.channel.basic_nack(len(sent), multiple=True, requeue=False)
    assert payloads(queues.take(dead, len(sent))) == sent


def test_two_full_queues_that_dead_letter_refusals_to_each_other_come_to_rest(broker, queues, name):
    full, before = (
        {"max_length": 0, "overflow": "reject-publish-dlx"},
        broker.counter("rejected_full"),
    )
    other = queues.declare("-other", **full, **dead_letters_to(name))
    queue = queues.declare(**full, **dead_letters_to(other))
    assert queues.amqp.offer(queue, b"body") == [False]
    wait_for(lambda: broker.counter("rejected_full") >= before + 2, "both refusals")
    queues.outlast(50)
    assert broker.counter("rejected_full") == before + 2


@pytest.mark.parametrize("forged", ["text", 7, [1, "two"], [{"queue": 1, "count": "many"}], {}])
def test_a_publishers_own_x_death_does_not_stop_a_dead_letter(queues, forged):
    queue, dead = queues.declare_with_dead_letters(max_length=0)
    queues.send(queue, b"body", headers={"x-death": forged})
    latest = queues.take(dead, 1)[0].headers["x-death"][0]
    assert (latest["queue"], latest["reason"], latest["count"]) == (queue, "maxlen", 1)
