"""A config file starts a broker, and what it declares is there before the first client."""

import os
import re
from urllib.error import HTTPError

import pytest
from broker import HOST, ROOT, Broker
from certificates import Authority
from configured import ConfiguredBroker, at, listener, running_configured, trifurca
from mqtt_client import V5, Client
from secured import ADMIN, Namespace, User

BAD_LOGIN, DENIED = 0x86, 0x87

SHOP = """
[[namespace]]
name = "shop"
replay_log = {{ max_bytes = "64MiB" }}
[[namespace.user]]
name = "till"
password_hash = "{hash}"
{rules}
[[namespace.exchange]]
name = "sales"
type = "fanout"
[[namespace.subscription]]
name = "screens"
filters = "sales.#"
[[namespace.queue]]
name = "books"
{settings}
[[namespace.binding]]
exchange = "sales"
kind = "queue"
name = "books"
"""


def shop(rules="", settings=""):
    hashed = trifurca("config", "hash-password", input="open sesame\n").stdout.strip()
    return listener() + SHOP.format(hash=hashed, rules=rules, settings=settings)


def test_the_manuals_example_runs(scratch):
    manual = (ROOT / "docs/configuration.md").read_text()
    (example,) = re.findall(r"```toml\n(.*?)```", manual, re.S)
    authority = Authority(scratch)
    for issued, name in zip(authority.server(), ["broker.crt", "broker.key"], strict=True):
        issued.rename(scratch / name)
    (scratch / "admin.password").write_text(f"{ADMIN.password}\n")
    (scratch / "checkout.password").write_text("till receipt\n")
    (scratch / "example.toml").write_text(example)
    checked = trifurca("config", "check", scratch / "example.toml")
    assert (checked.returncode, checked.stderr) == (0, "") and not (scratch / "data").exists()

    # On loopback, and with a first listener that takes the test's calls without TLS.
    local = re.sub(r"0\.0\.0\.0:\d+", f"{HOST}:0", example)
    broker = ConfiguredBroker(scratch, f'listen = "{HOST}:0"\n{local}')
    try:
        client = Client(at(broker.ports[2]), V5, user="checkout", password="till receipt")
        assert client.publish("orders/7/paid", b"") == 0
        client.disconnect()
        queue = Namespace(broker, "shop").show("queue", "billing")
        assert (queue["ready"], queue["message_ttl_ms"]) == (1, 2 * 3600 * 1000)
        assert Namespace(broker, "shop").show("stream", "orders")["retention_bytes"] == 5 << 30
    finally:
        broker.stop()


def test_a_restart_applies_changes_and_keeps_the_rest():
    def publish():
        client = Client(broker, V5, user="shop:till", password="open sesame")
        code = client.publish("$exchange/sales/a", b"")
        client.disconnect()
        return code

    with running_configured(shop('publish = "$exchange/sales/#"')) as broker:
        namespace = Namespace(broker, "shop")
        namespace.create("queue", "by-hand")
        assert publish() == 0
        assert namespace.api("GET", "replay-log")["max_bytes"] == 64 << 20
        broker.config_file.write_text(shop(settings="max_length = 5"))
        broker.restart(2)
        assert publish() == DENIED
        queue = namespace.show("queue", "books")
        assert (queue["ready"], queue["max_length"]) == (1, 5)
        assert namespace.show("queue", "by-hand") and namespace.show("subscription", "screens")


def test_what_cannot_be_applied_is_named_and_the_broker_does_not_open(scratch):
    broker = ConfiguredBroker(scratch, shop())
    broker.stop()
    broker.config_file.write_text(shop(settings="max_priority = 3"))
    result = trifurca("serve", "--config", broker.config_file, "--data-dir", broker.data_dir)
    assert (result.returncode, result.stdout) == (1, "")
    assert '"books"' in result.stderr and "max_priority" in result.stderr


def test_a_declared_broker_admin_can_be_the_first_user(scratch):
    (scratch / "root.password").write_text("rooted")
    users = '[[namespace]]\nname = "default"\n[[namespace.user]]\nname = "app"\n'
    config = scratch / "a.toml"
    config.write_text(users)
    refused = trifurca("serve", "--config", config, "--data-dir", scratch / "data")
    assert refused.returncode == 1 and "must be a broker-admin" in refused.stderr

    root = 'name = "root"\nrole = "broker-admin"\npassword_file = "root.password"'
    config.write_text(f"{users}[[namespace.user]]\n{root}")
    broker = Broker(scratch, 2, "--config", config)
    try:
        codes = [Client(broker, V5, user="root", password=it).reason for it in ("rooted", "no")]
    finally:
        broker.stop()
    assert codes == [0, BAD_LOGIN]


def test_the_admin_password_counts_only_at_the_first_start(scratch, monkeypatch):
    monkeypatch.setenv("TRIFURCA_ADMIN_PASSWORD", "the first")
    Broker(scratch, 1).stop()
    broker = ConfiguredBroker(scratch, listener())
    try:
        assert broker.api("GET", "session", user=User("default", "admin", "the first"))
        with pytest.raises(HTTPError, match="401"):
            broker.api("GET", "session", user=ADMIN)
    finally:
        broker.stop()


def test_check_and_serve_name_the_line_and_the_key_that_was_meant(scratch):
    (scratch / "a.toml").write_bytes(b'\xef\xbb\xbfshards = 0\r\n\r\ndisk_reserv = "1 GiB"\r\n')
    expected = (
        "error: a.toml:1: shards: 0 is not in 1..=256\n"
        'error: a.toml:3: unknown key "disk_reserv"; did you mean "disk_reserve"?\n'
    )
    for result in [
        trifurca("config", "check", "a.toml", cwd=scratch),
        trifurca("serve", cwd=scratch, env=os.environ | {"TRIFURCA_CONFIG": "a.toml"}),
    ]:
        assert (result.returncode, result.stdout, result.stderr) == (1, "", expected)
