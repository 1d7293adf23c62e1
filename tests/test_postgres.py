"""What only a shared server brings: many gateways, one key, outages and passwords."""

import json
import shutil
import threading
import time
from contextlib import closing

import pytest

from tests.postgres_server import PASSWORD, ROLE
from tests.states import DAY, State, now
from throughline.config import load_settings
from throughline.operations.resident import Resident
from throughline.pipeline.filing import Filing
from throughline.store import open_store
from throughline.workspace import Workspace

VAN, DISK, PARTY = "The van is booked.", "The disk is 91% full.", "The zanzibar party is on Friday."


@pytest.fixture(autouse=True)
def shared_key(database, monkeypatch, tmp_path):
    (tmp_path / "shared.key").write_text("5a" * 32 + "\n")
    monkeypatch.setenv("THROUGHLINE_KEY_FILE", str(tmp_path / "shared.key"))
    monkeypatch.setenv("THROUGHLINE_STORE", "postgres")


def gateway(cli, name):
    """Return another installation, and the options that capture it into a workspace of its own."""
    state = State(cli.home / name / "state")
    return state, ("--state-dir", state.path, "--agent", f"main={cli.home / name / 'memory'}")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finish(processes):
    for process in processes:
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors


def test_eight_gateways_lose_and_double_nothing_through_a_crash(cli, files, server, database, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_POSTGRES_WAIT", "60")
    everywhere = files.session("explicit:shared").turn(VAN)
    expected, commands = [VAN], []
    for number in range(8):
        state, options = gateway(cli, f"gateway{number}")
        for session in range(30):
            texts = [f"Parcel {number}-{session}-{parcel} has left the depot." for parcel in range(40)]
            state.direct(f"9{number}{session}").turn("\n".join(texts))
            expected += texts
        state.session("explicit:shared", session_id=everywhere.id).rewrite(everywhere.entries)
        commands.append(("run", "--json", *options))
    files.session().turn(PARTY)
    finish([cli.process("run"), *(cli.process(*command, "--max-sessions", 15) for command in commands)])
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    # One drain is held with its memories written and not committed, and seven wait for their turn.
    with closing(server.connect(database)) as holder:
        holder.execute("BEGIN; LOCK throughline_main.vocabulary")
        running = [cli.process(*command) for command in commands]
        until(lambda: server.sql(database, waiting) == [(8,)])
        server.stop("immediate")
    server.start()
    finish([*running, cli.process("consolidate"), cli.process("forget", "--matching", "zanzibar", "--yes")])
    assert cli.texts() == sorted(expected) and not list(cli.home.glob("gateway*/memory/inbox/*"))
    assert server.sql(database, "SELECT memories FROM throughline_main.totals") == [(len(expected),)]


def test_a_connection_lost_inside_a_drain_is_retried(cli, files, server, monkeypatch):
    fold, crashes = Filing.fold_mirrors, [1]

    def crash_first(filing):
        if crashes and crashes.pop():
            server.stop("immediate")
            threading.Timer(0.3, server.start).start()
        fold(filing)

    monkeypatch.setattr(Filing, "fold_mirrors", crash_first)
    files.session().turn(VAN)
    cli("run")
    assert cli.texts() == [VAN] and not crashes


def test_the_inbox_keeps_everything_through_an_outage(cli, files, server, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_POSTGRES_WAIT", "0")
    session = files.session().turn(VAN)
    cli("run")
    with closing(open_store(Workspace(str(cli.workspaces / "main")))) as resident:
        server.stop()
        session.turn(DISK)
        assert "cannot reach PostgreSQL" in cli("run", code=1).stderr
        assert "cannot reach PostgreSQL" in cli("recall", "van", code=1).stderr
        session.path.unlink()
        server.start()
        cli("consolidate", "--drain-only")
        assert cli.texts() == [DISK, VAN] and resident.size()[0] == 2


def test_a_turn_does_not_wait_for_the_server(cli, files, server, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_POSTGRES_WAIT", "600")
    files.session().turn(VAN)
    server.stop()
    request = {"id": 1, "hook": "prompt", "caller": {"sessionKey": "agent:main:main"}, "message": "van"}
    answer, _ = cli.process("bridge", stdin=-1).communicate(json.dumps(request) + "\n", timeout=60)
    assert "cannot reach PostgreSQL" in json.loads(answer)["error"]


@pytest.mark.parametrize("store", ["postgres", "sqlite"])
def test_a_resident_process_does_not_drain_a_new_workspace_into_the_old_store(cli, files, server, database, store):
    files.session().turn(VAN).turn(DISK)
    cli("run")
    cli("forget", "--matching", "van", "--yes")
    with closing(Resident(load_settings(), {}, lambda report: None)) as resident:
        resident.library("main", None)
        (cli.workspaces / "main").rename(cli.home / "away")
        resident.settings = resident.settings._replace(store=store, key_file="")
        resident.catch_up("main")
    assert server.sql(database, "SELECT count(*) FROM throughline_main.memories") == [(1,)]


def test_gateways_share_a_memory_only_under_one_key(cli, files, monkeypatch):
    files.session().turn(VAN)
    cli("run")
    (second, with_key), (third, without) = gateway(cli, "second"), gateway(cli, "third")
    second.session().turn(DISK)
    third.session().turn(PARTY)
    cli("run", *with_key)
    monkeypatch.delenv("THROUGHLINE_KEY_FILE")
    assert "under another hashing key" in cli("run", *without, code=2).stderr
    assert "under another hashing key" in cli("recall", "van", "-w", cli.home / "third" / "memory", code=2).stderr
    assert cli.texts() == [DISK, VAN]


def test_joining_opens_the_agents_of_the_key(cli, files, monkeypatch, tmp_path):
    assert "no agent under this hashing key" in cli("join", code=2).stderr
    files.session().turn(VAN)
    cli("run")
    monkeypatch.delenv("THROUGHLINE_KEY_FILE")
    files.session(agent="other").turn(DISK)
    cli("run")
    shutil.rmtree(cli.workspaces)
    assert "no hashing key is named" in cli("join", code=2).stderr
    assert "cannot read the key_file" in cli("join", "--key", tmp_path / "absent", code=2).stderr
    assert "64 hex digits" in cli("join", "--key", files.path / "openclaw.json", code=2).stderr
    joined = cli("join", "--key", tmp_path / "shared.key", "--json")
    assert [one["agent"] for one in json.loads(joined.stdout)] == ["main"] and "[other] left out" in joined.stderr
    assert cli.recall("van") == [VAN]


def test_the_server_is_named_by_the_config_file_or_by_libpq(cli, files, server, database, monkeypatch, tmp_path):
    monkeypatch.delenv("THROUGHLINE_POSTGRES_URL")
    files.session().turn(VAN)
    assert "no PostgreSQL server is named" in cli("run", code=2).stderr
    (tmp_path / "throughline.toml").write_text(f'postgres_url = "{server.url(database)}"')
    cli("run", "--config-dir", tmp_path)
    assert cli.recall("van", "--config-dir", tmp_path) == [VAN]
    for name, value in {"HOST": server.folder, "DATABASE": database, "USER": ROLE, "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    assert cli.recall("van") == [VAN] and PASSWORD.encode() not in cli.stored_bytes()


@pytest.mark.parametrize(
    ("url", "code", "cause"),
    [
        ("postgresql://gateway:{password}x@/{database}?host={folder}", 2, "password is wrong"),
        ("postgresql://gateway:{password}%zz@/{database}?host={folder}", 2, "no connection string"),
        ("host={folder} user=gateway password=my {password}", 2, "no connection string"),
        ("host={folder} user=gateway password={password} dbname={password}", 2, "does not exist"),
        ("host={folder} sslmode={password}", 2, "invalid value"),
        ("host={folder}/{password}", 1, "cannot reach"),
    ],
)
def test_a_failure_to_connect_tells_no_password(cli, files, server, database, monkeypatch, url, code, cause):
    url = url.format(password=PASSWORD, database=database, folder=server.folder)
    monkeypatch.setenv("THROUGHLINE_POSTGRES_URL", url)
    monkeypatch.setenv("THROUGHLINE_POSTGRES_WAIT", "0")
    files.session().turn(VAN)
    told = cli("run", code=code).output + cli("status", code=1).output
    assert cause in told and PASSWORD not in told and PASSWORD.encode() not in cli.stored_bytes()


@pytest.mark.parametrize(
    ("statement", "code", "cause"),
    [
        ("UPDATE throughline_main.totals SET version = version + 1", 2, "newer Throughline"),
        ("UPDATE throughline_main.totals SET index_version = index_version + 1", 2, "newer Throughline"),
        ("DROP SCHEMA throughline_main CASCADE", 1, "has no memory of agent main"),
        ("ALTER SCHEMA throughline_main OWNER TO admin", 1, "InsufficientPrivilege"),
    ],
)
def test_a_schema_that_cannot_be_used_is_a_loud_failure(cli, files, server, database, statement, code, cause):
    files.session().turn(VAN)
    cli("run")
    server.sql(database, statement)
    assert cause in cli("recall", "van", code=code).stderr


def test_an_older_index_is_built_again(cli, files, server, database):
    files.session().turn(VAN).turn(DISK)
    cli("run")
    server.sql(database, "UPDATE throughline_main.totals SET index_version = 0")
    server.sql(database, "UPDATE throughline_main.memories SET words = ''")
    assert cli.recall("van") == [VAN]


def test_a_schema_of_version_1_opens_whole(cli, files, server, database):
    files.session().turn(VAN).turn("I will call the roofer tomorrow.", at=now() - 5 * DAY)
    cli("backfill")
    before, overdue = cli("export").stdout.splitlines(), cli.json("recent")[0]
    server.sql(database, "DROP INDEX throughline_main.open_by_due_date; UPDATE throughline_main.totals SET version = 1")
    assert cli.json("recent")[0] == overdue and overdue["overdue"]
    assert cli("export").stdout.splitlines() == before
    assert server.sql(database, "SELECT count(*) FROM pg_indexes WHERE indexname = 'open_by_due_date'") == [(1,)]


def test_a_role_needs_only_a_schema_of_its_own(cli, files, server, database, monkeypatch):
    server.sql(database, f"CREATE ROLE desk LOGIN PASSWORD '{PASSWORD}'")
    server.sql(database, "CREATE SCHEMA throughline_main AUTHORIZATION desk")
    monkeypatch.setenv("THROUGHLINE_POSTGRES_URL", server.url(database, "desk"))
    files.session().turn(VAN).turn(PARTY)
    cli("run")
    cli("forget", "--matching", "zanzibar", "--yes")
    assert cli.texts() == [VAN] and b"zanzibar" not in server.stored_bytes(database)


def test_a_database_that_cannot_hold_every_script_is_refused(cli, files, server, monkeypatch):
    monkeypatch.setenv(
        "THROUGHLINE_POSTGRES_URL", server.url(server.new_database("ENCODING LATIN1 TEMPLATE template0"))
    )
    files.session().turn(VAN)
    assert "not in UTF8" in cli("run", code=2).stderr


def test_forget_says_what_an_old_snapshot_and_the_wal_keep(cli, files, server, database, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_POSTGRES_WAIT", "0")
    files.session().turn(VAN).turn(PARTY)
    cli("run")
    forget = ("forget", "--matching", "zanzibar", "--yes")
    with server.connect(database) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert "keeps old rows" in cli(*forget, code=1).stderr
        assert cli.texts() == [VAN] and b"zanzibar" in server.stored_bytes(database)
    monkeypatch.delenv("THROUGHLINE_POSTGRES_WAIT")
    assert "WAL and backups" in cli(*forget).stderr
    assert b"zanzibar" not in server.stored_bytes(database) + server.log.read_bytes()
