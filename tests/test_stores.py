"""What every store must do, through the command line and through the Store protocol."""

import shutil
from contextlib import closing

import pytest

from tests.states import ADA, BEN, DAY, HOUR, execute, now
from throughline.access import EVERYTHING, NOTHING
from throughline.config import STORES
from throughline.model import Memory, Origin, View
from throughline.store import Selection, open_store
from throughline.store.numbering import TURN_SHIFT
from throughline.workspace import Workspace

ALL = Selection(EVERYTHING)
START = 1_770_000_000_000
PARTY, VAN, DISK = "I'll book the zanzibar surprise party by Friday.", "The van is booked.", "The disk is 91% full."
ODD_TEXTS = [
    "null",
    "it's 50% \\ {a,b} 'x':1 & !y",
    "a\0b",
    "tab\there\n\n# second\r\n",
    "冷蔵庫 हिन्दी 🧊",
    "x" * 20_000,
]


@pytest.fixture(params=STORES)
def backend(request, cli, monkeypatch):
    """Chooses the store. Returns a function for every byte that it keeps."""
    monkeypatch.setenv("THROUGHLINE_STORE", request.param)
    if request.param != "postgres":
        return cli.stored_bytes
    server, database = request.getfixturevalue("server"), request.getfixturevalue("database")
    return lambda: cli.stored_bytes() + server.stored_bytes(database)


@pytest.fixture
def workspace(request, backend, cli):
    workspace = Workspace(str(cli.workspaces / "main"))
    workspace.create("main", request.node.callspec.params["backend"])
    return workspace


@pytest.fixture
def store(workspace):
    with closing(open_store(workspace)) as store:
        yield store


def line(number, text=VAN, kind="chat", session="s1", **fields):
    at = START + number * 1000
    return Memory(f"{number:016x}", "line", at, text, Origin(session, kind), at)._replace(**fields)


def add(store, *memories):
    with store.transaction():
        store.add(memories)
    return list(memories)


def found(store, *terms, selection=ALL):
    numbers = store.postings(terms, selection)
    assert numbers == sorted(numbers)
    return sorted(store.fetch(numbers).values())


def test_a_memory_comes_back_as_it_went_in(workspace, store):
    origin = Origin("s'\0", "cron", "c", "telegram", "telegram:aa", True, True, "telegram:bb", "j1", "Nightly \\ run")
    full = line(99, origin=origin, delivered_to="slack:cc", web=True, mirror=True, detail={"count": 2})
    memories = add(store, *(line(number, text) for number, text in enumerate(ODD_TEXTS)), full)
    with closing(open_store(workspace)) as again:
        assert sorted(again.get([memory.id for memory in memories] + ["absent"])) == memories
        assert sorted(again.scan(ALL)) == memories and again.size() == (len(memories), 2)
        assert [found(again, term) for term in ("null", "冷蔵", "हिन्दी")] == [[memories[n]] for n in (0, 4, 4)]


def test_nothing_is_asked_of_nothing(store):
    with store.transaction():
        store.add([])
        store.replace({})
        store.remove([])
        store.add_tombstones({})
        store.put_vectors([])
    assert store.get([]) == store.latest(ALL, 5) == store.postings((), ALL) == store.known_terms([]) == []
    assert store.fetch([]) == store.actions_in([]) == store.tombstones([]) == {} and store.retired([]) == set()


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(KeyError), store.transaction():
        store.add([line(1)])
        store.add_tombstones({"session:s1": START})
        raise KeyError
    assert (store.size(), list(store.scan(ALL)), store.tombstones()) == ((0, 0), [], {})
    assert add(store, line(1)) == found(store, "van")


def test_overdue_commitments_come_by_their_due_date_and_only_to_their_readers(store):
    def promise(number, due_at, kind="chat", status="open"):
        detail = {"status": status, "due": None, "due_at": due_at}
        return line(number, 'I\'ll set "due_at":5 \0.', kind, type="commitment", detail=detail)

    late, early, tied, of_job = promise(1, START + 9), promise(2, START), promise(3, START + 9), promise(4, 7, "cron")
    add(store, late, early, tied, of_job, promise(5, None), promise(6, START + 10), promise(7, START, status="done"))
    assert store.overdue(EVERYTHING, START + 10, 9) == [late, tied, early, of_job]
    assert store.overdue(EVERYTHING, START + 10, 1) == [late]
    assert store.overdue(View(each_of=(frozenset({"kind:cron"}),)), START + 10, 1) == [of_job]
    assert store.overdue(NOTHING, START + 10, 9) == []


def test_memories_are_found_by_the_start_of_an_id_or_of_a_session(store):
    sessions = ("ab", 'ab"c', "ab", "gone", "b")
    first, quoted, job, gone, _ = add(
        store, *(line(0xAF + n, kind="cron" if n == 2 else "chat", session=name) for n, name in enumerate(sessions))
    )
    with store.transaction():
        store.remove([gone.id])
    assert store.starting_with(first.id[:-1]) == store.starting_with(first.id) == [first]
    assert store.starting_with("%") == []
    assert [store.sessions_starting_with(start) for start in ("a", 'ab"', "g")] == [{"ab", 'ab"c'}, {'ab"c'}, set()]
    assert [store.of_session(name) for name in ("ab", 'ab"c', "a")] == [[first, job], [quoted], []]


def test_terms_labels_views_and_times_select(store):
    chat, cron, late = add(store, line(1), line(2, "The van is late.", "cron"), line(90_000, DISK, "heartbeat"))
    assert (found(store, "van"), found(store, "van", "late"), found(store, "bus")) == ([chat, cron], [cron], [])
    jobs = frozenset({"kind:cron", "kind:heartbeat"})
    for selection, wanted in [
        (ALL.with_any(*jobs), [cron, late]),
        (ALL._replace(without=jobs), [chat]),
        (ALL._replace(since=START + DAY), [late]),
        (ALL._replace(until=START + HOUR), [chat, cron]),
        (Selection(NOTHING), []),
        (Selection(View(frozenset({"kind:chat"}), (jobs, frozenset({"kind:cron"})))), [chat, cron]),
    ]:
        assert found(store, selection=selection) == list(store.scan(selection)) == wanted
        assert store.latest(selection, 2) == wanted[::-1][:2]
    assert store.known_terms(["van", "bus"], "dis") == ["disk", "van"]


def test_the_latest_are_by_time_across_threads(store):
    add(store, line(1), line(9), line(2, session="s2"), line(5, session="s2"))
    assert [memory.at - START for memory in store.latest(ALL, 3)] == [9000, 5000, 2000]


def test_a_long_scan_is_whole_while_other_queries_run(store):
    memories = add(store, *map(line, range(5200)))
    scan = store.scan(ALL)
    assert store.get([next(scan).id]) == memories[:1] and list(scan) == memories[1:]


def test_turns_are_neighbours_across_transactions_and_a_replacement_stays_in_place(store):
    call = line(1, "exec", id="call", type="action", detail={"tool": "exec", "ok": True, "identifiers": {}})
    add(store, call, line(1))
    add(store, line(2))
    first, second = store.postings(["van"], ALL)
    assert (second >> TURN_SHIFT) - (first >> TURN_SHIFT) == 1
    assert list(store.actions_in([first >> TURN_SHIFT, second >> TURN_SHIFT]).values()) == [call]
    with store.transaction():
        store.replace({line(1).id: line(1, DISK)})
        store.remove([line(2).id])
    assert (store.postings(["disk"], ALL), store.postings(["van"], ALL), store.size()) == ([first], [], (2, 1))
    store.tidy()
    assert store.known_terms(["van", "disk"]) == ["disk"]


def test_occurrences_and_tombstones_retire_ids(store):
    head, other = add(store, line(1), line(2))
    with store.transaction():
        store.add_occurrences(other.id, [line(3)])
        store.remove([other.id])
        store.add_occurrences(head.id, [other, other])
        store.add_tombstones({"gone": 5, 'session:"\0': 7})
        store.add_tombstones({"gone": 3})
    assert sorted(store.occurrences([head.id])) == [(head.id, line(2, "")), (head.id, line(3, ""))]
    assert store.repeated_between(head.id, START + 3000, START + DAY) and not store.repeated_between(head.id, 0, START)
    assert store.tombstones() == {"gone": 5, 'session:"\0': 7} and store.tombstones(["gone", "no"]) == {"gone": 5}
    assert store.retired([head.id, other.id, "gone", "no"]) == {other.id, "gone"}


def test_vectors_go_with_their_memories(store):
    add(store, line(1), line(2))
    first, second = sorted(store.without_vector(10))
    with store.transaction():
        store.put_vectors([(second, b"\0\xff"), (first, b"\1"), (12345, b"no such memory")])
        store.remove([line(1).id])
    assert (store.vectors(), store.without_vector(10)) == ([(second, b"\0\xff")], {})
    with store.transaction():
        store.drop_vectors()
    assert list(store.without_vector(10)) == [second]


def test_a_reader_sees_anothers_write_and_a_new_revision(workspace, store):
    before = store.revision()
    assert store.revision() == before
    with closing(open_store(workspace)) as writer:
        add(writer, line(1))
    assert store.revision() != before and found(store, "van") == [line(1)]


def history(state):
    state.direct(ADA).turn(PARTY, sender=ADA)
    ben = state.direct(BEN).user(sender=BEN).call("message", {"channel": "telegram", "target": BEN}).reply(VAN)
    for run in range(3):
        state.session(f"cron:j1:run:{run}").cron_turn("j1", DISK)
    return ben


def recapture(cli):
    (cli.workspaces / "main" / ".openclaw-capture-state.json").unlink()
    cli("backfill")
    cli("consolidate")


def test_each_reader_recalls_their_own_and_a_repeat_counts_once(backend, cli, rows):
    ben = history(rows)
    cli("run")
    assert cli.json("consolidate")[0]["merged"] == 2
    before = cli.export()
    recapture(cli)
    assert cli.export() == before and [hit["count"] for hit in cli.json("recall", "how full is the disk?")] == [3]
    assert cli.recall("suprise") == [PARTY] and cli.recall("book", "--as", ben.key) == [VAN]
    assert [action["tool"] for action in cli.json("recall", "van")[0]["actions"]] == ["message"]
    assert len(cli.json("actions", "--to", BEN)) == len(cli.json("commitments")) == 1
    assert DISK in cli("recent").stdout and cli("status")


def test_notes_are_kept_and_old_lines_expire(backend, cli, files, monkeypatch):
    files.session().turn(VAN, at=now() - 40 * DAY).turn(DISK)
    cli("backfill")
    cli("remember", "The gate opens at six.", "--label", "Bob's yard")
    monkeypatch.setenv("THROUGHLINE_RETENTION", "30d")
    cli("consolidate")
    assert cli.texts() == [DISK, "The gate opens at six."]
    assert cli.recall("gate", "--label", "bob's yard") == ["The gate opens at six."]


def test_agents_are_kept_apart(backend, cli, files):
    agents = {"main": VAN, "a" * 63 + "1": DISK, "a" * 63 + "2": "The gate is shut."}
    for agent, text in agents.items():
        files.session(agent=agent).turn(text)
    cli("run")
    assert {agent: "".join(cli.texts("--agent-id", agent)) for agent in agents} == agents


@pytest.mark.parametrize("selector", [("--matching", "zanzibar"), ("--person", f"telegram:{ADA}")], ids=lambda s: s[0])
def test_forgotten_text_is_in_no_byte_and_never_comes_back(backend, cli, rows, selector):
    history(rows).turn("\n".join(f"Zone {number} is swept." for number in range(200)), sender=BEN)
    cli("run")
    cli("consolidate")
    kept = [text for text in cli.texts() if "zanzibar" not in text]
    assert b"zanzibar" in backend()
    assert cli("forget", *selector, "--yes").stdout == "2 forgotten\n"
    assert b"zanzibar" not in backend() and cli.texts() == kept
    recapture(cli)
    assert b"zanzibar" not in backend() and cli.texts() == kept


def test_export_and_import_move_a_memory_to_sqlite_and_back(request, backend, cli, rows, monkeypatch, tmp_path):
    ben = history(rows)
    cli("run")
    cli("consolidate")
    cli("forget", "--matching", "zanzibar", "--yes")
    exported, answer = cli("export").stdout, cli.json("recall", "van", "--as", ben.key)
    key = shutil.copy(cli.workspaces / "main" / "hashing.key", tmp_path / "key")
    moving = exported
    for number, name in enumerate(("sqlite", request.node.callspec.params["backend"])):
        monkeypatch.setenv("THROUGHLINE_STORE", name)
        if name == "postgres":
            server = request.getfixturevalue("server")
            monkeypatch.setenv("THROUGHLINE_POSTGRES_URL", server.url(server.new_database()))
        target = ("-w", tmp_path / f"copy{number}")
        assert cli.json("import", "--key", key, *target, input=moving)["imported"] == 3
        moving = cli("export", *target).stdout
        assert moving == exported and cli.json("recall", "van", "--as", ben.key, *target) == answer


@pytest.mark.parametrize("name", ["sqlite", "file"])
def test_a_store_of_version_1_opens_whole(cli, files, monkeypatch, name):
    monkeypatch.setenv("THROUGHLINE_STORE", name)
    files.session().turn("The van is booked. I'll send the contract by Friday.")
    cli("run")
    path, before = cli.workspaces / "main" / "memory.sqlite", (cli.export(), cli.json("commitments"))
    execute(path, "DROP INDEX open_by_due_date")
    execute(path, "PRAGMA user_version = 1")
    assert (cli.export(), cli.json("commitments")) == before and before[1]
    assert execute(path, "SELECT name FROM sqlite_master WHERE name = 'open_by_due_date'")
