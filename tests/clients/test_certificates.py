"""The broker's certificates: which is shown, what is refused at the start, and reloading."""

import shutil
import signal
import socket
import ssl
from contextlib import contextmanager

import pytest
from broker import HOST, PATIENCE_S, running, wait_for
from certificates import SERVER_NAME, Authority
from configured import trifurca
from cryptography.hazmat.primitives import serialization
from mqtt_client import V5, Client

RELOADED, KEPT = "reloaded the TLS certificates", "the old TLS certificates stay in use"


@pytest.fixture
def authority(scratch):
    return Authority(scratch)


def flags(*pairs):
    return [it for cert, key in pairs for it in ("--tls-cert", cert, "--tls-key", key)]


@contextmanager
def served(broker, context, name=SERVER_NAME, **options):
    """A connection that has had an answer over TLS, and with that any ticket."""
    with (
        socket.create_connection((HOST, broker.port), PATIENCE_S) as tcp,
        context.wrap_socket(tcp, server_hostname=name, **options) as tls,
    ):
        tls.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        if tls.recv(12) != b"HTTP/1.1 200":
            raise ConnectionError("there was no answer")
        yield tls


def shown(broker, context, name=SERVER_NAME):
    with served(broker, context, name) as tls:
        return tls.getpeercert(binary_form=True)


def der(pair):
    return ssl.PEM_cert_to_DER_cert(pair.cert.read_text())


@contextmanager
def logging(broker, line):
    """Waits at its end for `line` to be logged once more, and for each shard to have caught up."""
    before = broker.log.count(line)
    yield
    wait_for(lambda: broker.log.count(line) > before, line)
    broker.api("GET", "status")


def test_the_server_name_chooses_among_the_certificates(authority):
    pairs = [authority.server(), authority.server("a.example"), authority.server("*.b.example")]
    context = authority.context()
    context.check_hostname = False
    with running(2, *flags(*pairs)) as broker:
        names = [None, "other.example", "a.example", "x.b.example"]
        got = [shown(broker, context, name) for name in names]
    assert got == [der(pairs[index]) for index in (0, 0, 1, 2)]


def test_a_client_may_offer_any_protocol_for_alpn(authority):
    with running(2, *flags(authority.server())) as broker:
        for offered in (["h2", "http/1.1"], ["mqtt"], ["x-amzn-mqtt-ca"]):
            context = authority.context()
            context.set_alpn_protocols(offered)
            with served(broker, context) as tls:
                assert tls.selected_alpn_protocol() is None


def test_changed_files_serve_new_connections_and_old_ones_stay(authority):
    old, new, context = authority.server(), authority.server(), authority.context()
    with running(2, *flags(old)) as broker:
        client, first = Client(broker, V5, tls=context), der(old)
        client.subscribe("a")
        with logging(broker, KEPT):
            shutil.copy(new.cert, old.cert)
        assert f'the TLS key "{old.key}"' in broker.log
        assert [shown(broker, context) for _ in range(2)] == [first] * 2
        with logging(broker, RELOADED):
            new.key.rename(old.key)
        assert [shown(broker, context) for _ in range(2)] == [der(new)] * 2
        client.publish("a", b"still here")
        assert client.payloads(1) == [b"still here"]
        client.drop()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_is_resumed_on_any_shard_until_sighup(authority, version):
    context = authority.context()
    context.maximum_version = version

    def is_resumed():
        with served(broker, context, session=session) as tls:
            return tls.session_reused

    with running(2, *flags(authority.server())) as broker:
        with served(broker, context) as tls:
            session = tls.session
        assert is_resumed() and is_resumed()
        with logging(broker, RELOADED):
            broker.process.send_signal(signal.SIGHUP)
        assert not is_resumed()


def test_a_replaced_client_authority_vouches_for_nobody(scratch, authority):
    trusted, old, new = scratch / "trusted.pem", Authority(scratch, "a"), Authority(scratch, "b")
    shutil.copy(old.file, trusted)
    required = ["--tls-client-ca", trusted, "--tls-require-client-cert"]
    former, latter = (authority.context(it.client("user")) for it in (old, new))
    with running(2, *flags(authority.server()), *required) as broker:
        with served(broker, former) as tls:
            session = tls.session
        for context in (latter, authority.context()):
            with pytest.raises(OSError):
                shown(broker, context)
        with logging(broker, RELOADED):
            new.file.rename(trusted)
        assert shown(broker, latter)
        with pytest.raises(OSError), served(broker, former, session=session):
            pass


def test_sighup_does_not_end_a_broker_without_tls(own_broker):
    with logging(own_broker, "there are none"):
        own_broker.process.send_signal(signal.SIGHUP)


def test_a_bad_file_is_named_with_its_fix_and_never_quoted(scratch, authority):
    (cert, key), other = authority.server(), authority.server()
    missing, binary, locked = (scratch / name for name in ("missing", "der", "locked"))
    binary.write_bytes(der(other))
    locked.write_bytes(
        serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"passphrase"),
        )
    )
    for given, named, advice in [
        (flags((missing, key)), missing, "may read"),
        (flags((binary, key)), binary, "in PEM"),
        (flags((key, cert)), key, "no BEGIN CERTIFICATE"),
        (flags((cert, cert)), cert, "no BEGIN PRIVATE KEY"),
        (flags((cert, other.key)), other.key, "another certificate"),
        (flags((cert, locked)), locked, "remove the passphrase"),
        ([*flags((cert, key)), "--tls-client-ca", key], key, "client authorities"),
        (["--tls-cert", cert], "--tls-key", "needs"),
        (["--tls-client-ca", cert], "--tls-cert", "needs"),
        ([*flags((cert, key)), "--tls-require-client-cert"], "--tls-client-ca", "needs"),
        (["--require-tls"], "--tls-cert", "requires TLS"),
    ]:
        result = trifurca("serve", f"--listen={HOST}:0", "--data-dir", scratch / "data", *given)
        assert result.returncode == 1 and str(named) in result.stderr and advice in result.stderr
        assert key.read_text().splitlines()[1] not in result.stderr
    assert not (scratch / "data").exists()
