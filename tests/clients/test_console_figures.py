"""The console: its rates, charts and picture follow real clients' traffic."""

import re

import browser
import pytest
from broker import running
from browser import A_RATE
from parties import Amqp, KafkaProducer, Mqtt, numbered
from playwright.sync_api import expect

chromium, tab = browser.chromium, browser.tab

A_DURATION = r"^[\d.]+ (µs|ms|s)$"


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def test_the_overview_starts_empty_and_then_shows_rates_latencies_and_shards(broker, tab):
    expect(tab.open().card("Flow")).to_contain_text("No destinations yet")
    expect(tab.figure("Connections")).to_have_text("0")
    broker.create("queue", "work", "jobs/#")
    with Mqtt(broker) as client:
        client.subscribe("jobs/#")

        def traffic():
            client.publish("jobs/new", *numbered(0, 5))
            client.publish("nowhere", b"lost")

        for label in ["Published", "Delivered", "Dropped"]:
            tab.watch(tab.figure(label), A_RATE, traffic)
        for chart in ["Routing latency", "Commit latency"]:
            for percentile in ["p50", "p99"]:
                tab.watch(tab.figure(percentile, tab.card(chart)), A_DURATION, traffic)
        tab.watch(tab.card("Shard load"), A_RATE, traffic)
        tab.watch(tab.box("work"), A_RATE, traffic)
        expect(tab.figure("Connections")).to_have_text("1")
    expect(tab.card("Shard load").get_by_role("listitem")).to_have_text([re.compile(r"\d%$")] * 2)
    line = tab.card("Messages").locator("g.blue path:not(.area)")
    expect(line).to_have_attribute("d", re.compile(r"^M[\d. ]+L"))
    tab.card("Messages").locator("svg").hover()
    expect(tab.card("Messages").locator(".cursor")).to_be_attached()


def test_percentiles_are_interpolated_within_their_buckets(tab):
    cases = [([0, 0, 0], 0.5), ([4, 0, 0], 0.5), ([50, 50, 0], 0.75), ([1, 0, 99], 0.99)]
    script = """async (cases) => {
        const { percentile } = await import("/console/metrics/percentile.js");
        return cases.map(([counts, share]) => percentile(counts, [10, 50], share));
    }"""
    assert tab.open().page.evaluate(script, [list(it) for it in cases]) == [None, 5, 30, 50]


def test_the_picture_joins_filters_and_exchanges_to_what_they_feed(broker, tab):
    broker.create("stream", "x-log", "x/#")
    broker.create("subscription", "x-live", "x/#")
    broker.create("queue", "x-paid", "x/#")
    with Amqp(broker) as amqp, Mqtt(broker) as consumer:
        amqp.channel.exchange_declare("front", "fanout")
        amqp.channel.exchange_declare("bills", "topic")
        amqp.channel.exchange_bind("bills", "front")
        amqp.channel.queue_bind("x-paid", "bills", "paid.*")
        consumer.subscribe("$subscription/x-live")

        def traffic():
            amqp.publish("x/a", b"1")
            amqp.channel.basic_publish("front", "paid.eu", b"2")

        tab.open("flow").field("Jump to name").fill("x-")
        for name in ["x-log", "x-live", "x-paid"]:
            tab.watch(tab.box(name), A_RATE, traffic)
        lines = tab.page.locator(".flow g").evaluate_all("all => all.map(it => it.dataset.key)")
    assert sorted(line.split("\n") for line in lines) == [
        ["exchange bills", "queue x-paid"],
        ["exchange front", "exchange bills"],
        ["filter x/#", "queue x-paid"],
        ["filter x/#", "stream x-log"],
        ["filter x/#", "subscription x-live"],
    ]
    # A line that passed behind the exchange would seem to lead to it.
    tops = {it: tab.box(it).bounding_box()["y"] for it in ["x/#", "x-log", "x-paid", "bills"]}
    assert tops.pop("bills") > max(tops.values())
    expect(tab.box("paid.*")).to_be_visible()
    tab.box("bills").click()
    expect(tab.figure("Type")).to_have_text("topic")


def test_the_lists_show_each_destinations_state_and_rate(broker, tab, name):
    broker.create("queue", name, name)
    broker.create("stream", name, name, partitions=3)
    broker.create("subscription", name, name)
    with Amqp(broker) as amqp, Mqtt(broker) as consumer:
        consumer.subscribe(f"$subscription/{name}")
        amqp.publish(name, *numbered(0, 7))
        amqp.get(name, ack=False)
        for view, cells in [("queues", "6 1 0"), ("streams", "3 7"), ("subscriptions", "1")]:
            for column, value in enumerate(cells.split(), 2):
                expect(tab.open(view).row(name).get_by_role("cell").nth(column)).to_have_text(value)
        for view in ["queues", "streams", "subscriptions"]:
            tab.watch(tab.open(view).row(name), A_RATE, lambda: amqp.publish(name, b"more"))
    expect(tab.open("exchanges").row("amq.fanout")).to_be_visible()


def test_a_group_shows_its_lag_and_is_reset_and_deleted(broker, tab, name):
    broker.create("stream", name, partitions=2)
    with KafkaProducer(broker) as kafka:
        kafka.publish(name, *numbered(0, 9), partition=1)
    broker.api("POST", f"namespaces/default/groups/{name}/reset", {"to": 0, "stream": name})
    expect(tab.open("groups").row(name).get_by_role("cell").last).to_have_text("9")
    tab.row(name).get_by_role("link").click()
    expect(tab.card("Partitions").locator(".measured")).to_have_text(["0", "9"])
    tab.act("Reset offsets", "Reset", To="end")
    expect(tab.figure("Lag")).to_have_text("0")
    tab.delete()
    expect(tab.main).to_contain_text("No groups yet")
