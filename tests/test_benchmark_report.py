"""The benchmark's table and chart say what was measured."""

from xml.etree import ElementTree

import pytest

from benchmarks import publishing
from benchmarks.timing import Row

TITLES = {"jsonl": "JSONL", "quality": "Quality"}


@pytest.fixture
def page(tmp_path, monkeypatch):
    real = publishing.PAGE.read_bytes()
    for name in ("RESULTS", "PAGE", "CHART"):
        monkeypatch.setattr(publishing, name, tmp_path / name)
    publishing.PAGE.write_bytes(real)
    return publishing.PAGE


def test_each_cell_has_its_verdict_and_a_later_run_replaces_only_its_own(page):
    publishing.publish("jsonl", "usual", 1, [Row("memory", 120, 100, "MB")], TITLES)
    publishing.publish("jsonl", "large", 1, [Row("memory", 160, 150, "MB")], TITLES)
    publishing.publish("quality", "usual", 1, [Row("hits", 77, 78, "%", "of 9", at_least=True)], TITLES)
    publishing.publish("jsonl", "large", 2, [Row("memory", 140, 150, "MB")], TITLES)
    text = page.read_text("utf-8")
    assert "1 of 3 targets are met. Seed: 1, 2." in text and "\n## Method\n" in text
    assert "| memory | 100 MB; 150 at ten times |  | 120 **missed** | 140 met |" in text
    assert "| hits | at least 78 % |  | 77 **missed** (of 9) |  |" in text
    marks = [mark.get("class") for mark in ElementTree.parse(publishing.CHART).findall("{*}circle")]
    assert marks[-2:] == ["usual missed", "large met"]


def test_a_figure_just_over_its_target_is_not_rounded_into_it(page):
    publishing.publish("jsonl", "usual", 1, [Row("run", 2.0001, 2, "× start")], TITLES)
    assert "2 **missed**" in page.read_text("utf-8")
