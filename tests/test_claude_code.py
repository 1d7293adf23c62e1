"""Claude Code's hooks and their setup. tests/e2e has the same through the real CLI."""

import json
import shutil
import subprocess
import threading

import pytest

from tests.conftest import snapshot
from tests.states import ADA, OWNER, iso, now
from throughline.files import locked

FACT = "The staging database moved to port 6543."
FRIDGE = "The fridge warmed to 9 degrees."
SETUP = ("setup", "--host", "claude-code")


class Session:
    def __init__(self, cli, name="530348e5-355b"):
        self.cli, self.name, self.path = cli, name, cli.home / f"{name}.jsonl"
        self.at = now() - 60_000

    def append(self, entry):
        self.at += 1
        with self.path.open("a") as file:
            file.write(json.dumps(entry | {"timestamp": iso(self.at)}) + "\n")
        return self

    def user(self, content="Go on.", **fields):
        return self.append({"type": "user", "message": {"role": "user", "content": content}, **fields})

    def assistant(self, block, stop="end_turn", **fields):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        message = {"role": "assistant", "content": [block], "stop_reason": stop}
        return self.append({"type": "assistant", "message": message, **fields})

    def call(self, tool, arguments, result="ok", **fields):
        self.assistant({"type": "tool_use", "id": "t", "name": tool, "input": arguments}, "tool_use")
        return self.user([{"type": "tool_result", "tool_use_id": "t", "content": result, **fields}])

    def hook(self, name, code=0, **fields):
        event = {"hook_event_name": name, "session_id": self.name, "transcript_path": str(self.path)}
        event |= {"cwd": str(self.cli.home), **fields}
        return self.cli("hook", "-w", self.cli.workspaces / "main", input=json.dumps(event), code=code)

    def context(self, name, **fields):
        if not (output := self.hook(name, **fields).stdout):
            return ""
        output = json.loads(output)["hookSpecificOutput"]
        assert output["hookEventName"] == name
        return output["additionalContext"]


@pytest.fixture
def session(cli, files):
    files.direct(ADA).turn("Hello!")
    cli(*SETUP)
    return Session(cli)


def test_a_session_is_told_each_thing_once_until_its_history_is_gone(session, cli, files):
    (cli.home / ".openclaw" / "workspace").mkdir()
    (cli.home / ".openclaw" / "workspace" / "SOUL.md").write_text("You are Pip.")
    files.session("cron:j1").cron_turn("j1", FRIDGE)
    opening = session.context("SessionStart", source="startup")
    assert FRIDGE in opening and "You are Pip." in opening
    session.user().assistant(FACT).hook("Stop")
    assert session.context("UserPromptSubmit", prompt="And the fridge? And the staging port?") == ""
    assert session.context("SessionStart", source="resume") == ""
    files.session("cron:j2").user().reply("The van is booked.", at=now() + 1000)
    assert "The van is booked." in session.context("UserPromptSubmit", prompt="ok")
    assert "You are Pip." in session.context("SessionStart", source="compact")
    assert FACT in Session(cli, "s2").context("UserPromptSubmit", prompt="Which port has staging?")


def test_only_speech_and_actions_are_kept(session, cli):
    session.user("My wombat has the password: hunter2-Xq81z")
    session.append({"type": "attachment", "attachment": {"type": "file", "content": {"text": "api_key=Zk39xQ7vLp20"}}})
    session.append({"type": "api-request-blob", "message": {"role": "assistant", "content": "The wombat is 3."}})
    session.assistant({"type": "thinking", "thinking": "The wombat is 4."})
    session.call("Bash", {"command": "echo wombat"}, "The wombat is 5.", is_error=True)
    session.call("Edit", {"file_path": "/app/db.py", "new_string": "wombat"})
    session.user("The wombat is 6.", isSidechain=True).assistant("The wombat is 7.", isSidechain=True)
    session.user("The wombat is 8.", isCompactSummary=True).assistant("API Error: wombat 9", isApiErrorMessage=True)
    session.assistant("Both hunter2-Xq81z and Zk39xQ7vLp20 work on staging.").assistant(
        "I'll send the report tomorrow."
    )
    session.hook("PreCompact")
    assert not any(private in cli.stored_bytes() for private in (b"wombat", b"hunter2", b"zk39xq"))
    assert {"Bash failed", "Edit ok (file_path: /app/db.py)"} < {*cli.texts()} and cli.recall("staging")
    assert [one["text"] for one in cli.json("commitments")] == ["I'll send the report tomorrow."]


def test_a_secret_from_an_earlier_hook_is_still_masked(session, cli):
    session.user("password: hunter2-Xq81z").assistant(FACT).user().assistant("The van is booked.").hook("Stop")
    session.user().assistant("Staging accepts hunter2-Xq81z again.").hook("Stop")
    assert len(cli.texts()) == 3 and b"hunter2" not in cli.stored_bytes()


def test_what_it_says_is_the_owners_alone(session, cli):
    session.user("[cron:j1 Nightly] Go.").assistant(FACT).hook("Stop")
    (found,) = cli.json("recall", "staging", "--sender", f"telegram:{OWNER}")
    assert (found["kind"], found["job"], found["said_to"]) == ("chat", None, [])
    assert cli.recall("staging", "--sender", f"telegram:{ADA}") == cli.recall("staging", "--as", "mcp:x") == []


@pytest.mark.parametrize(("tool", "web"), [("WebFetch", True), ("mcp__wiki__read", True), ("Read", False)])
def test_a_turn_that_read_outside_text_is_marked(session, cli, tool, web):
    session.user().call(tool, {}).user("A skill's text.", isMeta=True).assistant(FACT).hook("Stop")
    assert [memory["web"] for memory in cli.export()] == [web]


def test_its_cursor_outlasts_openclaws_runs_and_a_fork_counts_once(session, cli, files):
    session.user().assistant(FACT).user().assistant("The van is booked.").hook("Stop")
    cursors = snapshot(cli.workspaces / "main" / "guests")
    files.session().turn("Hello!")
    cli("backfill")
    cli("consolidate")
    assert snapshot(cli.workspaces / "main" / "guests") == cursors
    fork = Session(cli, "s2")
    shutil.copy(session.path, fork.path)
    fork.hook("SessionEnd")
    with session.path.open("r+") as file:  # it would be reported, if it were read again
        file.write("!")
    with locked(str(cli.workspaces / "main" / "capture.lock")):
        session.user().assistant(FRIDGE).hook("Stop")
    assert cli.texts() == [FRIDGE, FACT, "The van is booked."]


def test_a_session_can_be_forgotten(session, cli):
    session.user().assistant(FACT).hook("Stop")
    cli("forget", "--session", session.name, "--yes")
    shutil.rmtree(cli.workspaces / "main" / "guests")
    session.hook("Stop")
    assert cli.texts() == []


def test_a_lost_roster_is_not_replaced_by_an_empty_one(session, cli):
    (roster := cli.workspaces / "main" / "roster.json").unlink()
    session.user().assistant(FACT).hook("Stop")
    assert not roster.exists()


def test_stop_waits_for_a_reply_that_is_written_late(session, cli):
    session.user()
    threading.Timer(0.1, session.assistant, [FACT]).start()
    session.hook("Stop", last_assistant_message=FACT)
    assert cli.texts() == [FACT]
    assert "last reply" in session.hook("Stop", code=1, last_assistant_message=FRIDGE).stderr


def test_a_bad_line_is_reported_once_and_a_half_written_one_waits(session, cli):
    session.user().append({"type": "assistant", "message": 5}).assistant(FACT).assistant(FRIDGE)
    whole = session.path.read_bytes()
    session.path.write_bytes(whole[:-30])
    assert "line 2 " in session.hook("Stop", code=1).stderr and cli.texts() == [FACT]
    session.path.write_bytes(whole)
    session.hook("Stop")
    assert cli.texts() == [FRIDGE, FACT]


def test_under_openclaw_the_hooks_give_and_capture_nothing(session, cli, monkeypatch):
    cli("remember", FRIDGE)
    before = snapshot(cli.workspaces)
    monkeypatch.setenv("OPENCLAW_MCP_TOKEN", "x")
    session.user().assistant(FACT)
    for name in ("SessionStart", "UserPromptSubmit", "PreCompact", "Stop", "SessionEnd"):
        assert session.hook(name, prompt="fridge").output == ""
    assert snapshot(cli.workspaces) == before


def test_no_failure_has_the_exit_code_that_blocks(session, cli):
    for raw in ("", "[]", '{"hook_event_name": 1}'):
        cli("hook", "-w", cli.workspaces / "main", input=raw, code=1)
    (cli.workspaces / "main" / "hashing.key").unlink()
    assert "hashing key" in session.hook("UserPromptSubmit", code=1).stderr
    command = settings_of(cli)["hooks"]["Stop"][0]["hooks"][0]["command"].replace("-w", "--gone")
    assert subprocess.run(command, shell=True, capture_output=True).returncode == 1


def test_only_writes_to_auto_memory_are_redirected(session, cli):
    def decision(path):
        return session.hook("PreToolUse", tool_name="Write", tool_input={"file_path": path}).stdout

    assert "memory_store" in decision(".claude/projects/-app/memory/MEMORY.md")
    assert decision("app/memory/MEMORY.md") == decision("notes/a.md") == ""
    (cli.home / ".claude" / "settings.json").write_text('{"autoMemoryDirectory": "~/notes"}')
    assert json.loads(decision("notes/a.md"))["hookSpecificOutput"]["permissionDecision"] == "deny"


def settings_of(cli):
    return json.loads((cli.home / ".claude" / "settings.json").read_text())


@pytest.mark.parametrize("switch", [{}, {"autoMemoryEnabled": True}, {"autoMemoryEnabled": False}])
def test_setup_keeps_the_users_settings_and_can_be_undone(cli, switch):
    theirs = {"model": "ö", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}, **switch}
    servers = {"n": 10**30, "mcpServers": {"wiki": {"command": "wiki"}}}
    (real := cli.home / "dotfile.json").write_text(json.dumps(theirs))
    (cli.home / ".claude").mkdir()
    (link := cli.home / ".claude" / "settings.json").symlink_to(real)
    (config := cli.home / ".claude.json").write_text(json.dumps(servers))
    before = snapshot(cli.home)
    assert "PreToolUse" in cli(*SETUP, "--replace-auto-memory", "--dry-run").stdout and snapshot(cli.home) == before
    cli(*SETUP, "--replace-auto-memory")
    assert settings_of(cli)["autoMemoryEnabled"] is False and len(settings_of(cli)["hooks"]["Stop"]) == 2
    assert [*json.loads(config.read_text())["mcpServers"]] == ["wiki", "throughline"]
    assert [json.loads(path.read_text()) for path in link.parent.glob("*.before-throughline-*")] == [theirs]
    assert cli.json(*SETUP, "--replace-auto-memory")["plan"] == []
    cli(*SETUP, "--undo")
    assert (settings_of(cli), json.loads(config.read_text()), link.is_symlink()) == (theirs, servers, True)


def test_it_works_without_openclaw(cli, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(cli.home / "elsewhere"))
    cli(*SETUP)
    assert sorted(path.name for path in (cli.home / "elsewhere").iterdir()) == [".claude.json", "settings.json"]
    Session(cli).user().assistant(FACT).hook("Stop")
    assert FACT in Session(cli, "s2").context("SessionStart", source="startup")


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"hooks": {"Stop": {}}}', '{"mcpServers": {"throughline": {"url": "x"}}}']
)
def test_setup_changes_nothing_where_it_cannot_merge(cli, text):
    (cli.home / ".claude.json").write_text(text)
    before = snapshot(cli.home)
    cli(*SETUP, code=2)
    assert snapshot(cli.home) == before


def test_setup_needs_one_known_agent(cli, files):
    files.session()
    files.session(agent="desk")
    assert "--agent-id (desk, main)" in cli(*SETUP, code=2).stderr
    assert "no agent dsk" in cli(*SETUP, "--agent-id", "dsk", code=2).stderr
    assert "--host claude-code" in cli("setup", "--agent-id", "desk", code=2).stderr


def test_setup_fails_if_the_history_cannot_be_read_and_connects_all_the_same(cli, rows):
    rows.session().turn(FRIDGE).path.write_bytes(b"garbage" * 999)
    assert "error" in cli(*SETUP, code=1).stderr and "Stop" in settings_of(cli)["hooks"]


def test_a_turn_outlasts_an_outage_of_postgresql(cli, server, database, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_STORE", "postgres")
    cli(*SETUP)
    session = Session(cli)
    server.stop()
    session.user().assistant(FACT).hook("Stop", code=1)
    server.start()
    session.hook("SessionEnd")
    opening = Session(cli, "s2").context("SessionStart", source="startup")
    assert FACT in opening and "in a PostgreSQL database" in opening
