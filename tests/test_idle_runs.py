"""A run that finds nothing new does next to nothing, and never takes news for nothing."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from throughline.config import load_settings
from throughline.operations import running
from throughline.operations.resident import Resident
from throughline.pipeline import intake
from throughline.pipeline.cursors import STATE_FILE
from throughline.sources.agent import AgentSource

VAN, LEASE = "The van is booked.", "The lease is signed."


def set_time(session, at):
    for path in session.home.rglob("*"):
        os.utime(path, (at, at))


@pytest.fixture
def listings(monkeypatch):
    made = []
    real = AgentSource.transcripts
    monkeypatch.setattr(AgentSource, "transcripts", lambda *given: made.append(given) or real(*given))
    return made


def test_an_idle_run_lists_no_session(cli, state, listings):
    set_time(session := state.session().turn(VAN), time.time() - 60)
    cli("run")
    cli("run")
    assert len(listings) == 1
    session.turn(LEASE)
    cli("run")
    assert cli.texts() == [LEASE, VAN]


def test_a_commit_that_leaves_the_sizes_and_times_of_the_files_alone_is_seen(cli, rows):
    session, earlier = rows.session().turn(VAN), time.time() - 60
    with closing(sqlite3.connect(session.path)) as gateway:
        gateway.execute("CREATE TABLE filler AS SELECT randomblob(200000)")
        gateway.execute("PRAGMA wal_checkpoint(RESTART)")  # later commits reuse the WAL from its start
        set_time(session, earlier)
        assert cli.process("run").communicate()[0].endswith("1 captured, 0 failed\n")
        sizes = [path.stat().st_size for path in sorted(session.path.parent.iterdir())]
        set_time(session.turn(LEASE), earlier)
        assert sizes == [path.stat().st_size for path in sorted(session.path.parent.iterdir())]
        cli("run")
    assert cli.texts() == [LEASE, VAN]


def test_two_commits_within_one_tick_of_a_coarse_clock_are_both_seen(cli, rows):
    session, tick = rows.session().turn(VAN), time.time() + 60
    set_time(session, tick)
    cli("run")
    set_time(session.turn(LEASE), tick)
    cli("run")
    assert cli.texts() == [LEASE, VAN]


def test_what_a_budget_left_is_read_though_no_file_has_changed(cli, state):
    state.session("one").turn(VAN)
    set_time(state.session("two").turn(LEASE), time.time() - 60)
    for _ in range(2):
        cli("run", "--max-sessions", 1)
    assert cli.texts() == [LEASE, VAN]


def test_a_damaged_cursor_is_noticed_though_no_file_has_changed(cli, files, listings):
    files.session().turn(VAN)
    cli("run")
    path = cli.workspaces / "main" / STATE_FILE
    path.write_bytes(path.read_bytes().replace(b"false", b"true "))
    cli("run")
    assert len(listings) == 2


@pytest.mark.parametrize("cores", [1, 2, 8])
def test_a_backfill_counts_what_it_stores_while_it_still_captures(cli, state, monkeypatch, cores):
    monkeypatch.setattr(running, "_CORES", cores)
    monkeypatch.setattr(intake, "_BATCH", 7)
    for agent in ("main", "sales", "support"):
        session = state.session(agent=agent)
        for number in range(60):
            session.turn(f"Invoice {number} is paid.")
    assert cli.json("backfill")["stored"] == 180
    assert len(cli.texts("--agent-id", "sales")) == 60


@pytest.mark.parametrize("by", ["run", "tick"])
def test_native_memory_is_followed_though_no_transcript_has_changed(site, by):
    site.control("install")
    site.cli("run")
    site.write("memory/new.md", LEASE)
    assert site.cli.json("memory", "status")[0]["behind"] == ["memory/new.md"]
    if by == "run":
        site.cli("run")
    else:
        Resident(load_settings(), {}, lambda report: None).catch_up()
    assert site.cli.json("memory", "status")[0]["behind"] == []
