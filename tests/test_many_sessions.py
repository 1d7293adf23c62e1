"""Among many sessions, a turn costs what it does among few, and nothing is overlooked for that."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from xxhash import xxh3_64_hexdigest

from tests.states import HOUR, now
from throughline.pipeline.cursors import STATE_FILE
from throughline.pipeline.older_cursors import OLDER_CURSORS
from throughline.sources.agent import AgentSource

SESSIONS, VAN = 120, "The van is booked."


def fill(cli, state):
    sessions = [state.session(f"s{n}", session_id=f"s{n}").turn(f"Invoice {n} is paid.").age() for n in range(SESSIONS)]
    cli("backfill")
    return sessions


def captured(cli, *arguments):
    return [one["session"] for one in cli.json("run", *arguments)["sessions"] if one["captured"]]


def kept_names(cli):
    workspace = cli.workspaces / "main"
    with closing(sqlite3.connect(workspace / OLDER_CURSORS)) as older:
        names = {name for (name,) in older.execute("SELECT name FROM cursors")}
    return names | set(json.loads((workspace / STATE_FILE).read_bytes())["cursors"])


@pytest.fixture
def listed(monkeypatch):
    real, made = AgentSource.transcripts, []
    monkeypatch.setattr(AgentSource, "transcripts", lambda *given: made.append(real(*given)) or made[-1])
    return made


def test_a_new_turn_lists_and_rewrites_only_a_few(cli, state, listed):
    sessions = fill(cli, state)
    older = (cli.workspaces / "main" / OLDER_CURSORS).read_bytes()
    sessions[-1].turn(VAN)
    assert captured(cli) == [sessions[-1].id]
    assert len(listed[-1].transcripts) < SESSIONS / 3
    assert (cli.workspaces / "main" / STATE_FILE).stat().st_size < 10_000
    assert (cli.workspaces / "main" / OLDER_CURSORS).read_bytes() == older


@pytest.mark.parametrize("how", ["archive", "freeze"])
def test_old_archives_are_left_out_and_a_new_one_of_any_date_is_not(cli, rows, listed, freezer, how):
    *old, live = fill(cli, rows)
    for session in old[2:]:
        freezer.tick(1)
        getattr(session, how)()
    cli("backfill")
    today = datetime.now(UTC)
    for session, date in ((old[0], today), (old[1], datetime(2001, 1, 1, tzinfo=UTC))):
        session.turn(f"The van of {session.id} is booked.")
        freezer.move_to(date)
        getattr(session, how)()
        freezer.move_to(today)
        assert captured(cli) == [session.id]
    live.turn(VAN)
    assert captured(cli) == [live.id]
    assert len(listed[-1].transcripts) < SESSIONS / 2


def test_a_transcript_that_keeps_failing_is_tried_each_time_and_slows_no_run(cli, files, listed):
    broken = files.session("broken", session_id="broken").turn(VAN)
    content = broken.path.read_bytes()
    broken.path.write_bytes(b'{"kind": "unknown"}\n')
    os.utime(broken.path, (1e9, 1e9))
    sessions = [files.session(f"s{number}").turn(f"Invoice {number} is paid.") for number in range(SESSIONS)]
    cli("backfill", code=1)
    for _ in range(2):
        sessions[-1].turn("The lease is signed.")
        assert "broken.jsonl" in cli("run", code=1).stderr
        assert len(listed[-1].transcripts) < SESSIONS / 3
    broken.path.write_bytes(content)
    assert captured(cli) == ["broken"]


@pytest.mark.parametrize("which", [0, 50, SESSIONS - 1])
def test_a_session_of_any_age_goes_on_from_its_cursor(cli, state, which):
    fill(cli, state)[which].turn(VAN)
    (session,) = cli.json("run")["sessions"]
    assert (session["session"], session["messages"], session["lines"]) == (f"s{which}", 2, 1)


def test_a_file_that_arrives_with_an_old_date_is_read(cli, files):
    fill(cli, files)
    os.utime(files.session("copied", session_id="copied").turn(VAN).path, (1e9, 1e9))
    assert captured(cli) == ["copied"]


def test_rows_that_take_the_numbers_of_deleted_ones_are_read(cli, rows):
    sessions = fill(cli, rows)
    for session in sessions[-3:]:
        session.sql("DELETE FROM transcript_events WHERE session_id = ?", (session.id,))
    sessions[0].turn(VAN)
    for _ in range(5):
        sessions[1].turn("The lease is signed.")
    assert sorted(captured(cli)) == ["s0", "s1"]


@pytest.mark.parametrize(("clock", "wait"), [(1000, 0), (-99 * HOUR, HOUR)], ids=["at once", "under a wrong clock"])
def test_a_row_that_is_edited_in_place_is_read(cli, rows, freezer, clock, wait):
    session = fill(cli, rows)[0]
    freezer.tick(2)
    session.sql("UPDATE transcript_events SET event_json = replace(event_json, 'Invoice 0', 'Receipt 0')")
    query = "UPDATE transcript_rewrite_watermarks SET generation = 'next', updated_at = ? WHERE session_id = 's0'"
    session.sql(query, (now() - 1000 + clock,))
    cli("run")
    freezer.tick(wait / 1000)
    cli("run")
    assert "Receipt 0 is paid." in cli.texts()


def test_a_table_without_rowids_is_still_read(cli, rows):
    sessions = fill(cli, rows)
    with closing(sqlite3.connect(sessions[0].path)) as database:
        database.executescript("""
            ALTER TABLE transcript_events RENAME TO earlier;
            CREATE TABLE transcript_events (
                session_id, seq, event_json, event_zstd, created_at, PRIMARY KEY (session_id, seq)) WITHOUT ROWID;
            INSERT INTO transcript_events SELECT * FROM earlier""")
    sessions[0].turn(VAN)
    assert captured(cli) == ["s0"]


def test_a_secret_of_a_recent_session_masks_a_turn_in_another(cli, state):
    sessions, secret = fill(cli, state), "kD93hfQ27xLp05sW"
    state.session("setup").user(f"The password is {secret}")
    cli("run")
    sessions[-1].turn(f"The router took {secret} at last.")
    cli("run")
    assert "The router took [secret] at last." in cli.texts()


def test_the_cursors_of_deleted_sessions_go_within_the_hour(cli, rows, freezer):
    fill(cli, rows)[0].sql("DELETE FROM transcript_events WHERE session_id IN ('s0', 's60')")
    freezer.tick(HOUR / 1000)
    cli("run")
    assert kept_names(cli) == {f"rows:s{n}" for n in range(SESSIONS) if n not in (0, 60)}


@pytest.mark.parametrize("lost", [STATE_FILE, OLDER_CURSORS])
@pytest.mark.parametrize("damage", [None, b"nonsense" * 999])
def test_losing_either_file_costs_only_time(cli, state, lost, damage):
    sessions, path = fill(cli, state), cli.workspaces / "main" / lost
    path.write_bytes(damage) if damage else path.unlink()
    sessions[60].turn(VAN)
    assert cli("backfill").stderr == ""
    assert len(cli.texts()) == len(kept_names(cli)) + 1 == SESSIONS + 1
    assert cli.json("backfill")["captured"] == 0


def test_a_lost_store_is_filled_again_from_every_session(cli, state):
    fill(cli, state)
    (cli.workspaces / "main" / "memory.sqlite").unlink()
    cli("backfill")
    assert len(cli.texts()) == SESSIONS


def test_a_state_file_of_version_1_keeps_its_positions(cli, state, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("throughline.pipeline.cursors._MOST_AT_HAND", SESSIONS)
        sessions, path = fill(cli, state), cli.workspaces / "main" / STATE_FILE
    saved = json.loads(path.read_bytes())
    members = json.dumps({"version": 1, "settled": "x"} | {key: saved[key] for key in ("rules", "waiting", "cursors")})
    path.write_text(f'{{"check":"{xxh3_64_hexdigest(members[1:].encode())}",{members[1:]}')
    sessions[7].turn(VAN)
    assert captured(cli) == ["s7"]
    assert len(kept_names(cli)) == SESSIONS


def test_a_file_name_that_is_not_utf_8_stops_no_other(cli, files):
    session = files.session().turn(VAN)
    try:
        session.path.with_name(os.fsdecode(b"caf\xe9.jsonl")).write_bytes(session.path.read_bytes())
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert "is not UTF-8: rename the file" in cli("run", code=1).stderr
    assert cli.texts() == [VAN]
