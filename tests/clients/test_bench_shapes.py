"""The load generator with many connections, many topics, and several protocols at once."""

import pytest
from broker import running, wait_for
from generator import MESSAGES, delivered, refusal

THREE_WAYS = "--qos 1 --consume-protocol mqtt,amqp,kafka --durable --consumer-acks --prefetch 1000"


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


@pytest.mark.parametrize("options", ["--window 1", "--rate 3k", "--window 1 --qos 1"])
def test_each_of_many_pairs_gets_its_turn(broker, options):
    delivered(f"mqtt://{broker.address}", f"--publishers 10 --consumers 10 --topics 10 {options}")


@pytest.mark.parametrize(("options", "qos"), [("", 1), ("--consume-qos 0", 0)])
def test_one_publish_is_read_over_three_protocols(broker, name, options, qos):
    result = delivered(f"mqtt://{broker.address}", f"--id {name} {THREE_WAYS} {options}", copies=3)
    mqtt, amqp, kafka = result["settings"]["consume"]
    assert (mqtt["qos"], amqp["durable"], kafka["protocol"]) == (qos, True, "kafka")
    assert result["counts"]["acknowledged"] == MESSAGES
    assert name not in str(broker.api("GET", "namespaces/default/queues"))


def test_each_topic_has_its_consumers_on_each_protocol(broker):
    options = "--consume-protocol amqp,mqtt --publishers 2 --topics 2 --consumers 4 --window 8"
    delivered(f"mqtt://{broker.address}", options, copies=4)


def test_a_backlog_takes_one_protocol(broker):
    assert "--backlog" in refusal(f"mqtt://{broker.address}", f"{THREE_WAYS} --backlog")


@pytest.mark.parametrize(
    "options", ["1M", "10M --mqtt-version 5 --size 200", "7 --qos 1", "7 --qos 1 --mqtt-version 5"]
)
def test_consumers_get_every_distinct_topic(broker, options):
    delivered(f"mqtt://{broker.address}", f"--consumers 2 --distinct-topics {options}", copies=2)


def test_distinct_topics_are_used_in_turn(broker, name):
    broker.create("queue", name, f"bench/{name}/0/0000099")
    delivered(f"mqtt://{broker.address}", f"--id {name} --qos 1 --distinct-topics 100")
    wait_for(lambda: broker.show("queue", name)["ready"] == MESSAGES // 100, "the last topic's")


def test_distinct_topics_have_a_limit(broker):
    assert "1 to 10M" in refusal(f"mqtt://{broker.address}", "--distinct-topics 10000001")
