"""The definitions that RabbitMQ 4.2.5 has exported. Each user's password is `NAME-password`."""

import json
import os
from contextlib import ExitStack

import pika
import pytest
from amqp_client import drain
from broker import HOST, PATIENCE_S, ROOT, running, wait_for
from kafka_client import Librdkafka
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker
from secured import User, running_secured

DEFINITIONS = ROOT / "tests/fixtures/rabbitmq-management.json"
ROOT_USER = User("default", "root", "root-password")


def publish(exchange, key):
    return lambda channel: channel.basic_publish(exchange, key, b"")


def declare(queue):
    return lambda channel: channel.queue_declare(queue, durable=True)


def bind(queue, exchange, key):
    return lambda channel: (declare(queue)(channel), channel.queue_bind(queue, exchange, key))


def get(queue):
    return lambda channel: channel.basic_get(queue)


# What RabbitMQ allows and denies.
DEEDS = [
    ("orders", "shop", publish("events", "order.paid"), True),
    ("orders", "shop", publish("by-region", ""), False),
    ("orders", "shop", publish("", "orders.new"), False),
    ("orders", "shop", publish("amq.topic", "a"), False),
    ("orders", "shop", get("orders.paid"), True),
    ("orders", "shop", get("billing"), False),
    ("orders", "shop", declare("other"), False),
    ("orders", "shop", bind("orders.late", "events", "late.#"), True),
    ("orders", "shop", bind("orders.late", "unrouted", ""), False),
    ("reader", "shop", get("orders.new"), True),
    ("reader", "shop", get("orders.paid"), False),
    ("reader", "shop", lambda channel: channel.queue_delete("orders.new"), False),
    ("reader", "shop", publish("events", "a"), False),
    ("tricky", "shop", publish("by-region", ""), True),
    ("tricky", "shop", publish("events", "a"), False),
    ("watcher", "shop", get("billing"), False),
    ("sensor", "/", publish("amq.topic", "sensors.sensor.t"), True),
    ("sensor", "/", publish("amq.topic", "sensors.sensor"), False),
    ("sensor", "/", publish("amq.topic", "sensors.other.t"), False),
    ("sensor", "/", publish("amq.direct", "anything"), True),
    ("sensor", "/", bind("mine", "amq.topic", "commands.#"), True),
    ("sensor", "/", bind("mine", "amq.topic", "#"), False),
    ("legacy", "old-app", get("jobs"), True),
    ("root", "/", get("readings"), True),
]


@pytest.fixture(scope="module")
def broker():
    """One that was open until the import, whose report it keeps."""
    with running(2) as broker:
        broker.report = broker.cli("import", DEFINITIONS, "--json")
        yield broker


def connect(broker, user, vhost, password=None):
    credentials = pika.PlainCredentials(user, password or f"{user}-password")
    return pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port, vhost, credentials))


def is_allowed(broker, user, vhost, deed):
    with connect(broker, user, vhost) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        try:
            deed(channel)
        except ChannelClosedByBroker as error:
            assert error.reply_code == 403
            return False
        return True


def as_root(broker, *arguments):
    login = {"TRIFURCA_USER": ROOT_USER.name, "TRIFURCA_PASSWORD": ROOT_USER.password}
    result = broker.cli(*arguments, "--json", env=os.environ | login)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_report_names_what_was_not_carried_over_and_no_secret(broker):
    assert broker.report.returncode == 7, broker.report.stderr
    assert {problem["what"] for problem in json.loads(broker.report.stdout)["problems"]} == {
        'vhost "/old app"',
        *[f'user "{name}"' for name in ["guest", "reader", "sensor"]],
        *[
            f'{what} in vhost "shop"'
            for what in [
                *['user "orders"', 'user "tricky"', 'limit "max-queues"', 'shovel "mover"'],
                *['policy "bounded"', 'operator policy "cap"', 'queue "billing"', 'queue "failed"'],
                *['queue "orders.paid"', 'queue "audit"', 'exchange "spread"'],
                'binding of "1" from "spread" to "billing"',
            ]
        ],
    }
    assert b"-password" not in broker.report.stdout


def test_scram_works_from_the_first_plain_login(broker):
    with ExitStack() as cleanup:
        login = {"sasl_username": "old-app:legacy", "sasl_password": "legacy-password"}
        terms = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-512"}
        producer = Librdkafka(broker, cleanup).producer(**login, **terms)
        wait_for(lambda: "SCRAM cannot check an imported password" in broker.log, "the reason")
        connect(broker, "legacy", "old-app").close()
        assert producer.list_topics(timeout=PATIENCE_S).brokers


@pytest.mark.parametrize(("user", "vhost", "deed", "expected"), DEEDS)
def test_users_keep_their_passwords_and_their_rights(broker, user, vhost, deed, expected):
    assert is_allowed(broker, user, vhost, deed) == expected


@pytest.mark.parametrize(
    ("user", "vhost", "password"),
    [
        ("guest", "/", "guest"),
        ("orders", "/", None),
        ("orders", "shop", "reader-password"),
        ("by-certificate", "shop", None),
    ],
)
def test_nobody_gets_in_who_did_not(broker, user, vhost, password):
    with pytest.raises(AMQPConnectionError, match="403"):
        connect(broker, user, vhost, password)


def test_messages_take_the_same_ways(broker):
    with connect(broker, "root", "shop") as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        european = pika.BasicProperties(headers={"region": "eu"})
        channel.basic_publish("events", "order.created", b"order", european)
        assert drain(channel, "europe") == [b"order"]
        channel.basic_reject(channel.basic_get("orders.new")[0].delivery_tag, requeue=False)
        assert wait_for(lambda: drain(channel, "failed"), "the dead letter") == [b"order"]


def test_applications_declare_what_they_did_before(broker):
    queues = json.loads(DEFINITIONS.read_text())["queues"]
    with connect(broker, "root", "shop") as connection:
        channel = connection.channel()
        for queue in [it for it in queues if it["name"] in ["orders.new", "orders.paid", "audit"]]:
            declared = channel.queue_declare(
                queue["name"], durable=True, arguments=queue["arguments"]
            )
            assert declared.method.queue == queue["name"]


def test_policies_limits_and_tags_become_settings_quotas_and_roles(broker):
    [shop] = as_root(broker, "export", "--namespace", "shop")["namespaces"]
    [billing] = [queue for queue in shop["queues"] if queue["name"] == "billing"]
    expected = {"max_length": 1000, "overflow": "reject-publish", "message_ttl_ms": 86_400_000}
    assert expected.items() <= billing.items()
    assert shop["quotas"]["connections"] == 200
    assert {it["name"]: it["role"] for it in shop["users"] if it["role"] != "client"} == {
        "watcher": "monitor"
    }


def test_an_export_of_ours_rebuilds_the_broker_but_for_the_passwords(broker):
    [shop] = (exported := as_root(broker, "export", "--namespace", "shop"))["namespaces"]
    with running_secured(1) as other:
        result = other.cli(
            "import", "-", "--namespace", "copy", input=json.dumps(exported), text=True
        )
        assert result.returncode == 7, result.stderr
        assert result.stdout.count("an export has no passwords") == len(shop["users"])
        assert other.api("GET", "namespaces/copy/definitions")["namespaces"] == [
            shop | {"name": "copy"}
        ]
        assert other.cli(
            "import", "-", "--namespace", "copy", input=json.dumps(exported), text=True
        ).stdout.startswith("0 created, 0 updated")


def test_a_tenant_imports_its_own_vhost_and_nothing_beyond():
    with running_secured(1) as other:
        shop = other.namespace("shop", connections=200, publish_rate=9)
        owner = shop.user("owner", "admin")
        flags = ["--namespace", "shop", "--without-policies"]
        assert other.cli("import", DEFINITIONS, *flags, user=owner).returncode == 7
        assert shop.show("queue", "billing")["max_length"] == 5000
        assert shop.api("GET", "")["quotas"]["publish_rate"] == 9
        assert is_allowed(other, "orders", "shop", get("orders.new"))
        assert [it["name"] for it in other.default.api("GET", "users")["items"]] == ["admin"]
