"""The console: whatever clients and users have named or sent is shown as text, never as markup."""

import apps
import browser
import pytest
from broker import running
from parties import Amqp, KafkaProducer, Mqtt
from playwright.sync_api import Error, expect

chromium, tab, start_member = browser.chromium, browser.tab, apps.start_member


def marked(what):
    return f"\"'><img class=planted src=x onerror=console.error(1)><b>{what}&amp;"


TOPIC, QUEUE, CLIENT, GROUP = f"a/{marked('topic')}", *map(marked, ["queue", "client", "group"])
PAYLOAD, HEADER, VALUE, KEY = map(marked, ["payload", "header", "value", "key"])


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def shows(tab, *texts, within=None):
    for text in texts:
        expect(within or tab.main).to_contain_text(text)
    expect(tab.page.locator(".planted, b")).to_have_count(0)


def test_the_browser_itself_refuses_to_make_markup_of_a_string(tab):
    tab.tolerate("Trusted", "require-trusted-types-for")
    with pytest.raises(Error, match="TrustedHTML"):
        tab.open().page.evaluate("text => { document.body.innerHTML = text }", PAYLOAD)


def test_in_the_names_and_filters_of_destinations(broker, tab):
    exchange, subscription = marked("exchange"), marked("subscription")
    broker.create("subscription", subscription, TOPIC)
    broker.create("queue", marked("bound"))
    with Amqp(broker) as amqp:
        amqp.channel.exchange_declare(exchange)
        amqp.channel.queue_bind(marked("bound"), exchange, KEY)
    for view in ["", "flow"]:
        shows(tab.open(view), TOPIC, exchange, KEY, subscription, marked("bound"))
    shows(tab.open("queues"), marked("bound"), exchange, KEY)
    tab.tolerate(404)
    for view, name in [("subscriptions", subscription), ("exchanges", exchange)]:
        tab.open(view).row(name).get_by_role("link").click()
        expect(tab.title).to_have_text(name)
        tab.button("Delete").click()
        shows(tab, name, within=tab.dialog)
        tab.button("Delete", tab.dialog).click()
        shows(tab, name, within=tab.toast)
    shows(
        tab.open("queues", name=marked("absent")), "<b>absent", within=tab.page.locator(".alerts")
    )


def test_in_topics_payloads_headers_and_client_ids(broker, tab):
    broker.create("queue", QUEUE, TOPIC, max_length=2)
    broker.create("stream", "marked", TOPIC)
    with Mqtt(broker, CLIENT) as client:
        client.publish(TOPIC, PAYLOAD, PAYLOAD, headers={HEADER: VALUE})
        client.client.publish(TOPIC, PAYLOAD, retain=True)
        client.subscribe(TOPIC)
        for view, name in [("queues", QUEUE), ("streams", "marked")]:
            expect(tab.open(view, name=name).title).to_have_text(name)
            tab.messages.first.locator("summary").click()
            shows(tab, TOPIC, HEADER, VALUE, within=tab.messages.first)
            shows(tab, PAYLOAD, within=tab.messages.first.locator("pre"))
        for view in ["connections", "sessions"]:
            shows(tab.open(view), CLIENT, TOPIC)
        for view in ["retained", "drops"]:
            shows(tab.open(view), TOPIC, PAYLOAD[:60])
        tab.row(TOPIC).get_by_role("link").first.click()
        shows(tab, TOPIC, QUEUE, CLIENT)


def test_in_json_keys_and_groups(broker, tab, start_member):
    broker.create("stream", "documents")
    tag = "<img class=planted src=x>"
    with KafkaProducer(broker) as kafka:
        kafka.publish("documents", f'{{"{tag}": "<b>"}}', key=KEY)
    tab.open("streams", name="documents").messages.locator("summary").click()
    shows(tab, KEY, f'{{ "{tag}": "<b>" }}')
    start_member("kcat", broker, "documents", GROUP)
    apps.wait_until_stable(broker, GROUP, 1)
    tab.open("groups").row(GROUP).get_by_role("link").click()
    shows(tab, GROUP, "Stable", "rdkafka")
