"""Every finished turn is read at least once and stored at most once, whatever happens to its transcript."""

import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.soak import FULL
from tests.soak.world import World, script

SEQUENCES = 2500 if FULL else 50  # for each case
FIRST_SEED = int(os.environ.get("SOAK_SEED", 0))
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def play(era, steps):
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        world = World(Path(folder), era)
        with patch("time.time", lambda: world.clock / 1000), patch("time.time_ns", lambda: world.clock * 1_000_000):
            world.play(steps)
        return world


def reduced(era, steps):
    """Leave out every step that the failure does not need."""
    for place in reversed(range(len(steps))):
        try:
            play(era, shorter := steps[:place] + steps[place + 1 :])
        except Exception:
            return reduced(era, shorter)
    return steps


@pytest.mark.parametrize(("era", "many"), [("jsonl", False), ("sqlite", False), ("jsonl", True), ("sqlite", True)])
def test_the_store_equals_the_model(cli, request, era, many):
    if many:
        request.getfixturevalue("as_if_many_sessions")
    first = FIRST_SEED + 2 * many + (era == "sqlite")
    counts, started = Counter(), time.monotonic()
    for seed in range(first, FIRST_SEED + 4 * SEQUENCES, 4):
        try:
            world = play(era, steps := script(seed))
        except Exception as error:
            error.add_note(f"seed {seed} reduces to play({era!r}, {reduced(era, steps)})")
            raise
        counts.update(sequences=1, steps=len(steps), runs=world.runs, memories=len(world.stored))
    print(f"\n{era}: {dict(counts)} in {time.monotonic() - started:.0f} s")
    assert counts["memories"] > 5 * SEQUENCES
