"""A store that is filled directly, as a million memories would take 2.5 GB of transcripts."""

import shutil
import sqlite3
from contextlib import closing
from itertools import chain

from benchmarks.prose import Prose
from benchmarks.sites import AGENT, SIZES, Site
from throughline import session_keys, times
from throughline.model import Memory, Origin
from throughline.store import open_store
from throughline.workspace import Workspace

PEOPLE = 1000  # each of whom sees as much of the store as any other
_PER_SESSION, _PER_TURN, _SESSIONS_PER_COMMIT = 100, 4, 200


def key_of(person):
    return f"agent:{AGENT}:telegram:direct:8{person:05}"


def session_id(number):
    return f"{number:08}-session"


def memories_at(size):
    return round(100_000 * SIZES[size])


def filled_site(folder, size, seed):
    """Return a site with a year of memories, and a plain FTS5 table of them. Sections share the work of filling."""
    kept = folder.parent / f"filled-{size}"
    site = Site(folder)
    if not kept.exists():
        _fill(site, memories_at(size), Prose(seed))
        shutil.copytree(folder, kept)
    else:
        shutil.copytree(kept, folder, dirs_exist_ok=True)
    site.command("run")
    return site, folder / "bare.sqlite"


def _fill(site, count, prose):
    workspace = Workspace(str(site.workspace))
    workspace.create(AGENT, "sqlite")
    workspace.record(consolidated_at=times.now())
    sessions = count // _PER_SESSION
    with closing(open_store(workspace)) as store, closing(sqlite3.connect(site.folder / "bare.sqlite")) as bare:
        bare.execute("CREATE VIRTUAL TABLE lines USING fts5 (text, tokenize=porter)")
        for first in range(0, sessions, _SESSIONS_PER_COMMIT):
            numbers = range(first, min(first + _SESSIONS_PER_COMMIT, sessions))
            memories = list(chain.from_iterable(_session(workspace.hasher, prose, n, sessions) for n in numbers))
            with store.transaction(), bare:
                store.add(memories)
                bare.executemany("INSERT INTO lines VALUES (?)", [(memory.text,) for memory in memories])
        store.tidy()
        with bare:
            bare.execute("INSERT INTO lines (lines) VALUES ('optimize')")


def _session(hasher, prose, number, sessions):
    """Every third is a job's, which reports to a person and repeats itself. Promises are never closed."""
    place = session_keys.place_of(key_of(number % PEOPLE), "main", hasher)
    origin, to = Origin(session_id(number), "chat", place.conversation, "telegram", place.party), ""
    if number % 3 == 2:
        job = f"job{number % PEOPLE}"
        origin, to = Origin(session_id(number), "cron", hasher(f"cron:{job}"), job=job), place.party
    began = times.now() - times.HOUR - (sessions - number - 1) * 365 * times.DAY // sessions
    for index in range(_PER_SESSION):
        at = began + index // _PER_TURN * times.MINUTE
        memory = Memory(hasher(f"{number} {index}"), "line", at, prose.one_of(prose.facts), origin, at, to)
        if index % 10 == 0:
            ok = prose.random.random() > 0.05
            detail = {"tool": "exec", "ok": ok, "identifiers": {}, "recipient": None}
            memory = memory._replace(type="action", text=f"exec {'ok' if ok else 'failed'}", detail=detail)
        elif index % 25 == 2:
            due_at = at + prose.random.randrange(7) * times.DAY
            detail = {"status": "open", "due": times.to_iso(due_at)[:10], "due_at": due_at}
            memory = memory._replace(type="commitment", detail=detail | {"line": hasher(f"{number} {index - 1}")})
        elif origin.job and index % 10 == 9:
            memory = memory._replace(text=f"The nightly check of {origin.job} found nothing wrong.")
        yield memory
