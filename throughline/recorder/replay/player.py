"""Decide each step of a replay, and write the steps down as a new run."""

from collections import deque
from typing import NamedTuple

from throughline import times
from throughline.errors import ThroughlineError, UsageError
from throughline.model import Json
from throughline.recorder import messages, steps
from throughline.recorder.replay.fixtures import Answers, Fixture
from throughline.recorder.replay.patches import Patch, patched, repatched

MAX_LIVE_CALLS = 50
_LIVE_OPTIONS = ("temperature", "maxTokens")


class Plan(NamedTuple):
    checkpoint: str = "start"
    patches: list[Patch] = []  # noqa: RUF012
    fixtures: list[Fixture] = []  # noqa: RUF012
    live: bool = False
    model: str = ""  # PROVIDER/MODEL; unset: the recorded one


class Player:
    def __init__(self, original: Json, plan: Plan) -> None:
        self._original, self.plan = original, plan
        start = _start_of(original, plan)
        recorded = original["steps"]
        self.began = times.now()
        context = patched(recorded[start]["context"], plan.patches)
        if plan.model:
            provider, _, model = plan.model.partition("/")
            context["settings"] = context["settings"] | {"provider": provider, "model": model}
        # The steps before the checkpoint are copied, so that a step has the same number in both runs.
        self.steps = [step | {"copied": True, "at": self.began} for step in recorded[:start]]
        self.steps.append(recorded[start] | {"context": context, "at": self.began})
        self.settings: Json = context["settings"]
        # What stands before the next model call, such as a compaction, is what this checkpoint is there to leave out.
        first_call = next((i for i in range(start, len(recorded)) if recorded[i]["type"] == "model"), len(recorded))
        self._tape = deque(recorded[first_call:])
        self._input_changed = _texts(context) != _texts(steps.context_after(recorded[:first_call]))
        self.answers = Answers(recorded[start:], plan.fixtures)
        self.error: str | None = None
        self.finished = False
        self._spoken: list[Json] = []  # the live provider's own messages, which hold the signatures of its reasoning
        self._live_calls = self._asked_at = 0

    def next_recorded(self) -> list[Json]:
        """Play up to the next output with tool calls, and return their steps. There are none at the end."""
        while self._tape:
            step = self._tape.popleft() | {"at": times.now()}
            if step["type"] == "checkpoint":
                self.steps.append(step | {"context": repatched(step["context"], self.plan.patches)})
            elif step["type"] in ("compaction", "message"):
                self.steps.append(step)
            elif step["type"] == "model":
                kept = {name: value for name, value in step.items() if name not in ("ms", "usage", "request_bytes")}
                if calls := self._add_output(kept | {"source": "recording", "stale": self._input_changed}):
                    return calls
        self.finished = True
        return []

    def live_request(self) -> Json:
        """Return the next model call, as OpenClaw's completion helper takes it."""
        context = steps.context_after(self.steps)
        start = next(step["context"] for step in reversed(self.steps) if step["type"] == "checkpoint")
        given = {name: value for name, value in context.items() if name in start}
        spoken, said = iter(self._spoken), [value for name, value in context.items() if name not in start]
        conversation = list(map(messages.to_openclaw, steps.conversation(given)))
        conversation += [next(spoken) if one["role"] == "assistant" else messages.to_openclaw(one) for one in said]
        params = self.settings.get("params", {})
        options = {name: params[name] for name in _LIVE_OPTIONS if name in params}
        if (thinking := self.settings.get("thinking") or self.settings.get("thinking_default")) not in (None, "off"):
            options["reasoning"] = thinking
        self._asked_at = times.now()
        return {
            "model": f"{self.settings['provider']}/{self.settings['model']}",
            "context": {
                "systemPrompt": context.get("system", ""),
                "messages": conversation,
                "tools": context.get("tools", []),
            },
            "options": options,
        }

    def take_live(self, message: Json) -> list[Json]:
        """Return the steps of the output's tool calls. There are none at the end."""
        step = steps.model_step(self._asked_at, self.settings) | {"source": "live", "ms": times.now() - self._asked_at}
        steps.take_output(step, message)
        self._spoken.append(message)
        self._live_calls += 1
        calls = self._add_output(step)
        self.error = str(step["error"]) if "error" in step else None
        if calls and self._live_calls >= MAX_LIVE_CALLS:
            self.error = f"the model was still calling tools after {MAX_LIVE_CALLS} calls"
        self.finished = bool(self.error) or not calls
        return [] if self.finished else calls

    def run(self, run_id: str, openclaw: str) -> Json:
        original, plan = self._original, self.plan
        outcome = {name: original.get(name) for name in ("status", "error")}
        if plan.live:
            outcome = {"status": "error" if self.error else "ok", "error": self.error}
        changes = [*map(str, plan.patches), *(f"fixture for {one.tool}: {one.mode}" for one in plan.fixtures)]
        return {
            **{name: original[name] for name in ("agent", "session", "kind", "channel", "subjects", "prompt")},
            **outcome,
            "id": run_id,
            "at": self.began,
            "ended_at": times.now(),
            "openclaw": openclaw,
            "replay_of": original["id"],
            "recorded_at": original.get("recorded_at", original["at"]),
            "checkpoint": plan.checkpoint,
            "mode": "live" if plan.live else "recorded",
            "changes": changes + [f"model {plan.model}"] * bool(plan.model),
            "lost": 0,
            "steps": self.steps,
            "hooks": [],
        }

    def _add_output(self, step: Json) -> list[Json]:
        self.steps.append(step)
        number = sum(other["type"] in ("model", "tool") for other in self.steps)
        calls: list[Json] = []
        for call in () if steps.has_failed(step) else step.get("output", {}).get("calls", ()):
            tool = steps.tool_step(times.now(), call)
            tool |= self.answers.answer(number + len(calls) + 1, tool)
            tool["result"] = tool["result"] | {"call": call["id"], "tool": call["name"]}
            self._input_changed |= tool["source"] != "recording"
            calls.append(tool)
        self.steps += calls
        return calls


def _texts(context: Json) -> list[str]:
    return list(map(steps.text_of, context.values()))


def _start_of(original: Json, plan: Plan) -> int:
    run, recorded = f"run {original['id']}", original["steps"]
    if plan.model and not plan.live:
        raise UsageError("--model asks a provider: add --live")
    if plan.model and not all(plan.model.partition("/")):
        raise UsageError(f"the model {plan.model!r} is not of the form PROVIDER/MODEL")
    if not (names := steps.checkpoint_names(recorded)):
        raise ThroughlineError(f"{run} has no checkpoint, as no model call of it was recorded: choose another run")
    if plan.checkpoint not in names:
        raise UsageError(f"{run} has no checkpoint {plan.checkpoint!r}: choose from {', '.join(names)}")
    if not plan.live and (original["lost"] or any(step.get("whole_turn") for step in recorded)):
        raise ThroughlineError(f"the recording of {run} lacks some of its model calls: replay it with --live")
    return next(place for place, step in enumerate(recorded) if plan.checkpoint in step.get("names", ()))
