"""An OpenClaw that acts at random, beside a plain model of what its memory must and may hold."""

import json
import os
import shutil
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from tests.states import ADA, BEN, DAY, GROUP, HOUR, OWNER, FileSession, RowSession, State, iso
from throughline import open_memory
from throughline.config import Settings
from throughline.operations.running import run_agents
from throughline.pipeline.capture import Plan
from throughline.pipeline.consolidate import drain
from throughline.pipeline.cursors import STATE_FILE
from throughline.pipeline.older_cursors import OLDER_CURSORS
from throughline.pipeline.reports import AgentReport
from throughline.sources.installation import Installation
from throughline.workspace import Workspace

START = 1_780_000_000_000
WINDOW = 26 * HOUR
CHATS = {ADA: f"telegram:direct:{ADA}", BEN: f"telegram:direct:{BEN}", GROUP: f"telegram:group:{GROUP}"}
KEYS = ("main", "main", *CHATS.values(), "cron:j1", "subagent:s1")
STEPS = {
    "talk": 22, "prompt": 3, "call": 8, "answer": 6, "tear": 6, "log_deliveries": 2,
    "rewrite": 5, "reset": 3, "compact": 4, "branch": 2, "archive": 3, "freeze": 4, "migrate": 2,
    "jump": 5, "restart": 1, "damage": 5,
    "capture": 9, "drain": 3, "run": 9, "backfill": 2, "catch_up": 1,
}  # fmt: skip


def script(seed):
    """Each step has a seed of its own, so that a script still plays with any of its steps left out."""
    random = Random(seed)
    names = random.choices(list(STEPS), list(STEPS.values()), k=random.randint(8, 36))
    return [(name, random.getrandbits(24)) for name in names]


@dataclass
class Fact:
    kind: str
    readers: set  # besides the owner
    earliest: int  # that the clock has shown since; a transcript dated before the first run's window awaits a backfill
    unsure: frozenset = frozenset()  # readers of whom OpenClaw lost the record before the fact was stored
    erased: bool = False  # compacted away, perhaps before any run came


class Files(FileSession):
    torn = b""  # the rest of a half-written line
    tearing = None

    def append_raw(self, line, end=b"\n"):
        self.mend()
        cut = self.tearing(len(line)) if self.tearing else len(line) + 1
        super().append_raw((line + end)[:cut], b"")
        self.torn = (line + end)[cut:]
        self.touch()

    def mend(self):
        if self.torn:
            super().append_raw(self.torn, b"")
            self.torn = b""
            self.touch()

    def touch(self):
        os.utime(self.path, ns=(self.state.clock * 1_000_000,) * 2)


class Rows(RowSession):
    torn = b""

    def sql(self, *statement):
        """One connection, as a running gateway has, so that rows stay in the WAL."""
        if not self.state.connection:
            self.state.connection = sqlite3.connect(self.path, isolation_level=None)
            self.state.connection.execute("PRAGMA synchronous = OFF")
        return self.state.connection.execute(*statement).fetchall()

    def mend(self):
        pass


class Chat:
    """A live session, and where its latest turn stands."""

    def __init__(self, name, session, traced):
        self.name, self.session, self.traced = name, session, traced
        self.turn = None  # kind and readers, until the reply
        self.calls = []
        self.facts = []
        self.cold = False


class World(State):
    def __init__(self, folder, era):
        super().__init__(folder / "openclaw", era)
        os.utime(self.path / "openclaw.json", (1, 1))
        self.clock, self.used = START, set()
        self.connection = None
        self.installation = Installation.find(str(self.path))
        self.settings = Settings(str(folder / "config"), home=str(folder / "memory"))
        self.workspace = folder / "memory" / "main"
        self.chats, self.unlisted, self.unlogged = {}, [], []
        self.facts, self.stored = {}, set()
        self.horizon = float("inf")
        self.serial = self.runs = 0
        self.old_states = {}
        self.has_job = False

    def play(self, steps):
        try:
            for name, seed in steps:
                self.random = Random(seed)
                getattr(self, name)()
            self.random = Random(len(steps))
            for _ in range(3):
                self.answer()
            self.catch_up()
            if any(fact.earliest < self.horizon for fact in self.facts.values()):
                self.catch_up(backfill=True)
        finally:
            self.restart()

    def tick(self):
        """Two messages of one millisecond and one text are one memory by design, so no time comes twice."""
        self.clock += 1000
        while self.clock in self.used:
            self.clock += 1
        self.used.add(self.clock)
        return self.clock

    def _next(self):
        self.serial += 1
        return self.serial

    def _new_session(self, key, session_id=None):
        kind = Files if self.era == "jsonl" else Rows
        session = kind(self, "main", key and f"agent:main:{key}", session_id or f"s{self._next()}", {})
        return session.append({"type": "session", "version": 3, "id": session.id, "timestamp": iso(self.clock)})

    def _open(self, name):
        if name in self.chats:
            self._unlist(self.chats[name])
        chat = self.chats[name] = Chat(name, self._new_session(name), self.random.random() < 0.5)
        if self.era == "jsonl" and chat.traced:
            trace = chat.session.path.with_suffix(".trajectory.jsonl")
            trace.write_text(json.dumps({"sessionKey": chat.session.key}) + "\n")
        return chat

    def _unlist(self, chat):
        chat.session.mend()
        self.unlisted.append(self.chats.pop(chat.name))
        if self.era == "jsonl" and not chat.traced:
            self._lose_key(chat)

    def _lose_key(self, chat):
        for key in set(chat.facts) - self.stored:
            self.facts[key].unsure |= {party for party, name in CHATS.items() if name == chat.name}

    def _chat(self, *, new=False):
        """Pick a session to write to. Writing brings it back from cold storage."""
        name = self.random.choice(KEYS if not self.chats or (new and self.random.random() < 0.5) else list(self.chats))
        chat = self.chats.get(name)
        if not chat or (new and name.startswith("cron") and not chat.turn):  # each run of a job has its own session
            return self._open(name)
        session = chat.session
        session.mend()
        if chat.cold:
            session.sql("DELETE FROM session_transcript_cold_archives WHERE session_id = ?", (session.id,))
            entries, session.entries, chat.cold = session.entries, [], False
            for entry in entries:
                session.append(entry)
        return chat

    def _expect(self, chat, type, what, at, kind, readers):
        key = (type, what, iso(at))
        self.facts[key] = Fact(kind, set(readers), min(at, self.clock))
        chat.facts.append(key)
        return key

    def _prompt(self, chat):
        if chat.turn and chat.name == "main":  # whose turn an interrupted one is there is a matter of access
            self._reply(chat)
        session, party = chat.session, next((party for party, name in CHATS.items() if name == chat.name), None)
        if party:
            group = GROUP if party == GROUP else None
            session.user(sender=self.random.choice((ADA, OWNER)) if group else party, group=group)
            chat.turn = ("chat", {party})
        elif chat.name.startswith("cron"):
            session.user("[cron:j1 Nightly] Do the job.")
            chat.turn = ("cron", set())
        elif chat.name.startswith("subagent"):
            session.user("[Subagent Context] Do the task.")
            chat.turn = ("subagent", set())
        elif sender := self.random.choice((None, OWNER, ADA, BEN)):
            session.user(sender=sender)
            chat.turn = ("chat", {sender} - {OWNER} if self.era == "sqlite" else set())  # JSONL names no sender
        else:
            session.user("[OpenClaw heartbeat poll]")
            chat.turn = ("heartbeat", set())

    def _reply(self, chat):
        random = self.random
        lines = [f"Invoice {self._next()} from Zürich is paid." for _ in range(random.randint(1, 2))]
        lines += ["The van is booked."] * (random.random() < 0.2)
        padding = "\n```\n" + "filler\n" * 200 + "```" if random.random() < 0.1 else ""  # makes a compressed row
        chat.session.reply("\n".join(lines) + padding)
        keys = [self._expect(chat, "line", line, self.clock, *chat.turn) for line in lines]
        if chat.turn[0] == "cron":
            if not self.has_job:
                self.job("j1", delivery={"mode": "announce"})
                self.has_job = True
            self.unlogged.append((chat.session, self.clock, keys, random.choice((ADA, BEN, None))))
            if random.random() < 0.3:
                self.log_deliveries()
        chat.turn, chat.calls = None, []

    def _write(self, chat, entries):
        """Replace a transcript, with new entry ids."""
        session = chat.session
        entries = entries[:1] + [entry | {"id": f"e{self._next()}"} for entry in entries[1:]]
        if self.era == "jsonl" and self.random.random() < 0.5:
            session.entries = entries
            session.path.write_bytes(session.content())
        else:
            session.rewrite(entries)
        if self.era == "jsonl":
            session.touch()

    # What OpenClaw does.

    def talk(self):
        chat = self._chat(new=True)
        for _ in range(1 if chat.name.startswith("cron") else self.random.choice((1, 1, 2, 4))):
            if not chat.turn or self.random.random() < 0.3:
                self._prompt(chat)
            self._reply(chat)

    def prompt(self):
        self._prompt(self._chat(new=True))

    def call(self):
        chat = self._chat(new=True)
        if not chat.turn:
            self._prompt(chat)
        call = f"call_{self._next()}"
        block = {"type": "toolCall", "id": call, "name": "message", "arguments": {"action": "send", "target": "555"}}
        chat.session.message("assistant", [block], stopReason="toolUse")
        chat.calls.append((call, self.clock, chat.turn))
        if chat.name != "main" and self.random.random() < 0.4:
            self._prompt(chat)

    def answer(self):
        if waiting := [chat for chat in self.chats.values() if chat.calls and not chat.cold]:
            chat = self.random.choice(waiting)
            call, at, turn = chat.calls.pop(self.random.randrange(len(chat.calls)))
            ok = self.random.random() < 0.7
            chat.session.result(call, "long output " * 9, isError=not ok)
            self._expect(chat, "action", ok, at, *turn)

    def tear(self):
        """Leave a reply half written, until the next write to its session or the next catching up."""
        chat = self._chat(new=True)
        if not chat.turn:
            self._prompt(chat)
        chat.session.tearing = lambda size: self.random.choice((size, self.random.randrange(1, size)))
        self._reply(chat)
        chat.session.tearing = None

    def log_deliveries(self):
        for session, at, keys, to in self.unlogged:
            session.mend()
            detail = {"sessionId": session.id, "runAtMs": at, "durationMs": 0, "delivered": bool(to)}
            detail["delivery"] = {"resolved": {"channel": "telegram", "to": to}}
            self.gateway("INSERT INTO task_runs VALUES ('j1', ?, ?)", (at, json.dumps(detail)))
            for key in keys:
                self.facts[key].readers |= {to} - {None}
        self.unlogged = []

    def rewrite(self):
        chat = self._chat()
        output = self.random.choice(("", "long output ", "long output long output "))
        self._write(chat, json.loads(json.dumps(chat.session.entries).replace("long output ", output)))

    def compact(self):
        chat = self._chat()
        summary = {"type": "compaction", "summary": "The summary names parcel 77."}
        entries = chat.session.entries
        prompts = [place for place, entry in enumerate(entries) if entry.get("message", {}).get("role") == "user"]
        if chat.calls or not prompts or chat.name.startswith("cron") or self.random.random() < 0.4:
            chat.session.append(summary)
            return
        # A cut between a call and its result would take the call away from an action that is kept.
        cut = self.random.choice(prompts)
        dropped = {entry.get("timestamp") for entry in entries[1:cut]}
        for key in chat.facts:
            self.facts[key].erased |= key[2] in dropped
        self._write(chat, [entries[0], summary, *entries[cut:]])

    def branch(self):
        """Go on in a copy under a new session id, as a rewind does."""
        old = self._chat()
        if not old.name.startswith("cron"):
            new = self._open(old.name)
            new.turn, new.calls, new.facts = old.turn, old.calls, list(old.facts)
            self._write(new, new.session.entries + old.session.entries[1:])

    def reset(self):
        if self.era == "jsonl":
            self.archive("reset")
        elif not (chat := self._chat()).turn:
            chat.session.append({"type": "reset", "reason": "new"})

    def archive(self, reason="deleted"):
        chat = self._chat()
        chat.session.archive(reason)
        for path in chat.session.home.glob(f"sessions/{chat.session.id}.jsonl.*.zst"):
            os.utime(path, ns=(self.clock * 1_000_000,) * 2)
        self._unlist(chat)
        self.unlisted.pop()

    def freeze(self):
        if self.era == "sqlite":
            chat = self._chat()
            self.tick()
            chat.session.freeze()
            chat.session.sql(
                """UPDATE session_transcript_cold_archives SET generation =
                (SELECT generation FROM transcript_rewrite_watermarks WHERE session_id = ?1) WHERE session_id = ?1""",
                (chat.session.id,),
            )
            chat.cold = True

    def migrate(self):
        if self.era == "sqlite":
            return
        self.era = "sqlite"
        home = self.path / "agents" / "main"
        (moved := home / "session-sqlite-import-archive").mkdir(parents=True)
        for chat in (*self.unlisted, *self.chats.values()):
            old, listed = chat.session, chat not in self.unlisted
            old.mend()
            chat.session = self._new_session(chat.name if listed else None, old.id)
            chat.session.rewrite(old.entries)
            old.path.rename(moved / f"{old.path.name}.imported-1")
            if not listed:
                self._lose_key(chat)
        with suppress(FileNotFoundError):
            shutil.move(home / "sessions" / "sessions.json", moved)

    def jump(self):
        self.log_deliveries()  # a run is logged within seconds
        span = self.random.choice((5000, 60_000, HOUR, DAY, 3 * DAY, 400 * DAY))
        self.clock += self.random.choice((-span, span))
        for fact in self.facts.values():
            fact.earliest = min(fact.earliest, self.clock)

    def restart(self):
        if self.connection:
            self.connection.close()
        self.connection = None

    def damage(self):
        random = self.random
        path = self.workspace / random.choice((STATE_FILE, STATE_FILE, OLDER_CURSORS))
        if not path.exists() or not (data := path.read_bytes()):
            return
        digits = [place for place, byte in enumerate(data) if chr(byte).isdigit()] or [0]
        digit, anywhere = random.choice(digits), random.randrange(len(data))
        damaged = random.choice(
            (
                None,
                self.old_states.get(path, b""),
                data[:anywhere],
                bytes(len(data)),
                data[:digit] + b"%d" % random.randrange(100) + data[digit + 1 :],
                data[:anywhere] + bytes([data[anywhere] ^ 1 << random.randrange(8)]) + data[anywhere + 1 :],
                data.replace(*random.choice(((b"true", b"false"), (b"[]", b"7"), (b",0,", b",null,")))),
            )
        )
        self.old_states[path] = data
        path.unlink() if damaged is None else path.write_bytes(damaged)

    # What Throughline does.

    def capture(self, *, then_drain=False, backfill=False):
        since = 0 if backfill else self.clock - WINDOW
        budgets = self.random.choice((1, 1, 2, 3, 50)), self.random.choice((1, 2, 3, 5, 8, 400))
        reports = []
        plan = Plan(self.settings, since, *budgets, backfill=backfill, drain=then_drain)
        run_agents(self.installation, {"main": None}, plan, reports.append)
        self.horizon, self.runs = min(self.horizon, since), self.runs + 1
        for report in reports:
            problem = report.problems if isinstance(report, AgentReport) else report.failure or report.warning
            assert not problem, problem
        if then_drain and reports[-1].stored:
            self.check()
        return reports[-1]

    def drain(self):
        if self.workspace.exists():
            drain(Workspace(str(self.workspace)), self.settings, wait=True)
            self.check()

    def run(self):
        self.capture(then_drain=True)

    def backfill(self):
        self.capture(then_drain=True, backfill=True)

    def catch_up(self, backfill=False):
        self.log_deliveries()
        for chat in self.chats.values():
            chat.session.mend()
        for _ in range(len(self.used) + self.serial + 2):  # a run gets at least one message or session further
            if not self.capture(then_drain=True, backfill=backfill).waiting:
                return self.check(caught_up=True)
        raise AssertionError("the runs never catch up")

    def check(self, caught_up=False):
        memories = self._seen_by(None)
        assert not memories.keys() - self.facts.keys(), f"outside the model: {memories.keys() - self.facts.keys()}"
        assert self.stored <= memories.keys(), f"gone from the store: {self.stored - memories.keys()}"
        for key, memory in memories.items():
            assert (memory["kind"], memory["count"]) == (self.facts[key].kind, 1), f"wrong kind or count: {memory}"
        if caught_up:
            due = {key for key, fact in self.facts.items() if not fact.erased and fact.earliest >= self.horizon}
            assert due <= memories.keys(), f"lost: {due - memories.keys()}"
        for party in CHATS if caught_up else [self.random.choice(list(CHATS))]:
            seen = self._seen_by(f"agent:main:{CHATS[party]}").keys()
            theirs = {key for key in memories if party in self.facts[key].readers}
            assert seen <= theirs, f"shown to {party}: {seen - theirs}"
            hidden = {key for key in theirs - seen if party not in self.facts[key].unsure}
            assert not (caught_up and hidden), f"hidden from {party}: {hidden}"
        self.stored = set(memories)

    def _seen_by(self, session_key):
        with open_memory(self.workspace, session_key=session_key) as library:
            memories = list(library.everything())
        by_key = {(one["type"], one.get("ok", one["text"]), one["at"]): one for one in memories}
        assert len(by_key) == len(memories), "doubled"
        return by_key
