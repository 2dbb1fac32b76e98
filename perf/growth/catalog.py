"""Definitions that are imported, and the start of a broker that has many."""

from collections.abc import Sequence

from streaming.common import check

from growth.trial import Case, Cost, Trial


def _import(trial: Trial, namespaces: Sequence[object], effect: str, count: int) -> None:
    applied = trial.api("/api/v1/definitions", {"version": 1, "namespaces": namespaces})
    check(applied[effect] == count and not applied["problems"], f"an import gave {applied}"[:500])


def _define(trial: Trial, effect: str, **lists: Sequence[object]) -> None:
    _import(trial, [{"name": "default", **lists}], effect, sum(map(len, lists.values())))


def users(trial: Trial, count: int) -> None:
    """Imports users who have no password to be hashed, and then other rules for them."""
    admin = {"name": "admin", "role": "broker-admin", "password": trial.password}
    _define(trial, "created", users=[admin])
    trial.api("/api/v1/status")
    for effect in ("created", "updated"):
        rules = {"publish": [f"{effect}/%u/#"]}
        with trial.timing(f"Users, {effect} by an import", count):
            _define(
                trial, effect, users=[{"name": f"u{it}", "rules": rules} for it in range(count)]
            )


def imported_bindings(trial: Trial, count: int) -> None:
    """Imports many bindings of one queue."""
    _define(trial, "created", queues=[{"name": "q"}])
    binding = {"kind": "queue", "name": "q", "exchange": "amq.direct"}
    with trial.timing("Bindings of one queue, imported", count):
        _define(trial, "created", bindings=[{**binding, "key": f"k{it}"} for it in range(count)])


def namespaces(trial: Trial, count: int) -> None:
    """Imports many namespaces."""
    with trial.timing("Namespaces, imported", count):
        _import(trial, [{"name": f"n{it}"} for it in range(count)], "created", count)


def restart(trial: Trial, count: int) -> None:
    """Imports many durable queues, each with a filter, and starts again after a `kill -9`."""
    empty_start_s = trial.cpu_s()
    queues = [{"name": f"q{it}", "filters": [f"site/{it}/#"]} for it in range(count)]
    with trial.timing("Durable queues, imported", count):
        _define(trial, "created", queues=queues)
    trial.broker.kill()
    trial.start()
    trial.costs["Durable queues at a start"] = Cost(trial.cpu_s() - empty_start_s, count)
    trial.api(f"/api/v1/namespaces/default/queues/q{count - 1}")


CASES = [
    Case(users, 1000),
    Case(imported_bindings, 500),
    Case(namespaces, 200),
    Case(restart, 5000),
]
