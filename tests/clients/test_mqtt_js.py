"""MQTT.js, over TCP and over WebSocket. The cases are in `mqttjs.test.js`."""

import pytest
from apps import run_node_cases
from broker import running

FLAGS = ["--mqtt-max-keep-alive=600", "--mqtt-receive-maximum=500", "--sys-interval=100ms"]


@pytest.mark.parametrize("scheme", ["mqtt", "ws"])
@pytest.mark.parametrize("shards", [1, 8], ids="{}-shards".format)
def test_every_case_passes(shards, scheme):
    with running(shards, *FLAGS) as broker:
        urls = {"MQTT_URL": f"{scheme}://{broker.address}", "TCP_URL": f"mqtt://{broker.address}"}
        run_node_cases("mqttjs.test.js", **urls)
