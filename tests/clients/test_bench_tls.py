"""The load generator over TLS."""

import pytest
from broker import running, scratch_directory
from certificates import SERVER_NAME, Authority
from generator import delivered, refusal


@pytest.fixture(scope="module")
def authority():
    with scratch_directory() as directory:
        yield Authority(directory)


def serving(authority, *names):
    cert, key = authority.server(*names)
    return running(2, "--tls-cert", cert, "--tls-key", key, "--require-tls")


@pytest.fixture(scope="module")
def broker(authority):
    with serving(authority) as broker:
        yield broker


@pytest.mark.parametrize(
    ("scheme", "options", "copies"),
    [
        ("mqtts", "--qos 1 --persistent-sessions", 1),
        ("mqtts", "--size 40000 --window 8", 1),
        ("amqps", "--confirms --durable --consumer-acks", 1),
        ("kafkas", "--partitions 2", 1),
        ("mqtts", "--qos 1 --consume-protocol mqtt,amqp,kafka", 3),
    ],
)
def test_each_protocol_runs_over_tls(broker, authority, scheme, options, copies):
    url = f"{scheme}://{SERVER_NAME}:{broker.port}"
    result = delivered(url, f"--ca-file {authority.file} {options}", copies)
    assert result["setup"]["publish_url"] == url


def test_the_authorities_of_the_system_are_the_default(broker, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    delivered(f"mqtts://{broker.address}")


def test_a_certificate_of_another_authority_is_refused(broker, scratch):
    other = Authority(scratch, "other")
    assert "UnknownIssuer" in refusal(f"mqtts://{broker.address}", f"--ca-file {other.file}")


def test_a_certificate_for_another_host_is_refused(authority):
    with serving(authority, "elsewhere.invalid") as broker:
        said = refusal(f"amqps://{broker.address}", f"--ca-file {authority.file}")
    assert "not valid for name" in said


def test_a_ca_file_must_be_of_use(broker, authority):
    assert "--ca-file" in refusal(f"mqtt://{broker.address}", f"--ca-file {authority.file}")
    assert "--ca-file" in refusal(f"mqtts://{broker.address}", f"--ca-file {__file__}")
