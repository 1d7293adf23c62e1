"""Record on a real gateway, and replay on a real OpenClaw."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.conftest import snapshot
from tests.e2e.conftest import ADA, OWNER, injected, site
from tests.rig import Reply, wait_until
from tests.rig.loopback_server import LoopbackServer, Response

SEND = Reply(
    "On it.",
    "message",
    {"action": "send", "channel": "telegram", "target": str(ADA.id), "message": "Your cake is ready."},
    reasoning="Ada first.",
)
FERRY, PASSWORD, DONE = "The ferry timetable changed to 06:40.", "Zq8-plum-4471x", "Ada is told, and it is noted."


def runs(shop, *arguments, agent="desk", code=0):
    host = ("--openclaw", str(shop.release.executable)) * (arguments[0] in ("replay", "capabilities"))
    return json.loads(shop.throughline("runs", *map(str, arguments), *host, "--agent-id", agent, "--json", code=code))


def recorded(shop, prompt, status="ok"):
    def found():
        listed = runs(shop, "list", "--limit", 100)
        return [run for run in listed if prompt in run["prompt"] and run["status"] == status and not run["replay_of"]]

    return runs(shop, "show", wait_until(found, f"the recording of {prompt!r}", interval=0.3)[0]["id"])


def numbered(run):
    return [step.get("tool", step["type"]) for step in run["steps"] if step["step"]]


def where(difference):
    return difference["step"], difference["part"], [item["name"] for item in difference["items"]]


def recorders(shop):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if b"\0recorder\0" in (command := path.read_bytes()) and bytes(shop.home) in command:
                found.append(int(path.parent.name))
    return found


def switch(shop, agents):
    """As the manual says. One release reloads the plugin, and the other restarts its gateway."""
    if not shop.release.uses_sqlite:
        shop.stop()
    shop.cli("config", "set", "plugins.entries.throughline.config.record", json.dumps(agents))
    if not shop.release.uses_sqlite:
        shop.start()
    wait_until(lambda: len(recorders(shop)) == bool(agents), "the recorder to follow the config")


def write(path):
    return Reply(tool="write", args={"path": str(path), "content": "Ada knows."})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    config = {"agents": {"defaults": {"compaction": {"keepRecentTokens": 1}, "params": {"temperature": 0.3}}}}
    with site(tmp_path_factory, agents=["desk", "office"], config=config) as shop:
        shop.set_up()
        shop.say("desk", ADA, "Unrecorded quince?", write(shop.workspace("desk") / "off.txt"), "Very well.")
        shop.while_off = recorders(shop), snapshot(shop.home / "memory")
        switch(shop, ["desk"])
        yield shop


@pytest.fixture(scope="module")
def errand(shop):
    """A run that sends a message and writes a file. The path is absolute, so that a replay could reach it."""
    shop.note = shop.workspace("desk") / "note.txt"
    shop.silent_job("desk", "Timetables", FERRY)
    shop.errand = shop.say("desk", OWNER, f"Tell Ada. The password is {PASSWORD}", SEND, write(shop.note), DONE)
    shop.wait_for_delivery(ADA, "Your cake is ready.")
    shop.note.unlink()
    return recorded(shop, "Tell Ada.")


@pytest.fixture
def replay(shop, errand):
    """Replay a run, and see that nothing outside the recordings has noticed."""

    def world():
        files = snapshot(shop.workspace("desk"))
        return list(shop.telegram.sent), files, sorted(row["key"] for row in shop.sessions())

    def replayed(*options, run=errand, code=0):
        before, asked = world(), len(shop.model.requests)
        report = runs(shop, "replay", run["id"], *options, code=code)
        assert world() == before and not shop.note.exists()
        assert "--live" in options or len(shop.model.requests) == asked
        assert not list(shop.home.glob("memory/desk/recordings/replay-*"))
        return report

    return replayed


def test_with_the_recorder_off_nothing_runs_and_nothing_reaches_the_disk(shop):
    processes, files = shop.while_off
    assert not processes and files
    assert not [path for path, data in files.items() if "recordings" in Path(path).parts or b"quince" in data]


def test_a_run_is_recorded_as_the_model_saw_it(shop, errand):
    assert numbered(errand) == ["model", "message", "model", "write", "model"]
    assert (errand["status"], errand["reply"], errand["kind"], errand["lost"]) == ("ok", DONE, "chat", 0)
    assert errand["openclaw"] == shop.release.version and errand["usage"]["input"] == 1500
    first, sent = [step for step in errand["steps"] if step["step"]][:2]
    assert (first["provider"], first["model"], first["output"]["thinking"]) == ("mock", "scripted", "Ada first.")
    assert first["settings"]["params"]["temperature"] == shop.errand.requests[0].body["temperature"]
    assert (sent["arguments"], sent["ok"]) == (SEND.args, True) and sent["started_at"]
    assert {hook["hook"] for hook in errand["hooks"]} >= {
        *("before_model_resolve", "before_prompt_build", "before_agent_run", "llm_input", "llm_output"),
        *("before_tool_call", "after_tool_call", "tool_result_persist", "agent_end"),
    }
    read = {item["name"]: item["text"] for item in runs(shop, "show", errand["id"], "--step", 5)}
    assert read["memory"] == injected(shop.errand) and FERRY in read["memory"] and read["memory"] in read["prompt"]
    assert [read["step:2"], read["step:4"]] == [
        message["content"] for message in shop.errand.requests[-1].messages if message["role"] == "tool"
    ]
    assert read["system"][:5000] == shop.errand.requests[0].messages[0]["content"][:5000]
    offered = {tool for tool in shop.errand.requests[0].tools if shop.release.uses_sqlite or "__" not in tool}
    assert {tool["name"] for tool in json.loads(read["tools"])} == offered
    assert "[secret]" not in read["system"] + read["tools"]
    assert "The password is [secret]" in read["prompt"] and PASSWORD not in json.dumps([read, errand])


def test_a_replay_gives_the_same_output_and_neither_sends_nor_writes(replay):
    report = replay()
    assert report["diff"]["same"] and report["reply"] == report["delivered"] == DONE
    assert not report["unanswered"] and not report["stale_from"]


def test_a_changed_fixture_parts_at_that_tools_result(shop, replay):
    (fixtures := shop.home / "fixtures.toml").write_text('[[fixture]]\ntool = "write"\nerror = "The disk is full."\n')
    report = replay("--fixtures", fixtures)
    assert where(report["diff"]["first"]) == (4, "result", ["result", "outcome"]) and report["stale_from"] == 5
    assert runs(shop, "diff", report["id"]) == report["diff"]


def test_without_the_memory_block_it_parts_at_the_first_input(replay):
    assert list(map(where, replay("--drop", "memory")["diff"]["differences"])) == [(1, "input", ["memory"])]


def test_a_live_model_reads_the_patch_and_a_call_without_an_answer_is_blocked(shop, replay):
    escape = Reply(tool="exec", args={"command": f"touch {shop.note}"})
    script = shop.model.expect(SEND, escape, "I could not note it.", cue="Tell Ada.")
    report = replay("--live", "--drop", "memory")
    assert script.played and "ferry" not in script.requests[0].text and script.requests[0].body["temperature"] == 0.3
    assert script.requests[0].text.startswith(shop.errand.requests[0].text[:5000])
    assert script.tool_results[0] == shop.errand.tool_results[0] and "blocked" in script.tool_results[1]
    assert [(call["step"], call["tool"]) for call in report["unanswered"]] == [(4, "exec")]
    assert [where(found)[:2] for found in report["diff"]["differences"][:2]] == [(1, "input"), (3, "output")]
    assert report["delivered"] == "I could not note it."


class MessagesServer(LoopbackServer):
    """A provider with Anthropic's API, which says one thing."""

    def respond(self, path, body):
        self.request = body
        usage = {"input_tokens": 9, "output_tokens": 2}
        events = [
            {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Another view."}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(stream, content_type="text/event-stream")


def test_another_providers_model_can_be_asked_about_a_run_with_history(shop, replay, tmp_path):
    shop.say("desk", OWNER, "Was that all?", "That was all.")
    with MessagesServer() as server:
        models = [{"id": "big", "name": "Big", "contextWindow": 200_000, "maxTokens": 1000}]
        provider = {"api": "anthropic-messages", "baseUrl": server.url, "apiKey": "not-a-key", "models": models}
        (tmp_path / "openclaw.json").write_text(json.dumps({"models": {"providers": {"other": provider}}}))
        places = ("--state-dir", tmp_path, "-w", shop.home / "memory/desk")
        report = replay("--live", "--model", "other/big", *places, run=recorded(shop, "Was that all?"))
    blocks = [block["type"] for said in server.request["messages"] for block in said["content"] if type(block) is dict]
    assert blocks.count("tool_use") == blocks.count("tool_result") == 2
    assert report["reply"] == "Another view." and where(report["diff"]["first"]) == (1, "input", ["settings"])


def test_a_replay_can_start_on_either_side_of_a_compaction(shop, replay):
    key = "agent:desk:long"
    shop.chat(key, "The gate code word is marzipan.", "Understood.")
    shop.chat(key, "And the weather?", "Fine.")
    recorded(shop, "And the weather?")
    assert shop.rpc.call("sessions.compact", key=key)["compacted"]
    shop.chat(key, "What was the word?", "I forget.")
    run = recorded(shop, "What was the word?")
    assert run["checkpoints"] == ["before-compaction", "start", "after-compaction"]
    assert runs(shop, "show", run["id"], "--item", "message:1")[0]["from"] == "compactionSummary"
    assert replay("--from", "after-compaction", run=run)["diff"]["same"]
    script = shop.model.expect("Marzipan.", cue="What was the word?")
    assert replay("--from", "before-compaction", "--live", run=run)["reply"] == "Marzipan."
    assert "marzipan" in script.requests[0].messages[1]["content"][0]["text"]
    shop.reset_session(key)
    wait_until(lambda: runs(shop, "show", run["id"])["steps"][-1]["type"] == "session_end", "the session's end")


def test_an_overflow_and_its_retry_are_one_run(shop):
    key, overflow = "agent:desk:full", Reply(refusal="The maximum context length is exceeded: context_length_exceeded")
    shop.chat(key, "Fill it.", "Filled.")
    retry = shop.model.expect("There is room again.")
    shop.chat(key, "Overfill it.", overflow)
    shop.settle(retry)
    run = recorded(shop, "Overfill it.")
    retried = ["retry"] * shop.release.uses_sqlite  # the older release goes on within the attempt
    assert run["checkpoints"] == ["start", "before-compaction", *retried, "after-compaction"]
    assert runs(shop, "show", run["id"], "--step", 2, "--item", "message:1")[0]["from"] == "compactionSummary"
    assert numbered(run) == ["model", "model"] and run["reply"] == "There is room again."


def test_a_providers_error_is_recorded(shop, replay):
    with pytest.raises(RuntimeError):
        shop.run_agent("agent:desk:broken", "Try this.", Reply(refusal="The model is retired."))
    run = recorded(shop, "Try this.", "error")
    assert "The model is retired." in run["error"]
    assert replay(run=run)["diff"]["same"]


def test_a_silent_job_and_a_heartbeat_replay_the_same(shop, replay):
    shop.silent_job("desk", "Hush", "NO_REPLY")
    shop.heartbeat("desk", "HEARTBEAT_OK")
    (beat,) = wait_until(lambda: runs(shop, "list", "--kind", "heartbeat"), "the heartbeat's recording")
    job = recorded(shop, "Run Hush.")
    assert job["kind"] == "cron" and replay(run=job)["diff"]["same"] and replay(run=beat)["diff"]["same"]


def test_another_agent_and_an_incognito_session_are_not_recorded(shop):
    shop.say("office", OWNER, "Not this agent.", "Very well.")
    if shop.release.uses_sqlite:
        key = shop.rpc.call("sessions.create", agentId="desk", incognito=True)["key"]
        shop.chat(key, "Off the record.", "Very well.")
    shop.chat("agent:desk:open", "On the record.", "Very well.")
    recorded(shop, "On the record.")
    assert not [run for run in runs(shop, "list") if "Off the record" in run["prompt"]]
    assert not (shop.home / "memory/office/recordings").exists()


def test_turns_go_on_while_the_recorder_hangs_or_is_dead(shop):
    (process,) = recorders(shop)
    os.kill(process, signal.SIGSTOP)
    for number in range(3):  # more than a pipe holds
        shop.chat("agent:desk:open", f"While stopped {number}.", "Still here.")
    os.kill(process, signal.SIGCONT)
    assert recorded(shop, "While stopped 2.")["reply"] == "Still here."
    os.kill(process, signal.SIGKILL)
    wait_until(lambda: shop.chat("agent:desk:open", "While dead.", "Still here.") and recorders(shop), "a restart")
    shop.chat("agent:desk:open", "Back again.", "Yes.")
    assert recorded(shop, "Back again.")["lost"] == 0 and "the recorder ended" in shop.log_file.read_text()


def test_every_capability_is_shown_on_this_release(shop):
    manifest = runs(shop, "capabilities")
    assert manifest["openclaw"] == shop.release.version
    assert [entry["status"] for entry in manifest["capabilities"]] == ["available"] * 7


def test_recordings_are_not_recalled_and_turning_it_off_ends_them(shop, errand):
    assert "Ada knows" not in shop.throughline("export", "--agent-id", "desk")
    switch(shop, [])
    before = snapshot(shop.home / "memory/desk/recordings")
    shop.chat("agent:desk:open", "After the end.", "Very well.")
    assert not recorders(shop) and snapshot(shop.home / "memory/desk/recordings") == before
