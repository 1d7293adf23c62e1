"""Time things in turns with their baselines, so that whatever else the machine does weighs on both."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path
from statistics import median
from typing import NamedTuple

THROUGHLINE = str(Path(sys.executable).with_name("throughline"))
START = [sys.executable, "-c", "import click, orjson, sqlite3, xxhash"]


class Row(NamedTuple):
    name: str
    figure: float
    target: float | None
    unit: str
    detail: str = ""
    at_least: bool = False

    @property
    def verdict(self):
        if self.target is None:
            return ""
        return "met" if (self.figure >= self.target if self.at_least else self.figure <= self.target) else "missed"

    @property
    def rounded(self):
        return f"{self.figure:,.0f}" if self.figure >= 999.5 else f"{self.figure:.3g}"

    def __str__(self):
        target = "" if self.target is None else f", target {self.target:g}: {self.verdict}"
        return f"{self.name}: {self.rounded} {self.unit}{target}" + f" ({self.detail})" * bool(self.detail)


def p95(samples):
    return sorted(samples)[ceil(0.95 * len(samples)) - 1]


class Probe(NamedTuple):
    """Something to time. Its target is a multiple of the baseline."""

    name: str
    run: Callable[[], object]
    target: float | None = None
    prepare: Callable[[], object] = lambda: None
    rounds: int = 15
    statistic: Callable[[Sequence[float]], float] = median
    patience: float = 6  # seconds, after which no round is begun
    clock: Callable[[], float] = time.perf_counter

    def once(self):
        self.prepare()
        began = self.clock()
        self.run()
        return self.clock() - began


def spent():
    """The processor time of the processes that have ended."""
    return sum(os.times()[2:4])


def finish(command, **options):
    """Run a process to its end. A failure raises, with what the process said."""
    done = subprocess.run(command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} exited {done.returncode}: {done.stderr.decode()[-500:]}")
    return done.stdout


STARTING = Probe("start", lambda: finish(START))


def in_turns(probes):
    """Return the time of each, over as many rounds as the first asks for, or as fit in its patience."""
    rounds, deadline = [], time.monotonic() + probes[0].patience
    while len(rounds) < probes[0].rounds and (not rounds or time.monotonic() < deadline):
        rounds.append([probe.once() for probe in probes])
    return [probe.statistic(taken) for probe, taken in zip(probes, zip(*rounds, strict=True), strict=True)]


def compared(probe, baseline=STARTING):
    return ratio_row(probe.name, *in_turns([probe, baseline]), baseline.name, probe.target)


def ratio_row(name, ours, theirs, baseline, target):
    return Row(name, ours / theirs, target, f"× {baseline}", f"{duration(ours)} to {duration(theirs)}")


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def peak_megabytes(command, environment):
    """Sample a process's resident memory, with its children's share of theirs. This needs Linux."""
    peak = 0
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, StopIteration):  # one of them has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                peak = max(peak, _kilobytes(process.pid, "Rss:") + sum(_kilobytes(pid, "Pss:") for pid in children))
            time.sleep(0.01)
    if process.returncode or not peak:
        raise RuntimeError(f"cannot measure the memory of {' '.join(map(os.fspath, command))}")
    return peak * 1024 / 1e6


def _kilobytes(pid, field):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(field)).split()[1])
