"""A memory as it is given to a reader."""

from datetime import tzinfo
from typing import Any

from throughline import times
from throughline.model import Json, Memory

_INTERNAL = ("addressed", "line", "sent")
_STORES = {"sqlite": "a local SQLite database", "file": "Markdown files", "postgres": "a PostgreSQL database"}
_TIMES = ("due_at", "first_at", "closed_at")


def to_json(memory: Memory, agent: str, *, whole: bool) -> Json:
    """Only a reader who sees everything learns who else heard a memory, or what its job is called."""
    origin, detail = memory.origin, memory.facts
    shown: Json = {
        "id": memory.id,
        "type": memory.type,
        "kind": origin.kind,
        "text": memory.text,
        "at": times.to_iso(memory.at),
        "session": origin.session or None,
        "agent": agent,
        "channel": origin.channel or None,
        "web": memory.web,
        "count": 1,
    }
    for name, value in detail.items():
        if name not in _INTERNAL:
            shown[name] = times.to_iso(value) if value and name in _TIMES else value
    shown.setdefault("first_at", shown["at"])
    shown["last_at"] = shown["at"]
    if memory.type == "commitment":
        shown["overdue"] = detail["status"] == "open" and (detail["due_at"] or times.LATEST) < times.now()
    if whole:
        shown |= {
            "job": origin.job or None,
            "job_name": origin.job_name or None,
            "sender": origin.sender or None,
            "said_to": origin.said_to.split(),
            "delivered_to": memory.delivered_to.split(),
        }
    return shown


def describe_store(store: str, agent: str, count: int, *, whole: bool) -> str:
    amount = f"{count:,} {'record' if count == 1 else 'records'}"
    seen = f"all of it, {amount}" if whole else amount
    return f"{name_store(store, agent)}; this reader can see {seen}."


def name_store(store: str, agent: str) -> str:
    return f"Throughline keeps the memory of agent {agent} in {_STORES[store]}"


def citation(shown: Json) -> str:
    first, last = shown["lines"]
    return f"{shown['source']}:{first}{f'-{last}' * (last != first)}"


def describe(shown: Json, zone: tzinfo | None, agent: str) -> str:
    """Put a memory in one line, with its date and source. Another agent's is marked with that agent."""

    def local(name: str) -> str:
        return times.to_local(times.from_iso(shown[name]), zone).strftime("%Y-%m-%d %H:%M")

    due = shown.get("due")
    source: list[Any] = [
        shown["agent"] != agent and shown["agent"],
        shown["kind"] if shown["type"] in ("line", "action") else shown["type"],
        shown.get("job_name") or shown["channel"],
        shown.get("author") not in (None, "operator") and "source" not in shown and "stored from a conversation",
        *([shown["author"], citation(shown)] if "source" in shown else shown.get("labels", ())),
        shown["type"] == "commitment" and f"id {shown['id'][:8]}",
        shown.get("status") == "done" and "done",
        due and (f"overdue since {due}" if shown["overdue"] else f"due {due}"),
        shown["count"] > 1 and f"{shown['count']} times since {local('first_at')}",
        shown["web"] and "read the web",
    ]
    return f"{local('at')} [{', '.join(filter(None, source))}] {shown['text']}"
