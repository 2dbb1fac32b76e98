"""aio-pika: its robust connection, its RPC and Master patterns, confirms and transactions."""

import asyncio
import functools

import aio_pika
import pytest
from aio_pika.patterns import RPC, Master, NackMessage, RejectMessage
from broker import PATIENCE_S
from queues import three_shards


def synchronous(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE_S))

    return run


def url(broker):
    return f"amqp://guest:guest@{broker.address}/"


def persistent(body):
    return aio_pika.Message(body, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)


@synchronous
async def test_a_robust_connection_restores_its_topology_and_consumers_after_a_kill(own_broker):
    async with await aio_pika.connect_robust(url(own_broker), reconnect_interval=0.05) as client:
        restored, work, private = asyncio.Event(), asyncio.Queue(), asyncio.Queue()
        client.reconnect_callbacks.add(lambda *_: restored.set())
        channel = await client.channel()
        await channel.set_qos(prefetch_count=10)
        exchange = await channel.declare_exchange("events", "fanout")
        durable = await channel.declare_queue("work", durable=True, arguments={"x-max-priority": 3})
        exclusive = await channel.declare_queue(exclusive=True)
        for queue, inbox in [(durable, work), (exclusive, private)]:
            await queue.bind(exchange)
            await queue.consume(inbox.put)
        await exchange.publish(persistent(b"acked"), "")
        await (await work.get()).ack()
        await exchange.publish(persistent(b"held"), "")
        assert (await work.get()).body == b"held"
        await exchange.publish(persistent(b"last"), "")
        assert [(await private.get()).body for _ in range(3)] == [b"acked", b"held", b"last"]
        await work.get()

        await asyncio.to_thread(own_broker.restart, 3)
        await restored.wait()
        await exchange.publish(persistent(b"after"), "")
        got = [await work.get() for _ in range(3)]
        assert [it.body for it in got] == [b"held", b"last", b"after"]
        assert got[0].redelivered
        assert (await private.get()).body == b"after"


@three_shards
@synchronous
async def test_rpc_returns_results_and_errors_and_expires_calls(broker, name):
    async def divide(*, a, b):
        return a / b

    server, client = [await aio_pika.connect(url(broker)) for _ in range(2)]
    async with server, client:
        callee, caller = [await RPC.create(await it.channel()) for it in (server, client)]
        await callee.register(name, divide, auto_delete=True)
        calls = [caller.call(name, {"a": number, "b": 2}) for number in range(50)]
        assert await asyncio.gather(*calls) == [number / 2 for number in range(50)]
        with pytest.raises(ZeroDivisionError):
            await caller.call(name, {"a": 1, "b": 0})
        with pytest.raises(aio_pika.exceptions.MessageProcessError):
            await caller.call(f"{name}-unknown")
        # A call that nobody takes comes back through a headers exchange, as a dead letter.
        arguments = {"x-dead-letter-exchange": RPC.DLX_NAME}
        await callee.channel.declare_queue(f"{name}-idle", durable=True, arguments=arguments)
        with pytest.raises(asyncio.TimeoutError, match="Message timed-out"):
            await caller.call(f"{name}-idle", expiration=0.1)


@three_shards
@synchronous
async def test_a_masters_tasks_are_shared_retried_and_rejected(broker, name):
    attempts, done = [], asyncio.Queue()

    async def work(worker, *, number):
        attempts.append(number)
        if number == 0:
            raise RejectMessage(requeue=False)
        if number == 1 and attempts.count(1) == 1:
            raise NackMessage(requeue=True)
        await done.put((worker, number))

    async with await aio_pika.connect(url(broker)) as client:
        for worker in "ab":
            master = Master(await client.channel())
            await master.create_worker(name, functools.partial(work, worker), durable=True)
        for number in range(20):
            await master.create_task(name, {"number": number})
        workers, numbers = zip(*[await done.get() for _ in range(19)], strict=True)
    assert set(workers) == {"a", "b"}
    assert sorted(numbers) == list(range(1, 20))
    assert sorted(attempts) == [0, 1, *range(1, 20)]


@three_shards
@synchronous
async def test_concurrent_publishes_each_get_their_own_outcome(broker, name):
    async with await aio_pika.connect(url(broker)) as client:
        channel = await client.channel(on_return_raises=True)
        limit = {"x-max-length": 2, "x-overflow": "reject-publish"}
        await channel.declare_queue(name, durable=True, arguments=limit)
        publish = functools.partial(channel.default_exchange.publish, persistent(b"body"))
        await publish(name)
        await publish(name)
        await channel.declare_queue(f"{name}-open", durable=True)
        keys = [f"{name}-open", name, f"{name}-missing"] * 20
        outcomes = await asyncio.gather(*map(publish, keys), return_exceptions=True)
    assert [type(it).__name__ for it in outcomes] == ["Ack", "DeliveryError", "PublishError"] * 20


@three_shards
@synchronous
async def test_a_transaction_publishes_on_commit_only(broker, name):
    async with await aio_pika.connect(url(broker)) as client:
        channel = await client.channel(publisher_confirms=False)
        queue = await channel.declare_queue(name, durable=True)
        with pytest.raises(LookupError):
            async with channel.transaction():
                await channel.default_exchange.publish(persistent(b"rolled back"), name)
                raise LookupError
        async with channel.transaction():
            await channel.default_exchange.publish(persistent(b"committed"), name)
        async with queue.iterator(no_ack=True) as messages:
            assert (await anext(messages)).body == b"committed"
