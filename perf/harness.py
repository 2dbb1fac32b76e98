"""What the measuring scripts share: their common options, their brokers' lifetime, their exit."""

import argparse
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from brokers import Broker, Launcher, RunError

HERE = Path(__file__).resolve().parent
INTERRUPTED = 130


@dataclass(frozen=True)
class Rig:
    """The options that say what is measured, and where."""

    binary: Path
    broker_cpu: int
    generator_cpu: int
    temp_dir: Path

    @contextmanager
    def launching(self) -> Iterator[Launcher]:
        """Gives a launcher whose brokers and files go at the end of the block."""
        with ExitStack() as stack:
            directory = tempfile.TemporaryDirectory(prefix="trifurca-perf-", dir=self.temp_dir)
            yield Launcher(stack, Path(stack.enter_context(directory)), [self.broker_cpu])

    def generator(self, protocol: str, broker: Broker) -> list[str]:
        """Returns the start of a command that loads `broker` and prints its result as JSON."""
        return [str(self.binary), *bench(protocol, broker), "--cpus", str(self.generator_cpu)]

    def describe(self) -> str:
        """Returns a sentence on where things run."""
        return (
            f"Brokers on CPU {self.broker_cpu}, generator on CPU {self.generator_cpu},"
            f" data in {self.temp_dir}, load average {os.getloadavg()[0]:.2f}."
        )


@dataclass(frozen=True)
class Outcome:
    """What a part has to show."""

    text: str
    goals: dict[str, bool]


def bench(protocol: str, broker: Broker) -> list[str]:
    """Returns the arguments that have a generator load `broker` and print its result as JSON."""
    login = f"{broker.login}@" if broker.login else ""
    url = f"{protocol}://{login}{broker.host}:{broker.port}"
    return ["bench", "--json", "--output", os.devnull, "--url", url]


def parser(description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the options of a `Rig`."""
    cpus = sorted(os.sched_getaffinity(0))
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = made.add_argument
    add("--binary", type=Path, default=HERE.parent / "target/release/trifurca", help="Trifurca")
    add("--broker-cpu", type=int, choices=cpus, default=cpus[0], metavar="N", help="for brokers")
    add("--generator-cpu", type=int, choices=cpus, default=cpus[-1], metavar="N", help="for load")
    add("--temp-dir", type=Path, default=Path("/var/tmp"), help="a disk for the brokers' data")
    return made


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Reads the command line, and checks the options of a `Rig`."""
    args = parser.parse_args()
    args.binary, args.temp_dir = args.binary.resolve(), args.temp_dir.resolve()
    if args.broker_cpu == args.generator_cpu:
        parser.error("the brokers and the generator need a CPU each")
    if not args.binary.is_file():
        parser.error(f"{args.binary} is missing; run `cargo build --release`")
    if not args.temp_dir.is_dir():
        parser.error(f"{args.temp_dir} is not a directory")
    return args


def allow_files(parser: argparse.ArgumentParser, needed: int = 0) -> None:
    """Raises the limit on open files for this process and its brokers, and checks that it does."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < needed:
        parser.error(f"a process may have {most:,} open files, of {needed:,} needed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def positive(text: str) -> int:
    """Reads an option that is at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def verdict(is_met: bool) -> str:
    """Words a result."""
    return "met" if is_met else "MISSED"


def report(title: str, measure: Callable[[], Outcome]) -> bool:
    """Measures a part and prints it, and returns whether it met its goals."""
    print(f"\n### {title}\n", flush=True)
    try:
        outcome = measure()
    except (RunError, OSError) as error:
        outcome = Outcome(f"Not measured: {error}", {"Measured": False})
    print(outcome.text, end="\n\n")
    for goal, is_met in outcome.goals.items():
        print(f"- {goal}: {verdict(is_met)}")
    return all(outcome.goals.values())


def run(main: Callable[[], bool]) -> NoReturn:
    """Exits with 0 if `main` returns true. A signal unwinds it, which stops its brokers."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(0 if main() else 1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
