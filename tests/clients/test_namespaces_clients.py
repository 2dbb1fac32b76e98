"""Two namespaces that use the same names for everything, and never see each other."""

import json
from contextlib import ExitStack

import pytest
import tenants
from amqp_client import Consumer, drain, refused
from broker import PATIENCE_S
from confluent_kafka import ConsumerGroupTopicPartitions
from kafka_client import batch, produce, take, values
from mqtt_client import PERSISTENT, V311, will
from secured import EVERYTHING, running_secured
from senders import SENDERS, Refused, Terms
from tenants import Clients

broker, clients = tenants.broker, tenants.clients


@pytest.fixture
def spaces(broker, name):
    return [broker.namespace(f"{name}-{side}") for side in ["left", "right"]]


@pytest.fixture
def users(spaces):
    """A user of the same name in each. What it publishes is the name of its namespace."""
    return [space.user("app", **EVERYTHING) for space in spaces]


def own(user):
    return user.namespace.encode()


@pytest.mark.parametrize("client", ["paho-5", "pika", "librdkafka"])
def test_a_password_is_good_in_its_own_namespace_only(broker, users, client):
    left, right = users
    with pytest.raises(Refused):
        SENDERS[client](Terms.of(broker, left._replace(password=right.password)), "news")


def test_every_protocol_reaches_every_protocol_of_its_own_namespace_alone(spaces, users, clients):
    ends = []
    for space, user in zip(spaces, users, strict=True):
        space.create("queue", "inbox", "#")
        space.create("subscription", "live", "#")
        space.create("stream", "log", "#")
        subscriber, channel = clients.mqtt(user, "device"), clients.channel(user)
        subscriber.subscribe("#")
        ends.append((user, subscriber, channel, Consumer(channel, "$subscription/live")))
    for user, subscriber, channel, _ in ends:
        subscriber.publish("news", own(user))
        channel.basic_publish("amq.topic", "news", own(user))
        produce(clients.producer(user), "news", [own(user)])
    for user, subscriber, channel, live in ends:
        subscriber.publish("end", b"end")
        expected = [own(user)] * 3 + [b"end"]
        assert subscriber.payloads(4) == live.bodies(4) == drain(channel, "inbox") == expected
        assert values(clients.wire(user).fetch("log", 0)[0]) == expected


def test_a_client_id_has_a_session_and_a_will_in_each(users, clients):
    watchers = [clients.mqtt(user, "watcher", V311) for user in users]
    for watcher in watchers:
        watcher.subscribe("gone")
    devices = [clients.mqtt(it, "device", will=will("gone", own(it)), **PERSISTENT) for it in users]
    for device in devices:
        assert not device.resumed and device.subscribe("orders") == [1]
    for device in devices:
        device.drop()
    for user, watcher in zip(users, watchers, strict=True):
        assert watcher.payloads(1) == [own(user)]
        watcher.publish("orders", own(user))
    for user in users:
        assert clients.mqtt(user, "device", **PERSISTENT).payloads(1) == [own(user)]


def test_retained_messages_are_apart(users, clients):
    left, right = (clients.mqtt(user) for user in users)
    for client, user in zip([left, right], users, strict=True):
        client.publish("state", own(user), retain=True)
    assert [it.payload for it in left.retained("#")] == [own(users[0])]
    left.publish("state", b"", retain=True)
    assert [it.payload for it in right.retained("#")] == [own(users[1])]


def test_a_shared_subscription_is_shared_within_its_namespace(users, clients):
    workers = [clients.mqtt(user) for user in users]
    for worker in workers:
        worker.subscribe("$share/workers/jobs")
    for user, worker in zip(users, workers, strict=True):
        worker.publish("jobs", *[own(user)] * 4)
    for user, worker in zip(users, workers, strict=True):
        assert worker.payloads(4) == [own(user)] * 4


def test_sys_topics_tell_of_their_own_namespace(users, clients):
    left, right = users
    watcher = clients.mqtt(left, "watcher")
    watcher.subscribe("$SYS/brokers/+/clients/+/connected")
    for client_id in ["one", "two", "three"]:
        clients.mqtt(right, client_id)
    clients.mqtt(left, "neighbour")
    seen = []
    while "neighbour" not in seen:
        seen.append(json.loads(watcher.take(1)[0].payload)["clientid"])
    assert set(seen) <= {"watcher", "neighbour"}

    watcher.subscribe("$SYS/broker/clients/connected")
    while (count := int(watcher.payloads(1)[0])) != 2:
        assert count < 2


def test_exchanges_bindings_and_dead_letters_are_apart(users, clients):
    channels = [clients.channel(user) for user in users]
    for channel, kind in zip(channels, ["fanout", "direct"], strict=True):
        channel.exchange_declare("events", kind)
        channel.queue_declare("dead", exclusive=True)
        dying = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        channel.queue_declare("work", arguments=dying)
        channel.queue_bind("work", "events", "k")
    for user, channel in zip(users, channels, strict=True):
        channel.basic_publish("events", "k", own(user))
        channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    for user, channel in zip(users, channels, strict=True):
        assert Consumer(channel, "dead").bodies(1) == [own(user)]
    channels[0].queue_delete("work")
    assert channels[1].queue_declare("work", passive=True).method.message_count == 0


def test_a_name_that_only_the_other_has_is_refused_like_one_that_nobody_has(spaces, users, clients):
    for kind in ["queue", "stream", "exchange", "subscription"]:
        spaces[1].create(kind, "theirs")
    user = users[0]
    connection, subscriber, wire = clients.amqp(user), clients.mqtt(user), clients.wire(user)

    def answers(name):
        for prefix in ["$queue", "$stream", "$subscription"]:
            yield subscriber.subscribe(f"{prefix}/{name}"), subscriber.suback.ReasonString
        for method in ["queue_declare", "exchange_declare"]:
            channel = connection.channel()
            with refused(404):
                getattr(channel, method)(name, passive=True)
            yield channel._closing_reason.reply_text
        yield wire.produce(name, batch([b""])), wire.fetch(name, 0)[0].error_code

    told = repr(list(answers("theirs")))
    assert told == repr(list(answers("nobodys"))).replace("nobodys", "theirs")
    assert spaces[1].name not in told


def test_a_reply_address_is_good_in_its_own_namespace_only(users, clients):
    left, right = (clients.channel(user) for user in users)
    queue = left.queue_declare("", exclusive=True).method.queue
    right.basic_publish("", queue, b"foreign")
    left.basic_publish("", queue, b"own")
    assert drain(left, queue) == [b"own"]


def test_topics_and_groups_are_apart(spaces, users, clients):
    members = []
    for count, (space, user) in enumerate(zip(spaces, users, strict=True), 1):
        space.create("stream", space.name)
        producer = clients.producer(user, enable_idempotence=True)
        assert produce(producer, "orders", [own(user)] * count)[0].offset() == 0
        members.append(clients.consumer(user, group_id="billing", auto_offset_reset="earliest"))
        members[-1].subscribe(["orders"])
    for count, (user, member) in enumerate(zip(users, members, strict=True), 1):
        assert [record.value() for record in take(member, count)] == [own(user)] * count
        member.commit(asynchronous=False)
    for count, user in enumerate(users, 1):
        admin, wanted = clients.admin(user), [ConsumerGroupTopicPartitions("billing")]
        assert set(admin.list_topics(timeout=PATIENCE_S).topics) == {"orders", user.namespace}
        assert len(admin.list_consumer_groups().result(PATIENCE_S).valid) == 1
        assert len(admin.describe_consumer_groups(["billing"])["billing"].result().members) == 1
        offsets = admin.list_consumer_group_offsets(wanted)["billing"].result().topic_partitions
        assert [it.offset for it in offsets] == [count]


def test_they_stay_apart_across_a_crash_and_another_number_of_shards():
    with running_secured(2) as broker, ExitStack() as cleanup:
        clients = Clients(broker, cleanup)
        spaces = [broker.namespace(name) for name in ["left", "right"]]
        users = [space.user("app", **EVERYTHING) for space in spaces]
        for space, user in zip(spaces, users, strict=True):
            space.create("queue", "inbox", "news")
            space.create("stream", "log", "news")
            device = clients.mqtt(user, "device", **PERSISTENT)
            device.subscribe("news")
            device.disconnect()
            clients.mqtt(user).publish("news", own(user), retain=True)
        broker.restart(3)
        for user in users:
            assert clients.mqtt(user, "device", **PERSISTENT).payloads(1) == [own(user)]
            assert [it.payload for it in clients.mqtt(user).retained("#")] == [own(user)]
            assert drain(clients.channel(user), "inbox") == [own(user)]
            assert values(clients.wire(user).fetch("log", 0)[0]) == [own(user)]
