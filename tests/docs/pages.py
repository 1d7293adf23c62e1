"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL = ("sh", "bash", "shell", "console")

_FENCED = r"^ *```(?P<language>\w*)\n(?P<text>(?s:.*?))^ *```$"


class Block(NamedTuple):
    language: str
    text: str

    def steps(self):
        """Return each script with the output that the page shows for it, or None."""
        if self.language != "console":
            return [(self.text, None)] if self.language in SHELL else []
        return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.text)


class Example(NamedTuple):
    """The blocks under one second-level heading, which a reader follows in order."""

    name: str
    blocks: list[Block]

    @property
    def script(self):
        return "\n".join(script for block in self.blocks for script, _ in block.steps())


def prose(page):
    return re.sub(_FENCED, "", page.read_text(), flags=re.M)


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def examples():
    found = {}
    for page in PAGES:
        name = page.name
        for match in re.finditer(rf"^## (?P<heading>.*)|{_FENCED}", page.read_text(), re.M):
            if match["heading"]:
                name = f"{page.name}#{anchor(match['heading'])}"
            elif match["language"] in (*SHELL, "python", "toml"):
                # `main` is OpenClaw's name for a first agent, and the sample's is `front-desk`.
                text = re.sub(r"(agent:|--agent-id )main\b", r"\1front-desk", match["text"])
                found.setdefault(name, []).append(Block(match["language"], text))
    return [Example(*pair) for pair in found.items()]
