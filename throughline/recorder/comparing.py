"""Find where two runs part. Times, ids, usage and reasoning differ by chance, and are not compared."""

import difflib
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from throughline.model import Json
from throughline.recorder import messages, steps

_EXCERPT_LINES = 12
_EXCERPT_WIDTH = 160
# What OpenClaw stamps on a prompt, which no two runs share.
_STAMPS = re.compile(
    r"(?m)^(?:Current time|Reference UTC): .*|\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,40}\]"
    r'|\\?"(?:timestamp|message_id)\\?": ?\\?"[^"\n]{0,60}"|\bsession(?:Id)?=\S+'
)
_MAX_LINES = 2000  # given to difflib, which can take quadratic time


class _Step(NamedTuple):
    title: str
    parts: dict[str, dict[str, str]]  # the texts of each part, by item


def compare(first: Json, second: Json) -> Json:
    """`differences` are in order, and an item that stays different is listed once. `first` is where the runs part."""
    differences = []
    replayed = first.get("replay_of", first["id"]) == second.get("replay_of", second["id"])  # a stamp may be patched
    known: set[tuple[str, str | None, str | None]] = set()
    for number, (a, b) in enumerate(zip_longest(_steps(first), _steps(second)), 1):
        if not a or not b or a.parts.keys() != b.parts.keys():
            titles = [step.title if step else "the end of the run" for step in (a, b)]
            differences.append({"step": number, "title": " against ".join(titles), "part": "path", "items": []})
            break
        for part in a.parts:
            changed = _changed(a.parts[part], b.parts[part])
            if part == "input":
                changed = [change for change in changed if change not in known and (replayed or _matters(*change))]
                known.update(changed)
            if changed:
                title = a.title if a.title == b.title else f"{a.title} against {b.title}"
                differences.append({"step": number, "title": title, "part": part, "items": _described(changed)})
    if changed := _changed(_outcome(first), _outcome(second)):
        differences.append({"step": None, "title": "the run", "part": "outcome", "items": _described(changed)})
    return {
        "runs": [first["id"], second["id"]],
        "same": not differences,
        "same_reply": first["reply"] == second["reply"],
        "incomplete": [run["id"] for run in (first, second) if run["lost"] or run["status"] == "unfinished"],
        "first": differences[0] if differences else None,
        "differences": differences,
    }


def _steps(run: Json) -> Iterator[_Step]:
    texts: dict[int, str] = {}
    checkpoint: Json = {}
    for _, step, context in steps.walk(run["steps"]):
        if step["type"] == "checkpoint":
            checkpoint = step["context"]
        elif step["type"] == "model":
            given = {}
            for name, value in context.items():
                if name in steps.HOSTS:
                    given[name] = steps.own_text(context, name)
                elif name in checkpoint or not name.startswith("step:"):  # the others are compared as steps
                    given[name] = texts.get(id(value)) or texts.setdefault(id(value), steps.text_of(value))
            output = {"output": messages.spell(step["output"], thinking=False)} if "output" in step else {}
            yield _Step("model call", {"input": given, "output": output | _error(step)})
        elif step["type"] == "tool":
            result = {"result": step["result"]["text"], "outcome": steps.tool_outcome(step)} if "result" in step else {}
            call = {"call": messages.spell_call(step["tool"], step["arguments"])}
            yield _Step(f"tool {step['tool']}", {"call": call, "result": result})


def _matters(name: str, a: str | None, b: str | None) -> bool:
    return a is None or b is None or _STAMPS.sub("", a) != _STAMPS.sub("", b)


def _outcome(run: Json) -> dict[str, str]:
    return {"status": run["status"], "reply": run["reply"]} | _error(run)


def _error(record: Json) -> dict[str, str]:
    return {"error": record["error"]} if record.get("error") else {}


def _changed(a: dict[str, str], b: dict[str, str]) -> list[tuple[str, str | None, str | None]]:
    return [(name, a.get(name), b.get(name)) for name in a | b if a.get(name) != b.get(name)]


def _described(changed: list[tuple[str, str | None, str | None]]) -> list[Json]:
    return [
        {
            "name": name,
            "change": "added" if a is None else "dropped" if b is None else "changed",
            "bytes": [None if text is None else len(text.encode()) for text in (a, b)],
            "excerpt": _excerpt(a or "", b or ""),
        }
        for name, a, b in changed
    ]


def _excerpt(a: str, b: str) -> list[str]:
    """The first lines that differ. A long one is shown from just before the place."""
    shared = next((i for i, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))
    line_start = a.rfind("\n", 0, shared) + 1
    start = line_start if shared - line_start < _EXCERPT_WIDTH // 2 else shared - _EXCERPT_WIDTH // 4
    old, new = (("…" * (start > line_start) + text[start:]).split("\n")[:_MAX_LINES] if text else [] for text in (a, b))
    lines = (line for line in islice(difflib.unified_diff(old, new, n=0), 2, None) if not line.startswith("@@"))
    cut = (f"{line[0]} {line[1:_EXCERPT_WIDTH]}{'…' * (len(line) > _EXCERPT_WIDTH)}" for line in lines)
    return list(islice(cut, _EXCERPT_LINES))
