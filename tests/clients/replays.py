"""What the replay tests share."""

from contextlib import contextmanager

from broker import wait_for
from parties import payloads

LOG = "namespaces/default/replay-log"
END = b"end"


def keep_log(broker, max_bytes=1 << 30):
    return broker.api("PUT", LOG, {"max_bytes": max_bytes})


@contextmanager
def paused(broker):
    """Makes disk space count as low, for which replays and publishers wait."""
    assert broker.api("PUT", "disk", {"reserve_bytes": 1 << 60})["low"]
    # The shards are told of it before any later question.
    broker.api("GET", "status")
    yield
    assert not broker.api("PUT", "disk", {"reserve_bytes": 0})["low"]


def start_replay(queues, queue, start="beginning", **options):
    return queues.api("POST", queue, "replay", **{"from": start}, **options)


def wait_for_end(queues, queue):
    """Returns the progress of the queue's replay once it has ended, in whatever way."""

    def ended():
        progress = queues.api("GET", queue, "replay")
        return progress["state"] != "running" and progress

    return wait_for(ended, "the replay to end")


def replay(queues, queue, start="beginning", **options):
    """Runs a replay to its end, and returns its progress."""
    start_replay(queues, queue, start, **options)
    progress = wait_for_end(queues, queue)
    assert progress["state"] == "done", progress
    return progress


def take_everything(queues, queue, consumer=None):
    """The payloads that come ahead of one that is sent now, which waits behind any replay."""
    queues.amqp.channel.basic_publish("", queue, END)
    consumer = consumer or queues.connect().siphon(queue)
    got = payloads(consumer.take_through(END))
    consumer.close()
    return got
