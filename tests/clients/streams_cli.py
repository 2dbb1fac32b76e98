"""What the tests of the stream and group commands share."""

import re
import time
from datetime import UTC, datetime

from cli_client import run, run_json
from kafka_client import produce

HOUR_MS = 3_600_000


def hours_ago_ms(hours):
    return time.time_ns() // 1_000_000 - round(hours * HOUR_MS)


def rfc3339(time_ms):
    moment = datetime.fromtimestamp(time_ms // 1000, UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{time_ms % 1000:03}Z"


def fill(rdkafka, stream, *counts):
    """Gives each partition one batch, of records that are an hour apart and end half an hour ago.

    A record's value is `PARTITION:OFFSET`. Returns each one's timestamp by its value.
    """
    records = [
        {
            "value": f"{partition}:{offset}",
            "partition": partition,
            "timestamp": hours_ago_ms(count - offset - 0.5),
        }
        for partition, count in enumerate(counts)
        for offset in range(count)
    ]
    reports = produce(rdkafka.producer(linger_ms=1000), stream, records)
    assert [report.error() for report in reports] == [None] * len(records)
    return {record["value"]: record["timestamp"] for record in records}


def dump(broker, stream, *options):
    """The values that `consume` finds in a stream now, sorted."""
    output = run(broker, "consume", "--stream", stream, "--no-follow", *options)
    return sorted(output.decode().splitlines())


def items(broker, *arguments):
    return run_json(broker, *arguments)[0]["items"]


def starts(broker, stream):
    return [it["start_offset"] for it in broker.show("stream", stream)["partition_stats"]]


def cells(output):
    """The rows of a table, whose cells may hold single spaces."""
    return [re.split(" {2,}", line) for line in output.decode().splitlines()]
