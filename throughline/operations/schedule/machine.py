"""Run a scheduler's own commands, and write its files."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from throughline.errors import ThroughlineError
from throughline.files import write_whole

_WAIT_SECONDS = 30


def call(*command: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    english = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(command, input=stdin, capture_output=True, env=english, timeout=_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise ThroughlineError(f"`{' '.join(command)}` gave no answer in {_WAIT_SECONDS} s: try it by hand") from None
    except OSError as error:
        raise ThroughlineError(f"cannot run {command[0]}: {error.strerror}; check that it is on PATH") from None


def require(*command: str, remedy: str, stdin: bytes = b"") -> None:
    if (result := call(*command, stdin=stdin)).returncode:
        raise failure(result, remedy)


def failure(result: subprocess.CompletedProcess[bytes], remedy: str) -> ThroughlineError:
    cause = " ".join(result.stderr.decode(errors="replace").split()) or f"exit code {result.returncode}"
    return ThroughlineError(f"`{' '.join(result.args)}` failed ({cause}): {remedy}")


def write_files(folder: str, texts: Mapping[str, str]) -> None:
    os.makedirs(folder, exist_ok=True)
    for name, text in texts.items():
        write_whole(path := os.path.join(folder, name), text.encode())
        os.chmod(path, 0o644)


def delete(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)
