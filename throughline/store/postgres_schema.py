"""An agent's schema on a PostgreSQL server: its tables, its version, its key and its upkeep."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from xxhash import xxh64_hexdigest

from throughline.config import Settings
from throughline.errors import ThroughlineError, UsageError
from throughline.store.index import token_of
from throughline.store.numbering import IN_THREAD
from throughline.store.postgres_connection import Connection
from throughline.store.retrying import retried
from throughline.store.terms import INDEX_VERSION
from throughline.workspace import Workspace

# PostgreSQL's JSON refuses a NUL, which a text may hold. Inside a text these quotes would be escaped.
DUE_AT = """substring(record FROM '"due_at":([0-9]{1,18})')::bigint"""
IS_OPEN = f"words @@ '{token_of('is:open')}'::tsquery"
_PREFIX = "throughline_"
_LONGEST_NAME = 63
# A schema of version N is brought up to date by the steps after the Nth.
# ANALYZE would copy samples of text to pg_statistic, where forgetting does not reach.
_MIGRATIONS = (
    """CREATE TABLE totals (
        version integer NOT NULL, index_version integer NOT NULL, agent text NOT NULL, key_check text NOT NULL,
        revision bigint NOT NULL, memories bigint NOT NULL, threads bigint NOT NULL);
    INSERT INTO totals VALUES (0, 0, '', '', 0, 0, 0);
    CREATE TABLE threads (
        number bigint PRIMARY KEY, origin text NOT NULL, last_slot integer NOT NULL, last_turn bigint NOT NULL);
    CREATE INDEX threads_of_origin ON threads USING hash (origin);
    CREATE TABLE memories (
        number bigint PRIMARY KEY, id text COLLATE "C" NOT NULL UNIQUE, at bigint NOT NULL,
        record text NOT NULL, words tsvector NOT NULL);
    CREATE INDEX memories_by_word ON memories USING gin (words);
    CREATE TABLE occurrences (
        id text COLLATE "C" PRIMARY KEY, memory text COLLATE "C" NOT NULL, at bigint NOT NULL, record text NOT NULL);
    CREATE INDEX occurrences_of_memory ON occurrences (memory);
    CREATE TABLE tombstones (id text COLLATE "C" PRIMARY KEY, at bigint NOT NULL);
    CREATE TABLE vocabulary (term text COLLATE "C" PRIMARY KEY);
    CREATE TABLE vectors (number bigint PRIMARY KEY, vector bytea NOT NULL);
    ALTER TABLE threads ALTER origin SET STATISTICS 0;
    ALTER TABLE memories ALTER record SET STATISTICS 0, ALTER words SET STATISTICS 0;
    ALTER TABLE occurrences ALTER record SET STATISTICS 0;
    ALTER TABLE vocabulary ALTER term SET STATISTICS 0;
    ALTER TABLE vectors ALTER vector SET STATISTICS 0""",
    f"CREATE INDEX open_by_due_date ON memories (({DUE_AT}) DESC, number) WHERE {IS_OPEN}",
)
_WITH_TEXT = ("memories", "threads", "occurrences", "vocabulary", "vectors")
_UPKEEP = f"""DELETE FROM occurrences o WHERE NOT EXISTS (SELECT FROM memories WHERE id = o.memory);
    DELETE FROM threads t WHERE NOT EXISTS (SELECT FROM memories m WHERE {IN_THREAD});
    UPDATE totals SET threads = (SELECT count(*) FROM threads);
    DELETE FROM vocabulary WHERE term IN (
        SELECT term FROM vocabulary EXCEPT SELECT unnest(tsvector_to_array(words)) FROM memories)"""
_STATE = "version, index_version, agent, key_check"
_HAS_TABLES = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'totals')"
# Whether anything may still see the rows that were deleted before a transaction. VACUUM keeps those.
_LOOKS_BACK = """SELECT EXISTS (SELECT FROM (
    SELECT backend_xmin FROM pg_stat_activity WHERE coalesce(datname = current_database(), true)
    UNION ALL SELECT xmin FROM pg_replication_slots) AS horizons (oldest) WHERE age(oldest) >= age(%s::xid))"""


def schema_of(agent: str) -> str:
    name = _PREFIX + agent
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 17]}${xxh64_hexdigest(name.encode())}"


def agents_on_server(settings: Settings) -> dict[str, str]:
    """Return each agent whose schema this role may use, with the check of its key."""
    query = """SELECT quote_ident(schemaname) FROM pg_tables WHERE starts_with(schemaname, %s)
        AND tablename = 'totals' AND has_schema_privilege(schemaname, 'USAGE') ORDER BY 1"""
    with closing(Connection(settings)) as db:
        return dict(db.rows(f"SELECT agent, key_check FROM {name}.totals")[0] for (name,) in db.rows(query, _PREFIX))


class PostgresSchema:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._patience = workspace, settings.postgres_wait
        self._name = schema_of(workspace.agent)
        self._quoted = '"{}"'.format(self._name.replace('"', '""'))
        self._db = Connection(settings, self._name)

    def prepare(self) -> int:
        """Make the schema or bring it up to date, and return the version of its index."""
        if self._db.value(_HAS_TABLES, self._name):
            state = self._db.rows(f"SELECT {_STATE} FROM {self._quoted}.totals")[0]
            self._check(*state)
            if state[0] == len(_MIGRATIONS):
                return int(state[1])
        elif self._workspace.manifest.get("drained"):
            raise ThroughlineError(
                f"this PostgreSQL database has no memory of agent {self._workspace.agent}: correct postgres_url, "
                f"restore the database, or move {self._workspace.path} away and run `throughline backfill`"
            )
        retried(self._migrate)
        return self.prepare()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The lock on the one row of `totals` makes an agent's writers take turns, on whichever machine they are."""
        with self._db.transaction():
            self._check(*self._db.rows(f"UPDATE totals SET revision = revision + 1 RETURNING {_STATE}")[0])
            yield

    def revision(self) -> object:
        return self._db.value("SELECT revision FROM totals")

    def tidy(self, *, erase: bool = False) -> None:
        last_write = retried(self._drop_unused)
        if not erase:
            self._db.rows(f"VACUUM (ANALYZE) {', '.join(_WITH_TEXT)}")
            return
        deadline = time.monotonic() + self._patience
        while (held := self._db.value(_LOOKS_BACK, last_write)) and time.monotonic() < deadline:
            time.sleep(0.05)
        # A plain VACUUM leaves the bytes in the pages. One that is not the owner's passes over a table in silence.
        for table in _WITH_TEXT:
            file = self._db.value("SELECT pg_relation_filenode(%s)", table)
            self._db.rows(f"VACUUM (FULL, ANALYZE) {table}")
            if file == self._db.value("SELECT pg_relation_filenode(%s)", table):
                raise ThroughlineError(f"only the owner of {self._name} can erase old rows: repeat it as that role")
        if held:
            raise ThroughlineError(
                f"a long transaction or a standby keeps old rows of {self._name} alive: end it, and repeat the command"
            )

    def close(self) -> None:
        self._db.close()

    def _drop_unused(self) -> str:
        with self.transaction():
            self._db.rows(_UPKEEP)
            return str(self._db.value("SELECT xmin FROM totals"))

    def _migrate(self) -> None:
        db, workspace = self._db, self._workspace
        with db.transaction():
            db.rows("SELECT pg_advisory_xact_lock(hashtext(%s))", self._name)  # another gateway may be first
            # IF NOT EXISTS would need the right to create, which a role with a schema made for it may lack.
            if not db.rows("SELECT 1 FROM pg_namespace WHERE nspname = %s", self._name):
                db.rows(f"CREATE SCHEMA {self._quoted}")
            made = db.value(_HAS_TABLES, self._name)
            version = db.value(f"SELECT version FROM {self._quoted}.totals FOR UPDATE") if made else 0
            for number, statements in enumerate(_MIGRATIONS[version:], version + 1):
                db.rows(f"{statements}; UPDATE totals SET version = {number}")
            if not made:
                facts = (INDEX_VERSION, workspace.agent, workspace.manifest["key_check"])
                db.rows("UPDATE totals SET index_version = %s, agent = %s, key_check = %s", *facts)

    def _check(self, version: int, index_version: int, agent: str, key_check: str) -> None:
        # Gateways of two releases would otherwise index the memory back and forth.
        if version > len(_MIGRATIONS) or index_version > INDEX_VERSION:
            raise UsageError(f"the schema {self._name} was written by a newer Throughline: upgrade to open it")
        if key_check != self._workspace.manifest["key_check"]:
            raise UsageError(
                f"the server has agent {agent} under another hashing key: move {self._workspace.path} away, "
                "set key_file to the shared key and run `throughline backfill`, or use another database"
            )
