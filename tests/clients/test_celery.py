"""A real Celery worker: tasks, countdowns, retries, results over `rpc://` and remote control."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import celery_app
import pytest
from broker import PATIENCE_S, wait_for
from celery import chain
from queues import not_before, three_shards

pytestmark = three_shards

WORKER = "worker@test"


@pytest.fixture(scope="module", params=["classic", "quorum"])
def app(request, broker, tmp_path_factory):
    """The application, with a worker that must stop cleanly and have logged no lost connection."""
    url, log = f"amqp://guest:guest@{broker.address}//", tmp_path_factory.mktemp("celery") / "log"
    environment = {name: value for name, value in os.environ.items() if "CELERY" not in name}
    with log.open("w") as output:
        worker = subprocess.Popen(
            [sys.executable, celery_app.__file__, url, request.param],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for(lambda: " ready." in log.read_text() or worker.poll() is not None, "the worker")
        assert worker.poll() is None, log.read_text()
        with celery_app.make_app(url, request.param) as app:
            yield app
        worker.terminate()
        assert worker.wait(PATIENCE_S) == 0, log.read_text()
        assert "Connection to broker lost" not in log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()


def ask(app, command, **arguments):
    """Broadcasts a control command, and returns the worker's answer."""
    options = {"reply": True, "limit": 1, "timeout": PATIENCE_S}
    (reply,) = app.control.broadcast(command, arguments, **options)
    return reply[WORKER]


def test_each_task_returns_its_own_result(app):
    results = [app.tasks["add"].delay(number, 1) for number in range(50)]
    assert [it.get(PATIENCE_S) for it in results] == list(range(1, 51))


def test_a_chain_passes_results_on(app):
    add = app.tasks["add"]
    assert chain(add.s(1, 2), add.s(3), add.s(4), app=app).delay().get(PATIENCE_S) == 10


def test_a_countdown_holds_back_its_task_alone(app):
    distant = app.tasks["add"].apply_async((0, 0), countdown=3600)
    with not_before(1000):
        assert app.tasks["add"].apply_async((1, 2), countdown=1).get(PATIENCE_S) == 3
    assert not distant.ready()


def test_a_task_is_retried_until_it_succeeds_or_runs_out_of_retries(app):
    with not_before(2000):
        lucky, hopeless = (app.tasks["succeed_on_attempt"].delay(it) for it in [3, 4])
        assert lucky.get(PATIENCE_S) == 2
    with pytest.raises(ValueError, match="not yet"):
        hopeless.get(PATIENCE_S)


def test_a_task_whose_process_dies_is_redelivered(app, tmp_path):
    assert app.tasks["die_once"].delay(str(tmp_path / "witness")).get(PATIENCE_S) is True


def test_the_worker_answers_control_commands(app):
    assert ask(app, "ping") == {"ok": "pong"}
    assert "add" in ask(app, "registered")


def test_a_queue_that_is_added_by_remote_control_gives_its_backlog(app, name):
    waiting = app.tasks["add"].apply_async((2, 2), queue=name)
    assert "ok" in ask(app, "add_consumer", queue=name)
    assert waiting.get(PATIENCE_S) == 4
    assert "ok" in ask(app, "cancel_consumer", queue=name)


def test_a_monitor_gets_the_workers_events(app):
    with app.connection() as connection:
        succeeded = []
        receiver = app.events.Receiver(connection, {"task-succeeded": succeeded.append})
        results = []
        receiver.on_consume_ready = lambda *_, **__: results.append(app.tasks["add"].delay(1, 1))
        deadline = time.monotonic() + PATIENCE_S
        for _ in receiver.itercapture(timeout=PATIENCE_S):
            assert time.monotonic() < deadline
            if results[0].id in [it["uuid"] for it in succeeded]:
                break
    assert results[0].get(PATIENCE_S) == 2
