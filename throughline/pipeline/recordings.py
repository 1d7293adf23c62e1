"""The folder of recorded runs, and their retention, which applies whether or not anything still records."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from throughline import times
from throughline.config import Settings
from throughline.errors import Busy, UsageError
from throughline.files import locked, private_folder
from throughline.workspace import Workspace

SCRATCH_PREFIX, SCRATCH_LOCK = "replay-", "replay.lock"
_NAME = r"\d{13}-[0-9a-f]+-\d{13}\.run"


class RecordingsFolder:
    """A file is named START-ID-RECORDED.run. The two times differ for a replay, which expires with its original."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.file("recordings")

    def names(self) -> list[str]:
        """Newest first."""
        found = os.listdir(self.path) if os.path.isdir(self.path) else []
        return sorted(filter(re.compile(_NAME).fullmatch, found), reverse=True)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    @contextmanager
    def changing(self) -> Iterator[None]:
        private_folder(self.path)
        with locked(self.file("folder.lock")):
            yield

    def expire(self, settings: Settings) -> int:
        """Remove the runs that are too old, then the oldest of those that take too much room. Return how many."""
        if not os.path.isdir(self.path):
            return 0
        before, room = limits_of(settings)
        removed = 0
        with self.changing():
            self.sweep()
            for place, name in enumerate(self.names()):
                room -= os.path.getsize(self.file(name))
                if int(name.removesuffix(".run").rpartition("-")[2]) < before or (room < 0 and place):
                    os.remove(self.file(name))
                    removed += 1
        return removed

    def sweep(self) -> None:
        """Remove what a killed recorder or replay left behind. The caller is `changing` the folder."""
        for name in os.listdir(self.path):
            if name.endswith(".partial"):
                os.remove(self.file(name))
            elif name.startswith(SCRATCH_PREFIX):
                with suppress(Busy, FileNotFoundError), locked(self.file(f"{name}/{SCRATCH_LOCK}"), busy="in use"):
                    shutil.rmtree(self.file(name))


def limits_of(settings: Settings) -> tuple[int, int]:
    length = times.length_of(settings.record_retention)
    if length is None or length < times.HOUR:
        raise UsageError(
            f"record_retention {settings.record_retention!r} is no span of an hour or more: write 12h or 3d"
        )
    if settings.record_megabytes < 1:
        raise UsageError("record_megabytes must be at least 1")
    of_memory = times.parse_span(settings.retention) if settings.retention else 0
    return max(times.now() - length, of_memory), settings.record_megabytes * 1_000_000
