"""amqplib, Node's AMQP client. The cases are in `amqplib.test.js`."""

from apps import run_node_cases


def test_every_case_passes(broker):
    run_node_cases("amqplib.test.js", AMQP_URL=f"amqp://{broker.address}")
