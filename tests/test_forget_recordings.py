"""`forget` and retention reach recorded runs."""

import subprocess

import pytest

from tests.forwarded import Conversation, memory_block, record
from tests.recorded import archive_of, recordings, unpacked
from tests.rig import wait_until
from tests.states import ADA, BEN, DAY, now

BIOPSY = 'Your "biopsy" is on Tuesday.'
ADAS_SESSION = "ada0ada0-0000-4000-8000-000000000000"


def kept(cli):
    return {run["reply"] for run in cli.json("runs", "list")}


@pytest.fixture
def recorded(cli, files):
    """Ben's reply is a memory, and the owner was told of it. Ada's runs left no memory."""
    files.direct(BEN).turn(BIOPSY, sender=BEN)
    cli("backfill")
    (memory,) = cli.export()
    group = Conversation("agent:main:telegram:group:-5", sender=7099).turn("Hello.", "before Ada")
    group.caller["senderId"] = str(ADA)
    group.turn("Hello.", "Ada in a group").caller["senderId"] = str(7099)
    ada = Conversation(f"agent:main:telegram:direct:{ADA}", sender=ADA, session=ADAS_SESSION)
    record(
        Conversation(f"agent:main:telegram:direct:{BEN}", sender=BEN, session=memory["session"]).turn("Thanks", "Ben"),
        Conversation().turn("Any news?", "owner", memory_block(BIOPSY)),
        ada.begin("My Straße is private.").call("read", {"door": 90210}, '"a \\"blue\\" gate"').end("Ada"),
        Conversation("agent:main:cron:j", trigger="cron")
        .begin("Tell.")
        .call("message", {"target": ADA}, "ok")
        .end("job"),
        group.turn("Hello.", "after Ada"),
    )
    return memory


@pytest.mark.parametrize(
    ("selector", "gone"),
    [
        (["--matching", "my STRASSE  is"], {"Ada"}),
        (["--matching", "90210"], {"Ada"}),
        (["--matching", 'a "blue" gate'], {"Ada"}),
        (["--matching", "biopsy"], {"Ben", "owner"}),
        (["--matching", "zeppelin"], set()),
        (["--session", ADAS_SESSION[:6]], {"Ada"}),
        (["--conversation", f"agent:main:telegram:direct:{ADA}"], {"Ada"}),
        (["--conversation", "agent:main:cron:j"], {"job"}),
        (["--person", f"telegram:{ADA}"], {"Ada", "job", "Ada in a group", "after Ada"}),
        (["--person", f"telegram:{BEN}"], {"Ben", "owner"}),
        (["--person", f"telegram:{ADA}", "--matching", "private"], {"Ada"}),
        (["--person", f"telegram:{BEN}", "--matching", "private"], set()),
    ],
)
def test_each_selector_takes_its_runs_and_the_preview_names_them(cli, recorded, selector, gone):
    replies = {run["id"]: run["reply"] for run in cli.json("runs", "list")}
    previewed = cli.json("forget", *selector)["runs"]
    assert {replies[run] for run in previewed} == gone and len(kept(cli)) == len(replies)
    assert cli.json("forget", *selector, "--yes")["runs"] == previewed
    assert kept(cli) == set(replies.values()) - gone


def test_a_memorys_id_takes_the_runs_that_hold_it(cli, recorded):
    assert "2 recorded runs would be forgotten" in cli("forget", recorded["id"]).stdout
    assert "2 recorded runs forgotten" in cli("forget", recorded["id"], "--yes").stdout
    assert "biopsy" not in unpacked(cli) and len(kept(cli)) == 5


def test_a_runs_id_takes_its_replays_and_what_a_killed_process_left(cli, recorded):
    archive = archive_of(cli)
    run = archive.find("last")
    archive.save(run | {"id": "f" * 12, "at": run["at"] + 1, "replay_of": run["id"]})
    folder = recordings(cli)[0].parent
    (folder / "replay-left").mkdir()
    (left := folder / f"{recordings(cli)[0].name}.partial").touch()
    assert cli.json("forget", run["id"], "--yes")["runs"] == [run["id"], "f" * 12]
    assert not left.exists() and not (folder / "replay-left").exists()


def test_a_file_that_cannot_be_searched_goes(cli, recorded):
    (damaged := recordings(cli)[0]).write_bytes(damaged.read_bytes()[:-9])
    assert len(cli.json("forget", "--matching", "zeppelin", "--yes")["runs"]) == 1 and not damaged.exists()


def test_new_secret_rules_are_applied_to_recordings(cli, recorded):
    assert cli.json("forget", "--secrets")["runs"] == []
    cli.write_config("capture_rules/mine.toml", "[secrets]\npatterns = ['Straße is \\w+']\n")
    assert len(cli.json("forget", "--secrets")["runs"]) == 1 and "private" in unpacked(cli)
    assert "1 recorded run masked" in cli("forget", "--secrets", "--yes").stdout
    assert "private" not in unpacked(cli) and len(kept(cli)) == 7
    assert cli.json("forget", "--secrets")["runs"] == []


def test_a_run_that_is_forgotten_while_it_lasts_does_not_come_back(cli, files):
    files.direct(BEN).turn(BIOPSY, sender=BEN)
    chat = Conversation().begin("My street is private.")
    with cli.process("recorder", stdin=subprocess.PIPE) as recorder:
        print(chat.taken(), end="", file=recorder.stdin, flush=True)
        wait_until(lambda: recordings(cli), "the first save")
        cli("forget", "--matching", "street", "--yes")
        recorder.communicate(chat.end("Noted.").hook("session_end", of_run=False).taken())
    assert recordings(cli) == []


def test_consolidate_expires_runs_and_their_replays_with_no_recorder_running(cli, recorded, monkeypatch):
    record(Conversation(at=now() - 2 * DAY).turn("Hello.", "old"))
    archive = archive_of(cli)
    old = archive.load(archive.names()[-1])
    archive.save(old | {"id": "f" * 12, "at": now(), "recorded_at": old["at"], "replay_of": old["id"]})
    cli("consolidate")
    assert len(recordings(cli)) == 9
    monkeypatch.setenv("THROUGHLINE_RETENTION", "1d")
    cli("consolidate")
    assert len(recordings(cli)) == 7
