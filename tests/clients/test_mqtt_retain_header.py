"""AMQP and Kafka publishers set MQTT's retained messages with the header `x-retain`."""

import mqtt_client
import pytest
from broker import ONE_AND_EIGHT
from mqtt_client import V5
from parties import Amqp, KafkaProducer

mqtt = mqtt_client.mqtt
pytestmark = ONE_AND_EIGHT


@pytest.mark.parametrize("party", [Amqp, KafkaProducer])
def test_the_header_replaces_and_removes_a_retained_message(broker, mqtt, name, party):
    header = {"x-retain": "true"}
    with party(broker) as publisher:
        publisher.publish(f"{name}/state", b"old", b"new", headers=header)
        publisher.publish(f"{name}/state", b"passing")
        got = [(m.topic, m.payload, m.retain) for m in mqtt(V5).retained(f"{name}/#")]
        assert got == [(f"{name}/state", b"new", True)]
        publisher.publish(f"{name}/state", b"", headers=header)
        assert mqtt(V5).retained(f"{name}/#") == []
