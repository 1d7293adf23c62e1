"""The sidecar, status, quiet mode and the progress bar."""

import gc
import json
import os
import pty
import signal
import subprocess
import sys
import time
import tracemalloc

import pytest

from tests.rig.waiting import wait_until
from throughline.config import load_settings
from throughline.operations import sidecar
from throughline.operations.resident import Resident
from throughline.pipeline.cursors import CaptureState

VAN = "The van is booked."


def test_the_sidecar_notices_new_agents_consolidates_and_stops_cleanly(cli, state):
    state.session("cron:j1").cron_turn("j1", VAN).cron_turn("j1", VAN)
    metrics = cli.home / "throughline.prom"
    with cli.process("watch", "--interval", "0.1s", "--log-json", "--metrics-file", metrics) as watch:
        try:
            wait_until(lambda: metrics.exists() and len(cli.export()) == 1, "the repeats to be merged")
            state.session(agent="late").turn("The roof is fixed.")
            wait_until(lambda: 'throughline_failures{agent="late"} 0' in metrics.read_text(), "the new agent")
            wait_until(lambda: cli.texts("--agent-id", "late"), "its line")
            cli("status", "--quiet")
        finally:
            watch.send_signal(signal.SIGTERM)
        log = [json.loads(line) for line in watch.stderr]
    assert watch.returncode == 0 and {(entry["level"], entry["agent"]) for entry in log} >= {
        ("info", "main"),
        ("info", "late"),
    }
    assert all(line.startswith("#") or float(line.split()[1]) >= 0 for line in metrics.read_text().splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="counts files in /proc")
def test_many_ticks_leak_neither_memory_nor_files(cli, state):
    session = state.session()
    resident = Resident(load_settings(), {}, lambda report: None)

    def run(ticks):
        for number in range(ticks):
            if number % 10 == 0:
                session.turn(f"Crate {number % 50} is counted.").entries.clear()
            sidecar.tick(resident, str(cli.home / "metrics"))
        gc.collect()  # also empties the interpreter's free lists, which are bounded but count as in use
        return tracemalloc.get_traced_memory()[0], len(os.listdir("/proc/self/fd"))

    run(50)
    tracemalloc.start()
    try:
        memory, files = run(100)
        later_memory, later_files = run(10_000 if os.environ.get("SOAK") else 200)
    finally:
        tracemalloc.stop()
        resident.close()
    assert later_memory - memory < 300_000 and later_files == files


def test_a_run_frees_its_cursors_without_the_garbage_collector(cli, state):
    state.session().turn(VAN)
    gc.collect()
    gc.disable()
    try:
        Resident(load_settings(), {}, lambda report: None).catch_up()
        assert not [found for found in gc.get_objects() if type(found) is CaptureState]
    finally:
        gc.enable()


def test_status_tells_of_backlog_failure_and_staleness(cli, files, freezer):
    session = files.session("a").turn(VAN)
    files.session("b").turn(VAN)
    cli("run", "--max-sessions", 1)
    (status,) = cli.json("status")
    assert (status["state"], status["backlog"]["sessions"], status["counts"]["line"]) == ("ok", 1, 1)
    cli("run")
    freezer.tick(600)
    session.path.with_name("bad.jsonl").mkdir()
    cli("run", "--since", "9d", code=1)
    (status,) = cli.json("status", code=1)
    assert (status["state"], status["lag_seconds"]) == ("failing", 600) and "bad.jsonl" in status["failures"][0]
    session.path.with_name("bad.jsonl").rmdir()
    cli("run")
    assert cli("status", "--quiet").output == ""
    freezer.tick(7200)
    assert "[main] stale" in cli("status", code=1).stdout


def test_quiet_prints_only_failures(cli, files):
    session = files.session().turn(VAN)
    assert cli("run", "--quiet").output == cli("consolidate", "--quiet").output == ""
    session.append_raw(b"broken")
    assert len(cli("run", "--quiet", code=1).output.splitlines()) == 1


def heed_ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_on_a_terminal_a_backfill_shows_a_bar_and_resumes_after_ctrl_c(cli, files):
    for number in range(40):
        files.session(f"s{number}").turn("\n".join(f"Parcel {number}-{line} left." for line in range(1000)))
    screen, terminal = pty.openpty()
    backfill = subprocess.Popen(
        [sys.executable, "-m", "throughline", "backfill"], stdout=terminal, stderr=terminal, preexec_fn=heed_ctrl_c
    )
    shown = b""
    while b" 12/40" not in shown:
        shown += os.read(screen, 9999)
    backfill.send_signal(signal.SIGINT)
    assert backfill.wait() == 1
    time.sleep(0.05)
    assert b"Traceback" not in os.read(screen, 99999) and b"captured (" not in shown
    os.close(screen), os.close(terminal)
    assert cli.json("backfill")["captured"] < 35
    assert len(cli.texts()) == 40_000
