"""Starts the peers, each on loopback alone and with a configuration that is tuned for speed.

Each function starts every configuration of one peer that is worth trying.
"""

import base64
import os
import pwd
import re
import subprocess
import uuid
from pathlib import Path

from brokers import LOOPBACK, START_TIMEOUT_S, Broker, Launcher, RunError, find, free_ports
from certificate import Certificate

BUFFER_BYTES = 256 * 1024 * 1024
"""What may wait for one client: more than any scenario has in flight, so that none is dropped."""
RETENTION_BYTES = 128 * 1024 * 1024
"""The size of a stream, in Kafka and in Trifurca."""
IN_MEMORY = {"mqtt": "in memory only"}


def _write(path: Path, *lines: str) -> str:
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=START_TIMEOUT_S)


def _version(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else "(unknown version)"


def mosquitto(launcher: Launcher, tls: Certificate | None = None) -> list[Broker]:
    """Starts Mosquitto twice, with Nagle's algorithm and without: either can be the faster."""
    program = find("mosquitto")
    name = "Mosquitto " + _version(r"version (\S+)", _run(program, "-h").stdout)
    brokers = []
    for nodelay in ("set_tcp_nodelay false", "set_tcp_nodelay true"):
        [port] = free_ports(1)
        config = _write(
            launcher.directory / f"mosquitto-{port}.conf",
            # Started by root, it would become a user who cannot read the key.
            f"user {pwd.getpwuid(os.getuid()).pw_name}",
            f"listener {port} {LOOPBACK}",
            *([f"certfile {tls.cert}", f"keyfile {tls.key}"] if tls else []),
            nodelay,
            "allow_anonymous true",
            "persistence false",
            "max_queued_messages 0",
            "max_inflight_messages 0",
            "sys_interval 0",
            "log_type error",
        )
        pid = launcher.serve("mosquitto", [program, "-c", config], port)
        brokers.append(Broker(name, nodelay, pid, port, IN_MEMORY))
    return brokers


def flashmq(launcher: Launcher, tls: Certificate | None = None) -> list[Broker]:
    """Starts FlashMQ twice, with Nagle's algorithm and without."""
    program = find("flashmq")
    name = "FlashMQ " + _version(r"Version (\S+)", _run(program, "--version").stdout)
    brokers = []
    for nodelay in ("tcp_nodelay false", "tcp_nodelay true"):
        [port] = free_ports(1)
        config = _write(
            launcher.directory / f"flashmq-{port}.conf",
            f"thread_count {len(launcher.cpus)}",
            "allow_anonymous true",
            "log_level error",
            f"client_max_write_buffer_size {BUFFER_BYTES}",
            f"max_qos_bytes_pending_per_client {BUFFER_BYTES}",
            "max_qos_msg_pending_per_client 65535",
            "listen {",
            "protocol mqtt",
            "inet_protocol ip4",
            f"inet4_bind_address {LOOPBACK}",
            f"port {port}",
            *([f"fullchain {tls.cert}", f"privkey {tls.key}"] if tls else []),
            nodelay,
            "}",
        )
        pid = launcher.serve("flashmq", [program, "--config-file", config], port)
        brokers.append(Broker(name, nodelay, pid, port, IN_MEMORY))
    return brokers


def nats(launcher: Launcher, tls: Certificate | None = None) -> list[Broker]:
    """Starts a NATS server with its MQTT listener, which needs JetStream."""
    program = find("nats-server")
    name = "NATS " + _version(r"v(\d\S*)", _run(program, "--version").stdout)
    port, own_port = free_ports(2)
    data_dir = launcher.directory / "nats"
    config = _write(
        launcher.directory / "nats.conf",
        "server_name: perf",
        f'listen: "{LOOPBACK}:{own_port}"',
        f"max_pending: {BUFFER_BYTES}",
        f'jetstream {{ store_dir: "{data_dir}" }}',
        "mqtt {",
        f'listen: "{LOOPBACK}:{port}"',
        *([f'tls {{ cert_file: "{tls.cert}", key_file: "{tls.key}" }}'] if tls else []),
        "max_ack_pending: 16384",
        "}",
    )
    pid = launcher.serve("nats", [program, "--config", config], port)
    durability = {"mqtt": "JetStream's files; acknowledges without waiting for a sync"}
    return [Broker(name, "MQTT listener", pid, port, durability, data_dir)]


def rabbitmq(launcher: Launcher, tls: Certificate | None = None) -> list[Broker]:
    """Starts a RabbitMQ node that shares nothing with any other, not even the port mapper."""
    # The script on Debian's PATH switches to the system's user and directories.
    program, epmd = find("rabbitmq-server"), find("epmd")
    if program == "/usr/sbin/rabbitmq-server":
        program = find("rabbitmq-server", "/usr/lib/rabbitmq/bin")
    port, distribution_port, epmd_port = free_ports(3)
    home = launcher.directory / "rabbitmq"
    home.mkdir(exist_ok=True)
    (home / "env.conf").touch()
    (home / "plugins").write_text("[].\n")
    listener = [f"listeners.tcp.1 = {LOOPBACK}:{port}"]
    if tls:
        listener = [
            "listeners.tcp = none",
            f"listeners.ssl.1 = {LOOPBACK}:{port}",
            f"ssl_options.certfile = {tls.cert}",
            f"ssl_options.keyfile = {tls.key}",
            "ssl_options.verify = verify_none",
        ]
    tuning = ["tcp_listen_options.nodelay = true", "collect_statistics = none"]
    _write(home / "rabbitmq.conf", *listener, *tuning)
    env = {
        "PATH": os.pathsep.join(os.get_exec_path()),
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(epmd_port),
        # While it boots, its syslog client has a socket that would be bound to every address.
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
        " -syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}",
        "RABBITMQ_NODENAME": "perf@localhost",
        "RABBITMQ_DIST_PORT": str(distribution_port),
        "RABBITMQ_CONF_ENV_FILE": str(home / "env.conf"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
        "RABBITMQ_PID_FILE": str(home / "pid"),
        # On one core, a scheduler that spins only takes time from the threads that do disk I/O.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +stbt u +sbwt none +sbwtdcpu none "
        "+sbwtdio none",
    }
    launcher.serve("epmd", [epmd, "-address", LOOPBACK, "-port", str(epmd_port)], epmd_port, env)
    launcher.serve("rabbitmq", [program], port, env)
    log = "".join(path.read_text(errors="replace") for path in (home / "log").glob("*.log"))
    banner = (launcher.directory / f"rabbitmq-{port}.log").read_text(errors="replace")
    name = "RabbitMQ " + _version(r"RabbitMQ (\d\S*)", banner + log)
    durability = {"amqp": "durable classic queue; confirms without waiting for a sync"}
    pid = int((home / "pid").read_text())
    return [Broker(name, "classic queue", pid, port, durability, home / "data")]


def kafka(launcher: Launcher, tls: Certificate | None = None, *, syncs: bool) -> list[Broker]:
    """Starts one Kafka node in KRaft mode, as broker and controller."""
    program, storage = find("kafka-server-start.sh"), find("kafka-storage.sh")
    port, controller_port = free_ports(2)
    home = launcher.directory / f"kafka-{port}"
    home.mkdir()
    security = ["listener.security.protocol.map=CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT"]
    if tls:
        store = _write(home / "store.pem", tls.key.read_text(), tls.cert.read_text())
        security = [
            "listener.security.protocol.map=CLIENTS:SSL,CONTROLLER:PLAINTEXT",
            *("ssl.keystore.type=PEM", f"ssl.keystore.location={store}"),
            *("ssl.truststore.type=PEM", f"ssl.truststore.location={tls.cert}"),
        ]
    flush = ["log.flush.interval.messages=1"] if syncs else []
    config = _write(
        home / "server.properties",
        "process.roles=broker,controller",
        "node.id=1",
        f"controller.quorum.voters=1@{LOOPBACK}:{controller_port}",
        f"listeners=CLIENTS://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}",
        f"advertised.listeners=CLIENTS://{LOOPBACK}:{port}",
        "controller.listener.names=CONTROLLER",
        "inter.broker.listener.name=CLIENTS",
        *security,
        f"log.dirs={home / 'data'}",
        "offsets.topic.replication.factor=1",
        "num.network.threads=1",
        "num.io.threads=2",
        "socket.send.buffer.bytes=-1",
        "socket.receive.buffer.bytes=-1",
        f"log.retention.bytes={RETENTION_BYTES}",
        f"log.segment.bytes={RETENTION_BYTES // 4}",
        "log.retention.check.interval.ms=1000",
        "log.initial.task.delay.ms=0",
        "log.segment.delete.delay.ms=0",
        *flush,
    )
    cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    formatted = _run(storage, "format", f"--cluster-id={cluster_id}", "--config", config)
    if formatted.returncode != 0:
        raise RunError(f"Kafka's storage was not formatted:\n{formatted.stdout}{formatted.stderr}")
    # Unless something takes their place, the script's JMX options open a port on every address.
    env = {**os.environ, "LOG_DIR": str(home / "log"), "KAFKA_JMX_OPTS": "-server"}
    env.pop("JMX_PORT", None)
    pid = launcher.serve("kafka", [program, config], port, env)
    name = "Kafka " + _version(r"(\d+\.\d+\.\d+)", _jar_of(program))
    durability = "synced to disk before each response" if syncs else "the page cache; not synced"
    variant = flush[0] if syncs else "no flush interval"
    return [Broker(name, variant, pid, port, {"kafka": durability}, home / "data")]


def _jar_of(script: str) -> str:
    jars = Path(script).resolve().parent.parent.glob("libs/kafka-clients-*.jar")
    return next((jar.name for jar in jars), "")
