"""Requests to a running Trifurca's HTTP API."""

import base64
import json
import urllib.request
from typing import Any

from brokers import Broker

TIMEOUT_S = 30
NAMESPACE = "/api/v1/namespaces/default"
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
"""Reaches a broker directly, whatever proxy the environment names."""


def request(broker: Broker, path: str, body: object = None) -> bytes:
    """Makes a request with the broker's login: a POST if it has a body."""
    headers = {"Content-Type": "application/json"}
    if broker.login:
        headers["Authorization"] = f"Basic {base64.b64encode(broker.login.encode()).decode()}"
    data = None if body is None else json.dumps(body).encode()
    asked = urllib.request.Request(f"http://{broker.host}:{broker.port}{path}", data, headers)
    with HTTP.open(asked, timeout=TIMEOUT_S) as response:
        return bytes(response.read())


def get(broker: Broker, path: str) -> Any:
    """Returns a document of the default namespace."""
    return json.loads(request(broker, f"{NAMESPACE}/{path}"))


def create(broker: Broker, kind: str, name: str, *filters: str, **settings: object) -> None:
    """Makes a queue or a stream."""
    request(broker, f"{NAMESPACE}/{kind}s", {"name": name, "filters": filters, **settings})
