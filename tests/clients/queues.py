"""What the tests of queues and replay share: one test's queues, and the clients that use them."""

import json
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.error import HTTPError
from urllib.parse import quote

import pytest
from broker import PATIENCE_S, wait_for
from parties import Amqp, Mqtt, x_arguments
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker

# For behaviour that does not depend on the number of shards. With three, a queue, its dead-letter
# queue and a client can each be on their own.
three_shards = pytest.mark.parametrize("broker", [3], indirect=True, ids=["3-shards"])

# A wait that a test sits out, and one that never ends while a test runs.
BRIEF_MS = 200
LONG_MS = 3_600_000


class Queues:
    """Declares queues whose names start with `name`, and makes clients that `close` closes."""

    def __init__(self, broker, name):
        self.broker = broker
        self.name = name
        self._parties = []

    def close(self):
        self.__dict__.pop("amqp", None)
        while self._parties:
            with suppress(AMQPConnectionError):
                self._parties.pop().close()

    def restart(self, shards):
        """Kills the broker under its clients, and starts it again."""
        self.broker.kill()
        self.close()
        self.broker.start(shards)

    def connect(self, party=Amqp, **options):
        self._parties.append(party(self.broker, **options))
        return self._parties[-1]

    @cached_property
    def amqp(self):
        """The connection that declares, sends and drains."""
        return self.connect()

    def declare(self, suffix="", *, by=None, exclusive=False, auto_delete=False, **arguments):
        """Declares a durable queue with these `x_arguments`, bound to the topic of its name."""
        channel, queue = (by or self.amqp).channel, self.name + suffix
        flags = {"durable": True, "exclusive": exclusive, "auto_delete": auto_delete}
        channel.queue_declare(queue, arguments=x_arguments(**arguments), **flags)
        if not arguments.get("topic_endpoint"):
            channel.queue_bind(queue, "amq.topic", queue)
        return queue

    def declare_with_dead_letters(self, **arguments):
        """Returns a queue, and the one that its dead letters go to."""
        dead = self.declare("-dead")
        return self.declare(**dead_letters_to(dead), **arguments), dead

    def send(self, queue, *payloads, **properties):
        self.amqp.publish(queue, *payloads, **properties)

    def consume(self, queue, protocol="amqp", window=100, ack=False, **options):
        """A consumer on a new connection. The options are its arguments or user properties."""
        if protocol == "amqp":
            return self.connect().consume(queue, window, ack, **options)
        return self.connect(Mqtt, window=window, ack=ack).subscribe(f"$queue/{queue}", **options)

    def drain(self, queue):
        """Takes all that is ready now."""
        return list(iter(lambda: self.amqp.get(queue), None))

    def take(self, queue, count):
        """Waits until exactly `count` messages are ready, and takes them."""
        self.wait(queue, ready=count)
        consumer = self.connect().siphon(queue)
        messages = consumer.take(count)
        consumer.close()
        return messages

    def reject(self, queue, count):
        """Rejects the queue's `count` messages, as soon as they come."""
        consumer = self.consume(queue, window=0)
        consumer.reject(*consumer.take(count))
        consumer.close()

    def state(self, queue, *fields):
        shown = self.broker.show("queue", queue)
        return {field: shown[field] for field in fields}

    def exists(self, queue):
        try:
            self.broker.show("queue", queue)
        except HTTPError as error:
            assert error.code == 404
            return False
        return True

    def wait(self, queue, **state):
        deadline = time.monotonic() + PATIENCE_S
        while (found := self.state(queue, *state)) != state:
            assert time.monotonic() < deadline, f"{queue} has {found}, not {state}"
            time.sleep(0.01)

    def api(self, method, queue, action=None, **body):
        path = "/".join(filter(None, ["namespaces/default/queues", quote(queue, safe=""), action]))
        return self.broker.api(method, path, body if method in ("POST", "PATCH") else None)

    def update(self, queue, **changes):
        return self.api("PATCH", queue, **changes)

    def cli(self, *arguments):
        """Returns the lines of JSON that a command prints, which must succeed."""
        result = self.broker.cli(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def outlast(self, wait_ms):
        """Returns once the broker's own timers have run for `wait_ms`."""
        clock = self.broker.create("queue", f"{self.name}-clock", expires_ms=wait_ms)["name"]
        wait_for(lambda: not self.exists(clock), "the clock's queue to expire")


def dead_letters_to(queue):
    return {"dead_letter_exchange": "", "dead_letter_routing_key": queue}


def deaths(message):
    """Each entry of `x-death` as its queue, reason and count, the latest first."""
    entries = message.headers["x-death"]
    entries = json.loads(entries) if isinstance(entries, str) else entries
    return [(it["queue"], it["reason"], it["count"]) for it in entries]


def delivery_count(message):
    return int(message.headers.get("x-delivery-count", 0))


def with_field(publisher, field, value):
    """The options of `publish` that set a property, in the way of the publisher's protocol."""
    if isinstance(publisher, Amqp):
        return {field: value}
    return {"headers": {f"x-{field.replace('_', '-')}": str(value)}}


@contextmanager
def not_before(wait_ms):
    """Fails if the block takes less. A slow machine cannot fail it."""
    start = time.monotonic()
    yield
    # The broker counts whole milliseconds, at both ends.
    assert (time.monotonic() - start) * 1000 >= wait_ms - 2


@contextmanager
def channel_error(code, text=""):
    with pytest.raises(ChannelClosedByBroker) as error:
        yield
    assert error.value.reply_code == code
    assert text in error.value.reply_text


@contextmanager
def api_error(status, text=""):
    with pytest.raises(HTTPError) as error:
        yield
    assert error.value.code == status
    assert text in json.load(error.value)["error"]["message"]
