"""The console: logging in, namespaces, and what each role is shown."""

import browser
import pytest
from browser import Tab
from playwright.sync_api import expect
from secured import ADMIN, User, running_secured

chromium, tab = browser.chromium, browser.tab

MARKUP = "\"'><img class=planted src=x onerror=console.error(1)>"


@pytest.fixture(scope="module")
def broker():
    with running_secured(tls=True) as broker:
        yield broker


@pytest.fixture
def tenant(broker, name):
    """A namespace with a queue, a stream, a retained message and a drop."""
    tenant = broker.namespace(name, connections=25)
    tenant.create("queue", "orders", "orders/#")
    tenant.create("stream", "history", "orders/#")
    for topic in ["orders/new", "astray"]:
        body = {"topic": topic, "payload": "confidential", "retain": topic != "astray"}
        tenant.api("POST", "publish", body)
    return tenant


def visit_every_view(tab):
    """Returns each view's text. A request that the role may not make fails the test."""
    texts = {}
    for link in tab.page.locator("nav a").all():
        link.click()
        expect(tab.title).to_have_text(link.text_content())
        expect(tab.page.locator(".loading")).to_have_count(0)
        texts[link.text_content()] = tab.page.locator("body").inner_text()
    return texts


def test_a_wrong_password_is_refused_and_a_login_lasts_until_the_logout(tab):
    tab.tolerate(401)
    tab.open("queues").submit("Log in", User=ADMIN.name, Password="wrong")
    expect(tab.main.get_by_role("alert")).to_contain_text("password")
    tab.submit("Log in", Password=ADMIN.password)
    expect(tab.title).to_have_text("Queues")
    tab.page.reload()
    expect(tab.title).to_have_text("Queues")
    assert tab.page.evaluate("document.cookie + JSON.stringify(localStorage)") == "{}"
    tab.button("Log out").click()
    expect(tab.title).to_have_text("Log in")


@pytest.mark.parametrize("proof", ["password", "certificate"])
def test_a_login_over_tls(chromium, broker, tenant, proof):
    user = tenant.user("remote", "monitor")
    cert, key = broker.authority.client(user.login)
    shown = [{"origin": f"https://{broker.address}", "certPath": cert, "keyPath": key}]
    options = {"client_certificates": shown} if proof == "certificate" else {}
    # Chromium cannot be told to trust the test's own authority.
    tab = Tab(chromium, broker, "https", ignore_https_errors=True, **options)
    expect((tab.open() if options else tab.log_in(user)).box("orders")).to_be_visible()
    assert [it["secure"] for it in tab.context.cookies()] == ([] if options else [True])
    tab.close()


def test_a_broker_admin_switches_between_namespaces(broker, tab, tenant):
    tab.log_in(ADMIN).page.locator(".switcher summary").click()
    tab.page.get_by_role("link", name=tenant.name).click()
    expect(tab.box("orders")).to_be_visible()
    assert tab.page.url == f"{broker.url}/{tenant.name}"
    expect(tab.card("Shard load")).to_be_visible()
    expect(tab.open("queues", "default").main).to_contain_text("No queues yet")


def test_a_broker_admin_logs_in_at_a_tenants_address(tab, tenant):
    expect(tab.log_in(ADMIN, tenant.name).box("orders")).to_be_visible()


def test_a_tenant_sees_its_own_namespace_and_nothing_of_the_broker(broker, tab, tenant):
    broker.namespace("neighbour")
    tab.log_in(tenant.user("boss", "admin"))
    expect(tab.card("Quotas")).to_contain_text("at most 25")
    tab.watch(tab.figure("In", tab.card("Traffic")), "^0 B/s$")
    texts = visit_every_view(tab)
    assert "Namespaces" not in texts and "confidential" in texts["Retained"]
    for word in ["neighbour", "Shard", "latency"]:
        assert word not in "".join(texts.values())
    expect(tab.open(namespace="neighbour").title).to_have_text("No access")
    tab.page.get_by_role("link", name=f"Open {tenant.name}").click()
    expect(tab.box("orders")).to_be_visible()


@pytest.mark.parametrize("role", ["monitor", "broker-monitor"])
def test_a_monitor_sees_no_content_and_has_nothing_to_press(broker, tab, tenant, role):
    home = tenant if role == "monitor" else broker.default
    tab.log_in(home.user("watcher", role), tenant.name)
    texts = visit_every_view(tab)
    assert not {"Users", "Publish"} & {*texts}
    assert ("Shard load" in texts["Overview"]) == ("Namespaces" in texts) == (role != "monitor")
    assert "orders/new" in texts["Retained"] and "astray" in texts["Drops"]
    for word in ["confidential", "New ", "Clear", "Delete", "Edit"]:
        assert word not in "".join(texts.values())
    for view, name in [("queues", "orders"), ("streams", "history")]:
        expect(tab.open(view, tenant.name, name=name).box(name)).to_be_visible()
        expect(tab.main.get_by_role("button")).to_have_count(0)
    expect(tab.open("explain", tenant.name, topic="orders/new").rows).to_have_count(2)
    expect(tab.open("users", tenant.name).title).to_have_text("Not found")


def test_a_client_is_told_that_the_console_is_not_for_it(tab, tenant):
    expect(tab.log_in(tenant.user(MARKUP)).main).to_contain_text(f"{MARKUP} has the role client")
    tab.button("Log out").click()
    expect(tab.title).to_have_text("Log in")


def test_a_user_is_created_explained_changed_and_deleted(tab, tenant):
    tab.log_in(tenant.user(f"{MARKUP}boss", "admin"))
    expect(tab.page.locator(".sidebar")).to_contain_text(f"{MARKUP}boss")
    name = f"{MARKUP}pump"
    fields = {"Name": name, "Password": "a-long-password", "Publish": f"plant/{MARKUP}"}
    tab.open("users", tenant.name).act("New user", "Create", **fields)
    expect(tab.row(name)).to_contain_text(f"plant/{MARKUP}")
    tab.open("explain", tenant.name).submit("Explain", Topic="orders/new", As_user=name)
    expect(tab.main).to_contain_text("Denied.")

    tab.open("users", tenant.name).act("Edit", "Save", tab.row(name), Consume="orders")
    expect(tab.row(name)).to_contain_text("orders")
    (saved,) = [it for it in tenant.api("GET", "users")["items"] if it["name"] == name]
    assert saved["has_password"] and saved["rules"]["publish"] == [fields["Publish"]]
    expect(tab.page.locator(".planted")).to_have_count(0)
    tab.act("Delete", within=tab.row(name))
    expect(tab.rows).to_have_count(1)


def test_a_namespace_is_created_given_quotas_and_deleted(broker, tab, name):
    tab.log_in(ADMIN).open("namespaces", "default")
    tab.act("New namespace", "Create", Name=name, Storage=1 << 30, Connections=5)
    expect(tab.row(name)).to_contain_text("1 GiB")
    tab.act("Edit", "Save", tab.row(name), Connections="", Publish_rate=100)
    expect(tab.row(name)).to_contain_text("100/s")
    quotas = {"connections": None, "storage_bytes": 1 << 30, "publish_rate": 100}
    assert broker.api("GET", f"namespaces/{name}")["quotas"] == quotas
    tab.act("Delete", within=tab.row(name), Type_its_name="another")
    expect(tab.dialog).to_contain_text("That is not")
    tab.submit("Delete", tab.dialog, Type_its_name=name)
    expect(tab.row(name)).to_have_count(0)


def test_a_user_who_is_deleted_is_back_at_the_login(tab, tenant):
    expect(tab.log_in(tenant.user("leaver", "monitor")).box("orders")).to_be_visible()
    tenant.api("DELETE", "users/leaver")
    tab.poll()
    expect(tab.title).to_have_text("Log in")


def test_an_open_broker_asks_for_no_login_until_its_first_user_is_made(chromium, own_broker):
    first = User("default", "first", "a-long-password")
    tab = Tab(chromium, own_broker)
    tab.tolerate(401)
    expect(tab.open("users").main).to_contain_text("This broker is open")
    expect(tab.button("Log out")).to_have_count(0)
    tab.act("New user", "Create", Name=first.name, Password=first.password)
    expect(tab.title).to_have_text("Log in")
    expect(tab.log_in(first).page.locator(".sidebar")).to_contain_text("broker-admin")
    tab.close()
