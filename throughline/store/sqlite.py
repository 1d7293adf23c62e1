"""The default store: one SQLite file, with FTS5 as a plain index from terms and labels to memory numbers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import orjson

from throughline.errors import ThroughlineError
from throughline.model import Memory, Origin, View
from throughline.store import numbering
from throughline.store.base import Selection
from throughline.store.index import (
    EVERY_KIND,
    MAX_COMPLETIONS,
    Placed,
    Syntax,
    indexed,
    json_array,
    range_of,
    vocabulary_of,
)
from throughline.store.numbered import NumberedStore
from throughline.store.numbering import ACTION, FLAGS, IN_THREAD, THREAD_SHIFT, TURN_SHIFT, Thread
from throughline.store.sqlite_file import DUE_AT, IS_OPEN, LISTED, SqliteFile
from throughline.store.terms import INDEX_VERSION
from throughline.workspace import Workspace

_SELECT = f"""SELECT m.number, m.id, m.type, at, text, origin, turn, delivered_to, web, mirror, detail
    FROM memories m JOIN threads t ON t.number = m.number >> {THREAD_SHIFT}"""
_FTS5 = Syntax('"', " AND ", " OR ", " NOT ")


def open_in(workspace: Workspace) -> "SqliteStore":
    if workspace.store_is_lost:
        raise ThroughlineError(f"{workspace.store_path} is missing: restore it, or run `throughline backfill`")
    return SqliteStore(workspace.store_path)


class SqliteStore(SqliteFile, NumberedStore):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._origins: dict[str, Origin] = {}
        if self.value("SELECT index_version FROM totals") != INDEX_VERSION:
            self._reindex()

    def add_occurrences(self, of: str, occurrences: Sequence[Memory]) -> None:
        records = [(one.id, of, orjson.dumps(one._replace(text=""), tuple).decode()) for one in occurrences]
        self.write("INSERT OR IGNORE INTO occurrences VALUES (?, ?, ?)", records)
        self.write("UPDATE occurrences SET memory = ? WHERE memory = ?", [(of, one.id) for one in occurrences])

    def repeated_between(self, memory_id: str, since: int, until: int) -> bool:
        at = f"json_extract(record, '$[{Memory._fields.index('at')}]')"
        query = f"SELECT EXISTS (SELECT 1 FROM occurrences WHERE memory = ? AND {at} BETWEEN ? AND ?)"
        return bool(self.value(query, memory_id, since, until))

    def occurrences(self, ids: Collection[str] | None = None) -> Iterator[tuple[str, Memory]]:
        where, parameters = ("", ()) if ids is None else (f"WHERE memory IN {LISTED}", (json_array(ids),))
        for of, record in self.rows(f"SELECT memory, record FROM occurrences {where}", *parameters):
            yield of, Memory.from_row(orjson.loads(record))

    def add_tombstones(self, tombstones: Mapping[str, int]) -> None:
        self.write(
            "INSERT INTO tombstones VALUES (?1, ?2) ON CONFLICT DO UPDATE SET at = max(at, ?2)", tombstones.items()
        )

    def tombstones(self, names: Collection[str] | None = None) -> dict[str, int]:
        where, parameters = ("", ()) if names is None else (f"WHERE id IN {LISTED}", (json_array(names),))
        return dict(self.rows(f"SELECT id, at FROM tombstones {where}", *parameters))

    def retired(self, ids: Collection[str]) -> set[str]:
        query = """SELECT value FROM json_each(?)
            WHERE value IN (SELECT id FROM occurrences) OR value IN (SELECT id FROM tombstones)"""
        return {memory_id for (memory_id,) in self.rows(query, json_array(ids))}

    def postings(self, terms: Sequence[str], selection: Selection) -> list[int]:
        matching, parameters = _matching(selection, terms)
        numbers: list[int] = orjson.loads(
            self.value(f"SELECT json_group_array(rowid) FROM terms WHERE {matching}", *parameters)
        )
        return numbers

    def known_terms(self, terms: Iterable[str], prefix: str = "") -> list[str]:
        query = f"""SELECT term FROM vocabulary WHERE term IN {LISTED} UNION
            SELECT * FROM (SELECT term FROM vocabulary WHERE term > ? AND term < ? LIMIT {MAX_COMPLETIONS})"""
        return [term for (term,) in self.rows(query, json_array(terms), prefix, prefix and prefix + "\U0010ffff")]

    def fetch(self, numbers: Collection[int]) -> dict[int, Memory]:
        return dict(self._select(f"WHERE m.number IN {LISTED}", json_array(numbers)))

    def actions_in(self, turns: Collection[int]) -> dict[int, Memory]:
        numbers = f"""SELECT number FROM json_each(?) CROSS JOIN memories
            ON number BETWEEN value << {TURN_SHIFT} AND ((value + 1) << {TURN_SHIFT}) - 1 WHERE number & {ACTION}"""
        return dict(self._select(f"WHERE m.number IN ({numbers})", json_array(turns)))

    def scan(self, selection: Selection) -> Iterator[Memory]:
        where, parameters = _where(selection)
        return (memory for _, memory in self._select(f"{where} ORDER BY m.number", *parameters))

    def overdue(self, view: View, now: int, limit: int) -> list[Memory]:
        seen, parameters = "", []
        if view.each_of:
            seen = "AND +number IN (SELECT rowid FROM terms(?))"
            parameters = [_FTS5.match(Selection(view).with_any("is:open"))]
        numbers = f"""SELECT number FROM memories INDEXED BY open_by_due_date
            WHERE {IS_OPEN} AND {DUE_AT} BETWEEN 1 AND ? {seen} ORDER BY {DUE_AT} DESC, number LIMIT ?"""
        clauses = f"WHERE m.number IN ({numbers}) ORDER BY {DUE_AT} DESC, m.number"
        return [memory for _, memory in self._select(clauses, now - 1, *parameters, limit)]

    def starting_with(self, prefix: str) -> list[Memory]:
        return [memory for _, memory in self._select("WHERE m.id >= ? AND m.id < ?", *range_of(prefix))]

    def sessions_starting_with(self, prefix: str) -> set[str]:
        query = f"""SELECT session FROM threads t
            WHERE session >= ? AND session < ? AND EXISTS (SELECT 1 FROM memories m WHERE {IN_THREAD})"""
        return {session for (session,) in self.rows(query, *range_of(prefix))}

    def of_session(self, session: str) -> list[Memory]:
        numbers = f"SELECT m.number FROM threads t CROSS JOIN memories m ON {IN_THREAD} WHERE session = ?"
        return [memory for _, memory in self._select(f"WHERE m.number IN ({numbers}) ORDER BY m.number", session)]

    def size(self) -> tuple[int, int]:
        memories, threads = next(self.rows("SELECT memories, threads FROM totals"))
        return memories, threads

    def without_vector(self, limit: int) -> dict[int, Memory]:
        lacking = f"NOT m.number & {ACTION} AND m.number NOT IN (SELECT number FROM vectors)"
        return dict(self._select(f"WHERE {lacking} ORDER BY m.number DESC LIMIT ?", limit))

    def put_vectors(self, vectors: Iterable[tuple[int, bytes]]) -> None:
        self.write("INSERT OR REPLACE INTO vectors SELECT number, ?2 FROM memories WHERE number = ?1", vectors)

    def vectors(self) -> list[tuple[int, bytes]]:
        return list(self.rows("SELECT number, vector FROM vectors ORDER BY number"))

    def drop_vectors(self) -> None:
        self.write("DELETE FROM vectors")

    def _insert(self, placed: list[Placed]) -> None:
        vocabulary: set[str] = set()
        rows, documents = [], []
        for number, memory, detail, terms, labels in indexed(placed):
            vocabulary.update(terms)
            rows.append((number, *memory[:4], memory.turn, memory.delivered_to, +memory.web, +memory.mirror, detail))
            documents.append((number, f"{' '.join(terms)} {labels}"))
        # FTS5 starts a new segment whenever a number is lower than the one before.
        self.write("INSERT INTO terms (rowid, words) VALUES (?, ?)", sorted(documents))
        self.write("INSERT INTO memories VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", sorted(rows))
        known = json_array(vocabulary_of(vocabulary))
        self.write("INSERT OR IGNORE INTO vocabulary SELECT value FROM json_each(?)", [(known,)])
        self.write("UPDATE totals SET memories = memories + ?", [(len(rows),)])

    def _delete(self, placed: list[Placed]) -> None:
        documents = [(number, f"{' '.join(terms)} {labels}") for number, _, _, terms, labels in indexed(placed)]
        self.write("INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)", sorted(documents))
        for table in ("memories", "vectors"):
            self.write(f"DELETE FROM {table} WHERE number = ?", [(number,) for number, _ in placed])
        self.write("UPDATE totals SET memories = memories - ?", [(len(placed),)])

    def _reindex(self) -> None:
        with self.transaction():
            self.write("INSERT INTO terms (terms) VALUES ('delete-all')")
            for table in ("vocabulary", "vectors"):
                self.write(f"DELETE FROM {table}")
            self.write("UPDATE totals SET memories = 0, index_version = ?", [(INDEX_VERSION,)])
            after = -1
            while placed := list(islice(self._select("WHERE m.number > ? ORDER BY m.number", after), 10_000)):
                after = placed[-1][0] | FLAGS
                self.write("DELETE FROM memories WHERE number BETWEEN ? AND ?", [(placed[0][0], after)])
                self._insert(placed)

    def _last_thread(self, memory: Memory) -> Thread | None:
        query = """SELECT number, last_slot, last_turn FROM threads
            WHERE session = ? AND number <= ? AND origin = ? ORDER BY number DESC LIMIT 1"""
        highest = numbering.threads_of_hour(memory.at)[1]
        row = next(self.rows(query, memory.origin.session, highest, json_array(memory.origin)), None)
        return Thread(*row) if row else None

    def _new_thread(self, memory: Memory) -> Thread:
        query = "SELECT coalesce(max(number) + 1, ?1) FROM threads WHERE number BETWEEN ?1 AND ?2"
        number = self.value(query, *numbering.threads_of_hour(memory.at))
        self.write(
            "INSERT INTO threads VALUES (?, ?, ?, -1, -1)", [(number, memory.origin.session, json_array(memory.origin))]
        )
        self.write("UPDATE totals SET threads = threads + 1")
        return Thread(number)

    def _save_ends(self, threads: Collection[Thread]) -> None:
        ends = [(thread.slot, thread.turn, thread.number) for thread in threads]
        self.write("UPDATE threads SET last_slot = ?1, last_turn = ?2 WHERE number = ?3 AND last_slot < ?1", ends)

    def _times_of_highest(self, selection: Selection, limit: int) -> list[int]:
        # The index leads, and is read from its end: a list of all that it selects would grow with the store.
        matching, parameters = _matching(selection)
        query = f"""SELECT at FROM terms CROSS JOIN memories ON number = terms.rowid
            WHERE {matching} AND at BETWEEN ? AND ? ORDER BY terms.rowid DESC LIMIT ?"""
        return [at for (at,) in self.rows(query, *parameters, selection.since, selection.until, limit)]

    def _newest(self, selection: Selection, limit: int) -> list[Memory]:
        where, parameters = _where(selection)
        return [m for _, m in self._select(f"{where} ORDER BY at DESC, m.number DESC LIMIT ?", *parameters, limit)]

    def _with_ids(self, ids: Collection[str]) -> list[Placed]:
        return list(self._select(f"WHERE m.id IN {LISTED}", json_array(ids)))

    def _select(self, clauses: str, *parameters: object) -> Iterator[Placed]:
        rows, origins = self.rows(f"{_SELECT} {clauses}", *parameters), self._origins
        for number, name, sort, at, text, origin, turn, to, web, mirror, detail in rows:
            origin, detail = origins.get(origin) or self._decoded(origin), detail and orjson.loads(detail)
            yield number, Memory(name, sort, at, text, origin, turn, to, web == 1, mirror == 1, detail)

    def _decoded(self, origin: str) -> Origin:
        if len(self._origins) > 10_000:
            self._origins.clear()
        return self._origins.setdefault(origin, Origin(*orjson.loads(origin)))


def _matching(selection: Selection, terms: Sequence[str] = ()) -> tuple[str, list[object]]:
    """Return the condition on the index. FTS5's own NOT runs on past a period's end until something matches."""
    bounds = numbering.numbers_between(selection.since, selection.until)
    condition = "terms MATCH ? AND terms.rowid BETWEEN ? AND ?"
    if selection.without and selection.since:
        kept, parameters = _matching(selection._replace(without=frozenset()), terms)
        left_out = f"+terms.rowid NOT IN (SELECT rowid FROM terms WHERE {condition})"
        return f"{kept} AND {left_out}", [*parameters, _FTS5.any_of(selection.without), *bounds]
    return condition, [_FTS5.match(selection, terms) or _FTS5.any_of(EVERY_KIND), *bounds]


def _where(selection: Selection) -> tuple[str, list[object]]:
    period = selection.since, selection.until
    if _FTS5.match(selection):
        matching, parameters = _matching(selection)
        numbers = f"m.number IN (SELECT rowid FROM terms WHERE {matching})"
        return f"WHERE {numbers} AND at BETWEEN ? AND ?", [*parameters, *period]
    return "WHERE m.number BETWEEN ? AND ? AND at BETWEEN ? AND ?", [*numbering.numbers_between(*period), *period]
