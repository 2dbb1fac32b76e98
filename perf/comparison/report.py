"""The report: a JSON file for each section, and the Markdown page that is made from them all."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness import verdict
from tables import markdown

from comparison.options import Options
from comparison.wording import NOT_MEASURED

PAGE = "README.md"
PREFACE = """\
`perf/peers.py` wrote this page, by the method in the manual's page on benchmarking. A figure is a
median, with the range of its runs in brackets. Brokers had one core and payloads 64 bytes unless
it says otherwise. Each ratio is of Trifurca's figure to one from the same turns. Steal is the share
of the CPUs' time that a hypervisor took, and a dedicated host has none."""


@dataclass(frozen=True)
class Target:
    """A row of the table that the report opens with."""

    title: str
    ours: str = ""
    against: str = ""
    ratio: str = ""
    goal: str = ""
    result: str = NOT_MEASURED


@dataclass(frozen=True)
class Section:
    """What a scenario or another part has found."""

    text: str
    targets: Sequence[Target] = ()
    figures: object = None
    """Every run's, for the JSON file."""
    is_complete: bool = True

    def is_met(self) -> bool:
        """Returns whether everything was measured and met its goal."""
        return self.is_complete and all(it.result == verdict(True) for it in self.targets)


def targets_table(targets: Sequence[Target]) -> str:
    """Returns targets in Markdown."""
    heading = ["Target", "Trifurca", "Best peer, or the yardstick", "Ratio", "Goal", "Result"]
    return markdown(heading, [astuple(target) for target in targets])


def settings(options: Options) -> str:
    """Returns when, where and how a section is being measured."""
    version = subprocess.check_output([options.binary, "--version"], text=True).strip()
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC; {version};"
        f" {os.cpu_count()} CPUs, {model[1] if model else platform.machine()};"
        f" Linux {platform.release()}; load average {os.getloadavg()[0]:.2f};"
        f" broker on CPU {options.broker_cpu}, generator on CPU {options.generator_cpu};"
        f" `--repeats {options.repeats} --duration-s {options.duration_s:g}"
        f" --warmup-s {options.warmup_s:g}`"
    )


def stolen_s() -> float:
    """Returns for how long a hypervisor has kept the average CPU from running, since the boot."""
    steal_ticks = int(Path("/proc/stat").read_text(encoding="ascii").split()[8])
    return steal_ticks / os.sysconf("SC_CLK_TCK") / os.sysconf("SC_NPROCESSORS_ONLN")


def save(directory: Path, name: str, title: str, settings: str, section: Section) -> None:
    """Keeps a section, in place of an earlier one of its name."""
    document = {"title": title, "settings": settings, **asdict(section)}
    _replace(directory / f"{name}.json", json.dumps(document, indent=1, ensure_ascii=False))


def render(directory: Path, names: Sequence[str]) -> None:
    """Writes the page, from the sections that this run and earlier ones have kept."""
    targets, sections, missing = [], [], []
    for name in names:
        path = directory / f"{name}.json"
        if not path.exists():
            missing.append(f"`{name}`")
            continue
        kept = json.loads(path.read_text(encoding="utf-8"))
        targets += [Target(**it) for it in kept["targets"]]
        origin = f"`--only {name}`; {kept['settings']}; [every run's figures]({path.name})."
        sections += [f"## {kept['title']}", kept["text"], origin]
    not_run = [f"Not run: {', '.join(missing)}."] if missing else []
    opening = ["# Trifurca against the specialists", targets_table(targets), *not_run, PREFACE]
    _replace(directory / PAGE, "\n\n".join(opening + sections))


def _replace(path: Path, text: str) -> None:
    """Leaves the old file or the new one, whenever the run is interrupted."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text + "\n", encoding="utf-8")
    draft.replace(path)
