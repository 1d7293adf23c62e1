"""Replace or drop items of a context."""

from typing import Any, NamedTuple

import orjson

from throughline.errors import UsageError
from throughline.model import Json
from throughline.recorder import steps
from throughline.recorder.replay.tables import read_tables

_ADDABLE = ("guidance", "memory")  # to a run that had none


class Patch(NamedTuple):
    where: str
    item: str
    text: str | None = None  # None drops it
    find: str = ""  # the part of the item that the patch is for; unset: all of it

    def __str__(self) -> str:
        return f"{'part of ' * bool(self.find)}{self.item} {'dropped' if self.text is None else 'replaced'}"


def read_patches(path: str) -> list[Patch]:
    tables = read_tables(path, "patch", {"item": str, "drop": bool, "text": str, "find": str}, ("drop", "text"))
    return [Patch(where, table["item"].strip(), table.get("text"), table.get("find", "")) for where, table in tables]


def patched(context: Json, patches: list[Patch]) -> Json:
    """Raises if a patch finds nothing to change: the replay would seem to show that it makes no difference."""
    context = dict(context)
    for patch in patches:
        name = patch.item
        if name not in context and (name not in _ADDABLE or not patch.text or patch.find):
            raise UsageError(f"{patch.where}: the context has no item {name!r}; it has {steps.spell_names(context)}")
        text = _new_text(patch, context.get(name, ""))
        if name in steps.INJECTED:
            context = _with_injection(context, name, text)
        elif text is not None:
            for part in steps.INJECTED if patch.find else ():
                if _host_of(context, part) == name:
                    context[part] = context[part].replace(patch.find, patch.text or "")
            context[name] = _replacement(patch, context, text)
        elif name in ("prompt", "settings"):
            raise UsageError(f"{patch.where}: a model call needs its {name}; replace it instead")
        else:
            context = _without(context, name)
        for part in steps.INJECTED:  # it goes with the text that it stood in
            if part in context and not _host_of(context, part):
                del context[part]
    return context


def repatched(context: Json, patches: list[Patch]) -> Json:
    """For a later checkpoint, where messages have other numbers and an item may be gone."""
    for patch in patches:
        if (
            ":" not in patch.item
            and patch.item != "prompt"
            and patch.find in steps.text_of(context.get(patch.item, ""))
        ):
            context = patched(context, [patch]) if patch.item in context else context
    return context


def _new_text(patch: Patch, value: Any) -> str | None:
    if not patch.find:
        return patch.text
    text = value["text"] if ":" in patch.item else steps.text_of(value)
    if patch.find not in text and patch.find in steps.text_of(value):
        raise UsageError(
            f"{patch.where}: that is in a call or the reasoning, which cannot be patched: drop the message"
        )
    if patch.find not in text:
        raise UsageError(
            f"{patch.where}: {patch.item} does not hold that text; `runs show --item {patch.item}` prints it"
        )
    return str(text.replace(patch.find, patch.text or ""))


def _replacement(patch: Patch, context: Json, text: str) -> Any:
    name, old = patch.item, context[patch.item]
    if ":" in name:
        return old | {"text": text}
    if isinstance(old, str):
        # One thing changes at a time, so what was injected stays.
        kept = [context[part] for part in steps.INJECTED if not patch.find and _host_of(context, part) == name]
        return "\n\n".join([*kept, text] if name == "prompt" else [text, *kept])
    try:
        value = orjson.loads(text)
    except ValueError:
        value = None
    entries, keys = ([value], ("provider", "model")) if name == "settings" else (value, ("name",))
    if type(value) is not type(old) or not all(type(e) is dict and all(e.get(key) for key in keys) for e in entries):
        raise UsageError(f"{patch.where}: {name} must be JSON of the form that `runs show --item {name}` prints")
    if name == "settings" and type(value.get("context_tokens", 0)) is not int:
        raise UsageError(f"{patch.where}: context_tokens must be a whole number, without quotes")
    return value


def _with_injection(context: Json, name: str, text: str | None) -> Json:
    if not (host := _host_of(context, name)):
        if "prompt" not in context:
            raise UsageError(f"this checkpoint has no prompt to put {name} before: start from another")
        entries, place = list(context.items()), list(context).index("prompt")
        return dict(
            [*entries[:place], (name, text), ("prompt", f"{text}\n\n{context['prompt']}"), *entries[place + 1 :]]
        )
    if text:
        return context | {name: text, host: context[host].replace(context[name], text, 1)}
    return {key: value for key, value in context.items() if key != name} | {
        host: steps.without(context[host], context[name])
    }


def _host_of(context: Json, part: str) -> str | None:
    return next((host for host in steps.HOSTS if part in context and context[part] in context.get(host, "")), None)


def _without(context: Json, dropped: str) -> Json:
    """The results of a message's calls go with it, as a provider refuses a result without its call."""
    calls = {call["id"] for call in context[dropped].get("calls", ())} if ":" in dropped else set()
    return {
        name: value
        for name, value in context.items()
        if name != dropped and not (":" in name and value.get("call") in calls)
    }
