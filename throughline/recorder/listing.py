"""Choose among an agent's runs."""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice, takewhile
from typing import NamedTuple

from throughline import times
from throughline.errors import UsageError
from throughline.model import Json
from throughline.recorder.archive import Archive, name_of
from throughline.recorder.showing import summary


class Wanted(NamedTuple):
    limit: int
    since: str | None = None
    kind: str | None = None
    session: str | None = None
    failed: bool = False

    def admits(self, header: Json) -> bool:
        return (
            self.kind in (None, header["kind"])
            and (header["session"] or "").startswith((self.session or "").strip())
            and (not self.failed or header["status"] != "ok" or header["failed_tool_calls"] > 0)
        )


def listed(archive: Archive, wanted: Wanted, zone: tzinfo | None) -> tuple[list[Json], list[str]]:
    """Return the runs, newest first, and what is wrong with the files that could not be read."""
    damaged: list[str] = []
    return list(map(summary, _chosen(archive.headers(damaged.append), wanted, zone))), damaged


def whole_runs(archive: Archive, wanted: Wanted, zone: tzinfo | None) -> list[Json]:
    return [archive.load(name_of(header)) for header in _chosen(archive.headers(lambda _: None), wanted, zone)]


def pair(archive: Archive, run: str, other: str | None) -> tuple[Json, Json]:
    """Return two runs to compare. A replay that is named alone follows its original."""
    found = archive.find(run)
    if other is not None:
        return found, archive.find(other)
    if not found.get("replay_of"):
        raise UsageError(f"run {found['id']} is no replay: name a second run to compare it with")
    return archive.find(found["replay_of"]), found


def _chosen(headers: Iterator[Json], wanted: Wanted, zone: tzinfo | None) -> Iterator[Json]:
    since = times.parse_since(wanted.since, zone) if wanted.since is not None else 0
    return islice(filter(wanted.admits, takewhile(lambda header: header["at"] >= since, headers)), wanted.limit)


def how_to_record(agent: str) -> str:
    command = f"openclaw config set plugins.entries.throughline.config.record '[\"{agent}\"]'"
    return f"no run of agent {agent} is kept; to record them, set the plugin up and run: {command}"
