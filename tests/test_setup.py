"""The plan that setup makes, and doctor. tests/e2e applies the plan with real OpenClaw."""

import copy
import json
import os
import sys

import pytest

from tests.conftest import snapshot
from tests.states import ADA, CONFIG, OWNER
from throughline.config import load_settings
from throughline.files import locked
from throughline.host import wiring
from throughline.sources.installation import Installation

AGENTS = {
    "a": {"tools": {"deny": ["browser", "throughline", "throughline-crm__delete"]}},
    "b": {},
    "c" * 40: {"tools": {"allow": ["read"]}},
}
SHAPES = [{"entries": AGENTS}, {"list": [{"id": name, **entry} for name, entry in AGENTS.items()]}]
HEALTHY = CONFIG | {"tools": {"profile": "messaging"}}


def wire(state, mode):
    """Make the planned changes by hand."""
    installation = Installation.find()
    config = copy.deepcopy(installation.config)
    for path, value in wiring.changes(installation, load_settings(), mode):
        table = config
        for part in path[:-1]:
            table = table[part] if isinstance(part, int) else table.setdefault(part, {})
        table.pop(path[-1]) if value is None else table.update({path[-1]: value})
    state.configure(config)
    return config


@pytest.mark.parametrize("agents", SHAPES, ids=["entries", "list"])
def test_each_agent_is_denied_the_others_servers_and_undo_restores_the_config(cli, files, agents):
    before = {"agents": agents, "plugins": {"allow": ["telegram"]}, "tools": {"profile": "coding"}}
    files.configure(before)
    assert wire(files, "plugin")["plugins"]["allow"] == ["telegram", "throughline"]
    config = wire(files, "mcp")
    servers = list(config["mcp"]["servers"])
    assert len(servers) == 3 and max(map(len, servers)) <= 30 and config["plugins"] == before["plugins"]
    for own, path in zip(servers, wiring.configured_agents(Installation.find()).values(), strict=True):
        denied = set(wiring.value_at(config, (*path, "tools", "deny"))) - set(AGENTS["a"]["tools"]["deny"])
        assert denied == {f"{server}__*" for server in servers if server != own}
    assert wiring.changes(Installation.find(), load_settings(), "mcp") == []
    assert wire(files, None) == before


def test_a_dry_run_shows_the_plan_and_changes_nothing(cli, files):
    files.configure({"channels": CONFIG["channels"]})
    before = snapshot(cli.home)
    result = cli("setup", "--dry-run")
    assert "give --owner CHANNEL:ID" in result.stderr and sys.executable in result.stdout
    assert "as the owner in" in cli("setup", "--dry-run", "--owner", f"telegram:{OWNER}").stdout
    assert "cannot find the command" in cli("setup", "--openclaw", cli.home / "nowhere", code=2).stderr
    assert snapshot(cli.home) == before


def test_the_owner_goes_into_the_policy_and_comes_out_again(cli, files, monkeypatch):
    monkeypatch.setenv("PATH", str(cli.home))  # no scheduler of this machine's is reached
    files.configure({"channels": CONFIG["channels"]})
    files.session("cron:j1").cron_turn("j1", "The van is booked.")
    wire(files, "mcp")
    cli.write_config("access.toml", "# ours\n")
    cli("setup", "--mcp", "--owner", f"telegram:{ADA}")
    assert cli.recall("van", "--sender", f"telegram:{ADA}") == ["The van is booked."]
    wire(files, None)
    cli("setup", "--undo")
    assert (cli.config / "access.toml").read_text() == "# ours\n" and cli.texts() == ["The van is booked."]


@pytest.mark.parametrize("theirs", ["# ours\n", ""])
def test_a_policy_that_is_a_link_stays_one(cli, files, monkeypatch, theirs):
    monkeypatch.setenv("PATH", str(cli.home))
    wire(files, "mcp")
    (real := cli.home / "dotfile.toml").write_text(theirs)
    cli.config.mkdir(parents=True)
    (link := cli.config / "access.toml").symlink_to(real)
    cli("setup", "--mcp", "--owner", f"telegram:{ADA}")
    assert link.is_symlink() and str(ADA) in real.read_text()
    wire(files, None)
    cli("setup", "--undo")
    assert link.is_symlink() and real.read_text() == theirs


@pytest.mark.parametrize(("answer", "code"), [("n", 1), ("", 0)])
def test_on_a_terminal_the_plan_waits_for_an_answer(cli, answer, code):
    keyboard, terminal = os.openpty()
    with open(keyboard, "w") as keys, open(terminal) as stdin:
        print(answer, file=keys, flush=True)
        process = cli.process("setup", "--host", "claude-code", stdin=stdin)
        plan, question = process.communicate(timeout=60)
    assert plan.startswith("- ") and "Go ahead? [Y/n]" in question
    assert (process.returncode, cli.workspaces.exists()) == (code, not code)


def failures(cli):
    with locked(wiring.bridge_lock(load_settings(), str(cli.home / ".openclaw"))):
        process = cli.process("doctor", "--json")
        checks = json.loads(process.communicate()[0])
    found = {check["name"]: check["failure"] for check in checks if not check["ok"]}
    assert process.returncode == bool(found)
    return found


@pytest.fixture
def healthy(cli, rows):
    rows.configure(HEALTHY)
    session = rows.session().turn("The van is booked.")
    config = wire(rows, "plugin")
    cli("run")
    return rows, session, config


@pytest.mark.parametrize(
    ("change", "check", "remedy"),
    [
        ({}, None, None),
        ({"commands": {}}, "owner known", "--owner"),
        ({"session": {}}, "no stranger in the main session", "session.dmScope"),
        ({"tools": {}}, "no stranger with an open shell", "tools.deny"),
        ({"tools": {"deny": ["exec"]}}, "no stranger with an open shell", "its read can"),
        ({"tools": {"deny": ["group:runtime", "group:fs"]}}, None, None),
        ({"tools": {}, "agents": {"defaults": {"sandbox": {"mode": "all"}}}}, None, None),
        ({"tools": {}, "channels": {}, "session": {}, "commands": {}}, None, None),
        ({"plugins": {}}, "plugin loaded", "throughline setup"),
    ],
)
def test_doctor_judges_the_config(cli, healthy, change, check, remedy):
    state, _, config = healthy
    state.configure(config | change)
    found = failures(cli)
    assert list(found) == [check] * bool(check) and (not check or remedy in found[check])


def test_doctor_sees_what_has_broken_since(cli, healthy):
    state, session, config = healthy
    assert "gateway restart" in cli("doctor", code=1).stdout
    config["plugins"]["entries"]["throughline"]["config"]["command"][0] = "/gone/python"
    state.configure(config)
    session.sql("ALTER TABLE transcript_events RENAME TO events_v2")
    (cli.workspaces / "main" / "health.json").unlink()
    assert set(failures(cli)) == {"command found by the gateway", "schema known", "last run recent"}
    session.path.write_bytes(b"garbage" * 999)
    assert "state readable" in failures(cli)


def test_doctor_sees_an_agent_that_was_added_after_setup(cli, files):
    files.configure({"agents": {"entries": {"a": {}}}})
    config = wire(files, "mcp")
    cli("run")
    assert failures(cli) == {}
    files.configure(config | {"agents": {"entries": {"a": {}, "b": {}}}})
    assert {"deny lists complete", "workspace writable"} <= set(failures(cli))
