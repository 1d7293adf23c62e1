"""Backfill, run and recall as whole processes, on one generated state."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import hooks, plugin
from benchmarks.generate import Generator
from benchmarks.prose import NOUNS, QUESTIONS
from benchmarks.timing import START, THROUGHLINE, Row, peak_megabytes, ratio


def measure(scratch, era, scale, seed):
    state, home = scratch / era, scratch / f"{era}-memory"
    generator = Generator(state, era, seed).write(agents=4, sessions=round(125 * scale), turns=40)
    os.environ.update(THROUGHLINE_HOME=str(home), OPENCLAW_STATE_DIR=str(state), THROUGHLINE_CONFIG_DIR=str(scratch))
    read = [sys.executable, str(Path(__file__).with_name("baseline_read.py")), state]
    backfill, run = [THROUGHLINE, "backfill"], [THROUGHLINE, "run"]

    def forget():
        shutil.rmtree(home, ignore_errors=True)

    yield ratio(f"{era}: backfill", backfill, read, "read", 5, rounds=5 if scale <= 1 else 3, prepare=forget)
    forget()
    yield Row(f"{era}: backfill, peak memory of a process", peak_megabytes(backfill), 100 if scale <= 1 else 150, "MB")
    kept, whole = sum(path.stat().st_size for path in home.rglob("*")), int(subprocess.check_output(read))
    yield Row(f"{era}: workspace size", 100 * kept / whole, 10, "%", f"{kept / 1e6:.1f} MB of {whole / 1e6:,.0f} MB")
    yield ratio(f"{era}: `run`, nothing new", run, START, "start", 1.5, rounds=21)
    yield ratio(f"{era}: `run`, one new turn", run, START, "start", 2, rounds=21, prepare=generator.add_turn)
    if era == "jsonl":
        for name, query in (("a rare word", NOUNS[4000]), ("a question", generator.prose.one_of(QUESTIONS))):
            recall = [THROUGHLINE, "recall", query, "--agent-id", "agent0"]
            yield ratio(f"`recall`, {name}", recall, START, "start", 1.75, rounds=21)
    yield from plugin.measure(generator, era)
    if era == "jsonl":
        yield from hooks.measure(generator, home / "agent0", scratch)
    shutil.rmtree(state)
