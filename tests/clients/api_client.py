"""Reads the lists and the refusals of the HTTP API."""

import json
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest


def listed(broker, collection, **query):
    """Every item of a list of the default namespace, over all of its pages."""
    page = broker.api("GET", f"namespaces/default/{collection}?{urlencode(query)}")
    return page["items"] + (listed(broker, collection, after=page["next"]) if page["next"] else [])


def refusal(api, *request):
    with pytest.raises(HTTPError) as caught:
        api(*request)
    return caught.value.code, json.load(caught.value)["error"]["message"]
