"""Each of Claude Code's hooks as a whole process."""

from datetime import UTC, datetime
from functools import partial

import orjson

from benchmarks.timing import Probe

_EARLIER_TURNS = 500


def hooks(site, generator):
    transcript, event = site.folder / "claude-code.jsonl", {}

    def add_turn():
        prompt, *_, reply = (entry["message"]["content"] for entry in generator.new_turn())
        call = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make test"}}
        result = {"type": "tool_result", "tool_use_id": "t", "content": "\n".join(generator.output[:30])}
        with transcript.open("ab") as file:
            for role, content in (("user", prompt), ("assistant", [call]), ("user", [result]), ("assistant", reply)):
                entry = {"type": role, "timestamp": datetime.now(UTC), "message": {"role": role, "content": content}}
                file.write(orjson.dumps(entry) + b"\n")
        return {"last_assistant_message": reply[-1]["text"]}

    def prepare(name, fields):
        event.clear()
        event.update(
            fields(), hook_event_name=name, session_id="s", transcript_path=str(transcript), cwd=str(site.folder)
        )

    def hook():
        site.command("hook", "-w", site.workspace, input=orjson.dumps(event))

    for _ in range(_EARLIER_TURNS):
        add_turn()
    prepare("Stop", dict)
    hook()
    events = {
        "SessionStart": lambda: {"source": "startup"},
        "UserPromptSubmit": lambda: {"prompt": generator.prose.question()},
        "PreToolUse": lambda: {"tool_name": "Write", "tool_input": {"file_path": "app.py"}},
        "Stop": add_turn,
        "PreCompact": add_turn,
        "SessionEnd": dict,
    }
    for name, fields in events.items():
        yield Probe(f"Claude Code's {name}", hook, 2.5, partial(prepare, name, fields), rounds=11)
