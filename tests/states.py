"""Write small OpenClaw state directories, in either storage era, through one interface."""

import json
import os
import sqlite3
import time
import uuid
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from throughline.sources.transcript import zstd

HOUR = 3_600_000
DAY = 24 * HOUR
OWNER, ADA, BEN, GROUP = "7001", "7002", "7003", "-1007009"
CONFIG = {
    "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
    "session": {"dmScope": "per-channel-peer"},
    "channels": {"telegram": {"dmPolicy": "open", "allowFrom": ["*"]}},
}
AGENT_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA user_version = 23;
CREATE TABLE session_nodes (session_key TEXT PRIMARY KEY, current_session_id TEXT, entry_json TEXT);
CREATE TABLE session_windows (session_id TEXT PRIMARY KEY, session_key TEXT);
CREATE TABLE transcript_events (
    session_id TEXT, seq INTEGER, event_json TEXT, event_zstd BLOB, created_at INTEGER, PRIMARY KEY (session_id, seq));
CREATE TABLE transcript_rewrite_watermarks (session_id TEXT PRIMARY KEY, generation TEXT, updated_at INTEGER);
CREATE TABLE conversations (conversation_id TEXT PRIMARY KEY, channel TEXT, kind TEXT, peer_id TEXT);
CREATE TABLE session_transcript_archives (
    session_id TEXT, generation TEXT, session_key TEXT, encoding TEXT, archive_blob BLOB, archive_name TEXT,
    created_at INTEGER);
CREATE TABLE session_transcript_cold_archives (
    session_id TEXT, generation TEXT, archive_name TEXT, archived_at INTEGER, archive_blob BLOB);
"""
GATEWAY_SCHEMA = """
CREATE TABLE IF NOT EXISTS cron_jobs (job_id TEXT PRIMARY KEY, job_json TEXT);
CREATE TABLE IF NOT EXISTS task_runs (source_id TEXT, created_at INTEGER, detail_json TEXT);
CREATE TABLE IF NOT EXISTS channel_pairing_allow_entries (channel_key TEXT, entry TEXT);
"""


def now():
    return int(time.time() * 1000)


def iso(at):
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def execute(path, *statement):
    connection = sqlite3.connect(path)
    try:
        connection.execute("PRAGMA synchronous = OFF")
        with connection:
            return connection.execute(*statement).fetchall()
    finally:
        connection.close()


def create(path, schema):
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path)
    connection.executescript(f"PRAGMA synchronous = OFF; {schema}")
    connection.close()


class State:
    def __init__(self, path, era="jsonl", config=CONFIG):
        self.path, self.era = Path(path), era
        self.path.mkdir(parents=True, exist_ok=True)
        self.clock = now() - HOUR
        self.configure(config)

    def configure(self, config):
        (self.path / "openclaw.json").write_text(json.dumps(config))

    def tick(self):
        self.clock += 1000
        return self.clock

    def session(self, key="main", *, agent="main", session_id=None, header=None, **listing):
        kind = FileSession if self.era == "jsonl" else RowSession
        session = kind(self, agent, f"agent:{agent}:{key}" if key else None, session_id or str(uuid.uuid4()), listing)
        session.append(
            {"type": "session", "version": 3, "id": session.id, "timestamp": iso(self.clock), **(header or {})}
        )
        return session

    def direct(self, peer, **options):
        return self.session(f"telegram:direct:{peer}", **options)

    def gateway(self, *statement):
        path = self.path / "state" / "openclaw.sqlite"
        create(path, GATEWAY_SCHEMA)
        execute(path, *statement)

    def job(self, job_id, **job):
        self.gateway("INSERT OR REPLACE INTO cron_jobs VALUES (?, ?)", (job_id, json.dumps({"id": job_id, **job})))

    def log_run(self, job_id, session, *, to=None, delivered=True):
        """Record the run that has just ended."""
        detail = {"sessionId": session.id, "runAtMs": self.clock - 1500, "durationMs": 1600, "delivered": delivered}
        detail["delivery"] = {"resolved": {"channel": "telegram", "to": to}}
        self.gateway("INSERT INTO task_runs VALUES (?, ?, ?)", (job_id, self.clock, json.dumps(detail)))


class Session:
    def __init__(self, state, agent, key, session_id, listing):
        self.state, self.key, self.id = state, key, session_id
        self.home = state.path / "agents" / agent
        self.entries = []
        self._calls = count()
        self.register(listing)

    def append(self, entry):
        self.entries.append(entry)
        self.append_raw(json.dumps(entry, ensure_ascii=False).encode())
        return self

    def message(self, role, content, at=None, **fields):
        at = at or self.state.tick()
        message = {"role": role, "content": content, "timestamp": at, **fields}
        return self.append({"type": "message", "id": uuid.uuid4().hex[:8], "timestamp": iso(at), "message": message})

    def user(self, text="Go on.", sender=None, group=None, **fields):
        if sender:
            fields["__openclaw"] = self.envelope(sender, group)
        return self.message("user", text, **fields)

    def reply(self, text, **fields):
        return self.message("assistant", [{"type": "text", "text": text}], **{"stopReason": "stop", **fields})

    def turn(self, text, at=None, **prompt):
        return self.user(at=at, **prompt).reply(text, at=at)

    def cron_turn(self, job, text, name="Nightly"):
        return self.user(f"[cron:{job} {name}] Do the job.").reply(text)

    def mirror(self, text, key=""):
        return self.reply(text, provider="openclaw", model="delivery-mirror", idempotencyKey=key)

    def start_call(self, tool, arguments, narration=None):
        call = f"call_{next(self._calls)}"
        blocks = [{"type": "text", "text": narration}] if narration else []
        blocks.append({"type": "toolCall", "id": call, "name": tool, "arguments": arguments})
        self.message("assistant", blocks, stopReason="toolUse")
        return call

    def result(self, call, text="ok", **fields):
        return self.message("toolResult", [{"type": "text", "text": text}], toolCallId=call, **fields)

    def call(self, tool, arguments, text="ok", **fields):
        return self.result(self.start_call(tool, arguments), text, **fields)

    def content(self):
        return b"".join(json.dumps(entry).encode() + b"\n" for entry in self.entries)


class FileSession(Session):
    @property
    def path(self):
        return self.home / "sessions" / f"{self.id}.jsonl"

    def register(self, listing):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.key:
            self._edit_index(lambda index: index.update({self.key: {"sessionId": self.id, **listing}}))

    def envelope(self, sender, group):
        return {"senderIsOwner": sender == OWNER} | ({"senderId": sender} if group else {})

    def append_raw(self, line, end=b"\n"):
        with self.path.open("ab") as file:
            file.write(line + end)

    def rewrite(self, entries):
        self.entries = entries
        replacement = self.path.with_suffix(".tmp")
        replacement.write_bytes(self.content())
        replacement.replace(self.path)

    def archive(self, reason="reset"):
        self.path.rename(f"{self.path}.{reason}.2026-03-02T04-00-00.000Z")
        self._edit_index(lambda index: index.pop(self.key, None))

    def age(self):
        """Date the file as its last message is."""
        at = self.entries[-1]["message"]["timestamp"] / 1000
        os.utime(self.path, (at, at))
        return self

    def _edit_index(self, edit):
        path = self.path.with_name("sessions.json")
        index = json.loads(path.read_text()) if path.exists() else {}
        edit(index)
        path.write_text(json.dumps(index))


class RowSession(Session):
    @property
    def path(self):
        return self.home / "agent" / "openclaw-agent.sqlite"

    def sql(self, *statement):
        return execute(self.path, *statement)

    def register(self, listing):
        if not self.path.exists():
            create(self.path, AGENT_SCHEMA)
        key = self.key or f"agent:{self.home.name}:recovered:{self.id}"
        self.sql("INSERT INTO session_windows VALUES (?, ?)", (self.id, key))
        self.sql("INSERT OR REPLACE INTO session_nodes VALUES (?, ?, ?)", (key, self.id, json.dumps(listing)))
        self._new_generation()

    def envelope(self, sender, group):
        peer = group or sender
        row = (f"conv_{peer}", "telegram", "group" if group else "direct", peer)
        self.sql("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?)", row)
        transport = {"channel": "telegram", "conversationRef": row[0]}
        return {"senderIsOwner": sender == OWNER, "senderId": sender, "transport": transport}

    def append_raw(self, line):
        text, packed = (None, zstd().compress(line)) if len(line) > 1024 else (line, None)
        at = (self.entries[-1].get("message") or {}).get("timestamp")
        self.sql(
            """INSERT INTO transcript_events VALUES (
                ?1, (SELECT count(*) FROM transcript_events WHERE session_id = ?1), CAST(?2 AS TEXT), ?3, ?4)""",
            (self.id, text, packed, at or self.state.clock),
        )

    def rewrite(self, entries):
        self._drop_rows()
        self._new_generation()
        self.entries = []
        for entry in entries:
            self.append(entry)

    def archive(self, reason="deleted"):
        name = f"{self.id}.jsonl.{reason}.2026-03-02T04-00-00.000Z.g1.zst"
        blob = zstd().compress(self.content())
        row = (self.id, self.key, blob, name, now())
        self.sql("INSERT INTO session_transcript_archives VALUES (?, 'g1', ?, 'zstd', ?, ?, ?)", row)
        self.sql("DELETE FROM session_windows WHERE session_id = ?", (self.id,))
        self._drop_rows()
        (self.home / "sessions").mkdir(exist_ok=True)
        (self.home / "sessions" / name).write_bytes(blob)

    def freeze(self):
        """Move the rows to cold storage."""
        rows = [{"seq": seq, "event_json": json.dumps(entry)} for seq, entry in enumerate(self.entries)]
        records = [{"kind": "header", "version": 1}, *({"kind": "event", "row": row} for row in rows)]
        folder = self.home / "sessions" / "cold"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.id}.jsonl.zst").write_bytes(zstd().compress("\n".join(map(json.dumps, records)).encode()))
        row = (self.id, f"{self.id}.jsonl.zst", now())
        self.sql("INSERT INTO session_transcript_cold_archives VALUES (?, 'g1', ?, ?, NULL)", row)
        self._drop_rows()

    def age(self):
        return self

    def _new_generation(self):
        self.sql(
            "INSERT OR REPLACE INTO transcript_rewrite_watermarks VALUES (?, ?, ?)", (self.id, uuid.uuid4().hex, now())
        )

    def _drop_rows(self):
        self.sql("DELETE FROM transcript_events WHERE session_id = ?", (self.id,))
