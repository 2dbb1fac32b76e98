"""How the command line finds its broker and namespace, logs in, and uses TLS."""

import datetime
import subprocess
from urllib.parse import quote

import pytest
from broker import BINARY, HOST, running
from certificates import SERVER_NAME, Authority
from cli_client import (
    DENIED,
    UNREACHABLE,
    USAGE,
    Shell,
    Terminal,
    consuming,
    failure,
    fields,
    run,
    run_json,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from secured import ADMIN, running_secured

PASSWORD = "s3cret: p@ss/wörd %41 'x\""
ON_EACH_PROTOCOL = ["queue list", "publish a b", "consume --stream s --no-follow"]


@pytest.fixture(scope="module")
def broker():
    with running_secured(tls=True) as broker:
        yield broker


@pytest.fixture
def namespace(broker, name):
    """It has a stream `s` of all topics, and the administrator `ann` with `PASSWORD`."""
    namespace = broker.namespace(name)
    namespace.create("stream", "s", "#")
    namespace.api("POST", "users", {"name": "ann", "role": "admin", "password": PASSWORD})
    return namespace


def assert_reaches(shell, namespace):
    """HTTP, MQTT and Kafka all lead to the one namespace."""
    run(shell, "publish", "a", namespace.name)
    assert run(shell, "consume", "--stream=s", "--no-follow").decode() == f"{namespace.name}\n"
    assert run_json(shell, "stream", "show", "s") == [namespace.show("stream", "s")]
    assert namespace.show("stream", "s")["partition_stats"][0]["end_offset"] == 1


@pytest.mark.parametrize("form", ["url", "variables", "flags", "prefix", "broker-admin"])
def test_each_way_to_name_a_login_works_in_every_protocol(broker, namespace, scratch, form):
    name, file = namespace.name, scratch / "password"
    file.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    shells = {
        "url": Shell(f"http://ann:{quote(PASSWORD, safe='')}@{broker.address}/{name}"),
        "variables": Shell(f"{broker.url}/{name}/", user="ann", password=PASSWORD),
        "flags": Shell(
            f"http://other:wrong@{broker.address}/other",
            *["--namespace", name, "--user", "ann", "--password-file", file],
            password="wrong",
        ),
        "prefix": Shell(broker.url, "--user", f"{name}:ann", password=PASSWORD),
        "broker-admin": Shell(f"{broker.url}/{name}", user=ADMIN.name, password=ADMIN.password),
    }
    assert_reaches(shells[form], namespace)


def test_a_password_is_read_from_standard_input_or_asked_for(broker, namespace):
    shell = Shell(f"{broker.url}/{namespace.name}", user="ann")
    assert fields(run(shell, "whoami", "--password-file=-", input=PASSWORD.encode())) == {
        "user": "ann",
        "role": "admin",
        "namespace": namespace.name,
    }
    run(shell, "publish", "a", "--password-file=-", input=f"{PASSWORD}\r\nthe rest".encode())
    assert namespace.api("GET", "streams/s/records")["items"][0]["payload"] == "the rest"
    assert "first line" in failure(shell, "whoami", "--password-file=-", input="\n")
    with Terminal(shell, "whoami") as terminal:
        terminal.answer("Password for ann", PASSWORD)
        assert terminal.finish() == 0, terminal.screen
    assert namespace.name in terminal.screen and "s3cret" not in terminal.screen


@pytest.mark.parametrize("command", ON_EACH_PROTOCOL)
def test_a_refused_login_says_what_to_do_and_keeps_the_password(broker, namespace, command):
    for login, advice in [
        ("", "log in with --user"),
        ("ann@", "TRIFURCA_PASSWORD"),
        ("ann:s3cret@", "trifurca user password"),
    ]:
        shell = Shell(f"http://{login}{broker.address}/{namespace.name}")
        message = failure(shell, *command.split(), status=DENIED)
        assert advice in message and "s3cret" not in message
    assert "log in with --user" in failure(Shell(broker.url), *command.split(), status=DENIED)
    assert "s3cret" not in broker.log


@pytest.mark.parametrize(
    "command", [*ON_EACH_PROTOCOL, "consume a", "user list", "namespace create x"]
)
def test_what_a_user_may_not_do_has_its_own_status(broker, namespace, command):
    shell = Shell.of(broker, namespace.user("idle"))
    assert "password" not in failure(shell, *command.split(), status=DENIED)


@pytest.mark.parametrize(
    "arguments",
    [
        "status --help",
        "status --url http://ann:s3cret@",
        "status --url ann:s3cret@h",
        "status http://ann:s3cret@h",
        "status --uri=http://ann:s3cret@h",
        "status --password=s3cret",
        "http://ann:s3cret@h",
        "user create u --role http://ann:s3cret@h",
    ],
)
def test_help_and_usage_errors_never_repeat_a_password(arguments):
    env = Shell(None, password="s3cret", user="ann:s3cret").env
    env["TRIFURCA_URL"] = "http://ann:s3cret@h"
    done = subprocess.run([BINARY, *arguments.split()], capture_output=True, text=True, env=env)
    assert done.returncode == (0 if "--help" in arguments else USAGE)
    assert "s3cret" not in done.stdout + done.stderr


def test_options_that_contradict_each_other_are_wrong_usage(broker):
    for options, explanation in [
        (["--user=a:ann", "--namespace=b"], "another namespace"),
        (["--user=default:aa:bb"], "colon"),
        (["--password-file=x"], "needs --user"),
        (["--ca-file", broker.authority.file], "https://"),
        (["--key-file=x"], "needs --cert-file"),
    ]:
        assert explanation in failure(
            Shell(broker.url, *options, password="p"), "status", status=USAGE
        )


def over_tls(broker, path="", host=HOST, **variables):
    return Shell(f"https://{host}:{broker.port}/{path}", ca_file=broker.authority.file, **variables)


def test_tls_carries_every_protocol_and_large_messages(broker, namespace):
    shell = over_tls(broker, namespace.name, user="ann", password=PASSWORD)
    assert_reaches(shell, namespace)
    payload = bytes(range(256)) * 8192
    with consuming(shell, "big", "--count=1") as process:
        (connection,) = namespace.api("GET", "connections")["items"]
        assert connection["is_tls"]
        run(shell, "publish", "big", input=payload)
        assert process.stdout.read() == payload + b"\n"


def test_the_systems_roots_are_trusted_by_default(broker, namespace):
    shell = Shell(f"https://{broker.address}/{namespace.name}", user="ann", password=PASSWORD)
    shell.env["SSL_CERT_FILE"] = str(broker.authority.file)
    assert_reaches(shell, namespace)


def test_a_server_name_chooses_the_namespace(broker, namespace):
    namespace.api("PATCH", "", {"server_names": [SERVER_NAME]})
    assert_reaches(over_tls(broker, host=SERVER_NAME, user="ann", password=PASSWORD), namespace)
    namespace.api("PATCH", "", {"server_names": []})


@pytest.mark.parametrize("path", ["", "{}"], ids=["bare-url", "namespace-url"])
def test_a_client_certificate_is_a_login(broker, namespace, path):
    cert, key = broker.authority.client(f"{namespace.name}:ann")
    shell = over_tls(broker, path.format(namespace.name), cert_file=cert, key_file=key)
    assert_reaches(shell, namespace)
    assert '"ann"' in failure(shell, "whoami", "--user=bob", status=DENIED)


@pytest.mark.parametrize("command", ON_EACH_PROTOCOL)
def test_a_certificate_that_either_side_distrusts_is_explained(broker, scratch, command):
    stranger = Authority(scratch)
    distrusting = Shell(f"https://{broker.address}", ca_file=stranger.file)
    assert "--ca-file" in failure(distrusting, *command.split(), status=UNREACHABLE)
    cert, key = stranger.client(ADMIN.name)
    distrusted = over_tls(broker, cert_file=cert, key_file=key)
    assert "--cert-file" in failure(distrusted, *command.split(), status=DENIED)


def test_a_file_that_will_not_do_is_named(broker, scratch):
    (cert, _), (_, other_key) = (broker.authority.client(name) for name in "ab")
    for options in [
        ["--ca-file", scratch / "absent"],
        ["--ca-file", other_key],
        ["--cert-file", cert],
        ["--cert-file", cert, "--key-file", other_key],
        ["--user=ann", "--password-file", scratch / "absent"],
    ]:
        assert str(options[-1]) in failure(over_tls(broker), "status", *options)


def test_the_wrong_scheme_and_a_missing_certificate_are_explained():
    with running(1) as plain:
        for command in ON_EACH_PROTOCOL:
            shell = Shell(f"https://{plain.address}")
            assert "use http://" in failure(shell, *command.split(), status=UNREACHABLE)
    with running_secured(1, "--require-tls", "--tls-require-client-cert", tls=True) as strict:
        for command in ON_EACH_PROTOCOL:
            assert "TLS" in Shell(strict.url).cli(*command.split(), text=True).stderr
            assert "--cert-file" in failure(over_tls(strict), *command.split(), status=DENIED)


def self_signed(file, days_left):
    """Writes a key and a certificate like that of `openssl req -x509`, which is an authority's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string(f"CN={SERVER_NAME}")
    since, until = (now + datetime.timedelta(days) for days in (-9, days_left))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, since, until)
    builder = builder.add_extension(x509.BasicConstraints(True, None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), False)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    file.write_bytes(certificate + key.private_bytes(pem, form, serialization.NoEncryption()))
    return file


def test_a_self_signed_certificate_is_trusted_only_for_itself_its_name_and_its_time(scratch):
    def refusal(host, ca_file):
        shell = Shell(f"https://{host}:{broker.port}", ca_file=ca_file)
        return failure(shell, "health", status=UNREACHABLE)

    own, twin = self_signed(scratch / "own.pem", 1), self_signed(scratch / "twin.pem", 1)
    with running(1, "--tls-cert", own, "--tls-key", own) as broker:
        assert b"is ready" in run(
            Shell(f"https://{SERVER_NAME}:{broker.port}", ca_file=own), "health"
        )
        assert "--ca-file" in refusal(SERVER_NAME, twin)
        assert "put a name" in refusal(HOST, own)
    expired = self_signed(scratch / "expired.pem", -1)
    with running(1, "--tls-cert", expired, "--tls-key", expired) as broker:
        assert "new certificate" in refusal(SERVER_NAME, expired)
