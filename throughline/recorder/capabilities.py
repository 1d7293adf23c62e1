"""Find out what the recorder can do on the installed OpenClaw, by recording and replaying a small run on it."""

import tempfile

from throughline.errors import ThroughlineError
from throughline.model import Json
from throughline.recorder import steps
from throughline.recorder.assembly import Assembly
from throughline.recorder.replay.fixtures import Fixture
from throughline.recorder.replay.patches import Patch
from throughline.recorder.replay.player import MAX_LIVE_CALLS, Plan, Player
from throughline.recorder.replay.proxy import Proxy
from throughline.recorder.replay.replaying import play
from throughline.recorder.replay.scratch import Host, Scratch
from throughline.sources.loose import section

_REPLY, _INJECTED = "The self-test is done.", "The fixture's answer."
_LIVE_HELPERS = {"prepareSimpleCompletionModelForAgent", "completeWithPreparedSimpleCompletionModel"}
_OTHER_RUNTIMES = "a runtime other than OpenClaw's own, such as Codex or a CLI, gives one model call for a whole turn"
_MANIFEST: dict[str, tuple[str, list[str]]] = {
    "context_inventory": (
        "llm_input, and the messages written since",
        [
            "the context is as hooks show it, before OpenClaw fits it to the provider's format",
            "tools lacks any that OpenClaw adds after the hook, as 2026.7 does with MCP tools",
            "media are kept as a size and a digest",
        ],
    ),
    "prompt_patch": (
        "replace or drop an item in the proxy",
        ["a recorded answer cannot react to a patch; that takes --live"],
    ),
    "model_capture": (
        "model_call_started, model_call_ended and before_message_write",
        [
            _OTHER_RUNTIMES,
            "temperature and other parameters are read from the config",
            "a compaction's calls are only counted",
        ],
    ),
    "model_replay": (
        "a loopback provider proxy: recorded, or live",
        [
            "the proxy holds the context; the scratch OpenClaw runs the loop",
            "live takes a key from the config or the environment, not from a stored login",
            f"live stops after {MAX_LIVE_CALLS} model calls, and sees masks in place of secrets",
        ],
    ),
    "tool_capture": (
        "before_tool_call, after_tool_call and tool_result_persist",
        ["a result is kept as the model reads it, without its details"],
    ),
    "fixture_replay": (
        "inject, block or error through a stand-in tool; a plugin blocks every other",
        ["a recorded result answers only the same tool and arguments, once", "any other call is blocked and reported"],
    ),
    "checkpoints": (
        "start, retry, before-compaction and after-compaction",
        [
            "a checkpoint holds the context, not files or other state",
            "before-compaction needs the session's previous run, recorded since the gateway started",
            "the self-test does not compact",
        ],
    ),
}


def capabilities(host: Host) -> Json:
    seen = Assembly({}, lambda *_: {})
    exports: set[str] = set()

    def listen(path: str, line: Json) -> None:
        if path == "exports":
            exports.update(line["names"])
        elif path == "hook":
            seen.take(line["hook"], line["at"], section(line, "event"))

    fixture = Fixture("the self-test", "write", "inject", _INJECTED, {}, None)
    player = Player(_sample_run(), Plan(patches=[Patch("the self-test", "memory")], fixtures=[fixture]))
    with tempfile.TemporaryDirectory(prefix="throughline-") as folder:
        scratch = Scratch(folder, host)
        version, failure, delivered = scratch.version(), "", ""
        try:
            delivered = play(Proxy(player, listen), scratch, None, self_test=True)
        except ThroughlineError as error:
            failure = str(error).removesuffix("; see `throughline runs capabilities`")
    found = _findings(seen.run["steps"], player, delivered)
    listed = []
    for name, (mode, limits) in _MANIFEST.items():
        entry = {"name": name, "status": "available", "mode": mode, "limits": limits}
        if not found[name]:
            entry |= {"status": "unavailable", "limits": [failure or "the self-test did not show it on this release"]}
        elif name == "model_replay" and not exports >= _LIVE_HELPERS:
            entry |= {"status": "partial", "limits": ["this release lacks the helpers that --live needs", limits[0]]}
        listed.append(entry)
    return {"openclaw": version, "capabilities": listed}


def _findings(recorded: list[Json], player: Player, delivered: str) -> dict[str, bool]:
    context, replayed = steps.context_after(recorded), delivered == _REPLY
    calls = [step for step in recorded if step["type"] == "model" and "output" in step and "ms" in step]
    return {
        "context_inventory": all(context.get(name) for name in ("settings", "system", "tools", "prompt")),
        "prompt_patch": replayed and "memory" not in steps.context_after(player.steps),
        "model_capture": len(calls) > 1 and steps.last_reply(calls) == _REPLY,
        "model_replay": replayed,
        "tool_capture": _has_injected_result(recorded),
        "fixture_replay": replayed and _has_injected_result(player.steps),
        "checkpoints": replayed and "start" in steps.checkpoint_names(recorded),
    }


def _has_injected_result(among: list[Json]) -> bool:
    return any("started_at" in step and section(step, "result").get("text") == _INJECTED for step in among)


def _sample_run() -> Json:
    settings = {"provider": "self", "model": "test"}
    context = {"settings": settings, "memory": "A memory.", "prompt": "A memory.\n\nWrite a note."}
    call = {"id": "call", "name": "write", "arguments": {"path": "note.txt", "content": "A note."}}
    outputs = ({"role": "assistant", "text": "", "calls": [call]}, {"role": "assistant", "text": _REPLY})
    calls = [steps.model_step(0, settings) | {"output": output} for output in outputs]
    return {
        "id": "self-test",
        "lost": 0,
        "steps": [{"type": "checkpoint", "names": ["start"], "context": context}, *calls],
    }
