import json
import shutil

import pytest

from tests.states import ADA, BEN, CONFIG, DAY, GROUP, now

PARTY, VAN = "I'll book the zanzibar surprise party by Friday.", "The van is booked."


def rebuild(cli):
    (cli.workspaces / "main" / ".openclaw-capture-state.json").unlink()
    cli("backfill")
    cli("consolidate")


@pytest.mark.parametrize("by", ["id", "matching", "session", "conversation", "person"])
def test_forgotten_text_is_in_no_byte_and_never_comes_back(cli, state, by):
    ada = state.direct(ADA).turn(PARTY, sender=ADA)
    state.direct(BEN).turn("\n".join(f"Zone {number} is swept." for number in range(800)), sender=BEN)
    cli("run")
    line = cli.json("recall", "surprise")[0]["id"][:8]
    values = {
        "matching": "ZANZIBAR  surprise",
        "session": ada.id[:8],
        "conversation": ada.key,
        "person": f"telegram:{ADA}",
    }
    selector = [line] if by == "id" else [f"--{by}", values[by]]
    preview = cli("forget", *selector)
    assert PARTY in preview.stdout and "2 would be forgotten" in preview.stdout and cli.recall("surprise")
    assert cli("forget", *selector, "--yes").stdout == "2 forgotten\n"
    assert b"zanzibar" not in cli.stored_bytes() and b"surpris" not in cli.stored_bytes()
    ada.archive()
    rebuild(cli)
    assert b"zanzibar" not in cli.stored_bytes() and len(cli.texts()) == 800


def test_the_inbox_and_the_wal_of_an_open_reader_are_cleared_too(cli, files):
    session = files.session().turn(VAN)
    cli("run")
    with cli.process("recall", "-", "--json", stdin=-1) as reader:
        print("van", file=reader.stdin, flush=True)
        reader.stdout.readline()
        session.turn(PARTY)
        cli("run")
        session.turn(PARTY)
        cli("capture")
        cli("forget", "--matching", "zanzibar", "--yes")
        assert b"zanzibar" not in cli.stored_bytes()


def test_a_merged_line_its_mirror_and_its_jobs_name_go_whole(cli, files):
    for run in range(3):
        job = files.session(f"cron:j1:run:{run}").cron_turn("j1", PARTY, name="Zanzibar planning")
        files.job("j1", name="Zanzibar planning")
        files.direct(ADA).mirror(PARTY, f"cron-direct-delivery:v1:cron:j1:1:telegram:default:{ADA}:")
    cli("run")
    cli("consolidate")
    cli("forget", "--session", job.id, "--yes")
    rebuild(cli)
    assert cli.texts() == [] and b"zanzibar" not in cli.stored_bytes()


def test_a_person_is_erased_wherever_they_were_and_can_come_back(cli, rows):
    rows.configure(CONFIG | {"session": {"identityLinks": {"ada": [f"telegram:{ADA}", "slack:u1"]}}})
    main = rows.session().turn("Ada's old parcel came.", sender=ADA, at=now() - 9 * DAY).turn(VAN, sender=BEN)
    main.user(sender=ADA).call("sessions_spawn", {}, details={"childSessionKey": "agent:main:subagent:c"}).reply(
        "Ada's helper runs."
    )
    main.user().call("message", {"channel": "telegram", "target": ADA}, isError=True)
    rows.session("subagent:c").turn("Ada's helper ended.")
    rows.session(f"telegram:group:{GROUP}").turn("Ada asked here.", sender=ADA, group=GROUP).turn(
        "Ben asked here.", sender=BEN, group=GROUP
    )
    rows.session("slack:direct:u1").turn("Ada wrote on Slack.").cron_turn("j2", "Ada's silent check ran.")
    rows.log_run("j1", rows.session("cron:j1").cron_turn("j1", "Ada's refund is paid."), to=ADA)
    cli("run")
    cli("remember", "Ada likes tea.", "--sender", f"telegram:{ADA}")
    cli("forget", "--person", f"telegram:{ADA}", "--yes")
    main.turn("Ada is back.", sender=ADA, at=now() + 1000)
    rebuild(cli)
    assert cli.texts() == ["Ada is back.", "Ben asked here.", VAN]


def test_conditions_narrow_each_other(cli, files):
    files.direct(ADA).turn(VAN).turn("The roof is fixed.")
    files.direct(BEN).turn(VAN)
    cli("run")
    cli("forget", "--person", f"telegram:{ADA}", "--matching", "van", "--yes")
    rebuild(cli)
    assert cli.texts() == ["The roof is fixed.", VAN]


@pytest.mark.parametrize(
    "selector", [[], ["--matching", " "], ["a"], ["--person", ADA], ["--secrets", "--session", "s"]]
)
def test_a_missing_or_vague_condition_never_means_everything(cli, files, selector):
    files.session().turn(VAN)
    cli("run")
    cli("forget", *selector, "--yes", code=2)
    assert cli.texts() == [VAN]


@pytest.mark.parametrize("selector", [["--session", ""], ["--conversation", ""]])
def test_an_empty_name_matches_nothing(cli, files, selector):
    files.session(None).turn(VAN)
    cli("run")
    cli("remember", "The roof is fixed.")
    assert cli("forget", *selector, "--yes").stdout == "0 forgotten\n"


def test_one_command_scrubs_after_a_secret_rule_is_added(cli, files):
    session = (
        files.session().user().call("write", {"path": "ACME-123456.txt"}).reply("The licence ACME-123456 is renewed.")
    )
    cli("run")
    cli.write_config("capture_rules/ours.toml", "[secrets]\npatterns = ['ACME-\\d{6}']")
    assert "123456" not in cli("forget", "--secrets").output
    assert cli("forget", "--secrets", "--yes").stdout == "2 masked\n"
    assert b"123456" not in cli.stored_bytes()
    shutil.rmtree(cli.config)
    session.archive()
    rebuild(cli)
    assert cli.texts() == ["The licence [secret] is renewed.", "write ok (path: [secret].txt)"]


@pytest.fixture
def exported(cli, files):
    files.direct(ADA).turn(PARTY).turn("I'll fix the roof tomorrow.").user().call("message", {"target": "555"})
    for run in range(3):
        files.log_run("j1", files.session(f"cron:j1:run:{run}").cron_turn("j1", VAN), to=BEN)
    cli("run")
    cli("consolidate")
    cli("remember", "The van takes diesel.", "--label", "fleet")
    cli("forget", "--matching", "zanzibar", "--yes")
    path = cli.home / "export.jsonl"
    path.write_text(cli("export").stdout)
    return path


def by_id(cli, *options):
    return {line["id"]: line for line in map(json.loads, cli("export", *options).stdout.splitlines())}


def test_export_and_import_round_trip_a_workspace(cli, files, exported):
    copy = ("-w", cli.home / "copy")
    exported.write_bytes(b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert cli.json("import", exported, *copy, "--key", cli.workspaces / "main" / "hashing.key")["imported"] == 5
    assert cli.json("import", *copy, input=exported.read_bytes())["imported"] == 0
    assert by_id(cli, *copy) == by_id(cli)
    for peer in (ADA, BEN):
        reader = ("van roof", "--sender", f"telegram:{peer}")
        assert cli.recall(*reader, *copy) == cli.recall(*reader) != []
    cli("backfill", *copy)
    assert cli.texts(*copy) == cli.texts()


def test_an_import_under_another_key_or_with_a_bad_line_is_refused(cli, exported):
    cli("run", "-w", cli.home / "other")
    before = by_id(cli, "-w", cli.home / "other")
    assert "another hashing key" in cli("import", exported, "-w", cli.home / "other", code=2).stderr
    assert "with --key" in cli("import", exported, "-w", cli.home / "new", code=2).stderr
    assert by_id(cli, "-w", cli.home / "other") == before and not (cli.home / "new").exists()
    key, whole = ("--key", cli.workspaces / "main" / "hashing.key"), exported.read_text()
    for cut in (whole[:-20], "".join(whole.splitlines(keepends=True)[:-1])):
        assert "nothing was imported" in cli("import", "-w", cli.home / "new", *key, input=cut, code=2).stderr
    assert cli.texts("-w", cli.home / "new") == []


def test_an_old_backup_does_not_bring_back_what_was_forgotten_since(cli, exported):
    cli("forget", "--matching", "roof", "--yes")
    cli("import", exported)
    assert cli.recall("roof") == []


def test_a_later_export_closes_what_an_earlier_one_left_open(cli, exported):
    copy = ("-w", cli.home / "copy")
    cli("import", exported, *copy, "--key", cli.workspaces / "main" / "hashing.key")
    cli("commitments", "close", cli.json("commitments")[0]["id"])
    cli("import", *copy, input=cli("export").stdout)
    assert cli.json("commitments", *copy) == []


def test_matching_is_literal_and_reaches_what_was_not_yet_captured(cli, files):
    session = files.session().turn("The cat came back.")
    cli("run")
    session.turn("The C++ build is slow.")
    assert cli("forget", "--matching", "c++", "--yes").stdout == "1 forgotten\n"
    rebuild(cli)
    assert cli.texts() == ["The cat came back."]


@pytest.mark.parametrize("by", ["session", "id"])
def test_a_later_repeat_leads_to_its_merged_line_and_the_promise_in_it(cli, files, by):
    said = "The backup is done. I'll rotate the zanzibar keys by Friday."
    for run in ("first-run", "second-run", "third-run"):
        files.session(f"cron:j1:run:{run}", session_id=run).cron_turn("j1", said)
    files.session().turn("The van is booked.")
    cli("run")
    [repeat] = [one["id"] for one in cli.export() if (one["type"], one["session"]) == ("line", "second-run")]
    cli("consolidate")
    cli("forget", *(["--session", "second-run"] if by == "session" else [repeat[:8]]), "--yes")
    assert cli.texts() == ["The van is booked."]
