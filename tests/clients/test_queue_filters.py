"""What reaches a queue: its filters, which may change at any time, and direct sends."""

from load import check, load, wait_for_more
from parties import Mqtt, numbered, payloads


def test_a_queue_with_no_consumer_gathers_what_its_filters_match(queues, publisher, protocol, name):
    queue = queues.declare()
    queues.update(queue, bind=[f"{name}/eu/#", f"{name}/+/new"])
    for topic in ["eu/old", "us/old", "eu/new", "us/new"]:
        publisher.publish(f"{name}/{topic}", topic.encode())
    queues.wait(queue, ready=3)
    got = queues.consume(queue, protocol).take(3)
    assert payloads(got) == [b"eu/old", b"eu/new", b"us/new"]
    assert [it.topic for it in got] == [f"{name}/{it.payload.decode()}" for it in got]


def test_a_change_of_filters_holds_from_its_answer_on_and_keeps_the_backlog(queues, name):
    queue, mqtt = queues.declare(), queues.connect(Mqtt)
    channel = queues.amqp.channel
    changes = [
        (lambda: channel.queue_bind(queue, "amq.topic", f"{name}.a"), "a"),
        (lambda: queues.update(queue, bind=[f"{name}/b"]), "ab"),
        (lambda: queues.cli("queue", "update", queue, "--bind", f"{name}/c"), "abc"),
        (lambda: channel.queue_unbind(queue, "amq.topic", f"{name}.b"), "ac"),
        (lambda: queues.update(queue, unbind=[f"{name}/c"]), "a"),
        (lambda: queues.cli("queue", "update", queue, "--unbind", f"{name}/a"), ""),
    ]
    for change, _ in changes:
        change()
        for level in "abc":
            mqtt.publish(f"{name}/{level}", level.encode())
    assert b"".join(payloads(queues.drain(queue))).decode() == "".join(it for _, it in changes)


def test_overlapping_filters_come_and_go_under_load_with_no_gap_or_duplicate(broker, queues):
    queue = queues.declare()
    queues.update(queue, bind=["load/#"])
    with load(broker, "only") as ledgers:
        for old, new in [("load/#", "load.#.*"), ("load.#.*", "load/+/#"), ("load/+/#", "load/#")]:
            queues.update(queue, bind=[new])
            wait_for_more(ledgers, 50)
            queues.update(queue, unbind=[old])
    check(ledgers, payloads(queues.take(queue, sum(it.sent for it in ledgers))))
    broker.delete("queue", queue)


def test_a_thousand_filters_each_match(queues, name):
    queue, mqtt = queues.declare(), queues.connect(Mqtt)
    queues.update(queue, bind=[f"{name}/{number}/+" for number in range(1000)])
    for number in [0, 499, 999, 1000]:
        mqtt.publish(f"{name}/{number}/x", b"%d" % number)
    assert payloads(queues.drain(queue)) == [b"0", b"499", b"999"]


def test_a_direct_send_reaches_that_queue_alone(queues):
    queue, bystander = queues.declare(), queues.declare("-bystander")
    queues.update(bystander, bind=["#"])
    queues.amqp.channel.basic_publish("", queue, b"0")
    queues.connect(Mqtt).publish(f"$queue/{queue}", b"1")
    queues.cli("send", queue, "2")
    assert payloads(queues.drain(queue)) == numbered(0, 3)
    assert queues.drain(bystander) == []
    queues.broker.delete("queue", bystander)


def test_an_mqtt_subscription_creates_a_queue_and_adds_filters_to_it(queues, publisher, name):
    consumer = queues.connect(Mqtt).subscribe(f"$queue/{name}/{name}/a/#")
    consumer.subscribe(f"$queue/{name}/{name}/b")
    consumer.close()
    queues.wait(name, consumers=0, durable=True, filters=[f"{name}/a/#", f"{name}/b"])
    for level in "abc":
        publisher.publish(f"{name}/{level}", level.encode())
    assert payloads(queues.drain(name)) == [b"a", b"b"]
