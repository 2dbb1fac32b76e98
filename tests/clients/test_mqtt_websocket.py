"""MQTT over WebSocket: the handshake, the frames, and sessions that change transport."""

import base64
import hashlib
import http.client
import os
import struct

import mqtt_client
import pytest
from broker import ONE_AND_EIGHT, running
from mqtt_client import PERSISTENT, V5, V311, will
from mqtt_wire import PINGREQ, PINGRESP, connect, publish, subscribe
from raw import Wire

mqtt, version = mqtt_client.mqtt, mqtt_client.version

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CONNACK, SUBACK = b"\x20\x02\0\0", b"\x90\x03\0\1\0"


def frame(opcode, data=b"", *, final=True, masked=True, reserved=0):
    first = 0x80 * final | reserved << 4 | opcode
    if len(data) < 126:
        head = bytes([first, 0x80 * masked | len(data)])
    else:
        head = struct.pack(">BBH", first, 0x80 * masked | 126, len(data))
    if not masked:
        return head + data
    mask = os.urandom(4)
    return head + mask + bytes(byte ^ mask[index % 4] for index, byte in enumerate(data))


class WebSocket(Wire):
    """A connection that has asked for the upgrade. Its MQTT is 3.1.1."""

    def __init__(self, broker, path="/mqtt", protocols="mqtt", **headers):
        super().__init__(broker)
        self.key = base64.b64encode(os.urandom(16))
        headers = {
            "Host": broker.address,
            "Connection": "keep-alive, Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": self.key.decode(),
            "Sec-WebSocket-Protocol": protocols,
            "Sec-WebSocket-Extensions": "permessage-deflate",
            **headers,
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        self.send(f"GET {path} HTTP/1.1\r\n{lines}\r\n".encode())
        self.status = int(self.input.readline().split()[1])
        self.headers = http.client.parse_headers(self.input)
        self._unread = b""

    def frame(self):
        """The next frame's opcode and data, or nothing at the end of the connection."""
        if not (head := self.read(2)):
            return None
        assert head[1] < 0x80, "a server does not mask"
        length = int.from_bytes(self.read({126: 2, 127: 8}[head[1]])) if head[1] > 125 else head[1]
        return head[0] & 0x0F, self.read(length)

    def expect(self, packets):
        while len(self._unread) < len(packets):
            opcode, data = self.frame()
            assert opcode in (BINARY, CONTINUATION)
            self._unread += data
        assert self._unread[: len(packets)] == packets
        self._unread = self._unread[len(packets) :]

    def log_in(self, client_id="", **options):
        self.send(frame(BINARY, connect(client_id, 4, **options)))
        self.expect(CONNACK)


def status_for(broker, origin):
    with WebSocket(broker, Origin=origin) as socket:
        if socket.status == 101:
            socket.log_in()
        return socket.status


def conversation(name):
    """What a client says to get its own message back, and what the broker answers."""
    message = publish(name, bytes(range(200)), version=4)
    return connect(name, 4) + subscribe(name, version=4) + message, CONNACK + SUBACK + message


@ONE_AND_EIGHT
class TestOnTheDefaultSettings:
    @pytest.mark.parametrize(
        ("path", "offered", "chosen"),
        [
            ("/mqtt", "mqtt", "mqtt"),
            ("/", "mqttv3.1", "mqttv3.1"),
            ("/any/path?token=1", "chat, mqtt", "mqtt"),
            ("/ws", None, None),
        ],
    )
    def test_the_handshake_takes_any_path_and_no_compression(self, broker, path, offered, chosen):
        with WebSocket(broker, path, offered) as socket:
            accept = base64.b64encode(hashlib.sha1(socket.key + ACCEPT_SUFFIX).digest()).decode()
            assert (socket.status, socket.headers["Sec-WebSocket-Accept"]) == (101, accept)
            assert socket.headers["Sec-WebSocket-Protocol"] == chosen
            assert "Sec-WebSocket-Extensions" not in socket.headers
            socket.log_in()

    @pytest.mark.parametrize("header", [{"Sec-WebSocket-Key": None}, {"Sec-WebSocket-Version": 8}])
    def test_a_bad_handshake_is_refused(self, broker, header):
        with WebSocket(broker, **header) as socket:
            assert 400 <= socket.status < 500

    def test_only_the_brokers_own_pages_are_let_in(self, broker):
        for origin in [None, broker.url, f"https://{broker.address}"]:
            assert status_for(broker, origin) == 101, origin
        for origin in ["https://app.example", "http://localhost:3000", "null"]:
            assert status_for(broker, origin) == 403, origin

    def test_a_page_whose_name_has_been_pointed_at_loopback_is_not(self, broker):
        host = f"rebound.example:{broker.port}"
        with WebSocket(broker, Host=host, Origin=f"http://{host}") as socket:
            assert socket.status == 403

    def test_ordinary_http_is_still_served(self, broker):
        with WebSocket(broker) as socket, Wire(broker) as plain:
            socket.log_in()
            plain.send(b"GET /no/thing HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert plain.read(12) == b"HTTP/1.1 404"
            assert len(broker.api("GET", "status")["shards"]) == broker.shards

    @pytest.mark.parametrize("frame_bytes", [1, 7, 1000], ids=["byte", "part", "several"])
    def test_a_frame_may_hold_any_part_of_the_packets(self, broker, name, frame_bytes):
        said, answer = conversation(name)
        with WebSocket(broker) as socket:
            for start in range(0, len(said), frame_bytes):
                socket.send(frame(BINARY, said[start : start + frame_bytes]))
            socket.expect(answer)

    def test_a_frame_may_arrive_in_pieces(self, broker, name):
        said, answer = conversation(name)
        whole = frame(BINARY, said)
        cuts = [0, 1, 2, 3, 5, 8, 9, 30, 61, len(whole)]
        with WebSocket(broker) as socket:
            for start, end in zip(cuts, cuts[1:], strict=False):
                socket.send(whole[start:end])
                # Every shard takes a turn for this, so the pieces are not read together.
                broker.api("GET", "status")
            socket.expect(answer)

    def test_a_ping_is_answered_between_fragments(self, broker, name):
        said, answer = conversation(name)
        with WebSocket(broker) as socket:
            socket.send(frame(BINARY, said[:5], final=False) + frame(PING, b"there?"))
            assert socket.frame() == (PONG, b"there?")
            socket.send(frame(PONG, b"unasked") + frame(CONTINUATION, b"", final=False))
            socket.send(frame(CONTINUATION, said[5:40], final=False))
            socket.send(frame(CONTINUATION, said[40:]))
            socket.expect(answer)

    def test_a_close_frame_is_answered_and_is_no_disconnect(self, broker, mqtt, name):
        watcher = mqtt(V5)
        watcher.subscribe(name)
        with WebSocket(broker) as socket:
            socket.log_in(will_topic=name)
            socket.send(frame(CLOSE, (1000).to_bytes(2)))
            assert [opcode for opcode, _ in iter(socket.frame, None)] == [CLOSE]
        assert watcher.payloads(1) == [b"will"]

    @pytest.mark.parametrize(
        "bad",
        [
            frame(BINARY, PINGREQ, masked=False),
            frame(TEXT, PINGREQ),
            frame(BINARY, PINGREQ, reserved=4),
            frame(3, PINGREQ),
            frame(CONTINUATION, PINGREQ),
            frame(PING, final=False),
            frame(PING, bytes(126)),
        ],
        ids=["unmasked", "text", "compressed", "opcode 3", "stray", "split ping", "long ping"],
    )
    def test_a_bad_frame_closes_that_connection_only(self, broker, bad):
        with WebSocket(broker) as bystander, WebSocket(broker) as socket:
            bystander.log_in()
            socket.log_in()
            socket.send(bad)
            assert [opcode for opcode, _ in iter(socket.frame, None)] in ([], [CLOSE])
            bystander.send(frame(BINARY, PINGREQ))
            bystander.expect(PINGRESP)

    @pytest.mark.parametrize("qos", [0, 1, 2])
    def test_paho_sends_and_gets_frames_of_every_length_encoding(self, mqtt, version, name, qos):
        subscriber, publisher = (mqtt(version, transport="websockets") for _ in range(2))
        subscriber.subscribe(name, qos=2)
        for size in (0, 200, 70_000):
            payload = os.urandom(size)
            publisher.publish(name, payload, qos=qos)
            assert [(m.payload, m.qos) for m in subscriber.take(1)] == [(payload, qos)]

    @pytest.mark.parametrize("transports", [("tcp", "websockets"), ("websockets", "tcp")], ids=str)
    def test_a_takeover_moves_the_session_across_transports(self, mqtt, name, transports):
        watcher = mqtt(V311)
        watcher.subscribe(f"{name}/will")
        options = {"manual_ack": True, "will": will(f"{name}/will"), **PERSISTENT}
        old = mqtt(V5, name, transport=transports[0], **options)
        old.subscribe(name)
        watcher.publish(name, b"unacked")
        old.take(1)
        new = mqtt(V5, name, transport=transports[1], **PERSISTENT)
        old.expect_close(0x8E)
        watcher.publish(name, b"next")
        assert new.resumed and new.payloads(2) == [b"unacked", b"next"]
        assert watcher.payloads(1) == [b"will"]


@pytest.mark.parametrize(
    ("flags", "statuses"),
    [
        (["--websocket-origin=https://a.example", "--allow-origin=https://b.example/"], "+++--"),
        (["--websocket-origin=*"], "+++++"),
        (["--allow-anonymous"], "+----"),
    ],
    ids=["listed", "any", "anonymous"],
)
def test_settings_add_to_the_origins_that_are_let_in(flags, statuses):
    origins = [
        None,
        "https://a.example",
        "https://b.example",
        "http://a.example",
        "http://localhost",
    ]
    with running(2, *flags) as broker:
        got = [status_for(broker, origin) for origin in origins]
    assert got == [101 if it == "+" else 403 for it in statuses]


def test_an_origin_that_may_open_a_websocket_may_use_the_api_only_if_that_is_allowed_too():
    def status(origin):
        with Wire(broker) as wire:
            head = f"Host: {broker.address}\r\nOrigin: {origin}\r\n\r\n"
            wire.send(f"GET /api/v1/status HTTP/1.1\r\n{head}".encode())
            return int(wire.read(12)[-3:])

    flags = ["--websocket-origin=https://a.example", "--allow-origin=https://b.example"]
    with running(1, *flags) as broker:
        assert (status("https://a.example"), status("https://b.example")) == (403, 200)
