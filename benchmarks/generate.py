"""Write a synthetic OpenClaw state directory, as JSONL or as SQLite, of about 10 kB a turn."""

import argparse
import sqlite3
import time
import uuid
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import orjson

from benchmarks.prose import Prose
from throughline.sources.transcript import zstd
from throughline.times import DAY, to_iso

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA user_version = 23;
CREATE TABLE IF NOT EXISTS session_windows (session_id TEXT PRIMARY KEY, session_key TEXT);
CREATE TABLE IF NOT EXISTS transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY, generation TEXT, updated_at INTEGER);
CREATE TABLE IF NOT EXISTS transcript_events (
    session_id TEXT, seq INTEGER, event_json TEXT, created_at INTEGER, event_zstd BLOB, PRIMARY KEY (session_id, seq));
"""
COMPRESSED_FROM = 3000
TOOLS = (("exec", "command"), ("read", "path"), ("web_search", "query"), ("web_fetch", "url"))
CHATS = ("telegram:direct:8{number:05}", "slack:channel:c{number}", "cron:job{number}")
# The first chat is the owner's, who sees everything and so costs a prompt the most.
CONFIG = {"session": {"dmScope": "per-channel-peer"}, "commands": {"ownerAllowFrom": ["telegram:800000"]}}


class Generator:
    def __init__(self, folder, era, seed, *, prose=Prose, most_calls=3):
        self.folder, self.era, self.prose, self._most_calls = Path(folder), era, prose(seed), most_calls
        self.output = [self.prose.one_of(self.prose.output) for _ in range(20_000)]
        self.sessions = []

    def write(self, agents, sessions, turns, keys=CHATS):
        """The sessions take the forms in `keys` in turn."""
        pick = self.prose.random
        for agent in (f"agent{number}" for number in range(agents)):
            listed = {}
            with self._appender(agent) as append:
                for number in range(sessions):
                    session = str(uuid.UUID(int=pick.getrandbits(128), version=4))
                    listed[f"agent:{agent}:{keys[number % len(keys)].format(number=number)}"] = session
                    at = int(time.time() * 1000) - DAY - pick.randrange(30 * DAY) - turns * 300_000
                    entries = [{"type": "session", "version": 3, "id": session, "timestamp": to_iso(at)}]
                    for turn in range(turns):
                        entries += self.turn(at + turn * 300_000)
                    append(session, entries)
                    self.sessions.append((agent, session))
            self.index(agent, listed)
        self.first_key = f"agent:agent0:{keys[0].format(number=0)}"
        (self.folder / "openclaw.json").write_bytes(orjson.dumps(CONFIG))
        return self

    def add_turn(self):
        self.append(*self.sessions[0], self.new_turn())

    def new_turn(self):
        return self.turn(int(time.time() * 1000))

    def turn(self, at):
        prose, pick = self.prose, self.prose.random
        usage = {"input": pick.randrange(9000), "output": pick.randrange(600), "totalTokens": pick.randrange(9600)}
        model = {"role": "assistant", "provider": "example", "model": "example-1", "usage": usage}
        messages = [{"role": "user", "content": prose.question()}]
        for _ in range(pick.randint(0, self._most_calls)):
            (tool, argument), call = pick.choice(TOOLS), f"call_{pick.getrandbits(80):x}"
            block = {"type": "toolCall", "id": call, "name": tool, "arguments": {argument: prose.one_of(prose.output)}}
            thought = {"type": "thinking", "thinking": prose.question()}
            text = "\n".join(pick.choices(self.output, k=min(1500, int(pick.lognormvariate(4.45, 1.1)))))
            messages.append(model | {"content": [thought, block], "stopReason": "toolUse"})
            result = {"role": "toolResult", "toolCallId": call, "toolName": tool, "isError": pick.random() < 0.05}
            messages.append(result | {"content": [{"type": "text", "text": text}]})
        messages.append(model | {"content": [{"type": "text", "text": prose.reply()}], "stopReason": "stop"})
        return [
            {"type": "message", "id": f"{pick.getrandbits(32):08x}", "timestamp": to_iso(at + step), "message": message}
            for step, unstamped in enumerate(messages)
            for message in [unstamped | {"timestamp": at + step}]
        ]

    def append(self, agent, session, entries):
        with self._appender(agent) as append:
            append(session, entries)

    @contextmanager
    def _appender(self, agent):
        if self.era == "jsonl":
            yield partial(self._append_lines, agent)
        else:
            with closing(self._database(agent)) as database, database:
                yield partial(self._append_rows, database)

    def _append_lines(self, agent, session, entries):
        with self._path(agent, "sessions", f"{session}.jsonl").open("ab") as file:
            file.writelines(orjson.dumps(entry) + b"\n" for entry in entries)

    @staticmethod
    def _append_rows(database, session, entries):
        query = "SELECT coalesce(max(seq) + 1, 0) FROM transcript_events WHERE session_id = ?"
        for seq, entry in enumerate(entries, *database.execute(query, [session]).fetchone()):
            line = orjson.dumps(entry)
            text, packed = (line.decode(), None) if len(line) < COMPRESSED_FROM else (None, zstd().compress(line))
            row = (session, seq, text, entry.get("message", {}).get("timestamp", 0), packed)
            database.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?, ?)", row)

    def index(self, agent, keys):
        if self.era == "jsonl":
            index = {key: {"sessionId": session} for key, session in keys.items()}
            self._path(agent, "sessions", "sessions.json").write_bytes(orjson.dumps(index))
            return
        with closing(self._database(agent)) as database, database:
            database.executemany("INSERT INTO session_windows VALUES (?2, ?1)", keys.items())
            database.execute(
                """INSERT INTO transcript_rewrite_watermarks
                SELECT session_id, hex(randomblob(16)), created_at FROM transcript_events WHERE seq = 1"""
            )

    def _database(self, agent):
        database = sqlite3.connect(self._path(agent, "agent", "openclaw-agent.sqlite"))
        database.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
        return database

    def _path(self, agent, folder, name):
        path = self.folder / "agents" / agent / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--era", choices=("jsonl", "sqlite"), default="jsonl")
    for name, default in (("agents", 4), ("sessions", 125), ("turns", 40), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    Generator(given.folder, given.era, given.seed).write(given.agents, given.sessions, given.turns)
