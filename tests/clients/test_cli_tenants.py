"""`namespace` and `user`: from an open broker to tenants who connect as they were told."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest
from broker import BINARY, PATIENCE_S, lacking
from certificates import SERVER_NAME
from cli_client import (
    CONFLICT,
    DENIED,
    NOT_FOUND,
    USAGE,
    Shell,
    Terminal,
    failure,
    fields,
    rows,
    run,
    run_json,
)
from secured import ADMIN, EVERYTHING, Namespace, User, running_secured

PACKAGES = {
    "mosquitto_pub": "mosquitto-clients",
    "amqp-publish": "amqp-tools",
    "kcat": "kcat",
    "curl": "curl",
}


@pytest.fixture(scope="module")
def broker():
    with running_secured(tls=True) as broker:
        yield broker


@pytest.fixture
def namespace(broker, name):
    return broker.namespace(name)


@pytest.fixture
def admin(broker, namespace):
    """The shell of the namespace's own administrator."""
    return Shell.of(broker, namespace.user("boss", "admin"))


def printed(output, label):
    """Each value that stands after `label` in a table."""
    return re.findall(rf"^{label}  +(.*)$", output.decode(), re.M)


def paste(line):
    """The output of a line that is pasted into a shell which has no settings."""
    if missing := [package for tool, package in PACKAGES.items() if not shutil.which(tool)]:
        lacking(f"install {', '.join(missing)}")
    command = ["timeout", str(PATIENCE_S), "sh", "-c", line]
    env = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd="/")
    assert done.returncode == 0, line + done.stderr
    return done.stdout


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_printed_lines_work_in_the_real_clients(broker, name, scratch, scheme):
    # amqp-publish finds only names in a certificate, and no addresses.
    shell = Shell(
        f"{scheme}://{SERVER_NAME}:{broker.port}", user=ADMIN.name, password=ADMIN.password
    )
    ca_file, trust = scratch / "it's a $CA.pem", []
    if scheme == "https":
        shutil.copy(broker.authority.file, ca_file)
        trust = ["--ca-file", ca_file.name]
    admin = "o'Neil & $(co) \"@%41"
    output = run(shell, "namespace", "create", name, "--admin", admin, *trust, cwd=scratch)
    lines = {
        it: printed(output, it)[0] for it in ["MQTT", "AMQP", "Kafka", "HTTP", "CLI", "console"]
    }
    assert printed(output, "URL") == [lines["console"]] == [f"{shell.url}/{name}"]

    namespace = Namespace(broker, name)
    namespace.create("queue", "q", "#")
    namespace.create("stream", name)
    paste(lines["MQTT"])
    cacert = f"--cacert {broker.authority.file}" if trust else ""
    paste(f"amqp-publish --url {lines['AMQP']} {cacert} --routing-key q --body amqp")
    taken = run(
        Shell(f"{broker.url}/{name}", user=admin, password=printed(output, "password")[0]),
        "consume",
        "--queue=q",
        "--count=2",
    )
    assert taken == b"world\namqp\n"
    assert f'topic "{name}"' in paste(lines["Kafka"])
    assert json.loads(paste(lines["HTTP"]))["counters"]["published"] == 2
    assert paste(lines["CLI"]).startswith(f'Namespace "{name}"')
    handlers = [
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=broker.authority.context()),
    ]
    with urllib.request.build_opener(*handlers).open(lines["console"], timeout=PATIENCE_S) as page:
        assert page.headers.get_content_type() == "text/html"


def test_the_first_namespace_secures_an_open_broker(own_broker):
    assert "a/b" in failure(own_broker, "namespace", "create", "a/b")
    assert b"password" not in run(own_broker, "namespace", "create", "sandbox", "--no-admin")
    run(own_broker, "stream", "create", "s", "--bind=#", "--namespace=sandbox")
    run(own_broker, "publish", "a", "open", "--namespace=sandbox")
    assert (
        run(own_broker, "consume", "--stream=s", "--no-follow", "--namespace=sandbox") == b"open\n"
    )
    for command in ["publish a b", "consume --stream=s"]:
        failure(own_broker, *command.split(), "--namespace=typo", "--user=u", status=NOT_FOUND)
    assert run_json(own_broker, "whoami")[0]["is_open"]

    output = run(own_broker, "namespace", "create", "acme")
    assert b"Logins are now required" in output
    assert printed(output, "user") == ["admin", "acme-admin"]
    assert "--user" in failure(own_broker, "status", status=DENIED)
    passwords = printed(output, "password")
    root = Shell.of(own_broker, User("default", "admin", passwords[0]))
    tenant = Shell.of(own_broker, User("acme", "acme-admin", passwords[1]))
    assert [row[0] for row in rows(run(root, "namespace", "list"))[1:]] == [
        "acme",
        "default",
        "sandbox",
    ]
    assert [row[0] for row in rows(run(tenant, "namespace", "list"))[1:]] == ["acme"]
    assert not any(password in own_broker.log for password in passwords)


def test_a_password_in_force_is_shown_whatever_else_fails(own_broker):
    with open("/dev/full", "w") as full:
        command = [BINARY, "namespace", "create", "acme", "--url", own_broker.url]
        done = subprocess.run(
            [*command, "--admin", "x" * 5000], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    (password,) = printed(done.stderr, "password")
    root = Shell.of(own_broker, User("default", "admin", password))
    result = root.cli("namespace", "create", "next", "--admin", "x" * 5000, text=True)
    assert result.returncode == 1 and "trifurca user create" in result.stderr


def test_the_first_user_of_an_open_broker_must_be_able_to_manage_it(own_broker):
    advice = failure(own_broker, "user", "create", "ann", "--allow-all", status=CONFLICT)
    output = run(own_broker, *re.search("`trifurca (.*)`", advice)[1].split())
    assert b"Logins are now required" in output
    root = Shell.of(own_broker, User("default", "admin", *printed(output, "password")))
    assert b"Logins" not in run(root, "user", "create", "ann", "--allow-all")


def test_a_namespace_is_created_changed_and_deleted(broker, name):
    options = f"--server-name {name}.Example --max-connections 5 --max-storage 10GiB"
    (created,) = run_json(broker, "namespace", "create", name, *options.split())
    assert created["urls"] == [f"{broker.url}/{name}", f"https://{name}.example:{broker.port}"]
    assert created["quotas"] == {"connections": 5, "storage_bytes": 10 << 30, "publish_rate": None}
    assert (
        created["broker_admin"] is None
        and created["admin"]["password"] in created["connect"]["amqp"]
    )
    failure(broker, "namespace", "create", name, status=CONFLICT)
    assert [name, "5", "10", "GiB", "-", f"{name}.example"] in rows(
        run(broker, "namespace", "list")
    )

    options = f"--remove-server-name {name}.example --clear max-storage --max-publish-rate 100"
    shown = run(broker, "namespace", "update", name, *options.split())
    assert fields(shown) == {
        "name": name,
        "URL": f"{broker.url}/{name}",
        "max connections": "5",
        "max storage": "unlimited",
        "max publish rate": "100/s",
    }
    tenant = Shell.of(broker, User(name, created["admin"]["user"], created["admin"]["password"]))
    assert run(tenant, "namespace", "show") == shown
    failure(tenant, "namespace", "update", name, "--clear=max-connections", status=DENIED)
    failure(broker, "namespace", "update", name, "--remove-server-name=x", status=NOT_FOUND)
    failure(broker, "namespace", "update", name, status=USAGE)

    run(broker, "namespace", "delete", name)
    failure(broker, "namespace", "show", name, status=NOT_FOUND)


def test_each_rule_has_a_flag_which_show_prints(admin):
    flags = {
        "publish": "a/#",
        "subscribe": "b/%u",
        "deny-publish": "a/x",
        "deny-subscribe": "b/x",
        "consume": "queue:q*",
        "manage": "stream:s",
        "owns-topic": "a/own",
        "owns-queue": "q1",
    }
    options = [f"--{flag}={rule}" for flag, rule in flags.items()]
    (user,) = run_json(admin, "user", "create", "ann", *options, "--narrow-subscriptions")
    keys = [re.sub("^(owns_.*)", r"\1s", flag.replace("-", "_")) for flag in flags]
    expected = {key: [rule] for key, rule in zip(keys, flags.values(), strict=True)}
    assert user["rules"] == expected | {"narrow_subscriptions": True}
    head = {"name": "ann", "role": "client", "password": "yes"}
    assert fields(run(admin, "user", "show", "ann")) == head | flags | {
        "narrow-subscriptions": "yes"
    }
    assert "x-%u" in failure(admin, "user", "create", "bob", "--publish=a/x-%u")
    failure(admin, "user", "create", "ann", status=CONFLICT)


def test_update_adds_removes_or_replaces_rules(broker, namespace, admin):
    def update(options):
        (user,) = run_json(admin, "user", "update", "ann", *options.split())
        return {key: rules for key, rules in user["rules"].items() if rules}

    ann = Shell.of(broker, namespace.user("ann", publish=["a"]))
    failure(ann, "publish", "b", "x", status=DENIED)
    assert update("--publish a --publish b --consume q") == {
        "publish": ["a", "b"],
        "consume": ["q"],
    }
    run(ann, "publish", "b", "x")
    assert update("--remove --publish a --consume q") == {"publish": ["b"]}
    failure(admin, "user", "update", "ann", "--remove", "--publish=typo", status=NOT_FOUND)
    assert update("--role monitor") == {"publish": ["b"]}
    assert update("--replace --allow-all") == EVERYTHING
    assert ["ann", "monitor", "yes", "allow-all"] in rows(run(admin, "user", "list"))
    assert update("--replace") == {}
    failure(admin, "user", "update", "ann", status=USAGE)

    run(admin, "user", "delete", "ann")
    failure(admin, "user", "show", "ann", status=NOT_FOUND)
    failure(ann, "whoami", status=DENIED)


def test_a_password_is_generated_read_typed_or_removed(broker, namespace, admin, scratch):
    def logs_in(password):
        shell = Shell.of(broker, User(namespace.name, "ann", password))
        return shell.cli("whoami").returncode == 0

    created = admin.cli("user", "create", "ann")
    (first,) = printed(created.stdout, "password")
    assert printed(created.stdout, "login") == [f"{namespace.name}:ann"]
    assert logs_in(first) and b"nothing more" in created.stderr

    second = run_json(admin, "user", "password", "ann")[0]["password"]
    assert logs_in(second) and not logs_in(first)

    (scratch / "new").write_text("from a file\n")
    for path, password in [(scratch / "new", "from a file"), ("-", "from a pipe")]:
        options = ["--new-password-file", path, "--json"]
        output = run(admin, "user", "password", "ann", *options, input=b"from a pipe")
        assert logs_in(password) and b"from a" not in output

    for again, status in [("typed", 0), ("mistyped", 1)]:
        with Terminal(admin, "user", "password", "ann", "--ask-password") as terminal:
            terminal.answer("New password for ann", "typed")
            terminal.answer("The same again", again)
            assert terminal.finish() == status, terminal.screen
        assert logs_in("typed") and "typed" not in terminal.screen

    assert not run_json(admin, "user", "password", "ann", "--no-password")[0]["has_password"]
    assert not logs_in("typed")
