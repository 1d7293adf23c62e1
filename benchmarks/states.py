"""Backfill a generated state, and then use it through each interface."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import interfaces
from benchmarks.generate import CHATS, Generator
from benchmarks.hooks import hooks
from benchmarks.prose import CjkProse, Prose
from benchmarks.sites import SIZES, Site
from benchmarks.timing import THROUGHLINE, Probe, Row, compared, finish, peak_megabytes, spent

_HERE = Path(__file__).parent
EVERY_INTERFACE = (
    interfaces.runs,
    interfaces.tick,
    interfaces.recall_command,
    interfaces.python_api,
    interfaces.mcp,
    interfaces.plugin,
    hooks,
)


def usual_shape(era, folder, size, seed):
    site = Site(folder)
    generator = Generator(site.state, era, seed).write(agents=4, sessions=round(125 * SIZES[size]), turns=40)
    yield from _backfill(site, megabytes=150 if size == "large" else 100, patience=20)
    yield from _used(site, generator, EVERY_INTERFACE)


def _awkward_shape(era, folder, size, seed, *, agents, sessions, turns, keys=CHATS, prose=Prose, most_calls=3):
    site = Site(folder)
    generator = Generator(site.state, era, seed, prose=prose, most_calls=most_calls).write(
        agents, sessions, turns, keys
    )
    yield from _backfill(site, megabytes=100, patience=6, tokenizer=prose.tokenizer)
    yield from _used(site, generator, (interfaces.runs, interfaces.recall_command, interfaces.plugin))


SHAPES = {
    "long": ("one session of 100,000 messages", partial(_awkward_shape, agents=1, sessions=1, turns=20_000)),
    "tiny": (
        "50,000 cron sessions of one prompt and one reply",
        partial(_awkward_shape, agents=1, sessions=50_000, turns=1, keys=["cron:job:run:{number}"], most_calls=0),
    ),
    "agents": ("50 agents", partial(_awkward_shape, agents=50, sessions=10, turns=40)),
    "cjk": ("CJK text", partial(_awkward_shape, agents=4, sessions=125, turns=40, prose=CjkProse)),
}


def _backfill(site, megabytes, patience, tokenizer="porter"):
    os.sync()  # or the disk would still be busy with the state
    read, bare = [sys.executable, _HERE / "baseline_read.py", site.state], site.folder / "bare.sqlite"
    reading = Probe("read", partial(finish, read))
    whole = int(finish(read, stdout=subprocess.PIPE))
    peak = peak_megabytes([THROUGHLINE, "backfill"], site.environment)
    backfill = Probe("backfill", partial(site.command, "backfill"), 5, site.erase_memory, rounds=5, patience=patience)
    yield compared(backfill, reading)
    yield compared(backfill._replace(name="backfill, processor time", target=None, rounds=1, clock=spent), reading)
    index = partial(finish, [sys.executable, _HERE / "baseline_index.py", site.state, bare, tokenizer])
    floor = Probe("floor: the replies into a plain FTS5 table", index, None, partial(bare.unlink, True), rounds=3)
    yield compared(floor, reading)
    yield Row("backfill, peak memory", peak, megabytes, "MB")
    for name, target, files in (("workspace size", 10, site.home.rglob("*")), ("floor: that table", None, [bare])):
        kept = sum(path.stat().st_size for path in files if path.is_file())
        yield Row(name, 100 * kept / whole, target, "%", f"{kept / 1e6:.3g} of {whole / 1e6:,.0f} MB")


def _used(site, generator, ways):
    site.command("consolidate")  # or a resident process would start the day's beside what is timed
    if generator.era == "jsonl":
        yield compared(Probe("floor: `stat` of every transcript", partial(_stat_all, site.state)))
    for way in ways:
        options = {"rarer": True} if way is interfaces.plugin else {}
        yield from map(compared, way(site, generator, **options))


def _stat_all(state):
    """Nothing else tells for certain that a file has not grown."""
    for folder in state.glob("agents/*/sessions"):
        descriptor = os.open(folder, os.O_RDONLY)
        for entry in os.scandir(descriptor):
            entry.stat()
        os.close(descriptor)
