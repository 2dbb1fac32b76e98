"""Prints exchanges.txt: every served version of every API, as kafka-python encodes it.

Each line has a name, a request, and the response that is due from a broker at 127.0.0.1:9092
whose topic "t" holds the one batch below.
"""

from kafka.protocol import consumer, metadata, producer
from kafka.record.default_records import DefaultRecordBatchBuilder

APIS = [
    (0, 0, 8),
    (1, 0, 11),
    (2, 1, 5),
    (3, 0, 8),
    (8, 1, 7),
    (9, 1, 5),
    (10, 0, 2),
    (11, 0, 5),
    (18, 0, 4),
    (22, 0, 4),
]


def batch():
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    builder.append(0, 1000, b"k", b"v" * 200, [("h", b"1"), ("n", None)])
    builder.append(1, 2000, None, None, [])
    built = bytes(builder.build())
    return built[:12] + b"\xff" * 4 + built[16:]  # no leader epoch


def frame(cls, version, fields):
    def build(owner, values):
        return owner(**{name: convert(owner, name, value) for name, value in values.items()})

    def convert(owner, name, value):
        if isinstance(value, list) and value and isinstance(value[0], dict):
            field = owner._struct.fields[name]
            return [build(field.data_class, item) for item in value]
        return value

    message = cls[version](**{name: convert(cls, name, value) for name, value in fields.items()})
    message.with_header(correlation_id=5)
    return message.encode(header=True, framed=True).hex()


def exchange(module, api, versions, request, response):
    for version in versions:
        print(
            f"{api}-v{version}",
            frame(getattr(module, f"{api}Request"), version, request),
            frame(getattr(module, f"{api}Response"), version, response),
        )


print("batch", batch().hex())
exchange(
    metadata,
    "ApiVersions",
    range(5),
    {"client_software_name": "a", "client_software_version": "1"},
    {"api_keys": [{"api_key": k, "min_version": a, "max_version": b} for k, a, b in APIS]},
)
exchange(
    metadata,
    "Metadata",
    range(9),
    {"topics": [{"name": "t"}, {"name": "a b"}], "allow_auto_topic_creation": True},
    {
        "brokers": [{"node_id": 0, "host": "127.0.0.1", "port": 9092, "rack": None}],
        "cluster_id": "trifurca",
        "controller_id": 0,
        "topics": [
            {
                "name": "t",
                "partitions": [
                    {"leader_id": 0, "leader_epoch": -1, "replica_nodes": [0], "isr_nodes": [0]},
                ],
            },
            {"name": "a b", "error_code": 17},
        ],
    },
)
exchange(
    producer,
    "InitProducerId",
    range(5),
    {"transactional_id": None},
    {"producer_id": 7, "producer_epoch": 0},
)
exchange(
    producer,
    "Produce",
    range(9),
    {
        "transactional_id": None,
        "acks": -1,
        "timeout_ms": 30000,
        "topic_data": [
            {"name": "t", "partition_data": [{"index": i, "records": batch()} for i in (0, 1)]},
        ],
    },
    {
        "responses": [
            {
                "name": "t",
                "partition_responses": [
                    {"index": 0, "base_offset": 2},
                    {"index": 1, "error_code": 3, "base_offset": -1},
                ],
            }
        ]
    },
)
for versions, found in [
    (range(4), {"error_code": 35, "high_watermark": -1, "records": b""}),
    (
        range(4, 12),
        {"high_watermark": 2, "last_stable_offset": 2, "log_start_offset": 0, "records": batch()},
    ),
]:
    exchange(
        consumer,
        "Fetch",
        versions,
        {
            "max_wait_ms": 500,
            "min_bytes": 1,
            "max_bytes": 9000,
            "topics": [
                {"topic": "t", "partitions": [{"fetch_offset": 1, "partition_max_bytes": 900}]},
            ],
        },
        {"responses": [{"topic": "t", "partitions": [dict(aborted_transactions=[], **found)]}]},
    )
exchange(
    consumer,
    "ListOffsets",
    range(1, 6),
    {
        "replica_id": -1,
        "topics": [
            {"name": "t", "partitions": [{"timestamp": t} for t in (-2, -1, 1500, 2001)]},
        ],
    },
    {
        "topics": [
            {
                "name": "t",
                "partitions": [
                    {"timestamp": t, "offset": o}
                    for t, o in [(-1, 0), (-1, 2), (2000, 1), (-1, -1)]
                ],
            }
        ]
    },
)
exchange(
    metadata,
    "FindCoordinator",
    range(3),
    {"key": "g"},
    {"error_message": None, "node_id": 0, "host": "127.0.0.1", "port": 9092},
)
exchange(
    consumer, "JoinGroup", range(6), {"group_id": "g"}, {"error_code": 35, "protocol_name": ""}
)
exchange(
    consumer,
    "OffsetCommit",
    range(1, 8),
    {
        "group_id": "g",
        "topics": [{"name": "t", "partitions": [{"partition_index": i} for i in (3, 4)]}],
    },
    {
        "topics": [
            {"name": "t", "partitions": [{"partition_index": i, "error_code": 35} for i in (3, 4)]}
        ]
    },
)
exchange(
    consumer,
    "OffsetFetch",
    range(1, 6),
    {"group_id": "g", "topics": [{"name": "t", "partition_indexes": [3]}]},
    {
        "topics": [
            {
                "name": "t",
                "partitions": [{"partition_index": 3, "committed_offset": -1, "metadata": ""}],
            }
        ]
    },
)
