"""A Celery application. As a program it is a worker: `celery_app.py URL QUEUE_TYPE`."""

import os
import signal
import sys
from pathlib import Path

from celery import Celery


def add(a, b):
    return a + b


def succeed_on_attempt(task, attempt):
    if task.request.retries + 1 < attempt:
        raise task.retry(exc=ValueError("not yet"), countdown=1)
    return task.request.retries


def die_once(task, witness):
    """Kills the process that runs it the first time, and tells if the second is a redelivery."""
    if not Path(witness).exists():
        Path(witness).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return task.request.delivery_info["redelivered"]


def make_app(url, queue_type):
    """With quorum queues, Celery builds its countdowns from TTLs and dead-letter exchanges."""
    app = Celery(broker=url, backend="rpc://", set_as_current=False)
    app.conf.update(
        broker_transport_options={"confirm_publish": True},
        task_default_queue=queue_type,
        task_default_queue_type=queue_type,
        task_default_exchange=queue_type,
        task_default_exchange_type="topic" if queue_type == "quorum" else "direct",
    )
    app.task(add, name="add", shared=False)
    app.task(succeed_on_attempt, name="succeed_on_attempt", shared=False, bind=True, max_retries=2)
    late = {"acks_late": True, "reject_on_worker_lost": True}
    app.task(die_once, name="die_once", shared=False, bind=True, **late)
    return app


if __name__ == "__main__":
    url, queue_type = sys.argv[1:]
    options = ["--concurrency=2", "--loglevel=INFO", "--task-events", "--hostname=worker@test"]
    make_app(url, queue_type).worker_main(["worker", *options])
