"""What the manual names exists, and what exists is in the manual."""

import re

import pytest

from tests.conftest import ROOT
from tests.docs import command_reference
from tests.docs.pages import PAGES, anchor, prose
from tests.docs.stand_ins import resolve
from throughline.config import Settings

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def table_keys(page, heading):
    section = prose(ROOT / "docs" / page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {key for cell in re.findall(r"(?m)^\| (.*?) \|", section) for key in re.findall(r"`(.*?)`", cell)}


def test_the_command_reference_is_what_the_commands_say():
    assert command_reference.PAGE.read_text() == command_reference.render(), (
        "run `python -m tests.docs.command_reference`"
    )


def test_every_setting_is_documented():
    assert table_keys("reference.md", "Settings") == set(Settings._field_defaults)


def test_every_folder_of_the_package_is_in_the_layout():
    folders = {f"{path.parent.name}/" for path in (ROOT / "throughline").glob("*/__init__.py")}
    listed = table_keys("contributing.md", "Layout")
    assert folders <= listed and all((ROOT / "throughline" / name).exists() for name in listed)


def test_the_readme_leads_to_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", prose(PAGES[0]))) == {page.name for page in PAGES[2:]}


@each_page
def test_links_and_anchors_resolve(page):
    def resolves(link):
        name, _, fragment = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not fragment or fragment in map(anchor, re.findall(r"(?m)^#+ (.*)", prose(target))))

    broken = [link for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page)) if not resolves(link)]
    assert broken == []


@each_page
def test_commands_named_in_the_text_exist_with_their_options(page):
    for command in re.findall(r"`throughline\s+([a-z][^`]*)`", prose(page)):
        context, rest = resolve(command.split())
        known = {name for parameter in context.command.get_params(context) for name in parameter.opts}
        assert {word for word in rest if re.match(r"--?\w", word)} <= known, command
