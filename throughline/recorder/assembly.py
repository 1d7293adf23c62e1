"""Put one run together from its hooks.

`llm_input`, `agent_end` and `llm_output` come once for each attempt at a run, not once for each model call. A call
is told by `model_call_started`, and its output by the message that OpenClaw then writes.
"""

import re
from collections.abc import Callable
from typing import Any

from throughline.distill import outcomes
from throughline.distill.markup import INJECTED_TAG
from throughline.model import Json
from throughline.recorder import messages, steps
from throughline.sources.loose import items, section

_CALL_SETTINGS = {"api": "api", "transport": "transport", "contextTokenBudget": "context_tokens"}
_OUTPUT_SETTINGS = {"harnessId": "runtime", "reasoningEffort": "thinking", "fastMode": "fast"}
_BOUNDS = ("model", "checkpoint", "compaction")
_TURN_NOTE = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
_HEAD = ("settings", "system", "tools")


class Assembly:
    def __init__(self, header: Json, configured: Callable[[str, str], Json]) -> None:
        """`configured` gives the settings of a provider's model that no hook tells."""
        self.run: Json = header | {"status": "unfinished", "prompt": "", "lost": 0, "steps": [], "hooks": []}
        self.in_attempt = False
        self._steps: list[Json] = self.run["steps"]
        self._configured = configured
        self._injected: Json = {}
        self._settings: Json = {}
        self._attempt_from = 0
        self._calls: dict[str, Json] = {}
        self._written: list[tuple[Json, object]] = []  # the attempt's model steps, each with its message's time
        self._earlier: list[Json] | None = None
        self._compaction: Json | None = None

    def take(self, hook: str, at: int, event: Json) -> None:
        self.run["hooks"].append([hook, at])
        if handle := getattr(self, f"_on_{hook}", None):
            handle(at, event)

    def note(self, step: Json) -> None:
        self._steps.append(step)

    def compacted(self, step: Json, earlier: list[Json] | None) -> None:
        """`earlier` is the history from before it, if that is known. A run under way knows its own."""
        if self.in_attempt or steps.checkpoint_names(self._steps):
            self._checkpoint(step["at"], [steps.BEFORE_COMPACTION], steps.context_after(self._steps))
        else:
            self._earlier = self._earlier or earlier
        self._steps.append(step)
        self._compaction = step

    def _on_lost(self, at: int, event: Json) -> None:
        self.run["lost"] += event["count"]
        if self._steps and self._steps[-1]["type"] == "gap":
            self._steps[-1]["count"] += event["count"]
        else:
            self._steps.append({"type": "gap", "at": at, "count": event["count"]})

    def _on_before_model_resolve(self, at: int, event: Json) -> None:
        self.run["prompt"] = self.run["prompt"] or str(event.get("currentUserMessage") or event.get("prompt") or "")

    _on_before_prompt_build = _on_before_agent_run = _on_before_model_resolve

    def _on_injected(self, at: int, event: Json) -> None:
        text = str(event.get("prependContext") or "")
        block = re.search(rf"(?s)<{INJECTED_TAG}>.*</{INJECTED_TAG}>", text)
        parts = {
            "slot": str(event.get("appendSystemContext") or ""),  # of the memory slot's plugin
            "guidance": steps.without(text, block[0]) if block else text,
            "memory": block[0] if block else "",
        }
        self._injected |= {name: part.strip() for name, part in parts.items() if part.strip()}

    def _on_llm_input(self, at: int, event: Json) -> None:
        provider, model = str(event.get("provider")), str(event.get("model"))
        self._settings = {"provider": provider, "model": model, **self._configured(provider, model)}
        if event.get("imagesCount"):
            self._settings["images"] = event["imagesCount"]
        system, prompt = str(event.get("systemPrompt") or ""), str(event.get("prompt") or "")
        head = {"settings": self._settings, "system": system, "tools": _offered(items(event.get("tools")), system)}
        # OpenClaw ignores an injection that comes too late or is not permitted.
        tail = {name: part for name, part in self._injected.items() if part in prompt or part in system}
        tail["prompt"] = prompt
        names = ["retry" if steps.checkpoint_names(self._steps) else "start"]
        if self._compaction:
            names.append(steps.AFTER_COMPACTION)
            if self._earlier is not None:
                before = head | steps.numbered_history(self._earlier) | tail
                place = next(place for place, step in enumerate(self._steps) if step["type"] == "compaction")
                self._checkpoint(self._steps[place]["at"], [steps.BEFORE_COMPACTION], before, place)
        history = messages.history_of(event.get("historyMessages"))
        numbered = list(steps.numbered_history(history).items())
        # OpenClaw lists its note on the turn with the history, and sends it after the prompt.
        ends_in_note = history and history[-1]["role"] == "custom" and history[-1]["text"].startswith(_TURN_NOTE)
        place = len(numbered) - bool(ends_in_note)
        self._checkpoint(at, names, head | dict(numbered[:place]) | tail | dict(numbered[place:]))
        self._attempt_from, self._written, self._earlier, self._compaction = len(self._steps), [], None, None
        self.in_attempt = True
        self.run |= {"status": "unfinished", "error": None}

    def _on_model_call_started(self, at: int, event: Json) -> None:
        self._settings |= {name: event[field] for field, name in _CALL_SETTINGS.items() if field in event}
        self._calls[str(event.get("callId"))] = step = steps.model_step(at, event)
        self._steps.append(step)

    def _on_model_call_ended(self, at: int, event: Json) -> None:
        if step := self._calls.pop(str(event.get("callId")), None):
            step |= {"ms": event.get("durationMs"), "request_bytes": event.get("requestPayloadBytes")}
            if event.get("outcome") == "error":
                step.setdefault("error", str(event.get("failureKind") or event.get("errorCategory") or "error"))

    def _on_before_message_write(self, at: int, event: Json) -> None:
        message = section(event, "message")
        if message.get("role") == "toolResult":
            self._on_tool_result_persist(at, event)
        elif messages.is_output(event):
            calls = self._of_attempt("model")
            if calls and "output" not in (step := calls[-1]):
                steps.take_output(step, message)
                self._written.append((step, message.get("timestamp")))
                if not steps.has_failed(step):
                    self._steps += [steps.tool_step(at, call) for call in step["output"].get("calls", ())]

    def _on_before_tool_call(self, at: int, event: Json) -> None:
        self._tool(at, event)["started_at"] = at

    def _on_after_tool_call(self, at: int, event: Json) -> None:
        step = self._tool(at, event)
        step["ms"] = event.get("durationMs")
        if "result" not in step:
            result = event.get("result")
            content = result if "content" in section(result) else {"content": steps.text_of(result or "")}
            _take_result(step, section(content) | {"isError": bool(event.get("error"))})
        if event.get("error"):
            step |= {"ok": False, "error": str(event["error"])}

    def _on_tool_result_persist(self, at: int, event: Json) -> None:
        message = section(event, "message")
        if step := self._tool_called(str(message.get("toolCallId"))):
            _take_result(step, message)

    def _on_agent_end(self, at: int, event: Json) -> None:
        calls = self._of_attempt("model")
        unexplained = None if event.get("success") else "stopped, with no reason given"
        error = event.get("error") or (calls and calls[-1].get("error")) or unexplained
        self.in_attempt = False
        self.run |= {"status": "error" if error else "ok", "error": error, "ended_at": at}
        self._reconcile(messages.in_context(event.get("messages")))

    def _on_llm_output(self, at: int, event: Json) -> None:
        self._settings |= {name: event[field] for field, name in _OUTPUT_SETTINGS.items() if field in event}
        if not self._of_attempt("model") and not self.run["lost"]:  # a runtime that tells no single calls
            text = "\n".join(map(str, items(event.get("assistantTexts"))))
            message = section(event, "lastAssistant") or {"role": "assistant", "content": text}
            step = steps.model_step(at, event) | {"whole_turn": True}
            steps.take_output(step, message | {"usage": event.get("usage")})
            self._steps.append(step)

    def _reconcile(self, transcript: list[Json]) -> None:
        """Take from the final history what no hook tells: a message that steered the run, and a compacted context."""
        end = len(transcript)
        for step, written in reversed(self._written):
            found = (i for i in reversed(range(end)) if transcript[i]["role"] == "assistant")
            if (index := next((i for i in found if transcript[i].get("timestamp") == written), None)) is None:
                continue
            end = index
            place = next(place for place, other in enumerate(self._steps) if other is step)
            previous = next((s for s in reversed(self._steps[:place]) if s["type"] in _BOUNDS), {"type": ""})
            if previous["type"] == "compaction":
                before = steps.context_after(self._steps[:place])
                head = {name: value for name, value in before.items() if name in _HEAD}
                history = steps.numbered_history(messages.history_of(transcript[:index]))
                self._checkpoint(step["at"], [steps.AFTER_COMPACTION], head | history, place)
                self._compaction = None
            elif previous["type"] == "model":
                while index and transcript[index - 1]["role"] == "user":
                    index -= 1
                    message = messages.from_openclaw(transcript[index])
                    self._steps.insert(place, {"type": "message", "at": step["at"], "message": message})
        self._written = []

    def _checkpoint(self, at: int, names: list[str], context: Json, place: int | None = None) -> None:
        taken = steps.checkpoint_names(self._steps)
        counts = {name: sum(other.startswith(name) for other in taken) for name in names}
        unique = [f"{name}-{count + 1}" if count else name for name, count in counts.items()]
        step = {"type": "checkpoint", "at": at, "names": unique, "context": context}
        self._steps.insert(len(self._steps) if place is None else place, step)

    def _of_attempt(self, kind: str) -> list[Json]:
        return [step for step in self._steps[self._attempt_from :] if step["type"] == kind]

    def _tool_called(self, call: str) -> Json | None:
        return next((step for step in reversed(self._steps) if step.get("call") == call), None)

    def _tool(self, at: int, event: Json) -> Json:
        """Return the step of a call. One made by another call, as under Tool Search, is kept inside that one."""
        call = str(event.get("toolCallId"))
        if step := self._tool_called(call):
            return step
        made = {"id": call, "name": str(event.get("toolName")), "arguments": section(event, "params")}
        outer = next((other for other in reversed(self._of_attempt("tool")) if f":{other['call']}:" in call), None)
        siblings = outer.setdefault("inner", []) if outer else self._steps
        if not (step := next((other for other in siblings if other.get("call") == call), None)):
            siblings.append(step := steps.tool_step(at, made))
        return step


def _offered(catalog: list[Any], system: str) -> list[Json]:
    """Under Tool Search the hook lists every tool, and only the system prompt says which of them are offered."""
    listing = system.partition("## Tooling\n")[2].partition("\n#")[0]
    listed = set(re.findall(r"(?m)^- ([\w.-]+)(?::|$)", listing))
    return [
        {name: tool.get(name) for name in ("name", "description", "parameters")}
        for tool in map(section, catalog)
        if messages.WRAPPER not in listed or tool.get("name") in listed
    ]


def _take_result(step: Json, message: Json) -> None:
    step["result"] = messages.from_openclaw({"role": "toolResult", "toolCallId": step["call"], **message})
    result = message | section(message, "details", "result")
    step["ok"] = "error" not in step and outcomes.succeeded(result, outcomes.reports_of(result))
