"""Put runs, their steps and their differences into words, for the terminal and the page alike."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from throughline.model import Json
from throughline.recorder import messages, steps

_LINES, _WIDTH = 6, 200  # of a text, unless all of it is asked for
_ITEMS_LISTED = 8
_SOURCES = {
    "recording": "from the recording",
    "live": "from the live provider",
    "inject": "from a fixture",
    "error": "from a fixture",
    "block": "by a fixture",
    "unanswered": "as neither the recording nor a fixture answers it",
}
_PARTS = {"input": "its input", "output": "its output", "call": "its arguments", "result": "its result"}


class Entry(NamedTuple):
    title: str
    facts: list[str]
    texts: list[tuple[str, str]] = []  # noqa: RUF012
    bad: bool = False


def entry_of(step: Json) -> Entry:
    """Takes a step of `showing.timeline`."""
    kind = step["type"]
    if kind == "model":
        return _model_entry(step)
    if kind == "tool":
        return _tool_entry(step)
    if kind == "checkpoint":
        return Entry(f"checkpoint {', '.join(step['names'])}", [_context_size(step["context"])])
    if kind == "compaction":
        counts = [
            f"{step[f'{unit}_before']:,} to {step[f'{unit}_after']:,} {unit}"
            for unit in ("messages", "tokens")
            if f"{unit}_before" in step and f"{unit}_after" in step
        ]
        return Entry("compaction", [*counts, counted(step["model_calls"], "model call")])
    if kind == "message":
        return Entry("message", ["arrived during the run"], [("user", step["message"]["text"])])
    if kind == "gap":
        return Entry("gap", [f"{counted(step['count'], 'event')} not recorded"], bad=True)
    return Entry(kind.replace("_", " "), [step["reason"]] if step.get("reason") else [])


def _model_entry(step: Json) -> Entry:
    output = step.get("output", {})
    texts = [("thinking", output.get("thinking")), ("says", output.get("text")), ("error", step.get("error"))]
    texts += [("proposes", messages.unwrapped(call["name"], call["arguments"])[0]) for call in output.get("calls", ())]
    facts: list[Any] = [
        _context_size(step["context"]),
        _tokens(step.get("usage")),
        _took(step),
        step.get("whole_turn") and "the whole turn, as this runtime tells no single calls",
        _source(step),
        step.get("stale") and "given there to another input",
        not output and "error" not in step and "no answer",
    ]
    return Entry(
        f"model {step['provider']}/{step['model']}",
        list(filter(None, facts)),
        [(label, text) for label, text in texts if text],
        "error" in step,
    )


def _tool_entry(step: Json) -> Entry:
    texts = [("with", messages.spell_call("", step["arguments"]).lstrip())]
    for inner in step.get("inner", ()):
        if inner["tool"] != step["tool"]:
            texts.append(
                ("calls", f"{messages.spell_call(inner['tool'], inner['arguments'])}: {steps.tool_outcome(inner)}")
            )
    # Tool Search wraps a result in JSON, which the context shows as it is.
    plain = next(
        (inner for inner in step.get("inner", ()) if inner["tool"] == step["tool"] and "result" in inner), step
    )
    if "result" in plain:
        texts.append(("returns", plain["result"]["text"]))
    facts = [" ".join(filter(None, (steps.tool_outcome(step), _source(step)))), _took(step)]
    return Entry(f"tool {step['tool']}", list(filter(None, facts)), texts, not step.get("ok"))


def facts_of(run: Json) -> list[str]:
    facts = [
        run["kind"],
        run["channel"],
        run["replay_of"] and f"replay of {run['replay_of']}",
        counted(run["model_calls"], "model call"),
        run["tool_calls"] and counted(run["tool_calls"], "tool call"),
        run["failed_tool_calls"] and f"{run['failed_tool_calls']} failed",
        _took(run),
        run["lost"] and f"{counted(run['lost'], 'event')} lost",
    ]
    return list(filter(None, facts))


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
    yield f"outcome: {', '.join(filter(None, (run['status'], _tokens(run['usage']))))}"
    for label in ("error", "reply"):
        yield from _text_lines(label, run[label] or "", whole)


def item_line(item: Json) -> str:
    return f"{item['name']:<14} {item['from'] or '':<17} {item['bytes']:>9,} bytes  {item['digest']}"


def context_lines(items: list[Json], *, headed: bool) -> Iterator[str]:
    for item in items:
        if headed:
            yield item_line(item)
        yield from (f"{'  | ' * headed}{line}" for line in item["text"].splitlines())


def _inventory_lines(context: list[Json], whole: bool) -> Iterator[str]:
    history = [item["name"] for item in context if ":" in item["name"]]
    hidden = set() if whole or len(history) <= _ITEMS_LISTED else set(history[: 1 - _ITEMS_LISTED])
    for item in context:
        if item["name"] not in hidden:
            yield f"{'':15}{item_line(item)}"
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
        yield f"divergence at step {call['step']}: {call['tool']} was blocked, {_SOURCES['unanswered']}"
    yield from comparison_lines(report["diff"])
    if report["stale_from"]:
        yield f"from step {report['stale_from']} on, the recorded answers were given to another input: --live asks anew"


def manifest_lines(manifest: Json) -> Iterator[str]:
    yield f"OpenClaw {manifest['openclaw']}"
    for entry in manifest["capabilities"]:
        yield f"{entry['name']:<18} {entry['status']:<11} {entry['mode']}"
        yield from (f"{'':30} - {limit}" for limit in entry["limits"])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _context_size(context: list[Json]) -> str:
    size = sum(item["bytes"] for item in context if item["name"] not in steps.INJECTED)  # those are inside another
    return f"{counted(len(context), 'item')} of {size:,} bytes"


def _source(step: Json) -> str:
    return "before the checkpoint" if step.get("copied") else _SOURCES.get(step.get("source", ""), "")


def _tokens(usage: Json | None) -> str:
    if not usage:
        return ""
    given = sum(usage.get(name, 0) for name in ("input", "cacheRead", "cacheWrite"))
    return f"{given:,} tokens in and {usage.get('output', 0):,} out"


def _took(record: Json) -> str:
    return "" if record.get("ms") is None else f"{record['ms']:,.0f} ms"


def _local(at: str, zone: tzinfo | None) -> str:
    return datetime.fromisoformat(at).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")
