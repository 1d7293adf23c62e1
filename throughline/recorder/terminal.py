"""Lay runs, their differences and the self-test out as lines for a terminal."""

from collections.abc import Iterator
from datetime import datetime, tzinfo

from throughline.model import Json
from throughline.recorder import steps
from throughline.recorder.wording import SOURCES, counted, entry_of, facts_of, tokens_of

_LINES, _WIDTH = 6, 200  # of a text, unless all of it is asked for
_ITEMS_LISTED = 8
_PARTS = {"input": "its input", "output": "its output", "call": "its arguments", "result": "its result"}


def list_line(run: Json, zone: tzinfo | None) -> str:
    prompt = " ".join(run["prompt"].split())
    prompt = prompt if len(prompt) <= 60 else f"{prompt[:59]}…"
    return f"{run['id']} {_local(run['at'], zone)} {run['status']} [{', '.join(facts_of(run))}] {prompt}"


def timeline_lines(run: Json, zone: tzinfo | None, *, whole: bool) -> Iterator[str]:
    yield f"run {run['id']} of {run['agent']}, {_local(run['at'], zone)} [{', '.join(facts_of(run))}]"
    yield from _text_lines("prompt", run["prompt"], whole)
    for change in run.get("changes", ()):
        yield from _text_lines("changed", change, whole)
    for step in run["steps"]:
        entry = entry_of(step)
        facts = f": {', '.join(entry.facts)}" if entry.facts else ""
        yield f"{step['step'] or '':>3} {step['after_ms'] / 1000:+7.2f}s {entry.title}{facts}"
        if step["type"] == "checkpoint":
            yield from _inventory_lines(step["context"], whole)
        for label, text in entry.texts:
            yield from _text_lines(label, text, whole)
    yield f"outcome: {', '.join(filter(None, (run['status'], tokens_of(run['usage']))))}"
    for label in ("error", "reply"):
        yield from _text_lines(label, run[label] or "", whole)


def _item_line(item: Json) -> str:
    return f"{item['name']:<14} {item['from'] or '':<17} {item['bytes']:>9,} bytes  {item['digest']}"


def context_lines(items: list[Json], *, headed: bool) -> Iterator[str]:
    for item in items:
        if headed:
            yield _item_line(item)
        yield from (f"{'  | ' * headed}{line}" for line in item["text"].splitlines())


def _inventory_lines(context: list[Json], whole: bool) -> Iterator[str]:
    history = [item["name"] for item in context if ":" in item["name"]]
    hidden = set() if whole or len(history) <= _ITEMS_LISTED else set(history[: 1 - _ITEMS_LISTED])
    for item in context:
        if item["name"] not in hidden:
            yield f"{'':15}{_item_line(item)}"
        elif item["name"] == history[0]:
            yield f"{'':15}… {len(hidden)} earlier messages, which --full lists"


def _text_lines(label: str, text: str, whole: bool) -> Iterator[str]:
    lines = text.splitlines()
    for place, line in enumerate(lines if whole else lines[:_LINES]):
        cut = line if whole or len(line) <= _WIDTH else f"{line[:_WIDTH]}…"
        yield f"{'' if place else label:>12} | {cut}"
    if not whole and len(lines) > _LINES:
        yield f"{'':>12} … {counted(len(lines) - _LINES, 'more line')}"


def comparison_lines(comparison: Json) -> Iterator[str]:
    first, second = comparison["runs"]
    if comparison["same"]:
        yield f"{first} and {second} are the same in every step"
    for place, difference in enumerate(comparison["differences"]):
        where = f"step {difference['step']}, {difference['title']}" if difference["step"] else "the outcome"
        part = f": {_PARTS[difference['part']]}" if difference["part"] in _PARTS else ""
        yield f"then at {where}{part}" if place else f"{first} (-) and {second} (+) part at {where}{part}"
        for item in difference["items"][:_ITEMS_LISTED]:
            sizes = " to ".join(f"{size:,}" for size in item["bytes"] if size is not None)
            yield f"  {item['name']} {item['change']}, {sizes} bytes"
            yield from (f"    {line}" for line in item["excerpt"] if not place or difference["part"] != "input")
        if rest := difference["items"][_ITEMS_LISTED:]:
            yield f"  and {steps.spell_names(item['name'] for item in rest)}"
    if comparison["same_reply"] and not comparison["same"]:
        yield "the reply is the same"
    for run in comparison["incomplete"]:
        yield f"the recording of {run} is incomplete"


def replay_lines(report: Json) -> Iterator[str]:
    model = "live" if report["mode"] == "live" else "as recorded"
    what = f"{report['replay_of']} from {report['checkpoint']} as {report['id']}"
    yield f"replayed {what}, with the model {model}: {report['status']}"
    yield from _text_lines("reply", report["reply"], whole=False)
    for call in report["unanswered"]:
        yield f"divergence at step {call['step']}: {call['tool']} was blocked, {SOURCES['unanswered']}"
    yield from comparison_lines(report["diff"])
    if report["stale_from"]:
        yield f"from step {report['stale_from']} on, the recorded answers were given to another input: --live asks anew"


def manifest_lines(manifest: Json) -> Iterator[str]:
    yield f"OpenClaw {manifest['openclaw']}"
    for entry in manifest["capabilities"]:
        yield f"{entry['name']:<18} {entry['status']:<11} {entry['mode']}"
        yield from (f"{'':30} - {limit}" for limit in entry["limits"])


def _local(at: str, zone: tzinfo | None) -> str:
    return datetime.fromisoformat(at).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")
