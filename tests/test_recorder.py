"""From the plugin's pipe to `runs list`, `show` and `diff`."""

import hashlib
import json
import signal
import stat
import subprocess
import time

import pytest

from tests.forwarded import Conversation, memory_block, record, text_message
from tests.recorded import FERRY, NOTE, errand, installation, last, recordings, unpacked  # noqa: F401
from tests.rig import wait_until
from throughline.config import load_settings
from throughline.operations.recording import Recording


def ids(cli, *options):
    return [run["id"] for run in reversed(cli.json("runs", "list", "--limit", 1000, *options))]


def item(cli, name, *options):
    return cli.json("runs", "show", "last", "--item", name, *options)[0]["text"]


def kinds(run):
    return [step["type"] for step in run["steps"]]


def test_a_run_has_its_calls_and_an_inventory_for_each(cli):
    chat = Conversation().turn("Hello.", "Good morning.")
    assert record(chat.begin("Note it.", FERRY).call("write", NOTE, "Written.").end("Done.")) == ""
    run = last(cli)
    assert [(step["step"], step["type"]) for step in run["steps"]] == [
        (None, "checkpoint"),
        (1, "model"),
        (2, "tool"),
        (3, "model"),
    ]
    assert (run["status"], run["reply"], run["usage"]) == ("ok", "Done.", {"input": 200, "output": 20})
    names = ["settings", "system", "tools", "message:1", "message:2", "memory", "prompt"]
    first, second = ([one["name"] for one in run["steps"][place]["context"]] for place in (1, 3))
    assert (first, second) == (names, [*names, "step:1", "step:2"])
    digest = hashlib.sha256(FERRY.encode()).hexdigest()[:12]
    assert run["steps"][1]["context"][5] == {
        "name": "memory",
        "from": "throughline",
        "bytes": len(FERRY),
        "digest": digest,
    }
    assert run["steps"][1]["settings"]["params"] == {"temperature": 1, "topP": 0.5}
    assert cli("runs", "show", run["id"][:4].upper(), "--item", "memory").stdout == f"{FERRY}\n"
    assert "  2   +0.07s tool write: ok, 3 ms\n" in cli("runs", "show", "last").stdout


def test_each_thing_that_throughline_adds_is_an_item_of_its_own(cli):
    chat = Conversation().begin("Hello.", f"Be brief.\n{FERRY}")
    chat.system += "\nAda takes her tea black."
    record(
        chat.hook("injected", appendSystemContext="Ada takes her tea black.\n")
        .attempt(f"Be brief.\n{FERRY}")
        .end("Hi.")
    )
    assert [item(cli, name) for name in ("slot", "guidance", "memory")] == [
        "Ada takes her tea black.",
        "Be brief.",
        FERRY,
    ]


def test_under_tool_search_only_the_tools_on_offer_are_kept(cli):
    chat = Conversation()
    chat.system += "- tool_call\n### Deferred Tool Schemas\n- message (core): Send\n"
    chat.tools = [{"name": name} for name in ("write", "message", "tool_call")]
    record(chat.turn("Hello.", "Hi."))
    assert [tool["name"] for tool in json.loads(item(cli, "tools"))] == ["write", "tool_call"]


def test_a_block_that_the_sender_typed_is_not_taken_for_ours(cli):
    record(Conversation().turn(f"{FERRY}\n\nHello.", "Hello."))
    assert "no item 'memory'" in cli("runs", "show", "last", "--item", "memory", code=2).stderr


def test_the_folder_is_private_ignored_by_git_and_holds_no_key_or_sender(cli):
    record(errand(key="agent:main:telegram:direct:7654321", sender=7654321))
    (path,) = recordings(cli)
    assert [stat.S_IMODE(one.stat().st_mode) for one in (path.parent, path)] == [0o700, 0o600]
    assert (path.parent / ".gitignore").read_text() == "*\n" and "7654321" not in unpacked(cli)
    assert cli.export() == [] and cli.recall("Ada knows") == []


def test_interleaved_runs_stay_apart(cli):
    ada, ben = (errand(reply=f"For {name}.", key=f"agent:main:telegram:direct:{name}") for name in ("ada", "ben"))
    record("".join(f"{a}\n{b}\n" for a, b in zip(ada.lines, ben.lines, strict=True)))
    assert sorted((run["reply"], run["model_calls"]) for run in cli.json("runs", "list")) == [
        ("For ada.", 2),
        ("For ben.", 2),
    ]


@pytest.mark.parametrize("key", ["agent:main:dashboard:incognito-1", "agent:main:subagent:Incognito-2"])
def test_an_incognito_session_leaves_nothing(cli, key):
    assert record(errand(key=key)) == "" and not cli.workspaces.exists()


@pytest.mark.parametrize(
    ("arguments", "result", "secret"),
    [
        ({"password": "plum-tart"}, "Logged in.", "plum-tart"),
        ({"auth": {"pin": 482913}}, "Open.", "482913"),
        ({"argv": ["login", "--password", "Hunter3xq9"]}, "In.", "Hunter3xq9"),
        ({"env": [{"name": "DB_PASSWORD", "value": "Hunter2xq9"}]}, "In.", "Hunter2xq9"),
        ({"password": {"new": "pear-flan"}}, "Changed.", "pear-flan"),
        ({}, "DB_PASSWORD=Xk29-fig-Lm", "Xk29-fig-Lm"),
        ({}, json.dumps({"text": json.dumps({"api_key": "Pq81-yew-Tt"})}), "Pq81-yew-Tt"),
        ({"password": "plumtart"}, json.dumps("seen\nplumtart"), "plumtart"),
        ({}, "ghp_" + "a1B2" * 9, "ghp_" + "a1B2" * 9),
        ({}, "It printed quince-4471-Zq", "quince-4471-Zq"),
    ],
)
def test_a_secret_is_masked_before_and_after_the_place_that_shows_it(cli, arguments, result, secret):
    record(Conversation().begin(f"Use {secret} there.").call("exec", arguments, result).end(f"I used {secret} there."))
    assert secret not in unpacked(cli) and last(cli)["reply"] == "I used [secret] there."


def test_a_secret_stays_masked_after_a_compaction_has_dropped_its_label(cli):
    record(Conversation().turn("password: Xk29-fig", "Noted.").compact("Use Xk29-fig.").turn("A", "B").turn("C", "D"))
    assert "Xk29-fig" not in unpacked(cli) and item(cli, "message:1") == "Use [secret]."


def test_a_secret_that_is_a_word_of_the_format_leaves_the_run_readable(cli):
    record(errand(arguments={"password": "checkpoint", "passphrase": "assistant"}))
    assert kinds(last(cli)) == ["checkpoint", "model", "tool", "model"]
    assert set(last(cli)["steps"][2]["arguments"].values()) == {"[secret]"}


def test_a_placeholder_key_does_not_mask_its_providers_name(cli):
    config = {"models": {"providers": {"acme": {"apiKey": "acme"}}}}
    (cli.home / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
    record(Conversation().turn("Which model?", "One from acme."))
    assert (last(cli)["model"], last(cli)["reply"]) == ("acme/large", "One from acme.")


def test_openclaws_note_on_the_turn_comes_after_the_prompt(cli):
    chat = Conversation()
    chat.history.append({"role": "custom", "content": "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nA chat."})
    record(chat.turn("Hello.", "Hi."))
    assert [one["name"] for one in cli.json("runs", "show", "last", "--step", 1)][-2:] == ["prompt", "message:1"]


def test_two_runs_do_not_part_at_the_clock_in_their_prompts(cli):
    for minute, reading in ((44, "9 C"), (46, "1 C")):
        prompt = f"[Mon 2027-01-04 15:{minute} UTC] Check.\nCurrent time: 15:{minute}"
        record(Conversation().begin(prompt).call("read", {}, reading).end("Done."))
    assert cli.json("runs", "diff", *(run["id"] for run in cli.json("runs", "list")))["first"]["step"] == 2


def test_a_run_that_is_saved_again_is_masked_under_the_present_rules(cli):
    recording, chat = Recording(load_settings(), print), Conversation().turn("The locker is ACME-123456.", "Noted.")
    for line in chat.taken().splitlines():
        recording.take(json.loads(line), len(line))
    assert "ACME-123456" in unpacked(cli)
    cli.write_config("capture_rules/mine.toml", "[secrets]\npatterns = ['ACME-\\d{6}']\n")
    cli("forget", "--secrets", "--yes")
    recording.take(json.loads(chat.hook("session_end", of_run=False, reason="reset").taken()), 0)
    assert "ACME-123456" not in unpacked(cli)


def test_doctor_fails_on_a_retention_that_cannot_apply_and_undo_deletes_the_runs(cli, monkeypatch):
    record(Conversation().turn("Hello.", "Hi."))
    config = {"plugins": {"entries": {"throughline": {"config": {"record": ["main"]}}}}}
    (cli.home / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
    assert "delete the recorded runs" in cli("setup", "--undo", "--dry-run").stdout
    monkeypatch.setenv("THROUGHLINE_RECORD_RETENTION", "30m")
    assert "FAIL recordings of main expire: record_retention" in cli("doctor", code=1).stdout


def test_a_picture_is_not_kept(cli):
    record(errand([{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo" * 50}]))
    assert "iVBORw0KGgo" not in unpacked(cli) and item(cli, "step:2", "--step", 3).startswith("[image/png, ")


def test_a_failed_attempt_and_its_retry_are_one_run(cli):
    chat = Conversation().begin("Hello.").speak(stop="error", errorMessage="429 Slow down.").end()
    record(chat.attempt("Hello.").end("Good morning."))
    run = last(cli)
    assert (len(recordings(cli)), run["status"], run["checkpoints"]) == (1, "ok", ["start", "retry"])
    assert run["steps"][1]["error"] == "429 Slow down."


def test_a_run_id_that_is_used_again_starts_another_run(cli):
    record(Conversation().begin("One.", run="same").end("1").begin("Two.", run="same").end("2"))
    assert [run["reply"] for run in cli.json("runs", "list")] == ["2", "1"]


def test_a_message_that_steers_a_run_is_in_the_next_context(cli):
    chat = Conversation().begin("Note it.").call("write", NOTE, "Written.")
    chat.history.append(text_message("user", "And tell Ben."))
    record(chat.end("Done."))
    assert kinds(last(cli)) == ["checkpoint", "model", "tool", "message", "model"]
    assert cli.json("runs", "show", "last", "--step", 3)[-1]["text"] == "And tell Ben."


def test_a_compaction_between_runs_gives_the_next_a_checkpoint_on_either_side(cli):
    record(
        Conversation().turn("The word is fig.", "Noted.", FERRY).compact("We talked.").turn("Which word?", "No idea.")
    )
    run = last(cli)
    assert kinds(run) == ["checkpoint", "compaction", "checkpoint", "model"] and run["steps"][1]["model_calls"] == 1
    before = {one["name"]: one["bytes"] for one in run["steps"][0]["context"] if ":" in one["name"]}
    assert before == {"message:1": len("The word is fig."), "message:2": len("Noted.")}
    assert item(cli, "message:1") == "We talked."


@pytest.mark.parametrize("tells_its_end", [True, False])
def test_a_compaction_inside_a_run_changes_the_later_contexts(cli, tells_its_end):
    chat = Conversation().begin("Note it.").call("write", NOTE, "Written.")
    record(chat.compact("I wrote it.", tells_its_end=tells_its_end).end("Done."))
    assert (last(cli)["reply"], last(cli)["steps"][4]["model_calls"]) == ("Done.", 1)
    assert last(cli)["checkpoints"] == ["start", "before-compaction", "after-compaction"]
    assert [one["text"] for one in cli.json("runs", "show", "last", "--step", 3)[3:]] == ["I wrote it."]


def test_a_sessions_start_and_end_go_with_its_first_and_last_run(cli):
    chat = Conversation().hook("session_start", of_run=False).turn("One.", "1").turn("Two.", "2")
    record(chat.hook("session_end", of_run=False, reason="idle"))
    first, second = (kinds(cli.json("runs", "show", run)) for run in ids(cli))
    assert (first, second) == (["session_start", "checkpoint", "model"], ["checkpoint", "model", "session_end"])


def test_a_runtime_that_tells_no_single_calls_gives_one_for_the_turn(cli):
    record(Conversation().begin("Hello.").end(lastAssistant=text_message("assistant", "Good morning.")))
    assert last(cli)["reply"] == "Good morning." and last(cli)["steps"][1]["whole_turn"]
    assert "--live" in cli("runs", "replay", "last", code=1).stderr


def test_what_was_lost_or_not_understood_is_marked_and_costs_nothing_else(cli):
    chat = Conversation().begin("Half \ud83d.").hook("lost", count=3)
    log = record("not JSON\n[]\n\n", chat.hook("lost").end("Done."), '{"hook": "llm_inp')
    assert (last(cli)["lost"], last(cli)["reply"]) == (4, "Done.") and log.count("\n") == 1
    assert "gap: 4 events not recorded" in cli("runs", "show", "last").stdout


def test_a_run_under_way_can_be_read_and_is_kept_when_the_gateway_stops(cli):
    chat = Conversation().begin("Note it.")
    with cli.process("recorder", stdin=subprocess.PIPE) as recorder:
        print(chat.taken(), end="", file=recorder.stdin, flush=True)
        wait_until(lambda: recordings(cli), "the first save")
        print(chat.call("write", NOTE, "Written.").taken(), end="", file=recorder.stdin, flush=True)
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait(20) == 0
    assert (last(cli)["status"], last(cli)["tool_calls"]) == ("unfinished", 1)


def test_the_list_can_be_narrowed(cli):
    job = Conversation("agent:main:cron:j", trigger="cron", session="beef", at=int(time.time() - 7200) * 1000)
    record(errand(), job.begin("Check.").call("read", {}, "No such file.", error=True).end("Nothing."))
    of_job, of_chat = ids(cli)
    assert ids(cli, "--failed") == ids(cli, "--kind", "cron") == ids(cli, "--session", "bee") == [of_job]
    assert ids(cli, "--since", "1h") == ids(cli, "--limit", 1) == [of_chat]


@pytest.mark.parametrize(
    ("other", "first", "count"),
    [
        ({}, None, 0),
        ({"injected": ""}, (1, "input", "memory", "dropped"), 1),
        ({"injected": memory_block("The ferry leaves at 07:10.")}, (1, "input", "memory", "changed"), 1),
        ({"arguments": NOTE | {"path": "other.txt"}}, (1, "output", "output", "changed"), 2),
        ({"arguments": dict(reversed(NOTE.items()))}, None, 0),
        ({"result": "No room."}, (2, "result", "result", "changed"), 1),
        ({"reply": "Finished."}, (3, "output", "output", "changed"), 2),
    ],
)
def test_diff_names_the_first_place_where_two_runs_part(cli, other, first, count):
    record(errand(), errand(**other, key="agent:main:other"))
    found = cli.json("runs", "diff", *ids(cli))
    assert (found["same"], len(found["differences"])) == (first is None, count)
    if first:
        (changed,) = found["first"]["items"]
        assert (found["first"]["step"], found["first"]["part"], changed["name"], changed["change"]) == first


def test_diff_shows_the_place_inside_a_long_line_and_where_a_run_ends(cli):
    record(
        errand("x" * 5000 + " left"), Conversation().begin("Note it.", FERRY).call("write", NOTE, "x" * 5000 + " right")
    )
    text = cli("runs", "diff", *ids(cli)).stdout
    assert "part at step 2, tool write: its result" in text and "x left\n" in text and "x right\n" in text
    assert "step 3, model call against the end of the run" in text and "is incomplete" in text


def test_recorded_text_stays_text_in_a_terminal(cli):
    hostile = "\x1b]0;title\x07\x1b[2J\u202e\routcome: ok"
    record(Conversation().begin(hostile).call(hostile, {hostile: hostile}, hostile).end(hostile), errand())
    first, second = ids(cli)
    for command in (["list"], ["show", first, "--full"], ["show", first, "--step", 3], ["diff", first, second]):
        assert not set(cli("runs", *command).stdout) & set("\x1b\x07\u202e\r")


def test_old_runs_go_and_then_the_oldest_of_too_many(cli, monkeypatch):
    noise = [hashlib.shake_128(bytes([number])).hexdigest(400_000) for number in range(4)]
    now = int(time.time() * 1000)
    record(
        *(
            errand(text, reply=str(age), at=now - age * 3_600_000)
            for age, text in zip((1, 2, 3, 30), noise, strict=True)
        )
    )
    monkeypatch.setenv("THROUGHLINE_RECORD_RETENTION", "1d")
    assert [run["reply"] for run in cli.json("runs", "list")] == ["1", "2", "3"]
    monkeypatch.setenv("THROUGHLINE_RECORD_MEGABYTES", "1")
    assert [run["reply"] for run in cli.json("runs", "list")] == ["1", "2"] and len(recordings(cli)) == 2
    monkeypatch.setenv("THROUGHLINE_RECORD_RETENTION", "6m")
    assert "an hour or more" in cli("runs", "list", code=2).stderr


@pytest.mark.parametrize(
    ("spoil", "said"),
    [(lambda data: b"", "damaged"), (lambda data: data.replace(b'"format":1', b'"format":2'), "newer Throughline")],
)
def test_an_unreadable_file_is_reported_and_the_rest_is_listed(cli, spoil, said):
    record(errand(), errand())
    recordings(cli)[0].write_bytes(spoil(recordings(cli)[0].read_bytes()))
    result = cli("runs", "list", code=1)
    assert result.stdout.count("\n") == 1 and said in result.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["show", "ab"], "too short"),
        (["show", "../../hashing.key"], "no recorded run"),
        (["show", "last", "--step", 2], "choose from 1, 3"),
        (["show", "last", "--item", "nothing"], "settings, system, tools, memory, prompt"),
        (["show", "last", "--html", "-", "--json"], "leave out"),
        (["diff", "last"], "name a second run"),
        (["list", "--since", "soon"], "is no time"),
    ],
)
def test_wrong_usage_gets_one_line(cli, arguments, said):
    record(errand())
    error = cli("runs", *arguments, code=2).stderr
    assert said in error and error.count("\n") == 1
