"""Queries as people and agents write them."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import isolated_cli
from tests.states import ADA, BEN, DAY, State, now
from throughline import open_memory
from throughline.dates.past import period_in
from throughline.words import words_of

LINES = {
    "refund": "Acme was refunded 1,240 EUR for invoice INV-2041.",
    "other invoice": "Invoice INV-2042 is paid.",
    "ticket": "Closed OPS-412: don't pin v2.3.1",
    "url": "The docs moved to https://docs.example.org/setup-guide today.",
    "c++": "The C++ build is slow.",
    "c": "The C compiler was upgraded.",
    "gate": "The AND gate on the board is faulty.",
    "accents": "Zoë booked the café in São Paulo.",
    "bank": "周五下午去银行办理贷款",
    "osaka": "来週の会議は大阪で行います",
    "keys": "予備の鍵を受付に預けました",
    "seoul": "회의는 서울에서 열립니다",
    "german": "Die Rechnungen für März sind verschickt.",
    "russian": "Договор аренды подписан.",
    "bought": "We bought a second reconciliation licence.",
    "lease": "We decided that the lease ends on 30 June.",
    "wifi": "The wifi reaches the shed since COVID.",
    "merge": "Pull request #482 shipped order 55123.",
    "band": "Tickets for The Who are sold out.",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        cli = isolated_cli(tmp_path_factory.mktemp("home"), monkeypatch)
        state = State(cli.home / ".openclaw")
        for number, line in enumerate(LINES.values()):
            state.session(f"s{number}").turn(line)
        cli("run")
        library = open_memory()
    with library:
        yield library


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("How much did we give back to Acme in refunds?", "refund"),
        ("1240", "refund"),
        ("inv2041", "refund"),
        ("What is INV-2041's status?", "refund"),
        ("OPS-412", "ticket"),
        ("don't", "ticket"),
        ("v2.3.1", "ticket"),
        ("Closed:", "ticket"),
        ("docs.example.org/setup-guide", "url"),
        ("C++", "c++"),
        ('"AND gate" NEAR(', "gate"),
        ("AND", "gate"),
        ("zoe cafe sao", "accents"),
        ("ＣＡＦÉ", "accents"),
        ("银行", "bank"),
        ("办理贷款", "bank"),
        ("什么时候去银行？", "bank"),
        ("大阪", "osaka"),
        ("鍵はどこですか", "keys"),
        ("서울", "seoul"),
        ("Wo ist die Rechnung?", "german"),
        ("договора", "russian"),
        ("what did we buy?", "bought"),
        ("reconcilaition", "bought"),
        ("compilr", "c"),
        ("When does the flat lease expire?", "lease"),
        ("What did we decide?", "lease"),
        ("30 June", "lease"),
        ("the who", "band"),
        ("Does the Wi-Fi work, e.g. at 11 a.m.?", "wifi"),
        ("What about COVID-19?", "wifi"),
        ("what happened to PR #482?", "merge"),
        ("rent tenancy contract agreement lease", "lease"),
    ],
)
def test_the_right_line_comes_first(library, query, line):
    assert [hit["text"] for hit in library.recall(query, limit=1)] == [LINES[line]]


@pytest.mark.parametrize(
    "query",
    [
        '"',
        "",
        "What is the capital of Mongolia?",
        "What did we decide about the submarine?",
        "Was INV-9999 paid?",
        "Did Zorblax pay?",
        "What is the best recipe for a slow lemon drizzle cake?",
        "least",
        "Did order 55124 ship?",
        "https://www",
        "东京的天气怎么样",
    ],
)
def test_a_question_about_nothing_stored_returns_nothing(library, query):
    assert library.recall(query) == []


def test_an_identifier_finds_only_its_own_line(library):
    assert [hit["text"] for hit in library.recall("INV-2041")] == [LINES["refund"]]


TROUBLE = "\" ' * ( ) : ^ - + AND NOT NEAR \0 \udc80 _ 31 february 9999 last ago days since 2026 may 银 of the".split(
    " "
)


@given(
    st.one_of(
        st.text(), st.lists(st.sampled_from(TROUBLE)).map(" ".join), st.lists(st.sampled_from(TROUBLE)).map("".join)
    )
)
def test_a_query_is_never_syntax(library, query):
    assert {hit["text"] for hit in library.recall(query)} <= set(LINES.values())


def test_a_query_past_the_limit_is_refused(cli, files):
    files.session().turn("The van is booked.")
    cli("run")
    assert "longer than 20,000 characters" in cli("recall", "van " * 6000, code=2).stderr


@pytest.mark.parametrize(
    ("query", "day"),
    [
        ("backup yesterday", 13),
        ("how did the backup go today?", 14),
        ("backup last Friday", 9),
        ("backup three days ago", 11),
        ("the backup on 4 March", 4),
        ("backup March 4th, 2029", 4),
        ("backup 2029-03-04", 4),
        ("昨天的backup", 13),
        ("上周五的backup", 9),
        ("what happened in the last 24h?", 14),
        ("summarize today", 14),
        ("what happened between 2 March and 5 March?", 5),
        ("what happened before yesterday?", 12),
        ("what happened the day before yesterday?", 12),
    ],
)
def test_a_named_day_comes_first(cli, files, freezer, query, day):
    freezer.move_to("2029-03-14 12:00")  # a Wednesday
    for number in range(1, 15):
        files.session(f"s{number}").turn(f"The backup wrote {number}00 files.", at=at(f"2029-03-{number:02} 10:00"))
    cli("backfill")
    assert cli.recall(query)[0] == f"The backup wrote {day}00 files."


def test_a_month_is_the_last_one_of_that_name(cli, files, freezer):
    freezer.move_to("2029-03-14 12:00")
    for month in ("2028-04", "2028-05", "2029-02"):
        files.session(month).turn(f"The audit of {month[2:4]} went well.", at=at(f"{month}-20 10:00"))
    cli("backfill")
    assert cli.json("recall", "How did the audit go in May?")[0]["at"].startswith("2028-05")
    assert [hit["at"][:7] for hit in cli.json("recall", "what happened last month?")] == ["2029-02"]


@pytest.mark.parametrize(("zone", "found"), [("Asia/Tokyo", "early"), ("America/Denver", "late")])
def test_yesterday_is_the_users(cli, files, freezer, zone, found):
    freezer.move_to("2029-03-14 12:00")
    files.configure({"agents": {"defaults": {"userTimezone": zone}}})
    files.session().turn("It ran early.", at=at("2029-03-12 20:00")).turn("It ran late.", at=at("2029-03-13 20:00"))
    cli("backfill")
    assert cli.recall("what happened yesterday?") == [f"It ran {found}."]


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Standup is at 09:00", "Standup has moved to 10:30 from now on", "standup"),
        ("The venue is Oak Hall.", "The venue is now Elm Court, across the road.", "Where is the venue?"),
        ("Sam's phone number is 555-0101.", "Sam has a new number, 555-0177.", "What is Sam's phone number?"),
        ("Invoice INV-7001 is unpaid.", "Acme paid invoice INV-7001.", "Is invoice INV-7001 still unpaid?"),
        ("The shop site is down.", "The shop site is up.", "is the shop site working?"),
        ("Rent: 900 EUR, due on Monday", "The rent is 950 EUR.", "how much is the rent?"),
    ],
)
def test_the_newer_of_two_values_comes_first(cli, files, old, new, query):
    then = now() - 90 * DAY
    files.direct(ADA).turn(old, at=then).turn(f"{old} again", at=then + 1000)
    files.session("slack:channel:c1").turn(new)
    cli("backfill")
    hits = cli.json("recall", query)
    assert (hits[0]["text"], hits[0]["channel"], len(hits)) == (new, "slack", 3)


def test_a_line_gains_from_its_neighbour(cli, files):
    files.session("a").turn("The plumber came about the boiler.").turn("The quote is 400 EUR.")
    files.session("b").turn("The roofer came about the gutter.").turn("The quote is 900 EUR.")
    cli("run")
    quotes = [text for text in cli.recall("What was the plumber's quote?") if "quote" in text]
    assert quotes[0] == "The quote is 400 EUR."


def test_a_hidden_neighbour_lends_nothing(cli, rows):
    rows.configure({"channels": {"telegram": {"dmPolicy": "open"}}})
    session = rows.session().turn("The quote is 400 EUR.", sender=ADA).turn("The plumber came.", sender=BEN)
    session.turn("The quote is 900 EUR.", sender=ADA)
    cli("run")
    ada = ("--as", session.key, "--sender", f"telegram:{ADA}")
    assert cli.recall("plumber quote", *ada) == cli.recall("quote", *ada)
    assert cli.recall("plumber", *ada) == cli.recall("plumbre", *ada) == []


def test_a_jobs_line_is_found_by_its_name_and_leads_to_its_call(cli, state):
    job = state.session("cron:mail").user("[cron:mail Inbox triage] Go.").call("gmail_send", {"to": "x@example.org"})
    state.log_run("mail", job.reply("The landlord wants the meter reading by Friday."), to=ADA)
    cli("run")
    (hit,) = cli.json("recall", "what does the landlord want?", "--as", "agent:main:main")
    assert (hit["job_name"], [action["tool"] for action in hit["actions"]]) == ("Inbox triage", ["gmail_send"])
    assert cli.recall("what did triage find?")[0] == hit["text"]
    assert "after: gmail_send ok" in cli("recall", "landlord").stdout
    ada = ("--sender", f"telegram:{ADA}")
    assert (cli.json("recall", "landlord", *ada)[0]["actions"], cli.recall("triage", *ada)) == ([], [])


def test_common_words_find_the_one_old_line_that_has_them_all(cli, files):
    files.session("old").turn("The red parcel left.", at=now() - 300 * DAY).turn(
        "A parcel waits.", at=now() - 200 * DAY
    )
    files.session().turn("\n".join(f"Red van {number}.\nParcel {number}." for number in range(2500)))
    cli("backfill")
    assert cli.recall("red parcel")[0] == "The red parcel left."
    assert cli.recall("parcel 200 days ago")[0] == "A parcel waits."
    assert len(cli.recall("parcel", "--limit", 9999)) == 2502


@pytest.mark.parametrize("day", ["Friday", "Sunday", "week"])
def test_a_day_before_a_date_is_looked_for_near_that_date(day):
    period = period_in(words_of(f"what did we do the {day} before 5 March 2029?"), datetime(2029, 6, 1))
    assert period.until - period.since == timedelta(1)
