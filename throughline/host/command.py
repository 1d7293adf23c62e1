"""Run OpenClaw's own command on one installation."""

import os
import shutil
import subprocess
from typing import NamedTuple

import orjson

from throughline.errors import ThroughlineError, UsageError
from throughline.model import Json

_SECONDS = 300


class Refused(ThroughlineError):
    """The command ran, and failed."""


class OpenClaw(NamedTuple):
    state_dir: str
    config_path: str
    program: str | None = None
    remedy: str = "mend that and run the command again"

    def executable(self) -> str:
        if found := shutil.which(self.program or "openclaw"):
            return found
        raise UsageError(f"cannot find the command {self.program or 'openclaw'}: add it to PATH, or give --openclaw")

    def run(self, *arguments: str, given: str = "") -> str:
        environment = os.environ | {"OPENCLAW_STATE_DIR": self.state_dir, "OPENCLAW_CONFIG_PATH": self.config_path}
        name = f"`openclaw {' '.join(arguments[:2])}`"
        try:
            result = subprocess.run(
                [self.executable(), *arguments],
                env=environment,
                input=given,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"{name} did not end in {_SECONDS} s; {self.remedy}") from None
        if result.returncode:
            cause = " ".join((result.stderr or result.stdout).split())[-400:]
            raise Refused(f"{name} failed: {cause}; {self.remedy}")
        return result.stdout

    def json(self, *arguments: str) -> Json:
        try:
            answer: Json = orjson.loads(self.run(*arguments, "--json"))
        except orjson.JSONDecodeError:
            raise Refused(f"`openclaw {' '.join(arguments[:2])}` did not answer in JSON; {self.remedy}") from None
        return answer

    def call(self, method: str, **parameters: object) -> Json:
        """Ask the running gateway."""
        return self.json("gateway", "call", method, "--params", orjson.dumps(parameters).decode())
