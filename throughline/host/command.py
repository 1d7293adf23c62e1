"""Run OpenClaw's own command on one installation."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import orjson

from throughline.errors import ThroughlineError, UsageError
from throughline.model import Json

_CALL_SECONDS = 30  # a call that meets a restart can hang for good


class Refused(ThroughlineError):
    """The command ran, and failed."""


class OpenClaw(NamedTuple):
    state_dir: str
    config_path: str
    program: str | None = None
    remedy: str = "mend that and run the command again"
    seconds: int = 300
    environment: Mapping[str, str] = os.environ
    folder: str | None = None

    def executable(self) -> str:
        if found := shutil.which(self.program or "openclaw"):
            return found
        raise UsageError(f"cannot find the command {self.program or 'openclaw'}: add it to PATH, or give --openclaw")

    def version(self) -> str | None:
        found = re.search(r"\d{4}\.\d+\.\d+[\w.-]*", self.run("--version"))
        return found[0] if found else None

    def run(self, *arguments: str, given: str = "") -> str:
        places = {"OPENCLAW_STATE_DIR": self.state_dir, "OPENCLAW_CONFIG_PATH": self.config_path}
        name = f"`openclaw {' '.join(arguments[:2])}`"
        with subprocess.Popen(
            [os.path.abspath(self.executable()), *arguments],
            cwd=self.folder,
            env={**self.environment, **places},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(given, self.seconds)
            except subprocess.TimeoutExpired:
                raise Refused(f"{name} did not end in {self.seconds} s; {self.remedy}") from None
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # OpenClaw starts itself again as a child
        if process.returncode:
            raise Refused(f"{name} failed: {' '.join((errors or output).split())[-400:]}; {self.remedy}")
        return output

    def json(self, *arguments: str) -> Json:
        try:
            answer: Json = orjson.loads(self.run(*arguments, "--json"))
        except orjson.JSONDecodeError:
            raise Refused(f"`openclaw {' '.join(arguments[:2])}` did not answer in JSON; {self.remedy}") from None
        return answer

    def call(self, method: str, **parameters: object) -> Json:
        """Ask the running gateway."""
        asking = self._replace(seconds=_CALL_SECONDS)
        return asking.json("gateway", "call", method, "--params", orjson.dumps(parameters).decode())
