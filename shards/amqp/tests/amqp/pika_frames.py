"""Prints pika_frames.txt: frames as pika encodes them, to check the codec against another."""

from decimal import Decimal

from pika import BasicProperties, frame
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx


def method(value, channel=1):
    return frame.Method(channel, value).marshal()


def content(body, **properties):
    header = frame.Header(1, len(body), BasicProperties(**properties)).marshal()
    return header + (frame.Body(1, body).marshal() if body else b"")


RICH = {
    "content_type": "text/plain",
    "delivery_mode": 2,
    "priority": 3,
    "correlation_id": "c",
    "reply_to": "r/1",
    "expiration": "1500",
    "timestamp": 1700000000,
    "headers": {
        "text": "é",
        "bytes": b"\xff",
        "void": None,
        "int": -7,
        "flag": True,
        "price": Decimal("-0.05"),
        "list": ["a", "b"],
        "mixed": [1, "a"],
        "table": {"k": 2**40},
    },
}
CLIENT = {"capabilities": {"consumer_cancel_notify": True, "connection.blocked": True}}
# Large enough for pika to give it 64 bits, as the broker does any count.
COUNT = {"x-delivery-count": 2**31}

FRAMES = {
    "start-ok": method(Connection.StartOk(CLIENT, "PLAIN", "\0ann\0secret", "en_US"), 0),
    "tune": method(Connection.Tune(2047, 131072, 60), 0),
    "tune-ok": method(Connection.TuneOk(8, 4096, 10), 0),
    "open": method(Connection.Open("/"), 0),
    "open-ok": method(Connection.OpenOk(), 0),
    "close": method(Connection.Close(200, "OK", 0, 0), 0),
    "close-ok": method(Connection.CloseOk(), 0),
    "channel.open": method(Channel.Open()),
    "channel.open-ok": method(Channel.OpenOk()),
    "channel.close": method(Channel.Close(200, "", 0, 0)),
    "channel.close-ok": method(Channel.CloseOk()),
    "exchange.declare": method(Exchange.Declare(0, "amq.topic", "topic", durable=True)),
    "exchange.declare-ok": method(Exchange.DeclareOk()),
    "declare": method(Queue.Declare(0, "", exclusive=True, arguments={"x-queue-mode": "lazy"})),
    "declare-ok": method(Queue.DeclareOk("amq.gen-1", 4, 2)),
    "bind": method(Queue.Bind(0, "", "amq.topic", "a.*.#")),
    "bind-ok": method(Queue.BindOk()),
    "purge": method(Queue.Purge(0, "q")),
    "purge-ok": method(Queue.PurgeOk(5)),
    "delete": method(Queue.Delete(0, "q")),
    "delete-ok": method(Queue.DeleteOk(0)),
    "confirm": method(Confirm.Select()),
    "confirm-ok": method(Confirm.SelectOk()),
    "publish": method(Basic.Publish(0, "amq.topic", "a.b")) + content(b"hello", **RICH),
    "publish-empty": method(Basic.Publish(0, "", "q")) + content(b""),
    "publish-mandatory": method(Basic.Publish(0, "", "q", mandatory=True)) + content(b"x"),
    "return": method(Basic.Return(312, "NO_ROUTE", "", "q")) + content(b"x"),
    "ack-1": method(Basic.Ack(1)),
    "ack-to-3": method(Basic.Ack(3, multiple=True)),
    "nack-2": method(Basic.Nack(2, requeue=True)),
    "qos-global-2": method(Basic.Qos(0, 2, True)),
    "qos-ok": method(Basic.QosOk()),
    "consume": method(Basic.Consume(0, "q", "t")),
    "consume-ok": method(Basic.ConsumeOk("t")),
    "cancel": method(Basic.Cancel("t", nowait=True)),
    "deliver": method(Basic.Deliver("t", 1, False, "", "q")) + content(b"x", delivery_mode=2),
    "deliver-hidden": method(Basic.Deliver("t", 1, False, "amq.topic", "$SYS.a"))
    + content(b"x", delivery_mode=2, headers={"x-topic": "$SYS/a"}),
    "get": method(Basic.Get(0, "q", no_ack=True)),
    "get-ok": method(Basic.GetOk(1, True, "", "q", 9))
    + content(b"x", delivery_mode=2, headers=COUNT),
    "recover": method(Basic.Recover(requeue=True)),
    "recover-ok": method(Basic.RecoverOk()),
    "refused-2": method(Basic.Nack(2, requeue=False)),
    "ack-3": method(Basic.Ack(3)),
    "blocked": method(Connection.Blocked("low on disk"), 0),
    "unblocked": method(Connection.Unblocked(), 0),
    "tx.select": method(Tx.Select()),
    "tx.select-ok": method(Tx.SelectOk()),
    "tx.commit": method(Tx.Commit()),
    "tx.commit-ok": method(Tx.CommitOk()),
    "tx.rollback": method(Tx.Rollback()),
    "tx.rollback-ok": method(Tx.RollbackOk()),
}

for name, data in FRAMES.items():
    print(name, data.hex())
