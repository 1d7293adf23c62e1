"""The manual's ways to install work from a clean copy of the checkout, with the package index."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.docs.pages import examples

COMMANDS = {
    line for example in examples() for line in re.findall(r"(?m)^(?:pipx [^#\n]*[^#\s]|make demo)", example.script)
}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    place = tmp_path_factory.mktemp("installation")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--retries=0", "--target", place / "tools", "pipx"]
    if subprocess.run(pip, capture_output=True).returncode:
        pytest.skip("the package index is out of reach")
    checkout = shutil.copytree(ROOT, place / "checkout", symlinks=True, ignore=shutil.ignore_patterns(".*"))
    # HOME stays, as it may hold pip's settings.
    variables = {name: value for name, value in os.environ.items() if not re.match("THROUGHLINE_|OPENCLAW_|MAKE", name)}
    variables |= {f"PIPX_{name}": str(place / name) for name in ("HOME", "BIN_DIR", "MAN_DIR", "COMPLETION_DIR")}
    variables |= {
        "PATH": os.pathsep.join([str(place / "tools/bin"), os.environ["PATH"]]),
        "PYTHONPATH": str(place / "tools"),
        "XDG_CONFIG_HOME": str(place),
    }

    def run(command):
        done = subprocess.run(command, shell=True, cwd=checkout, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("command", sorted(COMMANDS, key=len))
def test_an_installation_recalls_from_the_sample(shell, command):
    output = shell(command)
    if command.startswith("pipx"):
        program = "THROUGHLINE_HOME=$PIPX_HOME/memory $PIPX_BIN_DIR/throughline"
        output = shell(f"{program} backfill --state-dir sample_state && {program} recall fridge --agent-id front-desk")
    assert "walk-in fridge" in output
    for extra in re.findall(r"\[(\w+)\]", command):
        module = {"semantic": "semantic.vectors", "postgres": "store.postgres"}[extra]
        shell(f"$PIPX_HOME/venvs/openclaw-throughline/bin/python -I -c 'import throughline.{module}'")
