"""An HTTP client that holds every exchange against the broker's own OpenAPI document."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlencode

from broker import HOST, PATIENCE_S
from jsonschema import Draft202012Validator
from secured import ADMIN


class Answer(NamedTuple):
    status: int
    headers: HTTPMessage
    body: Any

    @property
    def message(self):
        return self.body["error"]["message"]


def exchange(broker, method, target, body=None, headers=None, tls=None, host=HOST):
    """One request on a connection of its own."""
    kind, options = (HTTPSConnection, {"context": tls}) if tls else (HTTPConnection, {})
    with closing(kind(host, broker.port, timeout=PATIENCE_S, **options)) as http:
        typed = {} if body is None else {"Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        http.request(method, target, data, typed | (headers or {}))
        response = http.getresponse()
        text = response.read().decode(errors="replace")
    is_json = response.headers["Content-Type"] == "application/json"
    return Answer(response.status, response.headers, json.loads(text) if is_json else text)


class Http:
    """Calls `broker`, and remembers in `succeeded` which operations have."""

    def __init__(self, broker):
        self.broker = broker
        login = {"Authorization": ADMIN.authorization}
        self.document = exchange(broker, "GET", "/api/v1/openapi.json", headers=login).body
        self.operations = {
            (method.upper(), path): operation
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }
        self.succeeded = set()
        # A field that the document does not know is a failure too.
        schemas = self.document["components"]["schemas"].items()
        closed = {name: it | {"unevaluatedProperties": False} for name, it in schemas}
        # It is only ever a part of `Destination`.
        del closed["SubscriptionStats"]["unevaluatedProperties"]
        self._components = {"components": {"schemas": closed}}

    def __call__(self, method, path, body=None, *, user=ADMIN, query=None, headers=None, **how):
        """`path` is under `/api/v1/`, unless it starts with a slash."""
        path = path if path.startswith("/") else f"/api/v1/{path}"
        target = f"{path}?{urlencode(query)}" if query else path
        login = {"Authorization": user.authorization} if user else {}
        answer = exchange(self.broker, method, target, body, login | (headers or {}), **how)
        if answer.status >= 400:
            self._validate(answer.body, {"$ref": "#/components/schemas/Failure"})
        elif method != "OPTIONS":
            self._check(method, path, body, query or {}, answer)
        return answer

    def ok(self, *request, **options):
        """The body of an answer that must be a success."""
        answer = self(*request, **options)
        assert answer.status < 300, answer.body
        return answer.body

    def pages(self, path, **query):
        """The items of each page of a list."""
        page = self.ok("GET", path, query=query)
        rest = self.pages(path, **query | {"after": page["next"]}) if page["next"] else []
        return [page["items"], *rest]

    def _check(self, method, path, body, query, answer):
        (key,) = (
            key
            for key in self.operations
            if key[0] == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", key[1]), path)
        )
        operation = self.operations[key]
        assert set(query) <= {it["name"] for it in operation["parameters"] if it["in"] == "query"}
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self._validate(json.loads(json.dumps(body)), schema)
        content = operation["responses"][str(answer.status)]["content"]
        self._validate(answer.body, content[answer.headers["Content-Type"]]["schema"])
        self.succeeded.add(key)

    def _validate(self, value, schema):
        Draft202012Validator({"allOf": [schema]} | self._components).validate(value)
