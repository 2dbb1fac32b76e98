"""Rounds of traffic that each end in a kill, and a restart with some other number of shards.

The seed decides the plan of each round and the sizes of the messages, but not the timing.
"""

import random
import signal
import time
from collections import Counter
from enum import StrEnum

from broker import PATIENCE_S

from .subject import on_trial
from .traffic import Traffic
from .wear import Wear

SHARDS = [1, 2, 3, 4, 5, 8]
ROUNDS_BETWEEN_SETTLING = 10
MIB = 1 << 20


class Moment(StrEnum):
    """When a round's broker ends."""

    UNDER_LOAD = "killed under load"
    AT_ONCE = "killed as clients return"
    STOPPING = "killed after SIGTERM"
    STOPPED = "stopped under load"
    STARTING = "killed while starting"


ENDINGS = [Moment.UNDER_LOAD] * 6 + [Moment.AT_ONCE, *[Moment.STOPPING] * 2, Moment.STOPPED]


class Kills:
    def __init__(self, broker, traffic, seed):
        self.broker, self.traffic = broker, traffic
        self.random = random.Random(seed)
        self.moments, self.endings = Counter(), []
        self.start_time_s = 0.1

    def play_round(self, is_after_settling):
        if not self.endings:
            self.endings = self.random.sample(ENDINGS, len(ENDINGS))
        moment = self.endings.pop()
        # One round in four writes enough for its lanes to go on to another segment.
        is_heavy = self.random.random() < 0.25
        self.traffic.pace.large_share = 0.1 if is_heavy else 0.002
        goal_bytes = self.random.uniform(0, 48 * MIB if is_heavy else 2 * MIB)
        goal_bytes += self.traffic.sent_bytes
        for name, reader in self.traffic.readers.items():
            # Backlogs build up while a reader sleeps. `dead` has nothing while `work` does.
            is_awake = self.random.random() < 0.8
            reader.is_awake = is_awake and (name != "dead" or self.traffic.readers["work"].is_awake)
        self.traffic.set_publishing(True)
        self.traffic.doors.set()
        # An ack has no answer, but is on disk once a later message of its queue is.
        if moment != Moment.AT_ONCE or is_after_settling:
            self.traffic.wait_for_all()
            assert self.traffic.wait(lambda: self.traffic.sent_bytes >= goal_bytes), "a standstill"
        time.sleep(self.random.uniform(0, 0.05))
        self.end(moment)

    def end(self, moment):
        self.broker.check()
        self.traffic.doors.clear()
        process, delay_s = self.broker.process, self.random.expovariate(1 / 0.01)
        if moment == Moment.STOPPED:
            self.broker.stop()
        elif moment == Moment.STOPPING:
            process.terminate()
            time.sleep(delay_s)
        self.broker.kill()
        assert process.returncode in (0, -signal.SIGKILL), self.broker.log[-2000:]
        self.moments[Moment.STOPPED if process.returncode == 0 else moment] += 1

    def restart(self):
        while self.random.random() < 0.3:
            self.broker.launch(self.random.choice(SHARDS))
            time.sleep(self.random.uniform(0, self.start_time_s))
            self.broker.kill()
            with self.broker.process.stdout as stdout:
                self.moments[Moment.AT_ONCE if stdout.read() else Moment.STARTING] += 1
            assert self.broker.process.returncode == -signal.SIGKILL, self.broker.log[-2000:]
        began_at = time.monotonic()
        self.broker.start(self.random.choice(SHARDS))
        self.start_time_s = time.monotonic() - began_at
        self.traffic.inspect()
        self.traffic.judge()


def run(rounds, seed, patience_s=PATIENCE_S, report=print):
    """Returns how often the broker has ended at each `Moment`, unless it is found guilty."""
    began_at = time.monotonic()
    # Destinations stay in the lanes that they were created in, so these are to be several.
    with on_trial(5) as broker, Traffic(broker, seed, patience_s) as traffic:
        kills, wear = Kills(broker, traffic, seed), Wear(broker.data_dir)
        for played in range(1, rounds + 1):
            with wear.watch():
                kills.play_round(is_after_settling=played % ROUNDS_BETWEEN_SETTLING == 1)
            kills.restart()
            if played % ROUNDS_BETWEEN_SETTLING == 0 or played == rounds:
                traffic.doors.set()
                traffic.settle()
                report(f"round {played}, {time.monotonic() - began_at:.0f} s: {traffic.summary()}")
    endings = ", ".join(f"{count} {moment}" for moment, count in kills.moments.most_common())
    report(f"no anomaly in {rounds} rounds: {endings}; {wear}")
    return kills.moments
