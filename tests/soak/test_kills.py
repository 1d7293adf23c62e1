"""SIGKILL at any moment of capture or drain, and eight runs at once, lose nothing and double nothing."""

import mmap
import os
import shutil
import signal
import time
import traceback
from collections import Counter
from random import Random

import pytest

from tests.soak import FULL
from tests.soak.ledger import NO_BUDGET, Ledger
from tests.states import State
from throughline.pipeline import capture, consolidate, intake

KILLS = 250 if FULL else 8  # for each era and phase
CAPTURE, DRAIN = 1, 2
BOTH = [("run",), ("run", "--max-messages", 12), ("backfill",)]
COMMANDS = {CAPTURE: [("capture",), *BOTH], DRAIN: [("consolidate",), ("consolidate", "--drain-only"), *BOTH]}


@pytest.fixture
def phase(monkeypatch, as_if_many_sessions):
    """Bytes shared with forks: the work that is going on, then whether each phase has begun.

    Small batches make many commits to die between.
    """
    monkeypatch.setattr(intake, "_BATCH", 70)  # a batch holds the end of one transcript and the start of the next
    monkeypatch.setattr(consolidate, "_BATCHES_PER_COMMIT", 2)
    with mmap.mmap(-1, 3) as shared:
        for value, owner, name in ((CAPTURE, capture.AgentCapture, "_read"), (DRAIN, consolidate, "file_inbox")):

            def work(*arguments, value=value, real=getattr(owner, name), **options):  # noqa: B008
                shared[0] = shared[value] = value
                try:
                    return real(*arguments, **options)
                finally:
                    shared[0] = 0

            monkeypatch.setattr(owner, name, work)
        yield shared


def killed(cli, phase, arguments, target, delay):
    """Run a command in a fork, and kill it some time into a phase. Return the phase that was hit, or 0 for none."""
    phase[:] = bytes(3)
    watched, inherited = os.pipe()  # closes once the command's own children have ended too
    if not (child := os.fork()):
        try:
            errors = cli(*arguments).stderr.splitlines()
            assert all("the budget is spent" in line for line in errors), errors
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(inherited)
    with open(watched, "rb") as processes:
        while not phase[target]:
            if (ended := os.waitpid(child, os.WNOHANG))[0]:
                assert ended[1] == 0, f"{arguments} failed after an earlier kill"
                return 0
            time.sleep(0.0002)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        processes.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), f"{arguments} failed after an earlier kill"
    return phase[0]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("era", ["jsonl", "sqlite"])
def test_kills_at_random_moments(cli, phase, era):
    random, hits, started = Random(era), Counter(), time.monotonic()
    folder, workspace = cli.home / ".openclaw", cli.workspaces / "main"
    longest = dict.fromkeys(COMMANDS, 0.01)
    while min(hits[CAPTURE], hits[DRAIN]) < KILLS:
        assert hits.total() < 10 * KILLS + 50, f"too few kills land: {hits}"
        ledger = Ledger(State(folder, era))
        ledger.grow(turns=3, lines=20)
        for _ in range(random.randint(1, 8)):
            target = CAPTURE if hits[CAPTURE] <= hits[DRAIN] or not workspace.exists() else DRAIN
            if (command := random.choice(COMMANDS[target]))[0] == "consolidate":
                cli("capture")
            hit = killed(cli, phase, command, target, random.uniform(0, longest[target]))
            hits[hit] += 1
            # One kill in five comes too late, so that the others cover the whole phase on any machine.
            longest[target] *= 1.1 if hit == target else 0.68
            ledger.grow(turns=1, lines=30)
        assert cli("run", *NO_BUDGET).stderr == ""  # no backfill, which may read everything again and hide a loss
        ledger.check(cli, workspace)
        shutil.rmtree(folder)
        shutil.rmtree(workspace)
    landed = f"{hits[CAPTURE]} kills in capture, {hits[DRAIN]} in drain, {hits[0]} too late"
    print(f"\n{era}: {landed}, in {time.monotonic() - started:.0f} s")


@pytest.mark.parametrize("round", range(5 if FULL else 1))
def test_eight_runs_at_once_while_the_gateway_writes(cli, state, round):
    ledger = Ledger(state)
    ledger.grow(turns=10, lines=50)
    commands = [("run",), ("run", "--max-messages", 6), ("capture",), ("backfill",)] * 2
    if round % 2:  # otherwise they race to make the workspace
        cli("capture", "--max-messages", 2)
        commands[-2:] = [("consolidate",), ("consolidate", "--drain-only")]
    runs = [cli.process(*command) for command in commands]
    while any(run.poll() is None for run in runs):
        ledger.grow(turns=1, lines=2)
        time.sleep(0.1)
    for run in runs:
        errors = run.communicate()[1].splitlines()
        assert run.returncode == 0, errors
        assert len(errors) <= 1 and all("is under way" in line or "budget is spent" in line for line in errors)
    cli("run", *NO_BUDGET)
    ledger.check(cli, cli.workspaces / "main")
