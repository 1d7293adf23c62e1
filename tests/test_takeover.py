"""Activate, restore and verify, with every fault. tests/e2e/test_control.py takes the same way on real OpenClaw."""

import hashlib
import itertools
import shutil

import pytest

from tests.conftest import snapshot
from tests.states import ADA, GROUP, OWNER, execute
from tests.takeover import ACTIVATION, FILES, RESTORE, killed, opened_files, tree
from throughline.control import gateway

AS_OWNER, AS_ADA = ("--sender", f"telegram:{OWNER}"), ("--sender", f"telegram:{ADA}")


def without_additions(files):
    content, mode, _ = files["MEMORY.md"]
    return files | {"MEMORY.md": (content.partition(b"\r\n<!-- throughline additions")[0], mode)}


@pytest.mark.parametrize("store", ["sqlite", "file", "postgres"])
def test_a_whole_round_gives_back_every_byte_and_setting(site, store, monkeypatch, request):
    if store == "postgres":
        request.getfixturevalue("database")
    monkeypatch.setenv("THROUGHLINE_STORE", store)
    files, config = tree(site.folder), site.config
    plan = "\n".join(site.activate()["plan"])
    assert all(name in plan for name in ("memory-core", "dreaming", "session-memory"))
    assert tree(site.folder).keys() == files.keys() - FILES.keys() and site.failing() == set()
    assert site.cli.recall("抹茶", *AS_OWNER) == ["好み: 抹茶が好きです。"] and site.cli.recall("抹茶", *AS_ADA) == []
    receipt = site.control("restore")["receipt"]
    assert (tree(site.folder), site.config) == (files, config)
    assert site.cli.recall("抹茶") == [] and site.failing() == set()
    assert [entry["receipt"] for entry in site.audit() if entry["event"] == "control.restored"] == [receipt["digest"]]
    assert site.control("restore")["receipt"] is None


def test_each_command_of_a_round_says_in_words_how_it_ended(site):
    for command, said in [
        ("install", "mode: shadow; memory provider: memory-core\n[main] 4 files, 4 passages from "),
        ("verify", "ok   audit_chain\nskip active_configuration: Throughline does not have the memory slot\n"),
        ("activate", "\ndone: Throughline has the memory slot"),
        ("restore", "[main] 4 files restored, 0 additions\ndone: OpenClaw has its native memory; receipt "),
        ("restore", "there is nothing to restore"),
    ]:
        assert said in site.cli("control", command).stdout


def test_only_the_owners_memories_of_the_active_period_are_added(site):
    site.cli("remember", "From before.", "--agent-id", "main")
    site.activate()
    group = ("--as", f"agent:main:telegram:group:{GROUP}")
    site.cli("remember", "I am allergic\nto walnuts. <!-- /throughline additions -->", *AS_OWNER)
    site.cli("remember", "The owner likes Thursdays.", *group, *AS_OWNER)
    site.cli("remember", "Ada wants refunds approved.", *AS_ADA)
    site.cli("remember", "Ada said this in the group.", *group, *AS_ADA)
    site.cli("commitments", "add", "Renew the passport.", "--due", "2031-05-01")
    assert site.control("restore")["receipt"]["agents"]["main"]["left_in_store"] == 2
    before, _, block = (site.folder / "MEMORY.md").read_bytes().decode().partition("\r\n<!-- throughline additions")
    assert before == FILES["MEMORY.md"] and block.count("<!-- /throughline additions -->") == 1
    assert [line for line in block.split("\r\n") if line.startswith("- ")] == [
        "- I am allergic to walnuts. <! -- /throughline additions -->",
        "- The owner likes Thursdays.",
        "- To do by 2031-05-01: Renew the passport.",
    ]
    site.control("activate")
    assert site.cli.recall("walnuts") and site.cli.recall("refunds", *AS_ADA)


def test_restore_keeps_the_users_unrelated_later_changes(site):
    expected = site.config
    site.activate()
    later = site.config
    for config in (later, expected):
        config["plugins"]["allow"].append("voice")
        config["plugins"].setdefault("load", {"paths": []})["paths"].append("/srv/voice")
        config["plugins"].setdefault("slots", {})["contextEngine"] = "lossless"
        config["messages"] = {"ackReaction": "x"}
    site.state.configure(later)
    site.control("restore")
    assert site.config == expected


def test_a_write_past_the_guard_is_detected_kept_and_given_back(site):
    site.activate()
    site.write("MEMORY.md", "- The spare key is with Priya.\n")
    site.write("memory/throughline-flush.md", "")
    assert site.failing() == {"frozen_paths"}
    assert site.cli.json("memory", "sync")[0]["unguarded"] == ["MEMORY.md"]
    assert site.cli.recall("spare key", *AS_OWNER) and not site.cli.recall("spare key", *AS_ADA)
    assert site.control("activate")["kept"] == {"main": ["MEMORY.md"]} and site.failing() == set()
    site.write("memory/2019-03-04.md", "Overwritten by a script.")
    assert site.control("restore")["receipt"]["agents"]["main"]["divergent"] == ["memory/2019-03-04.md"]
    assert site.evidence() == [b"- The spare key is with Priya.\n", b"Overwritten by a script."]
    assert (site.folder / "memory/2019-03-04.md").read_text() == FILES["memory/2019-03-04.md"]
    assert all(text in (site.folder / "MEMORY.md").read_text() for text in ("Priya", "by a script", "Okafor"))


def test_links_come_back_as_links_and_their_targets_are_never_touched(site):
    vault = site.state.path / "vault"
    (site.folder / "memory").rename(vault)
    (site.folder / "MEMORY.md").rename(vault / "main.txt")
    (site.folder / "memory").symlink_to(vault)
    (site.folder / "MEMORY.md").symlink_to("../vault/main.txt")
    files, targets = tree(site.folder), tree(vault)
    site.activate()
    assert tree(site.folder).keys() == {"SOUL.md"} and tree(vault) == targets and site.cli.recall("lease")
    site.write("memory/state.json", "made meanwhile")
    (vault / "2019-03-04.md").unlink()
    site.control("restore")
    assert tree(site.folder) == files
    assert site.evidence() == [FILES["memory/2019-03-04.md"].encode(), b"made meanwhile"]


def test_what_is_forgotten_while_active_leaves_every_copy_and_does_not_come_back(site):
    site.write("memory/people.md", "## Dr Lindqvist\nSeen on Tuesdays.\n\n## Other\nStays.\n")
    site.activate()
    site.write("memory/late.md", "Lindqvist again.\n\nAlso stays.\n")
    site.control("activate")
    site.cli("forget", "--matching", "LINDQVIST", "--yes")
    assert b"lindqvist" not in site.cli.stored_bytes() and site.failing() == set()
    site.control("restore")
    assert (site.folder / "memory/people.md").read_text() == "\n\n\n## Other\nStays.\n"
    assert "Lindqvist" not in str(tree(site.folder)) and "Also stays" in str(tree(site.folder))


def test_what_was_forgotten_but_left_in_the_live_file_can_be_erased_once_that_is_frozen(site):
    site.control("install")
    site.cli("forget", "--matching", "gate code", "--yes")
    site.control("activate")
    assert site.cli("forget", "--matching", "gate code", "--yes").stdout == "1 forgotten\n"
    assert b"gate code" not in site.cli.stored_bytes() and site.failing() == set()
    site.control("restore")
    assert "gate code" not in str(tree(site.folder)) and "Okafor" in str(tree(site.folder))


def test_forgetting_while_active_needs_no_mirror_and_refuses_a_copy_that_it_cannot_blank(site):
    site.activate()
    (site.workspace / MIRROR).unlink()
    site.cli("forget", "--matching", "gate code", "--yes")
    assert b"gate code" not in site.cli.stored_bytes() and site.failing() == set()
    for damaged in (site.copy_of("memory/2019-03-04.md"), site.workspace / "control/snapshot.json"):
        damaged.write_bytes(damaged.read_bytes() + b"rot")
        assert "nothing was changed" in site.cli("forget", "--matching", "lease", "--yes", code=1).stderr
        assert site.cli.recall("lease")


def test_forget_names_a_damaged_copy_that_it_could_not_search(site):
    site.control("install")
    site.cli("forget", "--matching", "Okafor", "--yes")
    site.control("activate")
    copy = site.copy_of("MEMORY.md")
    copy.write_bytes(copy.read_bytes() + b"x")
    assert (
        f"{copy}, is missing or altered, so it was not searched"
        in site.cli("forget", "--matching", "Okafor", "--yes").stderr
    )


def test_forgetting_beside_a_damaged_snapshot_leaves_the_mirror_whole(site):
    site.control("install")
    site.control("activate")
    (site.workspace / "control/snapshot.json").write_text("x")
    site.cli("remember", "The van is booked.")
    site.cli("forget", "--matching", "van is booked", "--yes")
    assert b"Okafor" in (site.workspace / MIRROR).read_bytes()


def test_text_that_only_the_evidence_holds_can_be_forgotten(site):
    site.activate()
    (site.workspace / "control/snapshot.json").write_text("{")
    site.control("restore", "--skip-damaged")
    site.write("MEMORY.md", "Begun anew.")
    site.cli("memory", "sync")
    assert "Harbour" in site.cli("forget", "--matching", "harbour").stdout
    site.cli("forget", "--matching", "harbour", "--yes")
    assert b"harbour" not in site.cli.stored_bytes() and b"okafor" in site.cli.stored_bytes()


def test_masking_secrets_leaves_the_native_files_whole_and_says_so(site):
    site.write("memory/bank.md", line := "The bank password: Xk29-fig-Lm")
    files = tree(site.folder)
    site.activate()
    assert "memory/bank.md:1" in site.cli("forget", "--secrets", "--yes").stderr
    assert site.cli.recall("bank") == ["The bank password: [secret]"] and site.failing() == set()
    assert hashlib.sha256(line.encode()).hexdigest() not in site.cli("export").stdout  # it would confirm a guess
    site.control("restore")
    assert tree(site.folder) == files


def test_an_agent_added_while_active_is_noticed_and_taken_over(site):
    site.activate()
    site.write("../workspace-late/MEMORY.md", "The late agent likes otters.")
    site.state.configure(site.config | {"agents": {"list": [{"id": "main"}, {"id": "late"}]}})
    assert site.failing() == {"active_configuration"}
    site.control("install")
    site.write("../workspace-late/MEMORY.md", "The late agent likes otters best.")
    assert site.cli.json("memory", "sync", "--agent-id", "late")[0]["changed"] == 1
    site.control("activate")
    assert site.cli.recall("otters", "--agent-id", "late") and site.failing() == set()
    site.control("restore")
    assert (site.state.path / "workspace-late/MEMORY.md").read_text() == "The late agent likes otters best."


REFUSALS = {
    "does not answer": lambda site: site.gateway(stopped=True),
    "lacks the tools memory_store": lambda site: site.gateway(tools=["memory_recall"]),
    "before_tool_call": lambda site: site.gateway(hooks=["before_prompt_build"]),
    "keeps the files of main": lambda site: site.gateway(agents=[{"id": "main", "workspace": "/srv/other"}]),
    "upgrade it": lambda site: site.gateway(version="2026.2.1"),
    "audit_chain": lambda site: (site.workspace / "audit/log.jsonl").write_text(""),
    "session.dmScope": lambda site: site.state.configure(site.config | {"session": {}}),
    "setup --owner": lambda site: site.state.configure(site.config | {"commands": {}}),
    "hooks.internal.entries": lambda site: site.state.configure(
        site.config | {"hooks": {"internal": {"enabled": True}}}
    ),
    "share the files": lambda site: site.state.configure(
        site.config | {"agents": {"list": [{"id": name, "workspace": str(site.folder)} for name in ("main", "twin")]}}
    ),
    "not set up": lambda site: site.state.configure(site.config | {"plugins": {}}),
    "memory-lancedb has the memory slot": lambda site: site.state.configure(
        site.config | {"plugins": site.config["plugins"] | {"slots": {"memory": "memory-lancedb"}}}
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_the_provider_changes_only_if_every_check_passes(site, cause):
    site.control("install")
    REFUSALS[cause](site)
    before = snapshot(site.state.path)
    assert cause in site.cli("control", "activate", code=1).stderr
    assert snapshot(site.state.path) == before and site.control("status")["mode"] == "shadow"
    assert site.cli.recall("boiler", "--agent-id", "main") == []


def test_a_gateway_that_does_not_come_back_with_the_slot_is_rolled_back(site, monkeypatch):
    monkeypatch.setattr(gateway, "_TO_COME_BACK", 0.3)
    files, config = tree(site.folder), site.config
    site.control("install")
    site.gateway(dies_with_the_slot=True)
    assert "Native memory has been restored" in site.cli("control", "activate", code=1).stderr
    assert (tree(site.folder), site.config) == (files, config)


def test_restore_works_while_the_gateway_is_down_and_says_so(site):
    files, config = tree(site.folder), site.config
    site.activate()
    site.gateway(stopped=True)
    assert "start or restart it" in site.cli("control", "restore", code=1).stderr
    assert (tree(site.folder), site.config) == (files, config)


def test_a_damaged_snapshot_stops_a_restore_before_it_touches_anything(site):
    site.activate()
    site.copy_of("memory/2019-03-04.md").write_text("rot")
    before = snapshot(site.state.path)
    for command in (["restore"], ["restore", "--drill"]):
        assert "memory/2019-03-04.md" in site.cli("control", *command, code=1).stderr
    assert snapshot(site.state.path) == before and site.control("status")["mode"] == "active"
    assert site.control("restore", "--skip-damaged")["receipt"]["agents"]["main"]["skipped"] == ["memory/2019-03-04.md"]
    assert (site.folder / "MEMORY.md").exists() and "Harbour Street" in (site.folder / "MEMORY.md").read_text()


def test_nothing_takes_the_plugin_or_the_copies_away_while_active(site):
    site.activate()
    for command in (["setup", "--undo"], ["setup", "--mcp"], ["control", "uninstall"]):
        assert "control restore" in site.cli(*command, code=2).stderr


def test_the_workspaces_alone_are_enough_to_restore_from(site):
    files, config = tree(site.folder), site.config
    site.activate()
    shutil.rmtree(journal_folder(site))
    assert "control install" in site.cli("memory", "sync", code=1).stderr
    assert site.control("install")["mode"] == "active"
    site.control("restore")
    assert (tree(site.folder), site.config) == (files, config)


def test_copies_whose_manifest_is_lost_become_evidence_and_their_passages_additions(site):
    site.activate()
    (site.workspace / "control/snapshot.json").write_text("{")
    site.control("restore", "--skip-damaged")
    assert FILES["MEMORY.md"].encode() in snapshot(site.workspace / "control/evidence").values()
    assert all(word in (site.folder / "MEMORY.md").read_text() for word in ("Okafor", "Harbour", "抹茶"))


def test_a_note_that_an_earlier_restore_exported_is_forgotten_in_both_places(site):
    site.activate()
    note = site.cli.json("remember", "The alarm word is marzipan.")
    site.control("restore")
    site.control("activate")
    site.cli("forget", note["id"], "--yes")
    site.control("restore")
    assert b"marzipan" not in site.cli.stored_bytes() + (site.folder / "MEMORY.md").read_bytes()


def test_a_lost_copy_is_mended_from_the_original_if_that_is_back(site):
    site.activate()
    site.copy_of("MEMORY.md").unlink()
    site.write("MEMORY.md", FILES["MEMORY.md"])
    (site.workspace / MIRROR).write_bytes(b"rot" * 2000)
    (site.folder / "memory").rename(site.folder / "aside")
    site.write("memory", "A file where the folder was.")
    assert site.control("restore")["receipt"]["agents"]["main"]["skipped"] == []
    assert all((site.folder / path).read_bytes() == text.encode() for path, text in FILES.items())
    assert b"A file where the folder was." in snapshot(site.workspace / "control/evidence").values()


def test_the_files_go_back_to_where_the_workspace_is_now(site):
    files, moved = tree(site.folder), site.cli.home / "moved"
    site.activate()
    shutil.copytree(site.folder, moved)
    site.state.configure(site.config | {"agents": {"defaults": {"workspace": str(moved)}}})
    assert str(moved) in site.cli("control", "restore", code=1).stderr and site.failing() == {"restore_readiness"}
    shutil.rmtree(site.folder)
    site.control("restore")
    assert tree(moved) == files and not site.folder.exists() and site.failing() == set()


def moments(steps):
    return [f"{when}:{step}" for step in steps for when in ("before", "after")]


def assert_restored(site, files, config):
    assert site.control("status")["mode"] == "shadow" and site.config == config
    assert without_additions(tree(site.folder)) == without_additions(files)
    assert site.failing() == set()


@pytest.mark.parametrize("moment", [*moments(ACTIVATION), "remove:2"])
@pytest.mark.parametrize("then", ["activate", "restore"])
def test_a_killed_activation_is_detected_and_then_finished_or_rolled_back(site, moment, then):
    files, config = tree(site.folder), site.config
    site.control("install")
    assert killed(moment, "control", "activate")
    assert "interrupted" in site.control("status", code=1)["unfinished"]
    assert "interrupted" in site.cli("memory", "sync", code=1).stderr + site.cli("doctor", code=1).stdout
    if then == "activate":
        site.control("activate")
        assert site.failing() == set() and site.cli.recall("lease")
    site.control("restore")
    assert_restored(site, files, config)


@pytest.mark.parametrize("moment", moments(RESTORE))
def test_a_killed_restore_is_finished_by_the_next(site, moment):
    files, config = tree(site.folder), site.config
    site.activate()
    site.cli("remember", "Stored while active.")
    site.write("memory/stray.md", "Written past the guard.")
    assert killed(moment, "control", "restore")
    assert "control restore" in site.cli("control", "activate", code=1).stderr
    late = moment not in ("after:release", "before:receipt", "after:receipt")  # the files are thawed by then
    site.cli("remember", "Stored during the restore.")
    receipt = site.control("restore")["receipt"]["agents"]["main"]
    assert receipt["divergent"] == ["memory/stray.md"] and len(receipt["additions"]) == 2 + late
    assert (site.folder / "MEMORY.md").read_text().count("Stored during the restore.") == late
    assert_restored(site, files, config)
    assert (site.folder / "MEMORY.md").read_text().count("Stored while active.") == 1
    assert site.evidence() == [b"Written past the guard."]
    assert sum(entry["event"] == "control.restored" for entry in site.audit()) == 1


def test_a_kill_at_every_single_write_of_a_whole_round_loses_nothing(site):
    """Each run is killed one write later than the last, and the next carries on from what it left."""
    files, config = tree(site.folder), site.config
    site.control("install")
    for command in ("activate", "restore"):
        runs = next(n for n in itertools.count(1) if not killed(f"replace:{n}", "control", command))
        assert runs > 4
    assert_restored(site, files, config)


def test_an_edit_made_after_an_early_interruption_survives_the_rollback(site):
    site.control("install")
    assert killed("after:import", "control", "activate")
    site.write("MEMORY.md", "Edited since.")
    site.control("restore")
    assert (site.folder / "MEMORY.md").read_text() == "Edited since." and site.failing() == set()


def reconfigure(site, edit):
    edit(config := site.config)
    site.state.configure(config)


def journal_folder(site):
    return next(site.cli.workspaces.glob(".control-*"))


def edit_manifest(site):
    path = site.workspace / "control/snapshot.json"
    path.write_text(path.read_text().replace("memory/empty.md", "../outside.md"))


MIRROR = "control/mirror.sqlite"
BREAKAGES = [
    ("shadow", {"host_version"}, lambda site: site.gateway(version="2025.12.1")),
    ("shadow", {"bridge_version"}, lambda site: site.write("../extensions/throughline/index.js", "// old")),
    ("active", {"bridge_version"}, lambda site: (journal_folder(site) / "plugin/index.js").write_text("// old")),
    (
        "shadow",
        {"bridge_version"},
        lambda site: reconfigure(site, lambda c: c["plugins"]["entries"]["throughline"]["config"]["command"].pop(0)),
    ),
    ("shadow", {"mirror_integrity"}, lambda site: site.write("MEMORY.md", "Not yet mirrored.")),
    ("shadow", {"mirror_integrity"}, lambda site: execute(site.workspace / MIRROR, "UPDATE memories SET text = 'x'")),
    ("shadow", {"mirror_integrity"}, lambda site: (site.workspace / MIRROR).write_bytes(b"rot" * 2000)),
    ("shadow", {"audit_chain"}, lambda site: (site.workspace / "audit/log.jsonl").write_text("")),
    (
        "active",
        {"active_configuration"},
        lambda site: reconfigure(site, lambda config: config["plugins"]["entries"].pop("memory-core")),
    ),
    (
        "active",
        {"active_configuration"},
        lambda site: execute(site.workspace / "memory.sqlite", "DELETE FROM memories WHERE text LIKE '%lease%'"),
    ),
    (
        "shadow",
        {"shadow_safety"},
        lambda site: reconfigure(site, lambda config: config["plugins"].update(slots={"memory": "throughline-memory"})),
    ),
    ("active", {"frozen_paths"}, lambda site: site.write("memory/new.md", "Past the guard.")),
    ("active", {"restore_readiness"}, lambda site: (journal_folder(site) / "openclaw.json.saved").write_text("{")),
    ("active", {"restore_readiness", "mirror_integrity"}, lambda site: site.copy_of("MEMORY.md").unlink()),
    ("active", {"restore_readiness", "mirror_integrity"}, edit_manifest),
    ("shadow", {"gateway_health"}, lambda site: site.gateway(stopped=True)),
    ("active", {"gateway_health"}, lambda site: site.gateway(slot=None)),
]


@pytest.mark.parametrize(("mode", "checks", "damage"), BREAKAGES, ids=["+".join(sorted(row[1])) for row in BREAKAGES])
def test_each_check_fails_when_what_it_checks_is_broken(site, mode, checks, damage):
    site.activate() if mode == "active" else site.control("install")
    damage(site)
    assert site.failing() == checks


@pytest.mark.parametrize("mode", ["shadow", "active"])
def test_verify_and_the_drill_change_no_byte_and_the_same_state_has_the_same_evidence(site, mode):
    site.activate() if mode == "active" else site.control("install")
    before = snapshot(site.cli.home)
    first, second = site.control("verify"), site.control("verify")
    assert {check["name"] for check in first["checks"]} == set().union(*(checks for _, checks, _ in BREAKAGES))
    assert first["evidence_digest"] == second["evidence_digest"] and first["report_digest"] != second["report_digest"]
    assert site.control("restore", "--drill") == {
        "file_restoration_tested": True,
        "saved_configuration_readable": True,
        "live_rollback_performed": False,
    }
    assert len(site.cli("control", "restore", "--drill").stdout.splitlines()) == 3
    site.cli("control", "activate", "--dry-run")
    assert snapshot(site.cli.home) == before
    site.cli("remember", "Something new.")
    assert site.control("verify")["evidence_digest"] != first["evidence_digest"]


def test_verify_reads_each_copy_once(site, monkeypatch):
    site.activate()
    opened = opened_files(monkeypatch)
    site.control("verify")
    assert sum("/snapshot/" in path for path in opened) == len(FILES)


def test_install_mends_a_damaged_mirror(site):
    site.control("install")
    (site.workspace / MIRROR).write_bytes(b"rot" * 2000)
    site.copy_of("MEMORY.md").write_text("rot")
    site.control("install")
    assert site.failing() == set() and site.cli.json("memory", "search", "boiler")
