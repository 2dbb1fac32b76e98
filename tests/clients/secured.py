"""A broker that has users, and the namespaces and users that a test makes in it."""

import base64
import json
import os
import secrets
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote

from broker import PATIENCE_S, Broker, scratch_directory
from certificates import Authority, serve_flags

EVERYTHING = {
    "publish": ["#", "$queue/+", "$exchange/#"],
    "subscribe": ["#", "$exchange/#", "$SYS/#"],
    "consume": ["*"],
    "manage": ["*"],
}
"""The rules of a user who may do all that its namespace has to offer."""

_http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class User(NamedTuple):
    namespace: str
    name: str
    password: str | None

    @property
    def login(self):
        """The user name that chooses the namespace too."""
        return f"{self.namespace}:{self.name}"

    @property
    def authorization(self):
        """The value of HTTP's header, for a path that names its namespace."""
        return "Basic " + base64.b64encode(f"{self.name}:{self.password}".encode()).decode()


ADMIN = User("default", "admin", "the-password-of-admin")


class Namespace:
    """One namespace of a broker, as its administrator sees it through the API."""

    def __init__(self, broker, name):
        self.broker = broker
        self.name = name

    def api(self, method, path, body=None, user=ADMIN):
        return self.broker.api(method, f"namespaces/{self.name}/{path}".rstrip("/"), body, user)

    def user(self, name, role="client", *, has_password=True, **rules):
        """Creates a user, with a random password. What `rules` do not allow is denied."""
        user = User(self.name, name, secrets.token_urlsafe(12) if has_password else None)
        secret = {"password": user.password} if has_password else {}
        self.api("POST", "users", {"name": name, "role": role, "rules": rules, **secret})
        return user

    def create(self, kind, name, *filters, **settings):
        bound = {"filters": filters} if filters else {}
        return self.api("POST", f"{kind}s", {"name": name, **bound, **settings})

    def show(self, kind, name):
        return self.api("GET", f"{kind}s/{quote(name, safe='')}")

    def delete(self, kind, name):
        return self.api("DELETE", f"{kind}s/{quote(name, safe='')}")


class SecuredBroker(Broker):
    """Its first user is `ADMIN`. With `tls`, its `authority` signs for it and for its clients."""

    def __init__(self, directory, shards, *flags, tls=False):
        password_file = directory / "admin-password"
        password_file.write_text(ADMIN.password)
        self.authority = Authority(directory) if tls else None
        tls_flags = serve_flags(self.authority) if tls else []
        self.default = Namespace(self, "default")
        flags = ["--admin-password-file", password_file, *tls_flags, *flags]
        super().__init__(directory, shards, *flags)

    def api(self, method, path, body=None, user=ADMIN):
        """Calls `/api/v1/PATH` as `user`, or as nobody, and raises `HTTPError` on a refusal."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": user.authorization} if user else {}
        url, opener = self.url, _http
        if "--require-tls" in self.flags:
            is_asked = "--tls-require-client-cert" in self.flags
            context = self.authority.context(self.authority.client("test") if is_asked else None)
            handler = urllib.request.HTTPSHandler(context=context)
            url = f"https://{self.address}"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), handler)
        request = urllib.request.Request(f"{url}/api/v1/{path}", data, headers, method=method)
        with opener.open(request, timeout=PATIENCE_S) as response:
            return json.loads(response.read() or "null")

    def namespace(self, name, *server_names, **quotas):
        """Creates a namespace, which has no users yet."""
        body = {"name": name, "server_names": server_names, "quotas": quotas}
        self.api("POST", "namespaces", body)
        return Namespace(self, name)

    def cli(self, *arguments, user=ADMIN, **options):
        login = {"TRIFURCA_USER": user.name, "TRIFURCA_PASSWORD": user.password} if user else {}
        return super().cli(*arguments, **{"env": os.environ | login, **options})


@contextmanager
def running_secured(shards=2, *flags, tls=False):
    """As `broker.running`, for a `SecuredBroker`."""
    with scratch_directory() as directory:
        broker = SecuredBroker(directory, shards, *flags, tls=tls)
        try:
            yield broker
        finally:
            broker.stop()
