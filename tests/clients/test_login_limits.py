"""Failed logins are throttled, and a storm of logins holds up no traffic."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pika
import pytest
from broker import HOST
from mqtt_client import V5, Client
from pika.exceptions import AMQPConnectionError
from secured import EVERYTHING, running_secured

ACCEPTED, WRONG, THROTTLED = 0, 0x86, 0x89


@pytest.fixture(scope="module")
def broker():
    with running_secured() as broker:
        yield broker


def log_in(broker, name, password):
    """The code of the CONNACK."""
    client = Client(broker, V5, user=name, password=password)
    with suppress(AttributeError):
        client.paho.socket().close()
    return client.reason.value


@pytest.mark.parametrize("exists", [True, False], ids=["user", "no-such-user"])
def test_guesses_are_throttled_while_another_user_logs_in(broker, name, exists):
    password = broker.default.user(name).password if exists else "anything"
    other = broker.default.user(f"{name}-other")
    codes = [log_in(broker, name, f"guess {number}") for number in range(20)]
    assert codes[:10] == [WRONG] * 10
    assert codes.count(THROTTLED) > 5
    assert log_in(broker, other.name, other.password) == ACCEPTED

    # The limit is the account's, whatever the protocol, and hides which guess is right.
    while log_in(broker, name, f"guess {len(codes)}") != THROTTLED:
        codes.append(WRONG)
    credentials = pika.PlainCredentials(name, password)
    with pytest.raises(AMQPConnectionError, match="too many logins"):
        pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port, "/", credentials))


def test_a_device_with_a_stale_password_does_not_lock_out_its_namesakes(broker, name):
    user = broker.default.user(name)
    assert {log_in(broker, name, "stale") for _ in range(30)} == {WRONG, THROTTLED}
    assert log_in(broker, name, user.password) == ACCEPTED


def test_traffic_flows_during_a_storm_of_reconnects_which_all_succeed(broker, name):
    devices = [broker.default.user(f"{name}-{number}") for number in range(20)]
    steady = broker.default.user(name, **EVERYTHING)
    client = Client(broker, V5, user=steady.name, password=steady.password)
    client.subscribe(name)
    logins = [(device.name, device.password) for device in devices] * 20
    with ThreadPoolExecutor(32) as pool:
        storm = [pool.submit(log_in, broker, *login) for login in logins]
        round_trips = 0
        while not all(login.done() for login in storm):
            assert client.publish(name, b"%d" % round_trips) == 0
            assert client.payloads(1) == [b"%d" % round_trips]
            round_trips += 1
    assert Counter(login.result() for login in storm) == {ACCEPTED: len(logins)}
    assert round_trips > 1
    client.disconnect()
