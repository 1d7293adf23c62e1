"""What is scheduled and when, and how a scheduler starts this installation."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

from throughline.config import RUN_MODULE, Settings, absolute
from throughline.errors import UsageError
from throughline.sources.installation import Installation

JOBS = {"run": "capture new OpenClaw turns", "consolidate": "merge repeats and tidy the memory"}
MINUTES = 5
HOUR, MINUTE = 4, 17  # between two runs, and after the hours that daylight saving skips or repeats


class Launch(NamedTuple):
    """How a scheduler starts Throughline. For cron and systemd, a program under `~/` is in the user's home."""

    program: Sequence[str]
    environment: Mapping[str, str]

    def command(self, job: str) -> list[str]:
        return [*self.program, job, "--quiet"]


def this_installation(settings: Settings, state_dir: str) -> Launch:
    launch = Launch(_program(), _environment(settings, absolute(state_dir)))
    for path in (*launch.program, *launch.environment.values()):
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path):
            raise UsageError(f"a schedule cannot hold {path!r}, with a control character or invalid UTF-8: rename it")
    return launch


def needs_no_quotes(word: str) -> bool:
    return bool(re.fullmatch(r"~?[\w/.:=@+-]+", word, re.ASCII))


def _program() -> list[str]:
    """Return this installation's script, since the one on PATH may be another's."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("openclaw-throughline") or ():
            if file.name == "throughline" and os.access(script := absolute(str(file.locate())), os.X_OK):
                return [script]
    return [sys.executable, *RUN_MODULE]


def _environment(settings: Settings, state_dir: str) -> dict[str, str]:
    variables = {
        "THROUGHLINE_STATE_DIR": state_dir,
        "THROUGHLINE_CONFIG_DIR": settings.config_dir,
        "THROUGHLINE_HOME": settings.home,
    }
    if home := os.environ.get("OPENCLAW_HOME", "").strip():
        variables["OPENCLAW_HOME"] = absolute(home)
    if os.environ.get("OPENCLAW_CONFIG_PATH", "").strip():
        variables["OPENCLAW_STATE_DIR"] = state_dir  # the config path counts only for the state that this names
        variables["OPENCLAW_CONFIG_PATH"] = Installation.find(state_dir).config_path
    return variables
