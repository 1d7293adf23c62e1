"""How an agent's capture is doing."""

import fcntl
import os
from contextlib import closing, suppress

import orjson

from throughline import times
from throughline.errors import ThroughlineError
from throughline.files import open_private
from throughline.model import MEMORY_TYPES, Json
from throughline.pipeline.inbox import Inbox
from throughline.pipeline.reports import AgentReport
from throughline.workspace import Workspace

VERSION = 1
_FILE = "health.json"
_MAX_FAILURES = 20


def record_run(workspace: Workspace, report: AgentReport) -> None:
    """The file is overwritten in place, as replacing one costs more than all the rest of an idle run."""
    with open(open_private(workspace.file(_FILE), os.O_RDWR | os.O_CREAT), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        now, before = times.now(), _decoded(saved := file.read())
        health = {
            "version": VERSION,
            "ran_at": now,
            "good_at": before.get("good_at") if report.failed else now,
            "caught_up_at": before.get("caught_up_at") if report.failed or report.waiting else now,
            "waiting": report.waiting,
            "failures": list(dict.fromkeys([*report.problems, *report.failures]))[:_MAX_FAILURES],
        }
        file.seek(0)
        file.write(orjson.dumps(health).ljust(len(saved)))  # one write, so a kill leaves the old record or the new


def last_run(workspace: Workspace) -> Json:
    try:
        with open(workspace.file(_FILE), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return _decoded(file.read())
    except FileNotFoundError:
        return {}


def _decoded(saved: bytes) -> Json:
    try:
        health: Json = orjson.loads(saved)
        return health if health["version"] == VERSION else {}
    except (ValueError, KeyError, TypeError):
        return {}


def status_of(workspace: Workspace, stale_before: int, *, counts: bool = True) -> Json:
    health, now = last_run(workspace), times.now()
    batches = Inbox(workspace).batches()
    status: Json = {
        "agent": workspace.agent,
        "workspace": workspace.path,
        "last_run": health.get("ran_at") and times.to_iso(health["ran_at"]),
        "last_good_run": health.get("good_at") and times.to_iso(health["good_at"]),
        "lag_seconds": health.get("caught_up_at") and max(0, now - health["caught_up_at"]) // 1000,
        "backlog": {"sessions": health.get("waiting", 0), "inbox_batches": len(batches)},
        "failures": health.get("failures", []),
        "bytes": _size(workspace.path),
    }
    try:
        workspace.check_key()
        status["counts"] = _counts(workspace) if counts else {}
    except ThroughlineError as error:
        status["failures"], status["counts"] = [*status["failures"], str(error)], {}
    undrained = bool(batches) and Inbox.time_of(batches[0]) < stale_before
    stale = health.get("ran_at", -1) < stale_before or undrained
    return status | {"state": "failing" if status["failures"] else "stale" if stale else "ok"}


def _counts(workspace: Workspace) -> dict[str, int]:
    from throughline.access import EVERYTHING
    from throughline.store import Selection, open_store

    with closing(open_store(workspace)) as store:
        return {name: len(store.postings((), Selection(EVERYTHING).with_any(f"type:{name}"))) for name in MEMORY_TYPES}


def _size(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.path.getsize(os.path.join(parent, name))
    return size
