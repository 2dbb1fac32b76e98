"""Publishers and consumers on all three protocols, their destinations, and the audit of it all.

Every message goes to the queues `work` and `archive`, an MQTT session and the stream `history`.
What `work`'s consumer rejects goes on to `dead`. A group reads `history` and the Kafka producer's
own stream. `archive` is left alone until the traffic is settled, and the streams are then read
once more, so both show what has lasted through all that came between.
"""

import time
from collections import Counter
from contextlib import AbstractContextManager
from threading import Event

from broker import PATIENCE_S
from confluent_kafka import TopicPartition
from parties import Mqtt
from publishers import (
    KAFKA_TOPIC,
    AmqpPublisher,
    KafkaPublisher,
    MqttPublisher,
    TransactionPublisher,
)

from .actor import Actor
from .audit import Audit, Reader
from .history import Emptied, Got, History, Inspected, Inspecting, Place
from .readers import (
    GroupReader,
    QueueReader,
    RejectingReader,
    SessionReader,
    StreamReader,
    kafka_consumer,
)
from .sources import Pace, Source

STREAMS = {"history": 4, KAFKA_TOPIC: 3}
PARTITIONS = [(stream, index) for stream, count in STREAMS.items() for index in range(count)]
PRODUCERS = [f"kafka{index}" for index in range(STREAMS[KAFKA_TOPIC])]
EVERYBODY = frozenset(["mqtt1", "mqtt2", "amqp", "tx", *PRODUCERS])

READERS = {
    "work": Reader("work", EVERYBODY),
    "dead": Reader("dead", EVERYBODY, is_of_dead_letters=True),
    "archive": Reader("archive", EVERYBODY),
    "session": Reader("session", EVERYBODY),
    "history/group": Reader("history", EVERYBODY),
    "history/again": Reader("history", EVERYBODY),
    f"{KAFKA_TOPIC}/group": Reader(KAFKA_TOPIC, frozenset(PRODUCERS)),
    f"{KAFKA_TOPIC}/again": Reader(KAFKA_TOPIC, frozenset(PRODUCERS)),
}

IDEMPOTENT = {
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    "linger.ms": 1,
    "compression.type": "lz4",
}


class Guilty(AssertionError):
    """The history has anomalies."""

    def __init__(self, findings):
        self.anomalies = Counter(anomaly for anomaly, _ in findings)
        lines = [", ".join(f"{count} {anomaly}" for anomaly, count in self.anomalies.items())]
        for kind in self.anomalies:
            lines += [f"{kind}: {detail}" for anomaly, detail in findings if anomaly == kind][:10]
        super().__init__("\n".join(lines))


def create_destinations(broker):
    # With a single active consumer, what a broken connection held goes out ahead of the rest.
    broker.create("queue", "dead", single_active_consumer=True)
    dead_letters = {"dead_letter_exchange": "", "dead_letter_key": "dead"}
    broker.create("queue", "work", "load/#", single_active_consumer=True, **dead_letters)
    broker.create("queue", "archive", "load/#", single_active_consumer=True)
    # The limit is never reached. It makes the files small, so that they come and go.
    broker.create("stream", "history", "load/#", partitions=4, retention_bytes=4 << 30)
    broker.create("stream", KAFKA_TOPIC, partitions=len(PRODUCERS), retention_bytes=4 << 30)
    with Mqtt(broker, "session") as session:
        session.subscribe("load/#", qos=2)


class Traffic(AbstractContextManager):
    """It starts with its `doors` closed. Only the Kafka clients connect while they are."""

    def __init__(self, broker, seed, patience_s=PATIENCE_S):
        create_destinations(broker)
        self.broker, self.patience_s = broker, patience_s
        self.history = history = History(broker.directory / "history.jsonl")
        self.audit, self.pace, self.doors = Audit(READERS), Pace(), Event()
        self.starts = dict.fromkeys(PARTITIONS, 0)

        def source(name, **options):
            self.sources.append(Source(name, history, self.pace, seed, **options))
            return self.sources[-1]

        self.sources = []
        produced = [source(name, window=8) for name in PRODUCERS]
        self.producer = KafkaPublisher(broker, produced, **IDEMPOTENT)
        publishers = {
            "mqtt1": MqttPublisher(broker, source("mqtt1", kind="retained"), 1, "mqtt1", True),
            "mqtt2": MqttPublisher(broker, source("mqtt2", kind="retained"), 2, "mqtt2", True),
            "amqp": AmqpPublisher(broker, source("amqp")),
            "tx": TransactionPublisher(broker, source("tx", window=5, kind="transactional")),
            "kafka": self.producer,
        }
        readers = [
            RejectingReader(broker, history, "work"),
            QueueReader(broker, history, "dead"),
            SessionReader(broker, history, "session"),
            GroupReader(broker, history, "group", self.starts),
        ]
        self.publishers = [Actor(*named, self.doors) for named in publishers.items()]
        self.readers = {it.name: Actor(it.name, it, self.doors) for it in readers}
        self.actors = [*self.publishers, *self.readers.values()]

    def __exit__(self, *_):
        self.set_publishing(False)
        self.dismiss(self.actors)
        self.producer.close()

    def dismiss(self, actors):
        for actor in actors:
            actor.dismiss()
        for actor in actors:
            actor.join(PATIENCE_S)

    def set_publishing(self, is_on):
        for source in self.sources:
            source.is_stopping = not is_on

    @property
    def sent_bytes(self):
        return sum(source.sent_bytes for source in self.sources)

    def progress(self):
        """By name, a count for each source and each reader that is awake, which only rises."""
        readers = {name: it.client.progress for name, it in self.readers.items() if it.is_awake}
        return {source.name: len(source.acknowledged) for source in self.sources} | readers

    def wait(self, condition, interval_s=0.005):
        """Tells whether `condition()` came true before all clients had stood still for too long."""
        last, deadline = None, 0
        while not condition():
            for actor in self.actors:
                actor.check()
            assert self.broker.process.poll() is None, self.broker.log[-2000:]
            if (now := self.progress()) != last:
                last, deadline = now, time.monotonic() + self.patience_s
            elif time.monotonic() > deadline:
                return False
            time.sleep(interval_s)
        return True

    def wait_for_all(self):
        """Waits until every source has had an acknowledgement, and every reader a message."""
        before, deadline = self.progress(), time.monotonic() + self.patience_s

        def stalled():
            return [name for name, count in self.progress().items() if count == before[name]]

        self.wait(lambda: not stalled() or time.monotonic() > deadline)
        assert not stalled(), f"no progress for {self.patience_s} s: {stalled()}\n{self.scene()}"

    def scene(self):
        """What each client is doing, and what the broker makes of the group."""
        groups = self.broker.api("GET", "namespaces/default/groups")["items"]
        return "".join(f"{it.name}:\n{it.whereabouts()}" for it in self.actors) + str(groups)

    def inspect(self):
        """Reads the retained messages and the group's offsets."""
        self.history.add(Inspecting())
        listed = self.broker.api("GET", "namespaces/default/retained?filter=load/%23")["items"]
        retained = {}
        with Mqtt(self.broker) as mqtt:
            mqtt.subscribe("load/#")
            while not retained.keys() >= {it["topic"] for it in listed}:
                (message,) = mqtt.take(1)
                if message.topic.startswith("load/mqtt"):
                    retained.setdefault(message.topic, Got.of("retained", message.payload))
        with kafka_consumer(self.broker) as consumer:
            found = consumer.committed([TopicPartition(*at) for at in PARTITIONS], self.patience_s)
        offsets = [Place(it.topic, it.partition, it.offset) for it in found if it.offset >= 0]
        self.history.add(Inspected(list(retained.values()), offsets))

    def judge(self):
        """Audits the history so far, for all but loss."""
        self.audit.read(self.history.take())
        if self.audit.findings:
            raise Guilty(self.audit.findings)

    def settle(self):
        """Stops the publishers, has everything consumed, audits, and empties the streams."""
        self.set_publishing(False)
        assert self.wait(lambda: all(it.is_finished for it in self.sources)), "unanswered publishes"
        for actor in self.readers.values():
            actor.is_awake = True
        again = StreamReader(self.broker, self.history, "again", self.starts)
        late = [again, QueueReader(self.broker, self.history, "archive")]
        late = {it.name: Actor(it.name, it, self.doors) for it in late}
        steady = self.readers, self.actors
        self.readers, self.actors = self.readers | late, [*self.actors, *late.values()]
        try:
            is_drained = self.wait(self._is_drained, interval_s=0.05)
        finally:
            self.dismiss(late.values())
            self.readers, self.actors = steady
        if findings := self.audit.findings + self.audit.missing():
            raise Guilty(findings)
        assert is_drained, f"the consumers do not get what the broker holds: {self._backlogs()}"
        for reader in ["work", "session"]:
            self.history.add(Emptied(reader))
        committed = self.readers["group"].client.positions
        for stream, partition in PARTITIONS:
            start = min(it[stream, partition] for it in (again.positions, committed))
            trim = {"before": start, "partitions": [partition]}
            self.broker.api("POST", f"namespaces/default/streams/{stream}/trim", trim)
            self.starts[stream, partition] = start

    def _is_drained(self):
        is_empty = not any(self._backlogs().values())
        self.audit.read(self.history.take())
        return is_empty and not self.audit.missing()

    def _backlogs(self):
        backlogs = {"session": self.broker.show("session", "session")["backlog"]}
        for name in ["work", "dead", "archive"]:
            queue = self.broker.show("queue", name)
            backlogs[name] = queue["ready"] + queue["unacked"]
        for stream in STREAMS:
            for index, stats in enumerate(self.broker.show("stream", stream)["partition_stats"]):
                for name in self.readers.keys() & {"group", "again"}:
                    position = self.readers[name].client.positions[stream, index]
                    backlogs[name, stream, index] = stats["end_offset"] - position
        return backlogs

    def summary(self):
        counts = self.audit.counts
        return (
            f"{counts['Acknowledged']:,} messages acknowledged of {counts['Sent']:,} sent "
            f"({self.sent_bytes / 2**20:,.0f} MiB), {counts['Got']:,} deliveries, "
            f"{counts['Rejected']:,} rejections, {counts['Committing']:,} transactions, "
            f"{counts['OffsetsAcknowledged']:,} offset commits"
        )
