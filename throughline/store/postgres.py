"""The store for many gateways: a schema for each agent on one PostgreSQL server, with GIN as a plain index."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import orjson

from throughline import times
from throughline.config import Settings, load_settings
from throughline.model import Memory, View
from throughline.store import numbering
from throughline.store.base import Selection
from throughline.store.index import MAX_COMPLETIONS, Placed, Syntax, indexed, json_array, range_of, vocabulary_of
from throughline.store.numbered import NumberedStore
from throughline.store.numbering import ACTION, FLAGS, IN_THREAD, TURN_SHIFT, Thread
from throughline.store.postgres_schema import DUE_AT, IS_OPEN, PostgresSchema
from throughline.store.retrying import retried
from throughline.store.terms import INDEX_VERSION
from throughline.workspace import Workspace

_TSQUERY = Syntax("'", " & ", " | ", " & !")
_NAMES = "ARRAY(SELECT json_array_elements_text(%s::json))"
_NUMBERS = "string_to_array(%s, ',')::bigint[]"
# Every search reads the whole of GIN's list of pending entries, so it is merged once this many rows are in it.
_MAX_PENDING = 50
_LATELY = 2 * times.DAY


def open_in(workspace: Workspace) -> "PostgresStore":
    return PostgresStore(workspace, workspace.settings or load_settings())


class PostgresStore(PostgresSchema, NumberedStore):
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        super().__init__(workspace, settings)
        try:
            if self.prepare() != INDEX_VERSION:
                retried(self._reindex)
        except BaseException:
            self.close()
            raise

    def add_occurrences(self, of: str, occurrences: Sequence[Memory]) -> None:
        records = [(_escaped(one.id), one.at, _record(one._replace(text=""))) for one in occurrences]
        insert = """INSERT INTO occurrences SELECT value ->> 0, %s, (value ->> 1)::bigint, value ->> 2
            FROM json_array_elements(%s::json) ON CONFLICT DO NOTHING"""
        self._db.rows(insert, _escaped(of), json_array(records))
        merged = _names(one.id for one in occurrences)
        self._db.rows(f"UPDATE occurrences SET memory = %s WHERE memory = ANY ({_NAMES})", _escaped(of), merged)

    def repeated_between(self, memory_id: str, since: int, until: int) -> bool:
        query = "SELECT EXISTS (SELECT FROM occurrences WHERE memory = %s AND at BETWEEN %s AND %s)"
        return bool(self._db.value(query, _escaped(memory_id), since, until))

    def occurrences(self, ids: Collection[str] | None = None) -> Iterator[tuple[str, Memory]]:
        where, parameters = ("", ()) if ids is None else (f"WHERE memory = ANY ({_NAMES})", (_names(ids),))
        for of, record in self._db.stream(f"SELECT memory, record FROM occurrences {where} ORDER BY id", *parameters):
            yield _unescaped(of), _memory(record)

    def add_tombstones(self, tombstones: Mapping[str, int]) -> None:
        insert = """INSERT INTO tombstones SELECT value ->> 0, (value ->> 1)::bigint FROM json_array_elements(%s::json)
            ON CONFLICT (id) DO UPDATE SET at = greatest(tombstones.at, excluded.at)"""
        self._db.rows(insert, json_array((_escaped(name), at) for name, at in tombstones.items()))

    def tombstones(self, names: Collection[str] | None = None) -> dict[str, int]:
        where, parameters = ("", ()) if names is None else (f"WHERE id = ANY ({_NAMES})", (_names(names),))
        rows = self._db.rows(f"SELECT id, at FROM tombstones {where} ORDER BY id", *parameters)
        return {_unescaped(name): at for name, at in rows}

    def retired(self, ids: Collection[str]) -> set[str]:
        query = f"""SELECT id FROM (SELECT id FROM occurrences UNION ALL SELECT id FROM tombstones) AS retired
            WHERE id = ANY ({_NAMES})"""
        return {_unescaped(memory_id) for (memory_id,) in self._db.rows(query, _names(ids))}

    def postings(self, terms: Sequence[str], selection: Selection) -> list[int]:
        query = "SELECT array_to_json(ARRAY(SELECT number FROM memories WHERE {}))::text"
        bounds = numbering.numbers_between(selection.since, selection.until)
        if match := _TSQUERY.match(selection, terms):
            # The + 0 keeps the planner from walking the primary key, which it takes to be as narrow as a word.
            found = self._db.value(
                query.format("words @@ %s::tsquery AND number + 0 BETWEEN %s AND %s"), match, *bounds
            )
        else:
            found = self._db.value(query.format("number BETWEEN %s AND %s"), *bounds)
        return sorted(orjson.loads(found))

    def known_terms(self, terms: Iterable[str], prefix: str = "") -> list[str]:
        query = f"""SELECT term FROM vocabulary WHERE term = ANY (string_to_array(%s, ' ')) UNION
            (SELECT term FROM vocabulary WHERE term > %s AND term < %s ORDER BY term LIMIT {MAX_COMPLETIONS})"""
        rows = self._db.rows(query, " ".join(terms), prefix, prefix and prefix + "\U0010ffff")
        return sorted(term for (term,) in rows)

    def fetch(self, numbers: Collection[int]) -> dict[int, Memory]:
        return dict(self._select(f"WHERE number = ANY ({_NUMBERS}) ORDER BY number", _numbers(numbers)))

    def actions_in(self, turns: Collection[int]) -> dict[int, Memory]:
        # OFFSET 0 makes it one look-up for each turn, whatever the planner thinks of the table's size.
        query = f"""SELECT number, record FROM unnest({_NUMBERS}) AS turn, LATERAL (SELECT number, record FROM memories
            WHERE number BETWEEN turn << {TURN_SHIFT} AND ((turn + 1) << {TURN_SHIFT}) - 1 AND number & {ACTION} > 0
            OFFSET 0) AS actions ORDER BY number"""
        return {number: _memory(record) for number, record in self._db.rows(query, _numbers(turns))}

    def scan(self, selection: Selection) -> Iterator[Memory]:
        where, parameters = _where(selection)
        rows = self._db.stream(f"SELECT record FROM memories {where} ORDER BY number", *parameters)
        return (_memory(record) for (record,) in rows)

    def overdue(self, view: View, now: int, limit: int) -> list[Memory]:
        seen, parameters = IS_OPEN, []
        if view.each_of:  # such a reader's few are found by their labels, and OFFSET 0 keeps the planner to that
            seen, parameters = "words @@ %s::tsquery OFFSET 0", [_TSQUERY.match(Selection(view).with_any("is:open"))]
        query = f"""SELECT record FROM (SELECT number, record FROM memories WHERE {seen}) AS open
            WHERE {DUE_AT} BETWEEN 1 AND %s ORDER BY {DUE_AT} DESC, number LIMIT %s"""
        return [_memory(record) for (record,) in self._db.rows(query, *parameters, now - 1, limit)]

    def starting_with(self, prefix: str) -> list[Memory]:
        return [memory for _, memory in self._select("WHERE id >= %s AND id < %s", *range_of(_escaped(prefix)))]

    def sessions_starting_with(self, prefix: str) -> set[str]:
        query = f"""SELECT origin FROM threads t
            WHERE starts_with(origin, %s) AND EXISTS (SELECT FROM memories m WHERE {IN_THREAD})"""
        return {orjson.loads(origin)[0] for (origin,) in self._db.rows(query, f'["{_escaped(prefix)}')}

    def of_session(self, session: str) -> list[Memory]:
        query = f"""SELECT record FROM threads t, LATERAL (SELECT number, record FROM memories m WHERE {IN_THREAD}
            OFFSET 0) AS found WHERE starts_with(origin, %s) ORDER BY found.number"""
        return [_memory(record) for (record,) in self._db.rows(query, f'["{_escaped(session)}"')]

    def size(self) -> tuple[int, int]:
        memories, threads = self._db.rows("SELECT memories, threads FROM totals")[0]
        return memories, threads

    def without_vector(self, limit: int) -> dict[int, Memory]:
        lacking = f"number & {ACTION} = 0 AND NOT EXISTS (SELECT FROM vectors WHERE number = memories.number)"
        return dict(self._select(f"WHERE {lacking} ORDER BY number DESC LIMIT %s", limit))

    def put_vectors(self, vectors: Iterable[tuple[int, bytes]]) -> None:
        given = dict(vectors)
        insert = f"""INSERT INTO vectors SELECT number, vector
            FROM unnest({_NUMBERS}, %s::bytea[]) AS given (number, vector) JOIN memories USING (number)
            ON CONFLICT (number) DO UPDATE SET vector = excluded.vector"""
        self._db.rows(insert, _numbers(given), list(given.values()))

    def vectors(self) -> list[tuple[int, bytes]]:
        return list(self._db.stream("SELECT number, vector FROM vectors ORDER BY number"))

    def drop_vectors(self) -> None:
        self._db.rows("DELETE FROM vectors")

    def _insert(self, placed: list[Placed]) -> None:
        if not placed:
            return
        vocabulary: set[str] = set()
        rows = []
        for number, memory, _, terms, labels in indexed(placed):
            vocabulary.update(terms)
            rows.append((number, _escaped(memory.id), memory.at, _record(memory), f"{' '.join(terms)} {labels}"))
        self._db.copy("memories", rows)
        learn = "INSERT INTO vocabulary SELECT string_to_table(%s, ' ') ON CONFLICT DO NOTHING"
        self._db.rows(learn, " ".join(vocabulary_of(vocabulary)))
        total = self._db.value("UPDATE totals SET memories = memories + %s RETURNING memories", len(rows))
        if total % _MAX_PENDING < len(rows):
            self._db.rows("""SELECT gin_clean_pending_list(oid) FROM pg_class
                WHERE oid = 'memories_by_word'::regclass AND pg_has_role(relowner, 'USAGE')""")

    def _delete(self, placed: list[Placed]) -> None:
        if placed:
            for table in ("memories", "vectors"):
                self._db.rows(f"DELETE FROM {table} WHERE number = ANY ({_NUMBERS})", _numbers(dict(placed)))
            self._db.rows("UPDATE totals SET memories = memories - %s", len(placed))

    def _reindex(self) -> None:
        with self.transaction():
            if self._db.value("SELECT index_version FROM totals") == INDEX_VERSION:
                return  # another gateway was first
            self._db.rows(f"DELETE FROM vocabulary; UPDATE totals SET index_version = {INDEX_VERSION}")
            after = -1
            while placed := self._select("WHERE number > %s ORDER BY number LIMIT 10000", after):
                after = placed[-1][0] | FLAGS
                self._delete(placed)
                self._insert(placed)

    def _last_thread(self, memory: Memory) -> Thread | None:
        query = "SELECT number, last_slot, last_turn FROM threads WHERE origin = %s AND number + 0 <= %s"
        rows = self._db.rows(query, json_array(memory.origin), numbering.threads_of_hour(memory.at)[1])
        return Thread(*max(rows)) if rows else None

    def _new_thread(self, memory: Memory) -> Thread:
        first, last = numbering.threads_of_hour(memory.at)
        insert = """WITH counted AS (UPDATE totals SET threads = threads + 1)
            INSERT INTO threads SELECT coalesce(max(number) + 1, %s), %s, -1, -1 FROM threads
            WHERE number BETWEEN %s AND %s RETURNING number"""
        return Thread(self._db.value(insert, first, json_array(memory.origin), first, last))

    def _save_ends(self, threads: Collection[Thread]) -> None:
        if threads:
            update = f"""UPDATE threads SET last_slot = slot, last_turn = turn
                FROM unnest({_NUMBERS}, {_NUMBERS}, {_NUMBERS}) AS ends (thread, slot, turn)
                WHERE number = thread AND last_slot < slot"""
            ends = [(thread.number, thread.slot, thread.turn) for thread in threads]
            self._db.rows(update, *map(_numbers, zip(*ends, strict=True)))

    def _times_of_highest(self, selection: Selection, limit: int) -> list[int]:
        where, parameters = _where(selection)
        rows = self._db.rows(f"SELECT at FROM memories {where} ORDER BY number DESC LIMIT %s", *parameters, limit)
        return [at for (at,) in rows]

    def _newest(self, selection: Selection, limit: int) -> list[Memory]:
        where, parameters = _where(selection)
        return [m for _, m in self._select(f"{where} ORDER BY at DESC, number DESC LIMIT %s", *parameters, limit)]

    def _with_ids(self, ids: Collection[str]) -> list[Placed]:
        return self._select(f"WHERE id = ANY ({_NAMES}) ORDER BY id", _names(ids)) if ids else []

    def _select(self, clauses: str, *parameters: object) -> list[Placed]:
        rows = self._db.rows(f"SELECT number, record FROM memories {clauses}", *parameters)
        return [(number, _memory(record)) for number, record in rows]


def _where(selection: Selection) -> tuple[str, list[object]]:
    where = "WHERE number BETWEEN %s AND %s AND at BETWEEN %s AND %s"
    bounds = [*numbering.numbers_between(selection.since, selection.until), selection.since, selection.until]
    match = _TSQUERY.match(selection)
    # GIN reads a label's whole list, whatever the period. Called as a function, the match cannot use it.
    test = "ts_match_vq(words, %s::tsquery)" if times.now() - selection.since < _LATELY else "words @@ %s::tsquery"
    return (f"{where} AND {test}", [*bounds, match]) if match else (where, [*bounds])


def _record(memory: Memory) -> str:
    return orjson.dumps(memory if memory.detail else memory._replace(detail=None), tuple).decode()


def _memory(record: str) -> Memory:
    return Memory.from_row(orjson.loads(record))


def _numbers(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def _names(names: Iterable[str]) -> str:
    return json_array(map(_escaped, names))


def _escaped(name: str) -> str:
    """PostgreSQL's text cannot hold NUL, so names are kept as JSON writes them, as records are."""
    return name if name.isalnum() else orjson.dumps(name).decode()[1:-1]


def _unescaped(name: str) -> str:
    return str(orjson.loads(f'"{name}"'))
