"""What a user's rules allow and deny in AMQP."""

import pika
import pytest
import tenants
from amqp_client import Consumer, bound, drain, refused, until
from secured import EVERYTHING
from tenants import ready

broker, space, clients = tenants.broker, tenants.space, tenants.clients


@pytest.fixture
def as_user(space, clients):
    """Gives a user these rules, and returns a function that opens a channel of that user's."""

    def create(name="ann", **rules):
        connection = clients.amqp(space.user(name, **rules))

        def open_channel(confirms=True):
            channel = connection.channel()
            if confirms:
                channel.confirm_delivery()
            return channel

        return open_channel

    return create


def assert_denied(open_channel, method, *arguments, **options):
    with refused(403, "ACCESS_REFUSED"):
        getattr(open_channel(), method)(*arguments, **options)


def copied(header, key):
    return pika.BasicProperties(headers={header: [key]})


def test_a_publish_is_judged_by_its_topic_on_every_exchange(space, as_user):
    space.create("exchange", "logs", type="fanout")
    space.create("queue", "all", "#", "$exchange/#")
    space.create("queue", "other")
    ann = as_user(publish=["a/#", "$queue/all", "$exchange/logs/a"], deny_publish=["a/secret"])
    for address in [("amq.topic", "b"), ("amq.topic", "a.secret"), ("", "other"), ("logs", "b")]:
        assert_denied(ann, "basic_publish", *address, b"no")
    for address in [("amq.topic", "a.open"), ("", "all"), ("logs", "a")]:
        ann().basic_publish(*address, b"yes")
    assert (ready(space, "all"), ready(space, "other")) == (3, 0)


def test_a_denial_does_not_tell_whether_the_name_exists(as_user):
    ann = as_user()
    assert_denied(ann, "basic_publish", "missing", "k", b"")
    assert_denied(ann, "queue_declare", "missing", passive=True)
    assert_denied(ann, "basic_get", "missing")
    assert_denied(ann, "queue_delete", "missing")


def test_a_denied_publish_without_confirms_closes_the_channel(space, as_user):
    space.create("queue", "all", "#")
    channel = as_user(publish=["a"])(confirms=False)
    with refused(403):
        for key in "aba":
            channel.basic_publish("amq.topic", key, b"")
        channel.basic_qos()
    assert ready(space, "all") == 1


@pytest.mark.parametrize("header", ["CC", "BCC"])
def test_each_further_key_needs_the_right_too(space, as_user, header):
    space.create("queue", "all", "#")
    space.create("queue", "other")
    ann = as_user(publish=["a/#", "$queue/all"])
    assert_denied(ann, "basic_publish", "amq.topic", "a", b"no", copied(header, "b"))
    assert_denied(ann, "basic_publish", "", "all", b"no", copied(header, "other"))
    ann().basic_publish("amq.topic", "a", b"yes", copied(header, "a.b"))
    assert (ready(space, "all"), ready(space, "other")) == (1, 0)


@pytest.mark.parametrize(("key", "properties"), [("b", None), ("a", copied("CC", "b"))])
def test_a_transaction_with_a_denied_publish_commits_nothing(space, as_user, key, properties):
    space.create("queue", "all", "#")
    channel = as_user(publish=["a"])(confirms=False)
    channel.tx_select()
    channel.basic_publish("amq.topic", "a", b"")
    with refused(403):
        channel.basic_publish("amq.topic", key, b"", properties)
        channel.tx_commit()
    assert ready(space, "all") == 0


def test_a_denied_publish_is_not_retained(space, clients, as_user):
    retain = pika.BasicProperties(headers={"x-retain": True})
    assert_denied(as_user(), "basic_publish", "amq.topic", "state", b"no", retain)
    assert clients.mqtt(space.user("root", **EVERYTHING)).retained("state") == []


def test_consuming_needs_its_rule(space, as_user):
    for kind in ["queue", "subscription", "stream"]:
        space.create(kind, "ann.in")
        space.create(kind, "bob.in")
    ann = as_user(consume=["%u.*"], manage=["*"])
    for prefix in ["", "$subscription/", "$stream/"]:
        Consumer(ann(), f"{prefix}ann.in")
        assert_denied(ann, "basic_consume", f"{prefix}bob.in", print)
    assert_denied(ann, "basic_get", "bob.in")


def test_a_rule_for_queues_does_not_reach_a_stream_that_stands_in_for_one(space, as_user):
    space.create("stream", "log")
    ann = as_user(consume=["queue:*"], manage=["queue:*"], subscribe=["#"])
    assert_denied(ann, "basic_consume", "log", print)
    assert_denied(ann, "queue_bind", "log", "amq.topic", "a")
    assert_denied(ann, "queue_delete", "log")
    assert_denied(ann, "queue_declare", "new", durable=True, arguments={"x-queue-type": "stream"})


def test_changing_a_destination_needs_manage(space, as_user):
    space.create("queue", "theirs", "a")
    space.create("exchange", "theirs")
    ann = as_user(**EVERYTHING | {"manage": ["mine"]})
    assert ann().queue_declare("theirs", passive=True).method.queue == "theirs"
    for method, *arguments in [
        ("queue_declare", "new"),
        ("queue_declare", "theirs", False, True),
        ("queue_bind", "theirs", "amq.topic", "b"),
        ("queue_unbind", "theirs", "amq.topic", "a"),
        ("queue_purge", "theirs"),
        ("queue_delete", "theirs"),
        ("exchange_declare", "new"),
        ("exchange_bind", "theirs", "amq.topic", "b"),
        ("exchange_delete", "theirs"),
    ]:
        assert_denied(ann, method, *arguments)
    assert space.show("queue", "theirs")["filters"] == ["a"]
    channel = ann()
    channel.queue_declare("mine")
    channel.queue_bind("mine", "amq.topic", "b")
    channel.queue_delete("mine")


def test_a_binding_needs_all_that_it_would_bring(space, as_user):
    space.create("exchange", "logs", type="topic")
    space.create("exchange", "all", type="fanout")
    subscribe = ["a/#", "$exchange/logs/eu/#", "$exchange/all/k"]
    ann = as_user(subscribe=subscribe, deny_subscribe=["a/x/secret"], manage=["*"])
    ann().queue_declare("q")
    for source in [("amq.topic", "b"), ("amq.topic", "a.#"), ("logs", "#"), ("all", "k")]:
        assert_denied(ann, "queue_bind", "q", *source)
    ann().queue_bind("q", "amq.topic", "a.y.#")
    ann().queue_bind("q", "logs", "eu.*")


def test_no_exchange_leads_around_the_rules(space, as_user):
    space.create("exchange", "theirs", type="fanout")
    own = ["$exchange/mine/#", "$exchange/spare/#"]
    ann = as_user(publish=own, subscribe=own, manage=["*"])
    for exchange in "mine", "spare":
        ann().exchange_declare(exchange, "fanout")
    assert_denied(ann, "exchange_bind", "mine", "theirs")
    assert_denied(ann, "exchange_bind", "theirs", "mine")
    assert_denied(ann, "exchange_declare", "new", arguments={"alternate-exchange": "theirs"})
    ann().exchange_bind("spare", "mine")


def test_dead_letters_go_only_where_the_queues_creator_may_publish(space, as_user):
    space.create("queue", "theirs", "b")
    ann = as_user(publish=["a", "$queue/dead"], manage=["*"])

    def dead_letters(exchange, key):
        named = {"x-dead-letter-routing-key": key} if key else {}
        return {"arguments": {"x-dead-letter-exchange": exchange, **named}}

    for address in [("amq.topic", "b"), ("amq.topic", None), ("", "theirs"), ("amq.fanout", "a")]:
        assert_denied(ann, "queue_declare", "q", **dead_letters(*address))
        assert_denied(ann, "queue_declare", "", **dead_letters(*address))
    ann().queue_declare("q", **dead_letters("amq.topic", "a"))
    ann().queue_declare("r", **dead_letters("", "dead"))


def test_a_queue_that_the_broker_names_needs_only_the_right_to_subscribe(as_user):
    ann = as_user(publish=["a"], subscribe=["a"])
    channel = ann()
    queue = bound(channel, "amq.topic", "a")
    channel.basic_publish("amq.topic", "a", b"yes")
    assert drain(channel, queue) == [b"yes"]
    assert_denied(ann, "queue_bind", queue, "amq.topic", "b")


def test_a_direct_reply_needs_no_rule(space, as_user):
    space.create("queue", "work")
    asking, answering = as_user(publish=["$queue/work"])(), as_user("bob", consume=["work"])()
    replies = Consumer(asking, "amq.rabbitmq.reply-to", auto_ack=True)
    asking.basic_publish("", "work", b"?", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
    (request,) = Consumer(answering, "work").take(1)
    answering.basic_publish("", request.properties.reply_to, b"!")
    assert replies.bodies(1) == [b"!"]


def test_a_reply_address_is_judged_as_the_topic_that_it_stands_for(as_user):
    ann = as_user(publish=["$queue/+"])
    assert_denied(ann, "basic_publish", "", "amq.reply-topic.secret", b"")


def test_what_has_an_owner_is_denied_to_everybody_else(space, as_user):
    space.create("queue", "jobs", "orders/#")
    owner = as_user("shop", owns_topics=["orders"], owns_queues=["jobs"])()
    other = as_user(**EVERYTHING)
    assert_denied(other, "basic_publish", "amq.topic", "orders.new", b"no")
    assert_denied(other, "basic_get", "jobs")
    assert_denied(other, "basic_consume", "jobs", print)
    owner.basic_publish("amq.topic", "orders.new", b"yes")
    assert drain(owner, "jobs") == [b"yes"]


def test_a_deleted_user_is_disconnected(space, as_user):
    connection = as_user()().connection
    space.api("DELETE", "users/ann")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        until(connection, lambda: connection.is_closed, "the end")
