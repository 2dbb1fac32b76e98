"""Prints exchanges.txt: every served version of every API, as kafka-python encodes it.

Each line has a name, a request, and the response that is due from a broker at 127.0.0.1:9092
whose topic "t" holds the one batch below, and whose group "g" has the one member "m".
"""

from kafka.protocol import admin, consumer, metadata, producer, sasl
from kafka.record.default_records import DefaultRecordBatchBuilder

# Each API's key with its least and greatest version, in the broker's order.
APIS = """0:0:8 1:0:11 2:1:7 3:0:8 18:0:4 22:0:4 17:0:1 36:0:2 8:1:8 9:1:8 10:0:4 11:0:9 12:0:4
13:0:5 14:0:5 15:0:5 16:0:5 42:0:2 47:0:0 19:0:6 20:0:5 21:0:2 32:0:4 33:0:2 35:0:4 37:0:3 44:0:1
46:0:0 60:0:2"""
FIELDS = ("api_key", "min_version", "max_version")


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
    {"api_keys": [dict(zip(FIELDS, map(int, it.split(":")), strict=True)) for it in APIS.split()]},
)
exchange(
    sasl,
    "SaslHandshake",
    range(2),
    {"mechanism": "PLAIN"},
    {"mechanisms": ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]},
)
exchange(
    sasl,
    "SaslAuthenticate",
    range(3),
    {"auth_bytes": b"\0al\0pw"},
    {"error_message": None, "auth_bytes": b"", "session_lifetime_ms": 0},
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
                    {"index": 0, "base_offset": 2, "log_start_offset": 0},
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
    range(1, 8),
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

NODE = {"host": "127.0.0.1", "port": 9092}
FOUND = {"error_message": None, "node_id": 0, **NODE}
WHO = {"member_id": "m", "group_instance_id": "i"}
CLAIM = {"group_id": "g", "generation_id": 3, **WHO}
PROTOCOL = {"protocol_type": "consumer", "protocol_name": "range"}
PLACE = [{"name": "t", "partitions": [{"partition_index": 0}]}]
WANTED = {"group_id": "g", "topics": [{"name": "t", "partition_indexes": [0, 1]}]}
OFFSETS = [
    {"partition_index": 0, "committed_offset": 1, "committed_leader_epoch": 4, "metadata": "n"},
    {"partition_index": 1, "committed_offset": -1, "metadata": ""},
]
STORED = {"topics": [{"name": "t", "partitions": OFFSETS}]}
DONE = {"error_message": None}
RESOURCE = {"resource_type": 2, "resource_name": "t"}
ALTERED = {"responses": [DONE | RESOURCE]}
CONFIG = {"name": "retention.ms", "value": "5"}

exchange(
    metadata,
    "FindCoordinator",
    range(5),
    {"key": "g", "coordinator_keys": ["g"]},
    FOUND | {"coordinators": [FOUND | {"key": "g"}]},
)
exchange(
    consumer,
    "JoinGroup",
    range(10),
    {
        "group_id": "g",
        "protocol_type": "consumer",
        "protocols": [{"name": "range", "metadata": b"wish"}],
        **WHO,
    },
    {
        "generation_id": 3,
        "leader": "m",
        "member_id": "m",
        "members": [WHO | {"metadata": b"wish"}],
        **PROTOCOL,
    },
)
exchange(
    consumer,
    "SyncGroup",
    range(6),
    CLAIM | PROTOCOL | {"assignments": [{"member_id": "m", "assignment": b"share"}]},
    PROTOCOL | {"assignment": b"share"},
)
exchange(consumer, "Heartbeat", range(5), CLAIM, {})
exchange(
    consumer,
    "LeaveGroup",
    range(6),
    {"group_id": "g", "member_id": "m", "members": [WHO]},
    {"members": [WHO]},
)
exchange(
    consumer,
    "OffsetCommit",
    range(1, 9),
    {"group_id": "g", "topics": PLACE, **WHO},
    {"topics": PLACE},
)
exchange(
    consumer,
    "OffsetFetch",
    range(1, 9),
    WANTED | {"groups": [WANTED]},
    STORED | {"groups": [STORED | {"group_id": "g"}]},
)
exchange(consumer, "OffsetDelete", [0], {"group_id": "g", "topics": PLACE}, {"topics": PLACE})
exchange(
    admin,
    "DescribeGroups",
    range(6),
    {"groups": ["g"]},
    {
        "groups": [
            {
                "group_id": "g",
                "group_state": "Stable",
                "protocol_type": "consumer",
                "protocol_data": "range",
                "members": [
                    {
                        "client_id": "c",
                        "client_host": "/h",
                        "member_metadata": b"wish",
                        "member_assignment": b"share",
                        **WHO,
                    }
                ],
            }
        ]
    },
)
exchange(
    admin,
    "ListGroups",
    range(6),
    {"states_filter": ["Stable"], "types_filter": ["classic"]},
    {
        "groups": [
            {
                "group_id": "g",
                "protocol_type": "consumer",
                "group_state": "Stable",
                "group_type": "classic",
            }
        ]
    },
)
exchange(admin, "DeleteGroups", range(3), {"groups_names": ["g"]}, {"results": [{"group_id": "g"}]})
exchange(
    admin,
    "CreateTopics",
    range(7),
    {"topics": [{"name": "t", "num_partitions": 1, "replication_factor": 1, "configs": [CONFIG]}]},
    {"topics": [{"name": "t", "error_code": 36, "error_message": "it exists", "configs": []}]},
)
exchange(
    admin, "DeleteTopics", range(6), {"topic_names": ["t"]}, {"responses": [DONE | {"name": "t"}]}
)
exchange(
    admin,
    "DeleteRecords",
    range(3),
    {"topics": [{"name": "t", "partitions": [{"offset": 1}]}]},
    {"topics": [{"name": "t", "partitions": [{"low_watermark": 1}]}]},
)
exchange(
    admin,
    "DescribeConfigs",
    range(5),
    {"resources": [RESOURCE | {"configuration_keys": ["retention.ms"]}]},
    {
        "results": [
            {
                "configs": [
                    {
                        "name": "retention.ms",
                        "value": "-1",
                        "is_default": True,
                        "config_source": 5,
                        "config_type": 5,
                        "documentation": None,
                    }
                ],
                **DONE,
                **RESOURCE,
            }
        ]
    },
)
for api, versions in [("AlterConfigs", range(3)), ("IncrementalAlterConfigs", range(2))]:
    exchange(admin, api, versions, {"resources": [RESOURCE | {"configs": [CONFIG]}]}, ALTERED)
exchange(
    admin,
    "CreatePartitions",
    range(4),
    {"topics": [{"name": "t", "count": 2, "assignments": [{"broker_ids": [0]}]}]},
    {"results": [DONE | {"name": "t"}]},
)
exchange(
    admin,
    "DescribeLogDirs",
    range(5),
    {"topics": [{"topic": "t", "partitions": [0]}]},
    {"results": [{"log_dir": "/trifurca", "topics": PLACE}]},
)
exchange(
    admin,
    "DescribeCluster",
    range(3),
    {},
    DONE | {"cluster_id": "trifurca", "controller_id": 0, "brokers": [NODE]},
)
exchange(admin, "ListPartitionReassignments", [0], {"topics": None}, DONE)
