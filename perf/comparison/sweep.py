"""The rate with 1, 2, 4 and more pinned shards, with the generator on this host or another."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import brokers
import harness
from brokers import Broker, Launcher
from tables import markdown

from comparison import runs, wording
from comparison.options import Options
from comparison.report import Section
from comparison.runs import Sample
from comparison.scenarios import Figure, Scenario

PAIRS_PER_SHARD = 16
WINDOW = 1024


def _load(shards: int) -> Scenario:
    pairs = PAIRS_PER_SHARD * shards
    shape = f"--publishers {pairs} --consumers {pairs} --topics {pairs} --window {WINDOW}"
    return Scenario("sweep", "", "mqtt", shape=shape)


def _start(options: Options, launcher: Launcher, cpus: Sequence[int]) -> Broker:
    launcher = replace(launcher, cpus=cpus)
    if options.listen is None:
        return brokers.trifurca(launcher, options.binary, shards=len(cpus))
    # Others can reach that address, so the broker wants a login.
    password, file = secrets.token_hex(), launcher.directory / "password"
    file.write_text(password)
    launcher, flag = replace(launcher, host=options.listen), f"--admin-password-file={file}"
    broker = brokers.trifurca(launcher, options.binary, flag, shards=len(cpus))
    return replace(broker, login=f"admin:{password}")


def _row(shards: int, samples: dict[int, list[Sample]]) -> list[str]:
    if shards not in samples:
        return [str(shards), f"{wording.NOT_MEASURED}: too few CPUs", "", "", "", ""]
    own = samples[shards]
    gain = runs.median(own, Figure.RATE) / runs.median(samples[1], Figure.RATE)
    return [
        *(str(shards), wording.spread(own, Figure.RATE), wording.number(gain)),
        *(wording.median(own, Figure.CPU), wording.lost(own), wording.median(own, Figure.BUSY)),
    ]


def measure(options: Options) -> Section:
    """Starts a broker for each count that the host has CPUs for, and has them take turns."""
    cpus = [options.broker_cpu, *options.spare_cpus(), options.generator_cpu]
    counts = sorted({options.shards, *(1 << power for power in range(options.shards.bit_length()))})
    most = len(cpus) if options.generator_command else len(cpus) // 2
    samples: dict[int, list[Sample]] = {shards: [] for shards in counts if shards <= most}
    with ExitStack() as stack:
        started = {
            shards: _start(options, stack.enter_context(options.launching()), cpus[:shards])
            for shards in samples
        }
        for _ in range(options.repeats):
            for shards, broker in started.items():
                command = [*(options.generator_command or [str(options.binary)])]
                command += harness.bench("mqtt", broker)
                if not options.generator_command:
                    command += ["--cpus", brokers.cpu_list(cpus[-shards:])]
                samples[shards].append(runs.measure_with(command, options, _load(shards), broker))
    where = (
        "ran through `--generator-command`"
        if options.generator_command
        else "ran on this host, on as many other CPUs as there were shards"
    )
    method = (
        f"MQTT QoS 0, {PAIRS_PER_SHARD} pairs for each shard with {WINDOW:,} in flight each, on the"
        f" shards that their client ids hash to. The generator {where}."
    )
    heading = ["Shards", "Received", "To one shard", "CPU per message", "Lost", "Generator busy"]
    table = markdown(heading, [_row(shards, samples) for shards in counts])
    figures = {shards: runs.raw(own) for shards, own in samples.items()}
    return Section(f"{method}\n\n{table}", [], figures, is_complete=len(samples) == len(counts))
