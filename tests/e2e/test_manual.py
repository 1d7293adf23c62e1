"""The manual's examples that need OpenClaw, each beside a real gateway of its own."""

import shutil

import pytest

from tests.docs.pages import examples
from tests.docs.reader import Reader, needs_gateway
from tests.e2e.conftest import site

FRIDGE = "The walk-in fridge warmed to 9 °C for 90 minutes last night, so the cream must be thrown out."


@pytest.mark.parametrize("example", list(filter(needs_gateway, examples())), ids=lambda example: example.name)
def test_an_example_works(example, tmp_path_factory):
    closed = {"tools": {"deny": ["group:runtime", "group:fs"]}}  # as `doctor` asks where others can write
    with site(tmp_path_factory, agents=["front-desk"], config=closed) as home:
        (home.workspace("front-desk") / "MEMORY.md").write_text("- The boiler is serviced by Okafor Heating.\n")
        home.silent_job("front-desk", "Fridge check", FRIDGE)
        (tools := home.home / "tools").mkdir()
        (tools / "openclaw").symlink_to(home.release.executable)
        (tools / "node").symlink_to(shutil.which("node"))
        reader = Reader(home.home, path=[tools], TMPDIR=str(home.home / "tmp"))
        if "throughline setup" not in example.script:
            reader.run("throughline setup && openclaw gateway restart")
        reader.follow(example)
        assert FRIDGE in reader.run("throughline recall fridge")
