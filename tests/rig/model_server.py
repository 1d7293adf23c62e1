"""A scripted model behind the OpenAI chat completions API. It keeps every request."""

import json
import secrets
import threading
from dataclasses import dataclass, field

from .loopback_server import LoopbackServer, Response
from .waiting import wait_until


@dataclass(frozen=True)
class Reply:
    """One model response. With `tool` it is a call, and the next reply answers the call's result."""

    text: str = ""
    tool: str = ""
    args: dict = field(default_factory=dict)
    reasoning: str = ""
    refusal: str = ""  # answer with HTTP 400 and this message instead


def text_of(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Request:
    """What the model received in one call."""

    body: dict

    @property
    def messages(self) -> list[dict]:
        return self.body["messages"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self) -> str:
        """The whole prompt: system text, history and new input."""
        return "\n".join(map(text_of, self.messages))

    def unanswered(self, role: str) -> str:
        """The text in `role` ("user" or "tool") that arrived since the model last spoke."""
        spoken = [i for i, message in enumerate(self.messages) if message["role"] == "assistant"]
        tail = self.messages[spoken[-1] + 1 :] if spoken else self.messages
        return "\n".join(text_of(message) for message in tail if message["role"] == role)

    def holds_result_of(self, call_id: str | None) -> bool:
        return call_id is not None and any(message.get("tool_call_id") == call_id for message in self.messages)


@dataclass
class Script:
    """The replies for one turn, and the requests that they answered."""

    replies: list[Reply]
    cue: str
    requests: list[Request] = field(default_factory=list)
    open_call_id: str | None = None

    @property
    def played(self) -> bool:
        return len(self.requests) == len(self.replies)

    @property
    def tool_results(self) -> list[str]:
        """What each tool call returned to the model, in order."""
        return [request.unanswered("tool") for request in self.requests[1:]]

    def wait(self) -> None:
        wait_until(lambda: self.played, f"the model to play its script for {self.cue or self.replies[-1].text!r}")


class ModelServer(LoopbackServer):
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.unscripted: list[Request] = []
        self._scripts: list[Script] = []
        self._lock = threading.Lock()

    def expect(self, *replies: Reply | str, cue: str = "") -> Script:
        """Play `replies` in the next turn whose new input contains `cue`; with no cue, in the next turn."""
        script = Script([Reply(reply) if isinstance(reply, str) else reply for reply in replies], cue)
        with self._lock:
            self._scripts.append(script)
        return script

    def discard(self, script: Script) -> None:
        """Withdraw a script, so that what is left of it cannot answer a later turn."""
        with self._lock:
            self._scripts = [other for other in self._scripts if other is not script]

    def respond(self, path: str, body: dict) -> Response:
        if not path.endswith("/chat/completions"):
            return Response("{}", status=404)
        request = Request(body)
        # Letters and digits only: OpenClaw strips anything else when it sends the id back.
        call_id = f"call{secrets.token_hex(10)}"
        with self._lock:
            self.requests.append(request)
            if script := self._script_for(request):
                reply = script.replies[len(script.requests)]
                script.open_call_id = call_id if reply.tool else None
                script.requests.append(request)
            else:
                self.unscripted.append(request)
                reply = Reply("NO_REPLY")
        if reply.refusal:
            return Response(json.dumps({"error": {"message": reply.refusal, "type": "invalid_request_error"}}), 400)
        return Response(_event_stream(reply, call_id, request), content_type="text/event-stream")

    def _script_for(self, request: Request) -> Script | None:
        if not request.tools:  # housekeeping, such as a session title: never an agent's turn
            return None
        pending = [script for script in self._scripts if not script.played]
        continued = [script for script in pending if request.holds_result_of(script.open_call_id)]
        # A started script can match by its cue too: 2026.7 drops the call of an unknown tool from the history.
        cued = [script for script in pending if script.cue and script.cue in request.unanswered("user")]
        uncued = [script for script in pending if not script.cue and not script.requests]
        return next(iter(continued + cued + uncued), None)


def _function_call(reply: Reply, offered: list[str]) -> dict:
    """Call a listed tool directly, and any other through Tool Search, as a real model would."""
    if reply.tool not in offered and "tool_call" in offered:
        return {"name": "tool_call", "arguments": json.dumps({"id": reply.tool, "args": reply.args})}
    return {"name": reply.tool, "arguments": json.dumps(reply.args)}


def _event_stream(reply: Reply, call_id: str, request: Request) -> str:
    deltas: list[dict] = [{"role": "assistant"}]
    if reply.reasoning:
        deltas.append({"reasoning_content": reply.reasoning})
    if reply.text:
        deltas.append({"content": reply.text})
    if reply.tool:
        call = {"index": 0, "id": call_id, "type": "function", "function": _function_call(reply, request.tools)}
        deltas.append({"tool_calls": [call]})
    head = {"id": f"chatcmpl-{secrets.token_hex(8)}", "object": "chat.completion.chunk", "model": request.body["model"]}
    chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.tool else "stop"}
    usage = {"prompt_tokens": 500, "completion_tokens": 50, "total_tokens": 550}
    chunks.append({**head, "choices": [ending], "usage": usage})
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
