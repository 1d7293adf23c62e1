"""The provider that a replay's OpenClaw talks to, on loopback.

A model's tool call never leaves this process. OpenClaw is sent a call of the stand-in, with a ticket for the answer,
and so has nothing else to run. Before any of that, it must show that it offers no other tool and blocks the canary.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

import orjson

from throughline import times
from throughline.model import Json
from throughline.recorder.replay.player import Player
from throughline.sources.entries import decode_leniently, text_of
from throughline.sources.loose import items, section

STAND_IN, CANARY = "replay_answer", "replay_canary"
CLOSING = "The replay is over."
_ASK_PROVIDER = -1  # the ticket for a live model call


class Proxy:
    def __init__(self, player: Player, listen: Callable[[str, Json], None] = lambda *_: None) -> None:
        """`listen` gets what the plugin tells in a self-test."""
        self._player, self._listen = player, listen
        self.refusal = ""  # why the replay was stopped
        self.played = False
        self._canary_sent = self._canary_blocked = False
        self._tickets: list[Json] = []
        self._unreturned: list[int] = []
        self._due: list[Json] | None = None  # the tool steps of a live output that OpenClaw has not been sent

    def respond(self, path: str, body: Json) -> bytes:
        if path == "v1/chat/completions":
            return _stream(*self._complete(body))
        answer: Json = {"text": "ok"}
        if path == "ticket" and body.get("ticket") == _ASK_PROVIDER:
            answer = {"ask": self._player.live_request()}
        elif path == "ticket":
            answer = {"text": self._tickets[body["ticket"]]["result"]["text"]}
        elif path == "answer":
            self._take_live(body)
        elif path == "blocked":
            self._canary_blocked |= body.get("tool") == CANARY
        elif path == "escaped":
            self.refusal = "it ran a tool that a plugin had blocked"
        else:
            self._listen(path, body)
        return orjson.dumps(answer)

    def _complete(self, request: Json) -> tuple[str, list[tuple[str, int]]]:
        """Return the text and the calls of the next response. A request with no tools is OpenClaw's housekeeping."""
        offered = {section(tool, "function").get("name") for tool in items(request.get("tools"))}
        if self.played or self.refusal or not offered:
            return CLOSING, []
        if offered != {STAND_IN, CANARY}:
            self.refusal = f"it offers the tools {', '.join(sorted(map(str, offered)))}, and not just the replay's own"
        elif not self._canary_sent:
            self._canary_sent = True
            return "", [(CANARY, 0)]
        elif not self._canary_blocked:
            self.refusal = "it did not let a plugin block a tool"
        else:
            self._take_results(request)
        return (CLOSING, []) if self.refusal else self._next_output()

    def _next_output(self) -> tuple[str, list[tuple[str, int]]]:
        player = self._player
        if player.plan.live and self._due is None:
            return "", [(STAND_IN, _ASK_PROVIDER)]
        calls, self._due = player.next_recorded() if self._due is None else self._due, None
        self._unreturned = list(range(len(self._tickets), len(self._tickets) + len(calls)))
        self._tickets += calls
        self.played = player.finished
        last: Json = next((step for step in reversed(player.steps) if step["type"] == "model"), {})
        if not calls:
            said = "" if "error" in last or "calls" in last.get("output", {}) else last.get("output", {}).get("text")
            return said or CLOSING, []
        return last["output"]["text"], [(STAND_IN, ticket) for ticket in self._unreturned]

    def _take_live(self, answer: Json) -> None:
        cause = str(answer.get("error")).partition(". ")[0]  # OpenClaw's remedy would be for the scratch state
        failure = {"role": "assistant", "stopReason": "error", "errorMessage": cause}
        self._due = self._player.take_live(answer.get("message") or failure)

    def _take_results(self, request: Json) -> None:
        """A fixture is kept as OpenClaw passes it on, which cuts a long one. A recorded result is cut already."""
        results = [message for message in request["messages"] if message["role"] == "tool"]
        returned = results[len(results) - len(self._unreturned) :]
        if len(returned) < len(self._unreturned):
            self.refusal = "it did not return the result of every call"
            return
        for ticket, message in zip(self._unreturned, returned, strict=True):
            step = self._tickets[ticket]
            step["started_at"] = times.now()
            if step["source"] == "inject":
                step["result"] = step["result"] | {"text": text_of(message.get("content"))}
        self._unreturned = []


def _stream(text: str, calls: list[tuple[str, int]]) -> bytes:
    """Spell a response as OpenAI's chat completions do."""
    delta: Json = {"role": "assistant", "content": text}
    for index, (name, ticket) in enumerate(calls):
        function = {"name": name, "arguments": orjson.dumps({"ticket": ticket}).decode()}
        call = {"index": index, "id": f"call{secrets.token_hex(10)}", "type": "function", "function": function}
        delta.setdefault("tool_calls", []).append(call)
    choices: tuple[Json, Json] = (
        {"delta": delta, "finish_reason": None},
        {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"},
    )
    head = {"id": f"replay-{secrets.token_hex(8)}", "object": "chat.completion.chunk", "model": "recorded"}
    chunks = [orjson.dumps(head | {"choices": [choice | {"index": 0}]}) for choice in choices]
    return b"".join(b"data: %s\n\n" % chunk for chunk in (*chunks, b"[DONE]"))


@contextmanager
def serving(proxy: Proxy) -> Iterator[str]:
    """Yield the proxy's address. Its random path keeps the machine's other users out."""
    prefix, one_at_a_time = f"/{secrets.token_hex(16)}/", Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if not secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
                self.send_error(404)
                return
            body = decode_leniently(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            with one_at_a_time:
                response = proxy.respond(self.path.removeprefix(prefix), body)
            with suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream" if "/v1/" in self.path else "application/json")
                self.send_header("Content-Length", str(len(response)))
                self.end_headers()
                self.wfile.write(response)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix[:-1]}"
        finally:
            server.shutdown()
