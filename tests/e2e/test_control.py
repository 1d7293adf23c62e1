"""Shadow, activate and restore on a real gateway. The tests are one story, and run in order."""

import json
import os

import pytest

from tests.e2e.conftest import ADA, BEN, OWNER, site
from tests.rig import Reply, wait_until
from tests.takeover import ACTIVATION, RESTORE, killed, tree

NATIVE = {
    "MEMORY.md": "\ufeff# Home\r\n\r\n- The boiler is serviced by Okafor Heating.\r\n",
    "memory/2019-03-04.md": "Viewed two flats.\n\nSigned the lease on Harbour Street.\n",
}
# A conversation of this size is flushed, so only the test that makes one meets a flush.
CONFIG = {"agents": {"defaults": {"compaction": {"memoryFlush": {"forceFlushTranscriptBytes": 150_000}}}}}


def config_of(shop):
    return {**json.loads((shop.state_dir / "openclaw.json").read_text()), "meta": None}


def is_dreaming(shop):
    return any("Dreaming" in job["name"] for job in shop.rpc.call("cron.list")["jobs"])


def control(shop, *arguments, code=0):
    result = json.loads(shop.throughline("control", *arguments, "--json", code=code))
    shop.reconnect()
    return result


def search(query):
    return Reply(tool="memory_search", args={"query": query})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with site(tmp_path_factory, agents=["desk"], config=CONFIG) as shop:
        for path, text in NATIVE.items():
            (target := shop.workspace("desk") / path).parent.mkdir(exist_ok=True)
            target.write_bytes(text.encode())
        shop.set_up()
        shop.before = tree(shop.workspace("desk")), config_of(shop)
        yield shop


def test_in_shadow_mode_openclaw_keeps_its_memory_and_the_mirror_is_not_injected(shop):
    assert control(shop, "install")["provider"] == "memory-core"
    assert "memory/2019-03-04.md:3" in shop.throughline("memory", "search", "where did I sign the lease?")
    turn = shop.say(
        "desk", OWNER, "Where is my lease?", Reply(tool="memory_recall", args={"query": "lease"}), "No idea."
    )
    assert "Harbour" not in turn.requests[-1].text
    assert control(shop, "verify")["ok"] and config_of(shop) == shop.before[1]


def test_once_active_a_turn_stores_and_recalls_within_its_audience(shop):
    control(shop, "activate")
    assert not (shop.workspace("desk") / "MEMORY.md").exists() and not is_dreaming(shop)
    store = Reply(tool="memory_store", args={"text": "Ines is allergic to walnuts."})
    get = Reply(tool="memory_get", args={"path": "memory/2019-03-04.md", "from": 1, "lines": 1})
    turn = shop.say("desk", OWNER, "I can't eat those.", store, search("walnuts"), search("lease"), get, "Noted.")
    system = turn.requests[0].messages[0]["content"]
    assert "a local SQLite database" in system and "call memory_store" in system and "Okafor" in system
    _, stored, native, lines = turn.tool_results
    assert (
        "allergic" in stored and "memory/2019-03-04.md:3" in native and "two flats" in lines and "Signed" not in lines
    )
    stranger = shop.say("desk", ADA, "What do you know?", search("walnuts lease boiler"), get, "Nothing.")
    assert not any(word in stranger.requests[-1].text for word in ("allergic", "Harbour", "Okafor", "two flats"))
    assert control(shop, "verify")["ok"]


def test_what_a_customer_said_is_flushed_before_compaction_as_theirs(shop):
    facts = {"path": "memory/throughline-flush.md", "content": "- Ben takes his deliveries at the side door.\n"}
    cue = "about to be compacted" if shop.release.uses_sqlite else "runtime event"
    flush = shop.model.expect(Reply(tool="write", args=facts), "NO_REPLY", cue=cue)
    shop.chat(shop.session_key("desk", BEN), f"Read this. {os.urandom(80_000).hex()}", "I have read it.")
    shop.say("desk", BEN, "Use the side door from now on.", "Will do.")
    shop.settle(flush)
    assert facts["path"] in flush.requests[0].text
    found = {
        person: "side door" in shop.throughline("recall", "deliveries", "--sender", f"telegram:{person.id}")
        for person in (OWNER, ADA, BEN)
    }
    assert found == {OWNER: True, ADA: False, BEN: True}
    assert (shop.workspace("desk") / facts["path"]).read_text().strip() == ""


def test_the_guard_stops_a_write_and_one_through_the_shell_is_kept(shop):
    write = Reply(tool="write", args={"path": "./memory/../MEMORY.md", "content": "Blocked."})
    shell = Reply(tool="exec", args={"command": "echo 'The spare key is with Priya.' > memory/shell.md"})
    turn = shop.say("desk", OWNER, "Write that down.", write, shell, "Done.")
    assert "memory_store" in turn.tool_results[0] and not (shop.workspace("desk") / "MEMORY.md").exists()
    failed = [check["name"] for check in control(shop, "verify", code=1)["checks"] if check["status"] == "fail"]
    assert failed == ["frozen_paths"]


def test_restore_brings_the_files_back_byte_for_byte_with_an_additions_block(shop):
    receipt = control(shop, "restore")["receipt"]
    assert receipt["gateway"] == "native" and receipt["agents"]["desk"]["divergent"] == ["memory/shell.md"]
    files = {path: found for path, found in tree(shop.workspace("desk")).items() if "memory" in path.lower()}
    original, _, block = files.pop("MEMORY.md")[0].partition(b"\r\n<!-- throughline additions")
    assert original == NATIVE["MEMORY.md"].encode()
    assert files == {"memory/2019-03-04.md": shop.before[0]["memory/2019-03-04.md"]}
    assert b"walnuts" in block and b"Priya" in block and b"side door" not in block
    assert config_of(shop) == shop.before[1] and control(shop, "verify")["ok"]
    if shop.release.uses_sqlite:
        wait_until(lambda: is_dreaming(shop), "dreaming to be scheduled again")
    assert "Throughline keeps" not in shop.say("desk", ADA, "Back?", "Yes.").requests[0].messages[0]["content"]


def test_a_round_that_is_killed_before_and_after_every_step_ends_where_it_began(shop):
    if not os.environ.get("SOAK"):
        pytest.skip("takes several minutes: run `make soak`")
    files = tree(shop.workspace("desk"))
    for command, steps in (("activate", ACTIVATION), ("restore", RESTORE)):
        for moment in (f"{when}:{step}" for step in steps for when in ("before", "after")):
            assert killed(moment, "control", command, "--openclaw", shop.release.executable, env=shop.environment)
        control(shop, command)
        assert control(shop, "verify")["ok"]
    assert (tree(shop.workspace("desk")), config_of(shop)) == (files, shop.before[1])
