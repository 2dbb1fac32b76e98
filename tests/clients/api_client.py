"""Reads the refusals of the HTTP API."""

import json
from urllib.error import HTTPError

import pytest


def refusal(api, *request):
    with pytest.raises(HTTPError) as caught:
        api(*request)
    return caught.value.code, json.load(caught.value)["error"]["message"]
