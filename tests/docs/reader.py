"""Follow an example of the manual in a real shell, as its reader would.

A program is real, or a stand-in that records its arguments. Nothing else is on PATH, so any other fails the test.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT

REAL = ("cat", "cp", "git", "grep", "head", "id", "mkdir", "mv", "openssl", "sed")
STAND_INS = {
    "crontab": "would change the user's real schedule",
    "systemctl": "needs a running systemd manager",
    "launchctl": "needs macOS",
    "sudo": "needs root, and would change the machine",
    "docker": "needs a daemon, and a registry to build the images from",
    "kubectl": "needs a cluster",
    "python": "starts a benchmark, which takes minutes",
    "pipx": "takes long, so test_installation.py runs each such line once",
    "make": "test_installation.py runs `demo`; the other targets are the tests and benchmarks themselves",
}
_RECORDING = """#!/bin/sh
IFS='\t'
set -- {name} "$@"
printf '%s\\n' "$*" >> {log}
"""
_NEEDS_GATEWAY = re.compile(r"\b(openclaw [a-z]|throughline (doctor|control|memory|runs|setup(?! --host)))")


def needs_gateway(example):
    lines = re.sub(r"#.*", "", example.script).splitlines()
    return any(_NEEDS_GATEWAY.search(line) for line in lines if not line.startswith(tuple(STAND_INS)))


class Reader:
    def __init__(self, home, *, path=(), **variables):
        """`path` holds further folders of real programs."""
        self.home, self.checkout, self._log = home, home / "checkout", home / "stand-in-calls"
        for folder in ("cron", "deploy", "sample_state"):
            shutil.copytree(ROOT / folder, self.checkout / folder)
        (programs := home / "programs").mkdir()
        for name in REAL:
            (programs / name).symlink_to(shutil.which(name))
        (programs / "throughline").symlink_to(Path(sys.executable).with_name("throughline"))
        for name in STAND_INS:
            (programs / name).write_text(_RECORDING.format(name=name, log=shlex.quote(str(self._log))))
            (programs / name).chmod(0o755)
        self._log.touch()
        (home / ".gitconfig").write_text("[user]\nname = Ines\nemail = ines@example.com\n")
        self.variables = {
            "HOME": str(home),
            "PATH": os.pathsep.join(map(str, [programs, *path])),
            "TZ": "UTC",
            "XDG_DATA_HOME": str(home / ".local/share"),  # the manual's paths are those of Linux
            **variables,
        }

    def follow(self, example):
        for block in example.blocks:
            if block.language == "toml":
                self._save(block.text)
            elif block.language == "python":
                assert self.run(shlex.join([sys.executable, "-c", block.text])), "it printed nothing"
            for script, shown in block.steps():
                output = self.run(script)
                if shown is None:
                    assert "nothing found" not in output, f"{script}\n{output}"
                else:
                    assert output == shown, f"{script}\n{output}"

    def run(self, script):
        done = subprocess.run(
            [shutil.which("bash"), "-euo", "pipefail", "-c", script],
            cwd=self.checkout,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def stand_in_calls(self):
        return [line.split("\t") for line in self._log.read_text().splitlines()]

    def _save(self, text):
        """A file's first line is a comment that names it."""
        named = re.match(r"# ~/(\S+)", text)
        path = self.home / (named[1] if named else ".config/throughline/throughline.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
