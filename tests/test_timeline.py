"""The timeline, as a file and in a real browser."""

import os
import re
import shutil
import stat
from datetime import UTC, datetime

import pytest

from tests.conftest import ROOT
from tests.forwarded import Conversation, memory_block, record
from tests.states import ADA, BEN, DAY, GROUP, OWNER, now
from tests.test_access import direct, seen, shop  # noqa: F401
from throughline.model import Memory, Origin
from throughline.store import open_store
from throughline.workspace import Workspace

MARKUP = """</p></script></style><script>document.title='ran'</script><img src=x onerror="alert(1)">&lt;{{ 7*7 }}'"""


@pytest.fixture
def state(files):
    return files


@pytest.fixture
def week(cli, files):
    files.clock = now() - 40 * DAY
    files.direct(BEN).turn("The awning was repaired. I will send you the invoice tomorrow.", sender=BEN)
    files.clock = now() - 3 * DAY
    files.session("cron:check").cron_turn("check", "The walk-in fridge reached 9 degrees.")
    files.clock = now() - DAY
    ada = files.direct(ADA).user(sender=ADA)
    ada.call("message", {"action": "send", "channel": "telegram", "target": BEN}, "no", isError=True)
    ada.reply("Order 4471 is confirmed.")
    cli("backfill")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, cli):
    """Open the page. It must ask for nothing else, and raise no complaint."""
    path, pages, requests, complaints = cli.home / "timeline.html", [], set(), []

    def opened(*options, **context):
        cli("timeline", "-o", path, *options)
        pages.append(page := browser.new_page(offline=True, **context))
        page.on("request", lambda request: requests.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(path.as_uri())
        return page

    opened.complaints = complaints
    yield opened
    for page in pages:
        page.close()
    assert (requests, complaints) == ({path.as_uri()}, [])


def fill(cli, rows):
    """Store lines, each given as its time, kind and text, or failed actions, whose text is "failed"."""
    workspace = Workspace(str(cli.workspaces / "main"))
    workspace.create("main", "sqlite")
    memories = []
    for number, (at, kind, text) in enumerate(sorted(rows)):
        line = Memory(f"{number:016x}", "line", at, text, Origin(kind, kind), at)
        detail = {"tool": "exec", "ok": False, "identifiers": {}, "recipient": None}
        memories.append(line._replace(type="action", detail=detail) if text == "failed" else line)
    store = open_store(workspace)
    with store.transaction():
        store.add(memories)
    store.close()


def shown(page, where="#days"):
    return page.locator(f"{where} .row:visible p").all_text_contents()


@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize(
    ("key", "sender"),
    [(None, None), (direct(OWNER), None), (direct(ADA), None), (f"telegram:group:{GROUP}", OWNER), (None, BEN)],
)
def test_a_reader_gets_what_recall_gives_them(cli, key, sender):
    cli("run")
    reader = [*(["--as", f"agent:main:{key}"] if key else []), *(["--sender", f"telegram:{sender}"] if sender else [])]
    page, expected = cli("timeline", *reader).stdout, seen(cli, key, sender)
    assert set(re.findall(r"Fact (\w+) stands", page)) == expected
    assert f'id="range">{len(expected)} memor' in page


def test_a_stranger_learns_of_no_failure_commitment_or_activity(cli, week):
    page = cli("timeline", "--as", f"agent:main:{direct('7999')}").stdout
    assert "<li" not in page and "<svg" not in page
    assert all(text in page for text in ("None is open.", "None in this range.", "Nothing is remembered"))


def test_the_range_is_thirty_days_but_open_commitments_are_of_any_age(cli, week):
    page = cli("timeline").stdout
    assert "fridge" in page and "awning" not in page and "the invoice" in page and "overdue since" in page
    assert "awning" in cli("timeline", "--since", "1970-01-01").stdout
    assert "fridge" not in cli("timeline", "--since", "2d").stdout
    cli("commitments", "close", cli.json("commitments")[0]["id"])
    assert "the invoice" not in cli("timeline").stdout


@pytest.mark.parametrize("since", ["soon", "", "2999-01-01"])
def test_a_wrong_range_is_refused_and_writes_nothing(cli, week, since):
    cli("timeline", "--since", since, "-o", cli.home / "page.html", code=2)
    assert not (cli.home / "page.html").exists()


def test_days_and_times_are_local(cli, monkeypatch):
    fill(cli, [(int(datetime(2025, 6, 1, 23, 30, tzinfo=UTC).timestamp() * 1000), "chat", "Late.")])
    monkeypatch.setenv("THROUGHLINE_TIMEZONE", "Asia/Tokyo")
    page = cli("timeline", "--since", "2025-06-02").stdout
    assert all(text in page for text in ("Monday 2 Jun 2025", ">08:30<", "2 Jun 2025, 00:00", "(Asia/Tokyo)"))


def test_the_file_is_private_even_if_it_was_not(cli, week, monkeypatch):
    monkeypatch.chdir(cli.home)
    path = cli.home / "page.html"
    path.write_text("old")
    path.chmod(0o644)
    os.symlink(path, "link.html")
    assert cli("timeline", "-o", "link.html").stdout == ""
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and path.read_text().startswith("<!doctype html>")
    for wrong in ("absent/page.html", "memory"):
        assert f"cannot write {wrong}" in cli("timeline", "-o", wrong, code=1).stderr
    assert not list(cli.home.glob(".timeline-*"))


def test_a_busy_day_is_capped_and_keeps_its_rare_kind(cli, monkeypatch):
    monkeypatch.setenv("THROUGHLINE_TIMEZONE", "UTC")
    midnight = (now() // DAY - 1) * DAY
    fill(cli, [(midnight, "chat", "The one chat."), *((midnight + 1 + n, "cron", f"Run {n}.") for n in range(1000))])
    page = cli("timeline").stdout
    assert page.count("<li ") == 200 and "The one chat." in page and "Run 999." in page and "Run 800." not in page
    assert "200 of 1,001 listed" in page and "At most 200 memories a day" in page


def test_years_of_memory_make_a_page_of_bounded_size(cli):
    start = now() - DAY
    fill(cli, [(start - n * DAY // 20, "cron", "Checked." if n % 10 else "failed") for n in range(10_000)])
    page = cli("timeline", "--since", "10y").stdout
    assert page.count("<li ") <= 5200 and page.count("<details") == 366 and page.count('class="column"') <= 92
    assert all(text in page for text in ("10,000 memories", "only the newest 366 of", "Only the 200 newest"))
    assert sum(map(int, re.findall(r": (\d+) cron", page))) == 10_000


def test_the_sample_state_opens(cli, visit):
    cli("backfill", "--state-dir", ROOT / "sample_state")
    page = visit("--agent-id", "front-desk", "--since", "2020-01-01")
    assert sorted(shown(page)) == cli.texts("--agent-id", "front-desk")


def test_the_filter_and_the_toggles_work_together(week, visit):
    page = visit()
    everything = shown(page)
    assert len(everything) == 3 and len(shown(page, "#failures")) == len(shown(page, "#commitments")) == 1
    page.fill("#filter", "FRIDGE  nightly")
    assert shown(page, "main") == ["The walk-in fridge reached 9 degrees."]
    assert page.locator(".day:visible").count() == 1 and not page.is_visible("#days > .none")
    page.uncheck("#show-cron")
    assert shown(page, "main") == [] and page.is_visible("#days > .none")
    page.fill("#filter", "")
    assert shown(page) == everything[:2]


def test_all_but_the_filter_works_without_javascript(week, visit):
    page = visit(java_script_enabled=False)
    assert not page.is_visible("#filter")
    page.uncheck("#show-chat")
    assert shown(page, "main") == ["The walk-in fridge reached 9 degrees."]
    page.locator("svg a").first.click()
    assert "fridge" in page.text_content(".day:target")


def test_stored_text_stays_text(cli, files, visit):
    files.session("cron:odd").cron_turn("odd", "The job ran at 4.", name='"><img src=x>\u202e')
    cli("run")
    cli("remember", MARKUP, "--label", '"><img src=x>')
    cli("commitments", "add", MARKUP)
    cli("remember", "pay \u202eevil\u2066 \x1b[2J\x00\x85 שלום")
    page = visit()
    assert shown(page, "main").count(MARKUP) == 3
    assert "pay [U+202E]evil[U+2066] [U+001B][2J[U+0000][U+0085] שלום" in shown(page)
    assert '"><img src=x>' in page.text_content(".row.cron") and "\u202e" not in page.content()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_the_policy_stops_any_other_script(week, visit):
    page = visit()
    with page.expect_console_message():
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.evaluate("typeof ran") == "undefined"
    assert "Content Security Policy" in visit.complaints.pop()


def test_it_fits_a_phone_in_light_and_dark(cli, week, visit):
    cli("commitments", "add", "w" * 20_000)
    cli("remember", "Long label.", "--label", "w" * 100)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(color_scheme=scheme, viewport={"width": 320, "height": 4000})
        assert page.evaluate("[...document.querySelectorAll('html, ol')].every(e => e.scrollWidth <= e.clientWidth)")
        assert "[20,000 characters in all]" in page.text_content("#commitments")
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.fixture
def recorded(cli, week):
    chat = Conversation().begin(MARKUP, memory_block("The ferry leaves at 06:40."))
    record(chat.call(MARKUP, {MARKUP: MARKUP}, MARKUP, error=True).end(f"\u202e{MARKUP}"))


def test_recorded_runs_are_listed_only_on_request_and_only_for_the_operator(cli, recorded, visit):
    assert "onerror" not in cli("timeline").stdout
    assert "operator" in cli("timeline", "--runs", "--as", direct(ADA), code=2).stderr
    page = visit("--runs")
    page.click("#runs summary")
    assert page.locator("#runs .numbered h3 bdi").all_inner_texts() == [
        "model acme/large",
        f"tool {MARKUP}",
        "model acme/large",
    ]
    assert page.locator("img").count() == 0 and page.title() != "ran"


@pytest.mark.parametrize("width", [360, 1200])
def test_a_runs_own_page_leads_from_a_call_to_what_the_model_read(cli, recorded, browser, width):
    cli("runs", "show", "last", "--html", path := cli.home / "run.html")
    with browser.new_page(offline=True, viewport={"width": width, "height": 800}) as page:
        page.goto(path.as_uri())
        assert page.inner_text(".outcome pre") == f"[U+202E]{MARKUP}" and page.locator("img, script").count() == 0
        system = page.locator("#texts pre", has_text="bakery's assistant")
        assert not system.is_visible()
        page.click(".numbered summary >> nth=0")
        page.click(".numbered a:text-is('system') >> nth=0")
        system.wait_for(state="visible", timeout=5000)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
