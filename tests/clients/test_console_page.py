"""The console as a page: its headers, polling, paging, failures, keyboard and narrow windows."""

import re
import urllib.request

import browser
import pytest
from broker import PATIENCE_S, running, wait_for
from browser import Tab
from parties import Amqp, Mqtt
from playwright.sync_api import expect
from replays import paused

chromium, tab = browser.chromium, browser.tab


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def test_every_namespace_gets_the_same_page_under_a_strict_policy(broker):
    http = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pages = set()
    for path in ["", "default", "no-such-namespace"]:
        with http.open(f"{broker.url}/{path}", timeout=PATIENCE_S) as response:
            pages.add(response.read())
        policy = response.headers["Content-Security-Policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {*policy}
        assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert len(pages) == 1


@pytest.mark.parametrize("kind", ["queue", "stream", "subscription"])
def test_a_destination_is_created_and_deleted(broker, tab, name, kind):
    name += "" if kind == "stream" else "/a?#"
    tab.open(f"{kind}s").act(f"New {kind}", "Create", Name=name, Filters="a/#\nb.*")
    tab.row(name).get_by_role("link").click()
    expect(tab.box("b/+")).to_be_visible()
    assert broker.show(kind, name)["filters"] == ["a/#", "b/+"]
    tab.delete()
    expect(tab.main).to_contain_text(re.compile(f"No (named )?{kind}s yet"))


def test_a_name_that_a_browser_would_resolve_is_not_asked_for(broker, tab):
    with Amqp(broker) as amqp:
        amqp.channel.queue_declare("..", exclusive=True)
        tab.open("queues").row("..").get_by_role("link").click()
        tab.act("Delete")
        expect(tab.dialog).to_contain_text("Use the trifurca command")
    assert not [url for url in tab.requests if url.endswith("/default/")]


def test_a_client_is_disconnected_and_its_session_ended(broker, tab, name):
    with Mqtt(broker, name) as client, Amqp(broker):
        client.subscribe("plant/#")
        expect(tab.open("connections").row("AMQP")).to_be_visible()
        expect(tab.row(name)).to_contain_text("plant/#")
        tab.act("Disconnect", within=tab.row(name))
        client.poll_until(lambda: "end" in client.answers, "the broker to close it")
        expect(tab.rows).to_have_count(1)
    expect(tab.open("sessions").row(name)).to_contain_text("Away")
    tab.act("End", "End session", within=tab.row(name))
    expect(tab.main).to_contain_text("No sessions")
    with Mqtt(broker, name) as client:
        assert not client.session_present


def test_a_refresh_keeps_the_focus_the_selection_and_what_is_typed(broker, tab, name):
    broker.create("queue", f"{name}-b")
    link = tab.open("queues").row(f"{name}-b").get_by_role("link")
    link.focus()
    link.select_text()
    broker.create("queue", f"{name}-a")
    tab.poll()
    expect(tab.row(name)).to_have_count(2)
    expect(link).to_be_focused()
    assert tab.page.evaluate("String(getSelection())") == f"{name}-b"

    tab.button("New queue").click()
    tab.page.keyboard.type("half")
    broker.delete("queue", f"{name}-a")
    tab.poll()
    expect(tab.row(name)).to_have_count(1)
    expect(tab.field("Name")).to_have_value("half")
    expect(tab.field("Name")).to_be_focused()


def test_a_hidden_tab_asks_for_nothing(tab):
    hide = "is => Object.defineProperty(document, 'hidden', {value: is, configurable: true})"
    tab.page.clock.install()
    expect(tab.open("drops").main).not_to_contain_text("Loading")
    tab.page.evaluate(hide, True)
    tab.page.clock.run_for(60_000)
    before = len(tab.requests)
    tab.page.clock.run_for(60_000)
    tab.page.evaluate("fetch('/healthz')")
    assert tab.requests[before:] == [f"{tab.origin}/healthz"]
    tab.page.evaluate(hide, False)
    with tab.page.expect_request(re.compile("/drops")):
        tab.poll()


def test_what_is_missing_or_wrong_is_said(broker, tab):
    tab.tolerate(404)
    expect(tab.open("queues", name="absent").main.get_by_role("alert")).to_contain_text("absent")
    expect(tab.open("nonsense").title).to_have_text("Not found")
    with paused(broker):
        expect(tab.open().main.get_by_role("alert")).to_contain_text("Disk space is low")
    expect(tab.open(namespace="nobody").main.get_by_role("alert")).to_contain_text("nobody")


def test_an_unreachable_broker_is_said_to_be_so_until_it_is_back(chromium, own_broker):
    own_broker.create("queue", "kept")
    tab = Tab(chromium, own_broker)
    tab.tolerate("net::ERR_")
    expect(tab.open("queues").row("kept")).to_be_visible()
    own_broker.stop()
    tab.poll()
    expect(tab.main.get_by_role("alert")).to_contain_text("Broker unreachable")
    expect(tab.row("kept")).to_be_visible()
    own_broker.start(1)
    expect(tab.page.locator(".alerts")).to_be_empty()
    tab.close()


def test_a_start_that_fails_can_be_tried_again(tab):
    tab.tolerate("net::ERR_")
    tab.page.route("**/api/v1/session", lambda route: route.abort(), times=1)
    expect(tab.open().main).to_contain_text("The broker does not answer.")
    tab.button("Try again").click()
    expect(tab.title).to_have_text("Overview")


def test_thousands_of_queues_are_shown_a_page_at_a_time(chromium, own_broker):
    with Amqp(own_broker) as amqp:
        for number in range(2000):
            amqp.channel.queue_declare(f"q{number:04}", exclusive=True)
        tab = Tab(chromium, own_broker)
        first = tab.rows.first.get_by_role("link")
        expect(tab.open("queues").rows).to_have_count(50)
        tab.button("Next").click()
        expect(first).to_have_text("q0050")
        tab.button("Previous").click()
        expect(first).to_have_text("q0000")
        tab.field("Jump to name").fill("q1990")
        expect(first).to_have_text("q1990")
        expect(tab.rows).to_have_count(10)
        expect(tab.open("flow").main).to_contain_text("40 of more than 100 destinations")
        tab.field("Jump to name").fill("q1234")
        expect(tab.box("q1234")).to_be_visible()
        tab.close()


def test_a_narrow_window_reaches_every_view_and_never_scrolls_sideways(broker, tab):
    broker.create("queue", "long-" * 40, "level/" * 30 + "#")
    tab.page.set_viewport_size({"width": 375, "height": 700})
    links = tab.open().page.locator("nav a")
    expect(links).to_have_count(15)
    for link in links.all():
        tab.button("Menu").click()
        link.click()
        expect(tab.title).to_have_text(link.text_content())
        expect(tab.page.locator(".loading")).to_have_count(0)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_keyboard_opens_a_view_and_a_dialog(tab):
    expect(tab.open().title).to_have_text("Overview")
    tab.page.get_by_role("link", name="Flow", exact=True).focus()
    for key in ["Tab", "Enter"]:
        tab.page.keyboard.press(key)
    expect(tab.title.filter(has_text="Queues")).to_be_focused()
    for key in ["Tab", "Enter"]:
        tab.page.keyboard.press(key)
    expect(tab.field("Name", tab.dialog)).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect(tab.button("New queue")).to_be_focused()


def test_the_theme_follows_the_system_until_one_is_chosen(tab):
    def is_dark():
        colour = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) < 3 * 128

    tab.open()
    assert not is_dark()
    tab.page.emulate_media(color_scheme="dark")
    wait_for(is_dark, "the dark theme")
    tab.button("Switch between light and dark").click()
    tab.page.reload()
    expect(tab.title).to_have_text("Overview")
    assert not is_dark()
