"""What clients see of a small memory budget. perf/overload.py measures that it holds."""

import random
import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pika
import pytest
from broker import BINARY, PATIENCE_S, running, wait_for
from http_client import exchange
from mqtt_wire import MqttWire, publish, subscribe
from parties import PUBLISHERS, Amqp, KafkaProducer, Mqtt, drain_queue, payloads, read_stream
from prometheus_client.parser import text_string_to_metric_families
from replays import paused

MIB = 1 << 20
# With 128 MiB a shard has two rooms of 8 MiB for large frames, and 32 MiB for unread output.
ROOM_BYTES, OUTPUT_BYTES = 8 * MIB, 32 * MIB


@pytest.fixture(params=[1, 2], ids="{}-shards".format)
def tight(request):
    with running(request.param, f"--memory={128 * request.param}MiB") as broker:
        yield broker


@pytest.fixture
def single():
    with running(1, "--memory=128MiB") as broker:
        yield broker


def metric(broker, name):
    families = text_string_to_metric_families(exchange(broker, "GET", "/metrics").body)
    samples = [sample for family in families for sample in family.samples]
    return sum(it.value for it in samples if it.name == f"trifurca_shard_{name}")


def payload(number, size):
    return random.Random(number).randbytes(size)


def stalled(stack, broker, source, qos):
    """A client that subscribes, and never reads."""
    client = stack.enter_context(MqttWire(broker))
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.send(subscribe(source, options=qos))
    return client


def test_too_small_a_budget_is_refused_with_the_fix(scratch):
    command = [BINARY, "serve", "--listen=127.0.0.1:0", "--data-dir", scratch, "--shards=2"]
    refused = subprocess.run(
        [*command, "--memory=200MiB"], capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert refused.returncode == 1
    assert "raise --memory to 256 MiB, or lower --shards" in refused.stderr


def test_a_message_that_could_never_fit_is_refused_from_its_header(single):
    wait_for(lambda: "a message must be smaller than 8.0 MiB" in single.log, "the warning")
    with MqttWire(single) as client:
        client.send(publish("a", bytes(ROOM_BYTES))[:10])
        client.expect_close(0x95)
    with Amqp(single) as client, pytest.raises(pika.exceptions.ConnectionClosedByBroker) as closed:
        client.publish("a", bytes(ROOM_BYTES))
    assert closed.value.reply_code == 506
    assert "too large for the memory budget" in closed.value.reply_text
    with Mqtt(single) as client:
        client.subscribe("a").publish("a", bytes(ROOM_BYTES - 100))
        assert len(client.take(1)[0].payload) == ROOM_BYTES - 100


def test_more_large_messages_than_there_is_room_for_take_turns_and_all_arrive(tight):
    tight.create("queue", "work", "large/#")
    kinds, size = [*PUBLISHERS.values()] * 6, 3 * MIB

    def send(number):
        with kinds[number](tight) as publisher:
            publisher.publish("large/1", payload(number, size))

    with ThreadPoolExecutor(len(kinds)) as pool:
        list(pool.map(send, range(len(kinds))))
    got = payloads(drain_queue(tight, "work"))
    assert sorted(got) == sorted(payload(number, size) for number in range(len(kinds)))
    wait_for(lambda: metric(tight, "input_bytes") == 0, "every claim to end")


def test_half_a_frame_is_left_alone_until_another_needs_the_room(single):
    packet = publish("large", bytes(ROOM_BYTES - 100), qos=1)
    with MqttWire(single) as slow, MqttWire(single) as idle, Mqtt(single) as other:
        slow.send(packet[:MIB])
        wait_for(lambda: metric(single, "input_bytes") > 7 * MIB, "the claim")
        other.subscribe("lesser").publish("lesser", bytes(MIB // 2))
        assert len(other.take(1)[0].payload) == MIB // 2
        slow.send(packet[MIB:])
        assert slow.next().packet_id == 1

        idle.send(packet[:MIB])
        wait_for(lambda: metric(single, "input_bytes") > 7 * MIB, "the claim")
        other.publish("large", bytes(2 * MIB))
        idle.expect_close(0x97)
        wait_for(lambda: "memory is short, and a message was left" in single.log, "the warning")
        assert metric(single, "shed_connections_total") == 1


def test_a_newcomer_does_not_wait_for_a_whole_line_of_dribblers(single):
    start, count = publish("large", bytes(ROOM_BYTES - 100))[:1000], 200
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(MqttWire(single)).send(start)
        wait_for(lambda: metric(single, "waiting_connections") > count / 2, "the line")
        with Amqp(single) as newcomer:
            newcomer.publish("large", bytes(2 * MIB))
        assert metric(single, "waiting_connections") > count / 2
    wait_for(lambda: metric(single, "input_bytes") == 0, "the line to go with its clients")


def test_unfinished_small_frames_are_bounded_too(single):
    start = publish("small", bytes(16_000))[:-1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # paho connects first, as it cannot wait on a descriptor with a high number.
    with Mqtt(single) as bystander, ExitStack() as stack:
        for _ in range(1500):
            client = stack.enter_context(MqttWire(single))
            with suppress(ConnectionError):
                client.send(start)
        wait_for(lambda: metric(single, "shed_connections_total") > 0, "some to be closed")
        assert metric(single, "input_bytes") <= 16 * MIB
        bystander.subscribe("small").publish("small", b"served")
        assert payloads(bystander.take(1)) == [b"served"]


@pytest.mark.parametrize("tight", [2], indirect=True)
def test_stalled_consumers_are_closed_and_their_messages_go_to_another(tight):
    count, size = 60 * tight.shards, 2 * MIB
    tight.create("queue", "work", "jobs")
    with ExitStack() as stack:
        for _ in range(count // 2):
            stalled(stack, tight, "$queue/work", 1)
        wait_for(lambda: tight.show("queue", "work")["consumers"] == count // 2, "the consumers")
        with Amqp(tight) as publisher:
            for number in range(count):
                publisher.publish("jobs", payload(number, size))
        wait_for(lambda: metric(tight, "shed_connections_total") > 0, "one to be closed")
        wait_for(lambda: "memory is short, and the client is not" in tight.log, "the warning")
    wait_for(lambda: tight.show("queue", "work")["ready"] == count, "all messages to be back")
    got = payloads(drain_queue(tight, "work"))
    assert got == [payload(number, size) for number in range(count)]
    wait_for(lambda: metric(tight, "output_bytes") == 0, "all output to be gone")


def test_stalled_subscribers_lose_their_own_messages_and_one_that_reads_loses_none(single):
    sent = [payload(number, 32 * 1024) for number in range(250)]
    with ExitStack() as stack, Mqtt(single) as client:
        for _ in range(100):
            stalled(stack, single, "news", 0)
        client.subscribe("news", qos=0)
        for message in sent:
            client.publish("news", message)
        assert payloads(client.take(len(sent))) == sent
        assert single.counter("dropped_slow_subscriber") > 0
        assert 0 < metric(single, "output_bytes") < OUTPUT_BYTES


def test_readers_give_up_what_they_have_read_ahead_and_miss_nothing(tight):
    sent = [payload(number, 100_000) for number in range(20)]
    tight.create("stream", "log")
    with KafkaProducer(tight, **{"linger.ms": 1000}) as producer:
        producer.publish("log", *sent)
    assert payloads(read_stream(tight, "log")) == sent
    with ExitStack() as stack:
        readers = [stack.enter_context(Amqp(tight)) for _ in range(12 * tight.shards)]
        for reader in readers:
            reader.consume("$stream/log", prefetch=1, ack=False, stream_offset="first")
        for index, expected in enumerate(sent):
            messages = [reader.take(1)[0] for reader in readers]
            assert payloads(messages) == [expected] * len(readers)
            if index == 0:
                wait_for(lambda: metric(tight, "output_bytes") < 8 * MIB, "the room to be freed")
            for reader, message in zip(readers, messages, strict=True):
                reader.ack(message)
    assert metric(tight, "shed_connections_total") == 0


def test_a_message_that_waits_for_disk_space_counts_as_input(single):
    single.create("queue", "work", "stored")
    with paused(single), MqttWire(single) as publisher:
        publisher.send(publish("stored", bytes(3000)))
        wait_for(lambda: metric(single, "input_bytes") >= 3000, "it to be counted")
    wait_for(lambda: metric(single, "input_bytes") < 3000, "it to go on its way")


def test_publishers_that_wait_for_disk_space_keep_no_large_frame_out(single):
    single.create("queue", "work", "stored")
    with paused(single), ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(MqttWire(single)).send(publish("stored", bytes(MIB - 4096)))
        wait_for(lambda: metric(single, "input_bytes") > ROOM_BYTES - MIB, "the room to fill")
        with Mqtt(single) as publisher:
            publisher.publish("nowhere", bytes(200_000))
    assert single.counter("unroutable") == 1
