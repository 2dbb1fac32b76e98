"""The console: reading, publishing, explaining and moving messages."""

import browser
import pytest
from broker import running
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, numbered, payloads
from playwright.sync_api import expect
from replays import keep_log, paused

chromium, tab = browser.chromium, browser.tab


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def test_a_queues_messages_are_shown_as_json_text_and_hex_and_stay(broker, tab, name):
    broker.create("queue", name, name)
    document = b'{"id":18446744073709551615,"tags":["a:",{}]}'
    with Amqp(broker) as amqp:
        amqp.publish(name, document, "Grüße".encode(), b"\xff\x00AB", headers={"via": "pika"})
        amqp.publish(name, *numbered(4, 13))
    expect(tab.open("queues", name=name).messages).to_have_count(10)
    pretty = '{\n  "id": 18446744073709551615,\n  "tags": [\n    "a:",\n    {}\n  ]\n}'
    for index, shown in enumerate([pretty, "Grüße", f"0000  {'ff 00 41 42':48} ..AB"]):
        message = tab.messages.nth(index)
        message.locator("summary").click()
        assert message.locator("pre").text_content() == shown
        expect(tab.figure("via", message)).to_have_text("pika")
    tab.button("Text", tab.messages.first).click()
    expect(tab.messages.first.locator("pre")).to_have_text(document.decode())
    tab.button("Next").click()
    expect(tab.messages.locator(".glimpse")).to_have_text(["11", "12"])
    assert broker.show("queue", name)["ready"] == 12


def test_a_streams_records_are_read_from_the_end_or_an_offset(broker, tab, name):
    broker.create("stream", name, partitions=2)
    with KafkaProducer(broker) as kafka:
        kafka.publish(name, *numbered(0, 24), None, partition=1, key="the-key")
    tab.open("streams", name=name)
    expect(tab.card("Partitions").locator("tbody td:nth-child(3)")).to_have_text(["0", "25"])
    offsets = tab.messages.locator(".place")
    expect(offsets).to_have_text([str(it) for it in range(15, 25)])
    tab.messages.last.locator("summary").click()
    expect(tab.messages.last).to_contain_text("the-key")
    expect(tab.messages.last).to_contain_text("The payload is null.")
    tab.button("Earlier").click()
    expect(offsets.first).to_have_text("5")
    tab.submit("Read", Offset=3)
    expect(tab.messages.locator(".glimpse").first).to_have_text("3")
    tab.button("Later").click()
    expect(offsets.first).to_have_text("13")
    tab.submit("Read", Partition=0, Offset="")
    expect(tab.card("Records")).to_contain_text("No records here")


def test_a_published_message_reaches_a_subscriber_or_a_queue(broker, tab, name):
    broker.create("queue", name, max_length=1, overflow="reject-publish")
    with Mqtt(broker) as client:
        client.subscribe(f"{name}/a")
        fields = {"Payload": "hello", "Content_type": "text/plain", "Headers": "a=1\nb=x=y"}
        tab.open("publish").submit("Publish", Name=f"{name}/a", **fields)
        expect(tab.main).to_contain_text("Routed.")
        (got,) = client.take(1)
    assert (got.payload, got.headers) == (b"hello", {"a": "1", "b": "x=y"})
    assert got.native.properties.ContentType == "text/plain"
    tab.submit("Publish", Name=f"{name}/b")
    expect(tab.main).to_contain_text("Nothing matched.")
    tab.submit("Publish", Headers="bare")
    expect(tab.main).to_contain_text('"bare" is not NAME=VALUE')

    tab.field("Send to").select_option("queue")
    tab.field("Payload is").select_option("base64")
    for outcome in ["Routed.", "has rejected it"]:
        tab.submit("Publish", Name=name, Payload="/wA=", Headers="")
        expect(tab.main).to_contain_text(outcome)
    assert payloads(drain_queue(broker, name)) == [b"\xff\x00"]


def test_retained_messages_are_listed_by_filter_and_cleared(broker, tab, name):
    tab.open("publish").page.get_by_label("Retain it").check()
    for level in ["a/state", "b/state", "b/other"]:
        tab.submit("Publish", Name=f"{name}/{level}", Payload=f"of {level}")
        expect(tab.main).to_contain_text("Sent at")
    expect(tab.open("retained").row(name)).to_have_count(3)
    tab.submit("Show", Filter=f"{name}/+/state")
    expect(tab.rows.locator(".preview")).to_have_text(["of a/state", "of b/state"])
    tab.act("Clear these", "Clear")
    expect(tab.toast).to_have_text("Cleared 2 retained messages.")
    expect(tab.open("retained").row(name)).to_contain_text(["of b/other"])


def test_a_drop_leads_to_the_explanation_of_its_topic(broker, tab, name):
    topic = f"{name}/v1.0"
    with Mqtt(broker) as client:
        client.publish(topic, b"lost")
    expect(tab.open("drops").row("No route").first).to_be_visible()
    broker.create("queue", name, f"{name}/#", max_length=0)
    with Mqtt(broker, "listener") as client:
        client.subscribe(f"{name}/+")
        client.publish(topic, b"no room")
        drop = tab.row("Full").filter(has_text=topic)
        tab.poll()
        expect(drop).to_contain_text("no room")
        drop.get_by_role("link").click()
        expect(tab.row("Queue")).to_contain_text(f"{name}/#")
        expect(tab.row("listener")).to_contain_text(f"{name}/+")
    expect(tab.card("Its names")).to_contain_text(f"routing key {name}.v1/0")
    tab.submit("Explain", Topic="nothing.here")
    expect(tab.main).to_contain_text("Nothing matches")
    expect(tab.figure("MQTT", tab.main)).to_have_text("nothing/here")


def test_a_replay_fills_a_queue_and_can_be_cancelled(broker, tab, name):
    broker.create("stream", name, name)
    with Mqtt(broker) as client:
        client.publish(name, *numbered(0, 3))
    broker.create("queue", name, name)
    tab.tolerate(404)
    tab.open("queues", name=name).act("Replay", "Start replay", From="beginning")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("replay log")
    tab.submit("Start replay", tab.dialog, Source_stream=name)
    tab.watch(tab.card("Replay"), "3 of 3 scanned, 3 resent")
    assert payloads(drain_queue(broker, name)) == numbered(0, 3)

    keep_log(broker)
    with Mqtt(broker) as client:
        client.publish(f"{name}/big", *[bytes(100_000)] * 50)
    broker.create("queue", f"{name}-slow", f"{name}/big")
    with paused(broker):
        tab.open("queues", name=f"{name}-slow").act("Replay", "Start replay", From="1h")
        tab.act("Cancel replay", "Stop the replay")
        expect(tab.card("Replay")).to_contain_text("cancelled")


def test_a_redrive_returns_dead_letters_and_a_purge_asks_first(broker, tab, name):
    dead = f"{name}-dead"
    broker.create("queue", dead)
    broker.create("queue", name, name, dead_letter_exchange="", dead_letter_key=dead)
    with Amqp(broker) as amqp:
        amqp.publish(name, *numbered(0, 3))
        amqp.reject(*[amqp.get(name, ack=False) for _ in range(3)])
    expect(tab.open("queues", name=dead).figure("Ready")).to_have_text("3")
    tab.act("Redrive", "Move messages", At_most=2)
    expect(tab.toast).to_have_text("Moved 2 messages.")
    expect(tab.messages.locator(".glimpse")).to_have_text(["2"])
    assert payloads(drain_queue(broker, name)) == numbered(0, 2)

    tab.button("Purge").click()
    expect(tab.button("Cancel")).to_be_focused()
    tab.page.keyboard.press("Enter")
    expect(tab.dialog).to_have_count(0)
    assert broker.show("queue", dead)["ready"] == 1
    tab.act("Purge")
    expect(tab.toast).to_have_text("Discarded 1 message.")
    expect(tab.figure("Ready")).to_have_text("0")
