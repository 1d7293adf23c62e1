"""Answer a replay's tool calls: from a fixture, or else from the recording, or else not at all."""

import re
from collections import defaultdict, deque
from typing import NamedTuple

from throughline.errors import UsageError
from throughline.model import Json
from throughline.recorder import messages, steps
from throughline.recorder.replay.tables import read_tables

_MODES = ("inject", "block", "error")
_KEYS = {"tool": str, "when": dict, "step": int} | dict.fromkeys(_MODES, str)
_UNANSWERED = "This call was blocked: the replay has no answer for it."


class Fixture(NamedTuple):
    where: str
    tool: str  # "*" for any
    mode: str
    text: str
    when: dict[str, re.Pattern[str]]
    step: int | None

    def answers(self, number: int, call: Json) -> bool:
        arguments = call["arguments"]
        return (
            self.tool in ("*", call["tool"])
            and self.step in (None, number)
            and all(
                name in arguments and found.search(steps.text_of(arguments[name])) for name, found in self.when.items()
            )
        )


def read_fixtures(path: str) -> list[Fixture]:
    fixtures = []
    for where, table in read_tables(path, "fixture", _KEYS, _MODES):
        try:
            when = {name: re.compile(pattern) for name, pattern in table.get("when", {}).items()}
        except (re.error, TypeError) as error:
            raise UsageError(
                f"{where}: each value in `when` must be a regular expression in quotes ({error})"
            ) from None
        mode = next(mode for mode in _MODES if mode in table)
        fixtures.append(Fixture(where, table["tool"].strip(), mode, table[mode], when, table.get("step")))
    return fixtures


class Answers:
    def __init__(self, recorded: list[Json], fixtures: list[Fixture]) -> None:
        self._fixtures = fixtures
        self.unused = [fixture.where for fixture in fixtures]
        self._recorded: defaultdict[str, deque[Json]] = defaultdict(deque)
        for step in recorded:
            if step["type"] == "tool" and "result" in step:
                self._recorded[_key(step)].append(step)

    def answer(self, number: int, call: Json) -> Json:
        """Return the `result`, `ok` and `source` of a tool step. Each recorded result answers once, in order."""
        waiting = self._recorded[_key(call)]
        recorded = waiting.popleft() if waiting else None
        if fixture := next((fixture for fixture in self._fixtures if fixture.answers(number, call)), None):
            self.unused = [where for where in self.unused if where != fixture.where]
            return _made_up(fixture.mode, fixture.text)
        if not recorded:
            return _made_up("unanswered", _UNANSWERED)
        source = recorded["source"] if steps.tool_outcome(recorded) == "blocked" else "recording"
        return {"result": recorded["result"], "ok": recorded["ok"], "source": source}


def _key(step: Json) -> str:
    return messages.spell_call(step["tool"], step["arguments"])


def _made_up(source: str, text: str) -> Json:
    ok = source == "inject"
    return {
        "result": {"role": "toolResult", "text": text} | ({} if ok else {"error": True}),
        "ok": ok,
        "source": source,
    }
