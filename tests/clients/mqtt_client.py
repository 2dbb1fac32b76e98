"""paho-mqtt without its thread: a client reads, acks and pings only while a test waits on it."""

import select
import socket
import time
import uuid
from collections import deque

import pytest
from broker import HOST, PATIENCE_S
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

V31, V311, V5 = paho.MQTTv31, paho.MQTTv311, paho.MQTTv5
PERSISTENT = {"clean": False, "SessionExpiryInterval": 3600}


def properties(packet_type, values):
    made = Properties(packet_type)
    for key, value in values.items():
        setattr(made, key, value)
    return made


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def will(topic, payload=b"will", qos=1, retain=False, **values):
    extra = properties(PacketTypes.WILLMESSAGE, values) if values else None
    return {"topic": topic, "payload": payload, "qos": qos, "retain": retain, "properties": extra}


class Client:
    """One connection. Keywords in CamelCase are MQTT 5 properties, as paho names them."""

    def __init__(
        self,
        broker,
        version,
        client_id="",
        *,
        clean=True,
        keep_alive_s=0,
        manual_ack=False,
        will=None,
        transport="tcp",
        user=None,
        password=None,
        tls=None,
        host=HOST,
        **values,
    ):
        self.version = version
        self.inbox = deque()
        self.pongs = 0
        self._answers = {}
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == V5 else clean,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=manual_ack,
            transport=transport,
        )
        self.paho.username_pw_set(user, password)
        if tls:
            self.paho.tls_set_context(tls)
        self._listen()
        if will:
            self.paho.will_set(**will)
        options = {}
        if version == V5:
            options = {"clean_start": clean, "properties": properties(PacketTypes.CONNECT, values)}
        self.paho.connect(host, broker.port, keep_alive_s, **options)
        self._await_connack()

    def _connection(self):
        if not (connection := self.paho.socket()):
            raise ConnectionError(f"the connection ended: {self._answers.get('close')}")
        return connection

    def _await_connack(self):
        with socket.fromfd(self._connection().fileno(), socket.AF_INET, socket.SOCK_STREAM) as tcp:
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        flags, self.reason, self.connack = self._answer("CONNACK")
        self.resumed = flags.session_present

    def reconnect(self):
        """Connects again, and sends once more what paho has in flight."""
        self.paho.reconnect()
        self._await_connack()

    def _listen(self):
        def keep(key):
            return lambda _client, _data, *answer: self._answers.setdefault(key, answer)

        def keep_by_id(_client, _data, packet_id, *answer):
            self._answers[packet_id] = answer

        def count_pongs(_client, _data, _level, line):
            self.pongs += line == "Received PINGRESP"

        self.paho.on_connect = keep("CONNACK")
        self.paho.on_disconnect = keep("close")
        self.paho.on_publish = self.paho.on_subscribe = self.paho.on_unsubscribe = keep_by_id
        self.paho.on_message = lambda _client, _data, message: self.inbox.append(message)
        self.paho.on_log = count_pongs

    def poll(self, wait_s=0.0, ping=True):
        connection = self._connection()
        writers = [connection] if self.paho.want_write() else []
        # TLS and WebSocket may hold bytes that have left the socket.
        held = hasattr(connection, "pending") and connection.pending()
        readable, writable, _ = select.select([connection], writers, [], 0 if held else wait_s)
        if writable:
            self.paho.loop_write()
        if readable or held:
            self.paho.loop_read()
        if ping:
            self.paho.loop_misc()

    def until(self, condition, what, ping=True):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            self.poll(0.05, ping)

    def _answer(self, key, ping=True):
        self.until(lambda: key in self._answers, f"the answer {key}", ping)
        return self._answers.pop(key)

    def subscribe(self, *filters, qos=1, user=None, identifier=None, **options):
        """Returns SUBACK's codes, and keeps its properties in `suback`. `user` is properties."""
        terms = paho.SubscribeOptions(qos, **options) if self.version == V5 else qos
        values = {"UserProperty": list(user.items())} if user else {}
        values |= {"SubscriptionIdentifier": identifier} if identifier else {}
        extra = properties(PacketTypes.SUBSCRIBE, values) if values else None
        _, packet_id = self.paho.subscribe([(each, terms) for each in filters], properties=extra)
        reasons, self.suback = self._answer(packet_id)
        return [reason.value for reason in reasons]

    def unsubscribe(self, *filters):
        reasons, _ = self._answer(self.paho.unsubscribe(list(filters))[1])
        return [reason.value for reason in reasons]

    def publish(self, topic, *payloads, qos=1, retain=False, **values):
        """Publishes them without a pause, waits for every PUBACK, and returns the last code.

        The last PUBACK's properties are kept in `puback`.
        """
        extra = properties(PacketTypes.PUBLISH, values) if values else None
        sent = [self.paho.publish(topic, each, qos, retain, extra) for each in payloads]
        reason, self.puback = [self._answer(each.mid) for each in sent][-1]
        return reason.value

    def take(self, count):
        self.until(lambda: len(self.inbox) >= count, f"{count} messages")
        return [self.inbox.popleft() for _ in range(count)]

    def payloads(self, count):
        return [message.payload for message in self.take(count)]

    def take_until(self, marker):
        """The messages that come ahead of the payload `marker`."""
        messages = []
        while (message := self.take(1)[0]).payload != marker:
            messages.append(message)
        return messages

    def retained(self, topic_filter, **options):
        """Subscribes, and returns by topic the few retained messages that follow the SUBACK."""
        self.subscribe(topic_filter, **options)
        end = f"end/{uuid.uuid4().hex}"
        self.subscribe(end)
        self.publish(end, end)
        return sorted(self.take_until(end.encode()), key=lambda message: message.topic)

    def ack(self, *messages):
        for message in messages:
            self.paho.ack(message.mid, message.qos)

    def disconnect(self, reason=None, **values):
        """Says DISCONNECT, and waits for the broker to close its side."""
        with self.paho.socket().dup() as connection:
            self.paho.disconnect(reason, properties(PacketTypes.DISCONNECT, values))
            _drain(connection)

    def drop(self):
        """Ends the connection without a DISCONNECT, and waits for the broker to close its side."""
        with self.paho.socket() as connection:
            connection.shutdown(socket.SHUT_WR)
            _drain(connection)

    def expect_close(self, code, text=""):
        """Waits in silence for the end, which MQTT 5 explains with `code` and `text`."""
        _, reason, extra = self._answer("close", ping=False)
        if self.version == V5:
            assert reason.value == code
            assert text in extra.ReasonString


def _drain(connection):
    connection.settimeout(PATIENCE_S)
    while connection.recv(65536):
        pass


@pytest.fixture(params=[V311, V5], ids=["3.1.1", "5"])
def version(request):
    return request.param


@pytest.fixture
def mqtt(broker):
    """Makes clients of the shared broker, and closes them after the test."""
    clients = []

    def connect(*arguments, **options):
        clients.append(Client(broker, *arguments, **options))
        return clients[-1]

    yield connect
    for client in clients:
        if connection := client.paho.socket():
            connection.close()
