"""A run as it is given to the operator."""

from throughline import times
from throughline.errors import UsageError
from throughline.model import Json
from throughline.recorder import steps

_INTERNAL = ("subjects", "format", "steps", "hooks", "context", "inner")
_TIMES = ("at", "ended_at", "started_at", "recorded_at")


def summary(run: Json) -> Json:
    """Show a header, or the same fields of a whole run."""
    took = run["ended_at"] - run["at"] if run.get("ended_at") else None
    return {"ended_at": None, "replay_of": None, **_fields(run), "ms": took}


def timeline(run: Json) -> Json:
    shown = []
    for number, step, context in steps.walk(run["steps"]):
        view = {"step": number or None, **_fields(step), "after_ms": max(0, step["at"] - run["at"])}
        if step["type"] in ("model", "checkpoint"):
            view["context"] = steps.inventory(context)
        if step["type"] == "model":
            view["settings"] = context.get("settings", {})
        if "inner" in step:
            view["inner"] = list(map(_fields, step["inner"]))
        shown.append(view)
    hooks = [{"hook": hook, "at": times.to_iso(at)} for hook, at in run["hooks"]]
    return summary(run) | {"checkpoints": steps.checkpoint_names(run["steps"]), "steps": shown, "hooks": hooks}


def context_of(run: Json, number: int | None) -> Json:
    """Return what the model read in a step, by default in its first."""
    calls = []
    for found, step, context in steps.walk(run["steps"]):
        if step["type"] == "model":
            if number in (None, found):
                return context
            calls.append(str(found))
    if not calls:
        raise UsageError(f"run {run['id']} has no model call, and so no context: leave out --step and --item")
    raise UsageError(f"step {number} of run {run['id']} is no model call: choose from {', '.join(calls)}")


def items_of(run: Json, number: int | None, name: str | None) -> list[Json]:
    """Return one item of a model call's context, or all, with the text."""
    context = context_of(run, number)
    if name is not None and name not in context:
        raise UsageError(f"that model call has no item {name!r}: choose from {steps.spell_names(context)}")
    return [
        item | {"text": steps.text_of(context[item["name"]])}
        for item in steps.inventory(context)
        if name in (None, item["name"])
    ]


def all_items(run: Json) -> list[Json]:
    """Return each text that a context of the run holds, once."""
    found: dict[str, Json] = {}
    for _, step, context in steps.walk(run["steps"]):
        for item in steps.inventory(context) if step["type"] in ("model", "checkpoint") else ():
            if item["digest"] not in found:
                found[item["digest"]] = item | {"text": steps.text_of(context[item["name"]])}
    return list(found.values())


def _fields(record: Json) -> Json:
    return {
        name: times.to_iso(value) if name in _TIMES and value else value
        for name, value in record.items()
        if name not in _INTERNAL
    }
