"""Kafka: a producer that does not wait for its responses."""

import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kafka_client
from broker import PATIENCE_S
from kafka_client import batch
from raw import Wire, mqtt_packet, text16

topic = kafka_client.topic

GZIP = 1


def produce_request(topic, records):
    head = struct.pack(">hhihhhii", 0, 3, 0, -1, -1, 1, 1000, 1) + text16(topic.encode())
    request = head + struct.pack(">iii", 1, 0, len(records)) + records
    return len(request).to_bytes(4) + request


def test_a_producer_of_tiny_batches_is_held_back_instead_of_buffered(broker, topic):
    request = produce_request(topic, batch([b"x"]))
    kernel_bytes = int(Path("/proc/sys/net/ipv4/tcp_rmem").read_text().split()[-1])
    with Wire(broker) as wire:
        wire.send(request)
        response_bytes = 4 + len(wire.kafka_response())
        connection = wire.socket
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        requests, sent_bytes, received_bytes = memoryview(request * 10_000), 0, 0
        while (answered := received_bytes // response_bytes) < 20_000:
            assert sent_bytes - answered * len(request) < kernel_bytes + (8 << 20)
            readable, writable, _ = select.select([connection], [connection], [], PATIENCE_S)
            assert readable or writable, "the broker neither reads nor answers"
            if writable:
                sent_bytes += connection.send(requests[sent_bytes % len(request) :])
            if readable:
                assert (data := connection.recv(1 << 20)), "the broker closed the connection"
                received_bytes += len(data)


def test_a_subscriber_that_reads_gets_all_of_a_burst_of_compressed_batches(broker, topic):
    # A little more than a subscriber may be behind, in requests that fit one read. The sockets'
    # buffers hold the excess, so the outcome does not depend on how promptly this test reads.
    value, count = bytes(10_000), 17
    request = produce_request(topic, batch([value] * 50, codec=GZIP))
    with ThreadPoolExecutor(1) as pool, Wire(broker) as subscriber, Wire(broker) as producer:
        subscriber.log_in_mqtt(4)
        subscriber.send(mqtt_packet(0x82, b"\0\1" + text16(topic.encode()) + b"\0"))
        assert subscriber.mqtt_packet() == (0x90, b"\0\1\0")
        got = pool.submit(lambda: {subscriber.mqtt_packet() for _ in range(count * 50)})
        producer.send(request * count)
        assert got.result() == {(0x30, text16(topic.encode()) + value)}
