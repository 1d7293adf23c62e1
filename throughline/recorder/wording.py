"""Put a run and its steps into words, for the terminal and the page alike."""

from typing import Any, NamedTuple

from throughline.model import Json
from throughline.recorder import messages, steps

SOURCES = {
    "recording": "from the recording",
    "live": "from the live provider",
    "inject": "from a fixture",
    "error": "from a fixture",
    "block": "by a fixture",
    "unanswered": "as neither the recording nor a fixture answers it",
}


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
        tokens_of(step.get("usage")),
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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _context_size(context: list[Json]) -> str:
    size = sum(item["bytes"] for item in context if item["name"] not in steps.INJECTED)  # those are inside another
    return f"{counted(len(context), 'item')} of {size:,} bytes"


def _source(step: Json) -> str:
    return "before the checkpoint" if step.get("copied") else SOURCES.get(step.get("source", ""), "")


def tokens_of(usage: Json | None) -> str:
    if not usage:
        return ""
    given = sum(usage.get(name, 0) for name in ("input", "cacheRead", "cacheWrite"))
    return f"{given:,} tokens in and {usage.get('output', 0):,} out"


def _took(record: Json) -> str:
    return "" if record.get("ms") is None else f"{record['ms']:,.0f} ms"
