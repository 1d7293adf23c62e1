"""A generated installation, with the memory and the environment that go with it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

from benchmarks.timing import THROUGHLINE, finish

AGENT = "agent0"
SIZES = {"small": 0.1, "usual": 1, "large": 10}


class Site:
    def __init__(self, folder, **variables):
        self.folder, self.state, self.home = folder, folder / "state", folder / "memory"
        self.workspace = self.home / AGENT
        (self.state / "agents" / AGENT).mkdir(parents=True)
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("THROUGHLINE", "OPENCLAW"))
        }
        self.environment = inherited | variables
        self.environment.update(
            THROUGHLINE_HOME=str(self.home),
            THROUGHLINE_CONFIG_DIR=str(folder),
            OPENCLAW_STATE_DIR=str(self.state),
            CLAUDE_CONFIG_DIR=str(folder / "claude"),
        )

    def command(self, *arguments, **options):
        return finish([THROUGHLINE, *arguments], env=self.environment, **options)

    def output(self, *arguments, **options):
        return self.command(*arguments, stdout=subprocess.PIPE, **options)

    @contextmanager
    def server(self, *arguments):
        """Start a command that reads lines. Yield a function that sends one and returns the answer."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([THROUGHLINE, *arguments], env=self.environment, **pipes) as process:

            def send(line, *, answered=True):
                process.stdin.write(line + b"\n")
                process.stdin.flush()
                return process.stdout.readline() if answered else None

            yield send

    def in_this_process(self):
        return patch.dict(os.environ, self.environment, clear=True)

    def erase_memory(self):
        shutil.rmtree(self.home, ignore_errors=True)
