"""mosquitto_pub, mosquitto_sub and mosquitto_rr."""

import json
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
from broker import HOST, PATIENCE_S, lacking, running

VERSIONS = ["31", "311", "5"]
MARK = "message: "


@pytest.fixture(scope="module", params=[1, 8], ids="{}-shards".format)
def broker(request):
    with running(request.param, "--mqtt-max-keep-alive=600", "--sys-interval=100ms") as broker:
        yield broker


class Running:
    """A subscriber or requester, whose debug lines tell how far it has got."""

    def __init__(self, process):
        self.process = process

    def line(self, text):
        """The rest of the next line that contains `text`."""
        passed = []
        for line in self.process.stdout:
            if text in line:
                return line.rstrip("\n").partition(text)[2]
            passed.append(line)
        pytest.fail(f"no {text!r} in:\n{''.join(passed)}")

    def take(self, count):
        return [self.line(MARK) for _ in range(count)]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Tools:
    """Runs the programs against one broker. Their options are given as on a command line."""

    def __init__(self, broker, cleanup):
        if not shutil.which("mosquitto_pub"):
            lacking("install mosquitto-clients")
        self._target = ["-h", HOST, "-p", str(broker.port), "--nodelay", "-V", "5"]
        self._cleanup = cleanup

    def _command(self, tool, options):
        return [f"mosquitto_{tool}", *self._target, *shlex.split(options)]

    def attempt(self, tool, options):
        command = self._command(tool, options)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)

    def run(self, tool, options):
        done = self.attempt(tool, options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    def pub(self, topic, *payloads, options="-q 1"):
        for payload in payloads:
            self.run("pub", f"-t {topic} {options} " + (f"-m {payload}" if payload else "-n"))

    def start(self, options, shown="%p", tool="sub"):
        """Returns once it has subscribed."""
        command = ["stdbuf", "-oL", *self._command(tool, options)]
        command += ["-d", "-W", str(PATIENCE_S), "-F", MARK + shown]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started = Running(self._cleanup.enter_context(subprocess.Popen(command, **pipes)))
        self._cleanup.callback(started.kill)
        started.line("received SUBACK")
        return started


@pytest.fixture
def tools(broker):
    with ExitStack() as cleanup:
        yield Tools(broker, cleanup)


@pytest.mark.parametrize("version", VERSIONS)
def test_every_qos_is_delivered(tools, name, version):
    subscriber = tools.start(f"-V {version} -q 2 -t {name}/+", "%t %p %q")
    for qos in (0, 1, 2):
        tools.pub(f"{name}/a", "hello", options=f"-V {version} -q {qos}")
        assert subscriber.take(1) == [f"{name}/a hello {qos}"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_persistent_session_keeps_its_backlog(tools, name, version):
    session = f"-V {version} -c -i {name} -q 2"
    tools.run("sub", f"{session} -t {name} -E")
    tools.pub(name, "a", "b", "c", options="-q 2")
    assert tools.run("sub", f"{session} -t other -C 3") == ["a", "b", "c"]


def test_an_assigned_id_is_taken_over(tools, name):
    first = tools.start(f"-t {name} -q 1")
    tools.pub(name, "hello")
    assigned = first.line("Client ").split()[0]
    assert assigned != "(null)"
    tools.pub(name, "mine", options=f"-i {shlex.quote(assigned)}")
    assert first.line("Received DISCONNECT") == f" ({0x8E})"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_retained_message_is_replaced_and_removed(tools, name, version):
    retain = f"-V {version} -q 1 -r"
    tools.pub(f"{name}/kept", "old", "new", options=retain)
    tools.pub(f"{name}/removed", "old", "", options=retain)
    subscriber = tools.start(f"-V {version} -q 1 -t {name}/#", "%p %r")
    tools.pub(name, "live", options=retain)
    assert subscriber.take(2) == ["new 1", "live 0"]


def test_retain_as_published_and_the_identifier_mark_a_delivery(tools, name):
    options = f"-t {name} --retain-as-published -D subscribe subscription-identifier 300"
    subscriber = tools.start(options, "%p %r %S")
    tools.pub(name, "live", options="-r")
    assert subscriber.take(1) == ["live 1 300"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_killed_clients_will_is_published_and_retained(tools, name, version):
    watcher = tools.start(f"-q 2 -t {name}", "%p %q")
    will = f"-V {version} -t other --will-topic {name} --will-qos 2 --will-retain --will-payload"
    tools.run("sub", f"{will} polite -E")
    tools.start(f"{will} killed").kill()
    assert watcher.take(1) == ["killed 2"]
    assert tools.run("sub", f"-t {name} -C 1 -F '%p %r'") == ["killed 1"]


def test_a_message_and_a_session_expire_while_a_delayed_will_waits(tools, name):
    lasting, brief = f"-c -i {name}-lasting -q 1", f"-c -i {name}-brief -x 1 -q 1"
    for session in (lasting, brief):
        tools.run("sub", f"{session} -t {name} -E")
    for seconds in (1, 600):
        tools.pub(
            name, f"for-{seconds}", options=f"-q 1 -D publish message-expiry-interval {seconds}"
        )
    watcher = tools.start(f"-t {name}/will")
    will = f"--will-topic {name}/will --will-payload late -D will will-delay-interval 1"
    tools.start(f"-c -i {name} -t other {will}").kill()
    assert watcher.take(1) == ["late"]
    (got,) = tools.run("sub", f"{lasting} -t other -C 1 -F '%p %E'")
    assert got.split()[0] == "for-600" and 500 < int(got.split()[1]) < 600
    renewed = tools.start(f"{brief} -t {name}")
    tools.pub(name, "fresh")
    assert renewed.take(1) == ["fresh"]


def test_an_aliased_topic_is_delivered_in_full(tools, name):
    subscriber = tools.start(f"-t {name}", "%t %p")
    tools.pub(name, "short", options="-q 1 -D publish topic-alias 1 --repeat 3")
    assert subscriber.take(3) == [f"{name} short"] * 3


def test_the_subscribers_window_and_packet_size_are_respected(tools, name):
    limits = "-D connect receive-maximum 1 -D connect maximum-packet-size 200"
    session = f"-c -i {name} -q 2 {limits}"
    tools.run("sub", f"{session} -t {name} -E")
    tools.pub(name, "a", "x" * 300, "b", "c", options="-q 2")
    # libmosquitto disconnects from a broker that exceeds either.
    assert tools.run("sub", f"{session} -t other -C 3") == ["a", "b", "c"]


def test_mosquitto_rr_gets_its_response(tools, name):
    responder = tools.start(f"-t {name}", "%p %R %D %P")
    request = "-m ping -D publish correlation-data 42 -D publish user-property lang en"
    requester = tools.start(f"-t {name} -e {name}/reply {request}", "%p %D", tool="rr")
    assert responder.take(1) == [f"ping {name}/reply 42 lang:en"]
    tools.pub(f"{name}/reply", "pong", options="-D publish correlation-data 42")
    assert requester.take(1) == ["pong 42"]
    assert requester.process.wait(PATIENCE_S) == 0


def test_refusals_are_reported_with_their_codes(tools, name):
    assert "Not authorized" in tools.attempt("pub", "-t $SYS/broker/uptime -q 1 -m 0").stderr
    refused = tools.attempt("pub", f"-t {name} -n -D connect authentication-method SCRAM-SHA-1")
    assert refused.returncode == 0x8C
    subscriber = tools.start(f"-t $queue/{name} -t {name}")
    assert subscriber.line("Subscribed (mid: 1): ") == f"{0x83}, 0"


def test_the_members_of_a_shared_subscription_take_turns(tools, name):
    members = [tools.start(f"-V {it} -q 1 -t $share/workers/{name}") for it in VERSIONS]
    tools.pub(name, *"abcdef")
    assert sorted(it for member in members for it in member.take(2)) == list("abcdef")


def test_a_queue_keeps_messages_between_its_consumers(tools, name):
    tools.run("sub", f"-q 1 -t $queue/{name}/{name}/# -E")
    tools.pub(f"{name}/a", "waited")
    assert tools.run("sub", f"-q 1 -t $queue/{name} -C 1 -v") == [f"{name}/a waited"]


def test_a_stopped_subscriber_slows_nobody_and_its_losses_are_counted(broker, tools, name, scratch):
    (scratch / "payload").write_bytes(bytes(1 << 20))
    stopped, reader = (tools.start(f"-t {name}", "%l") for _ in range(2))
    stopped.process.send_signal(signal.SIGSTOP)
    sent = 0
    while not broker.counter("dropped_slow_subscriber"):
        assert sent < 100, "the broker buffers without a bound"
        tools.run("pub", f"-t {name} -q 1 -f {shlex.quote(str(scratch))}/payload --repeat 4")
        assert reader.take(4) == [str(1 << 20)] * 4
        sent += 4
    stopped.process.send_signal(signal.SIGCONT)
    kept = sent - broker.counter("dropped_slow_subscriber")
    assert stopped.take(kept) == [str(1 << 20)] * kept
    tools.pub(name, "end")
    assert stopped.take(1) == ["3"]


def test_sys_has_the_counters_and_a_clients_events(tools, name):
    (version,) = tools.run("sub", "-t $SYS/broker/version -C 1")
    assert version.startswith("trifurca version ")
    watcher = tools.start(f"-q 1 -t $SYS/brokers/+/clients/{name}/+")
    tools.pub(name, "hello", options=f"-i {name} -u ada -k 3600")
    came, went = map(json.loads, watcher.take(2))
    assert (came["username"], came["keepalive"], went["reason"]) == ("ada", 600, "normal")
