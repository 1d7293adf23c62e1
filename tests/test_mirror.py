"""Shadow mode: the copies, their passages, and the memory commands."""

import hashlib
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import snapshot
from tests.states import ADA, OWNER
from tests.takeover import FILES, opened_files
from throughline.control.passages import passages_of, without

DOCUMENT = """# Garden

The quince was planted in March,
beside the north wall.

## Tools
- The mower is a Husqvarna.
  Its blade was sharpened in May.
- 剪定ばさみは物置にあります。

```sh
# not a heading

irrigate --zone 4
```
"""
LINES = {"quince": [3, 4], "mower blade": [7, 8], "物置": [9, 9], "irrigate": [11, 15]}


def cited(site, query, *options):
    return [(hit["source"], hit["lines"]) for hit in site.cli.json("memory", "search", query, *options)]


@pytest.mark.parametrize(
    "saved",
    [
        DOCUMENT,
        "\ufeff" + DOCUMENT,
        DOCUMENT.replace("\n", "\r\n"),
        DOCUMENT.replace("\n", "\r"),
        DOCUMENT.rstrip(),
        DOCUMENT.replace("# Garden", "Garden\u2028\x0c").replace("## Tools", ""),
    ],
    ids=["clean", "BOM", "CRLF", "CR", "no final newline", "no headings"],
)
@pytest.mark.parametrize("linked", [False, True], ids=["file", "link"])
def test_markdown_as_people_save_it_has_the_right_line_ranges(site, saved, linked):
    site.write("../elsewhere.md" if linked else "memory/garden.md", saved)
    if linked:
        (site.folder / "memory/garden.md").symlink_to("../../elsewhere.md")
    site.control("install")
    assert {query: cited(site, query)[0] for query in LINES} == {q: ("memory/garden.md", n) for q, n in LINES.items()}


def test_a_passage_keeps_everything_that_it_stands_under():
    people = "".join(f"# {name}\n## Health\n### Allergies\n- peanuts\n" for name in ("Alice", "Bob"))
    rest = "\nBoiler\n======\n| Part | Due |\n|---|---|\n| valve | May |\n\nAsk first.\n\n# Alone\n"
    assert [passage.text for passage in passages_of(f"---\ntags: home\n---\n{people}{rest}")] == [
        "tags: home",
        "Alice: Health: Allergies: peanuts",
        "Bob: Health: Allergies: peanuts",
        "Boiler: | Part | Due |: | valve | May |",
        "Boiler: Ask first.",
        "Alone",
    ]


def test_a_repeated_line_is_found_at_each_place_and_forgotten_at_all(site):
    site.write("memory/log.md", "- Fed the axolotl.\n- Other.\n- Fed the axolotl.\n")
    site.activate()
    assert sorted(lines for _, lines in cited(site, "axolotl")) == [[1, 1], [3, 3]]
    site.cli("forget", site.cli.json("recall", "axolotl")[0]["id"], "--yes")
    assert b"axolotl" not in site.cli.stored_bytes() and site.failing() == set()


def test_a_file_of_ten_megabytes_has_the_right_line_ranges(site):
    lines = [f"- Entry e{number}x holds {'ordinary words ' * 12}" for number in range(52_000)]
    site.write("memory/huge.md", "\n".join(lines))
    assert (site.folder / "memory/huge.md").stat().st_size > 10_000_000
    site.control("install")
    assert cited(site, "e51234x") == [("memory/huge.md", [51_235, 51_235])]


fragments = st.sampled_from(
    ["# ", "### ", "- ", "  ", "```", "\n", "\r\n", "\n\n", "| ", "word ", "\n---\n", "\n|-|\n", "x" * 500, "語。"]
)


@given(st.lists(fragments | st.integers(0, 9999).map(" w{} ".format), max_size=60).map("".join))
def test_no_word_is_lost_and_each_passage_lies_in_its_lines(text):
    passages, lines = list(passages_of(text)), re.split(r"\r\n|\n", text)
    joined = "\n".join(passage.text for passage in passages)
    pieces = "".join(passage.text.rpartition(": ")[2] for passage in passages)
    assert all(word in joined or word in pieces for word in re.findall(r"w\d+", text))
    for passage in passages:
        body = text[passage.start : passage.end].replace("\r\n", "\n")
        assert body in "\n".join(lines[passage.first_line - 1 : passage.last_line]) and len(passage.text) < 1800
    assert without(text, passages).count("\n") == text.count("\n")


def test_shadow_mode_changes_nothing_in_openclaw_and_injects_nothing(site):
    before = snapshot(site.state.path)
    assert site.control("install")["agents"][0]["files"] == len(FILES)
    assert cited(site, "who services the boiler?") == [("MEMORY.md", [3, 3])]
    assert site.cli.recall("boiler") == [] and "boiler" not in site.cli("context", "Who services the boiler?").stdout
    assert snapshot(site.state.path) == before


def test_the_mirror_follows_edits_and_deletions(site):
    site.control("install")
    site.write("MEMORY.md", "New first line.\n\n# Home\n- The boiler is serviced by Okafor Heating.\n")
    site.write("memory/2027-01-02.md", "Bought a theremin.")
    (site.folder / "memory/2019-03-04.md").unlink()
    assert len(site.cli.json("memory", "status")[0]["behind"]) == 3
    (result,) = site.cli.json("memory", "sync")
    assert [result[name] for name in ("added", "changed", "removed")] == [1, 1, 1]
    assert cited(site, "boiler") == [("MEMORY.md", [4, 4])] and cited(site, "theremin")
    assert cited(site, "lease") == cited(site, "dog") == []
    assert not any(b"Harbour" in copy for copy in snapshot(site.workspace / "control/snapshot").values())


def test_with_5000_daily_files_a_sync_reads_only_what_changed(site, monkeypatch):
    for day in range(5000):
        site.write(f"memory/{2000 + day // 336}-{day // 28 % 12 + 1:02}-{day % 28 + 1:02}.md", f"Day d{day}.\n")
    site.control("install")
    opened = opened_files(monkeypatch)

    def read_by_sync():
        opened.clear()
        site.cli("memory", "sync")
        return [os.path.basename(path) for path in opened if path.endswith(".md") or "snapshot/" in path]

    assert read_by_sync() == []
    site.write("memory/2003-02-01.md", "Day dxxxx.\n")
    assert read_by_sync()[0] == "2003-02-01.md" and len(read_by_sync()) == 0


def test_a_daily_file_is_of_its_day_and_only_the_owner_finds_it(site):
    site.control("install")
    assert site.cli.json("memory", "search", "lease")[0]["at"].startswith("2019-03-04")
    assert cited(site, "lease", "--sender", f"telegram:{OWNER}")
    assert cited(site, "lease", "--sender", f"telegram:{ADA}") == []
    hit = site.cli.json("memory", "search", "lease")[0]
    assert site.cli.json("memory", "trace", hit["id"], "--sender", f"telegram:{ADA}") == []


def test_trace_names_the_file_or_the_turn_with_digests_reasons_and_audit_entries(site):
    session = site.state.direct(OWNER).turn("The boiler pressure is 1.4 bar.")
    site.cli("run")
    status = site.control("install")["agents"][0]
    hits = site.cli.json("memory", "trace", "boiler serviced")
    passage, line = (next(hit for hit in hits if hit["type"] == kind) for kind in ("note", "line"))
    assert passage["digests"]["file"] == hashlib.sha256(FILES["MEMORY.md"].encode()).hexdigest()
    assert passage["digests"]["content"] == hashlib.sha256(passage["text"].encode()).hexdigest()
    assert passage["digests"]["snapshot"] == status["snapshot"]
    assert [entry["event"] for entry in passage["audit"]] == ["mirror.imported"]
    assert [word["found"] for word in passage["why"]["words"]] == ["text", "text"]
    assert [word["found"] for word in line["why"]["words"]] == ["text", "nowhere"]
    assert line["session"] == session.id and line["turn"]
    assert "from MEMORY.md:3" in site.cli("memory", "trace", passage["id"]).stdout


def test_one_bad_file_is_named_and_the_rest_are_mirrored(site):
    site.write("memory/latin.md", "Café Zürich is closed on Mondays.".encode("cp1252"))
    with (site.folder / "memory/vast.md").open("wb") as file:
        file.truncate(65 << 20)
    site.write(os.fsdecode(b"memory/caf\xe9.md"), "Unreachable.")
    os.mkfifo(site.folder / "memory/pipe.md")
    (site.folder / "memory/dangling.md").symlink_to("nowhere")
    errors = site.cli("control", "install", "--json", code=1).stderr
    assert "caf?.md is not UTF-8: rename it" in errors
    assert "latin.md is not UTF-8" in errors and "vast.md is over the limit" in errors
    assert cited(site, "closed Mondays") and cited(site, "lease")
    assert "vast.md" in site.cli("control", "activate", code=1).stderr and (site.folder / "MEMORY.md").exists()


def test_a_named_workspace_is_enough_and_uninstall_leaves_no_copy(site, tmp_path):
    site.cli("control", "install", "-w", tmp_path / "own")
    assert cited(site, "lease", "-w", tmp_path / "own")
    assert "install without -w" in site.cli("control", "activate", "-w", tmp_path / "own", code=1).stderr
    assert site.control("uninstall", "-w", tmp_path / "own")["mode"] == "off"
    assert not any(b"Harbour" in content for content in snapshot(tmp_path / "own").values())
    assert "control install" in site.cli("memory", "sync", "-w", tmp_path / "own", code=2).stderr


def test_forgetting_a_mirrored_passage_keeps_it_out_and_names_the_live_file(site):
    site.control("install")
    assert "MEMORY.md:4" in site.cli("forget", "--matching", "gate code", "--yes").stderr
    site.write("MEMORY.md", FILES["MEMORY.md"] + "\r\n- One more.")
    assert cited(site, "gate code") == [] and site.failing() == set()
    site.control("activate")
    assert site.cli.recall("gate code") == [] and site.cli.recall("boiler")


@pytest.mark.parametrize(
    ("agents", "variable", "folder"),
    [
        ({"entries": {"main": {}}}, "", ".openclaw/workspace"),
        ({"entries": {"main": {}}}, "~/desk", "desk"),
        ({"entries": {"main": {}, "other": {}}}, "~/desk", ".openclaw/workspace-main"),
        ({"entries": {"main": {}, "other": {}}, "defaults": {"workspace": "~/all"}}, "", "all/main"),
        ({"entries": {"other": {}, "main": {"default": True}}}, "", ".openclaw/workspace"),
        ({"list": [{"id": "main"}, {"id": "other"}]}, "", ".openclaw/workspace"),
    ],
)
def test_an_agents_folder_is_where_openclaw_puts_it(site, monkeypatch, agents, variable, folder):
    site.state.configure(site.config | {"agents": agents})
    monkeypatch.setenv("OPENCLAW_WORKSPACE_DIR", variable)
    assert site.control("install", "--agent-id", "main")["agents"][0]["folder"] == str(site.cli.home / folder)


def test_a_folder_that_is_not_there_is_named(site):
    site.state.configure(site.config | {"agents": {"defaults": {"workspace": "~/elsewhere"}}})
    assert "elsewhere does not exist" in site.cli("control", "install").stderr
