"""An agent's recorded runs. A file is one line of JSON, the header, and then the whole run as JSON under zstd."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

import orjson

from throughline.errors import ThroughlineError, UsageError
from throughline.files import write_whole
from throughline.model import Json
from throughline.pipeline.recordings import RecordingsFolder
from throughline.recorder import steps
from throughline.sources.transcript import zstd
from throughline.workspace import Workspace

FORMAT = 1
ID_LENGTH = 12
_PREVIEW = 200
_SHORTEST_ID = 4


class UnreadableRun(ThroughlineError):
    pass


class Archive(RecordingsFolder):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace

    def save(self, masked: Json, *, only_beside: str = "") -> bool:
        """Write a run, unless the file that `only_beside` names has gone: then it was forgotten meanwhile."""
        data = encode(masked)
        with self.changing():
            if only_beside and not os.path.exists(self.file(only_beside)):
                return False
            write_whole(self.file(name_of(masked)), data, durable=False)
        return True

    def headers(self, on_damage: Callable[[str], None]) -> Iterator[Json]:
        """Newest first."""
        for name in self.names():
            try:
                with suppress(FileNotFoundError):  # expired or forgotten since the listing
                    yield self.header(name)
            except UnreadableRun as error:
                on_damage(str(error))

    def header(self, name: str) -> Json:
        with open(self.file(name), "rb") as file:
            return _read_header(file)

    def load(self, name: str) -> Json:
        with open(self.file(name), "rb") as file:
            header = _read_header(file)
            try:
                run: Json = header | orjson.loads(zstd().decompress(file.read()))
            except (ValueError, TypeError, EOFError, zstd().ZstdError):
                raise _damaged(file) from None
        return run

    def find(self, wanted: str) -> Json:
        """Take the start of an id, or "last" for the newest run that is no replay."""
        wanted = wanted.strip().lower()
        if wanted == "last":
            newest = next((header for header in self.headers(lambda _: None) if not header.get("replay_of")), None)
            found = [name_of(newest)] if newest else []
        elif len(wanted) < _SHORTEST_ID:
            raise UsageError(f"{wanted!r} is too short for a run: give {_SHORTEST_ID} characters of its id, or `last`")
        else:
            found = [name for name in self.names() if id_in(name).startswith(wanted)]
        if len(found) > 1:
            raise UsageError(f"{len(found)} runs start with {wanted}: give more of the id")
        if not found:
            agent = self.workspace.agent
            raise UsageError(f"agent {agent} has no recorded run {wanted!r}: `throughline runs list` shows those kept")
        return self.load(found[0])


def name_of(run: Json) -> str:
    return f"{run['at']:013}-{run['id']}-{run.get('recorded_at', run['at']):013}.run"


def id_in(name: str) -> str:
    return name.split("-")[1]


def encode(run: Json) -> bytes:
    calls = [step for step in run["steps"] if step["type"] == "model"]
    tools = [step for step in run["steps"] if step["type"] == "tool"]
    usage: Counter[str] = Counter()
    for call in calls:
        usage.update(call.get("usage", {}))
    texts = {"prompt": run["prompt"], "reply": steps.last_reply(run["steps"]), "error": run.get("error")}
    body = {"steps": run["steps"], "hooks": run["hooks"], **texts}
    body |= {name: run[name] for name in ("delivered", "changes") if name in run}  # a replay's
    header = {name: value for name, value in run.items() if name not in body} | {
        "format": FORMAT,
        **{name: text and str(text)[:_PREVIEW] for name, text in texts.items()},
        "model": f"{calls[-1]['provider']}/{calls[-1]['model']}" if calls else None,
        "model_calls": len(calls),
        "tool_calls": len(tools),
        "failed_tool_calls": sum(tool.get("ok") is False for tool in tools),
        "usage": dict(usage),
    }
    packed: bytes = zstd().compress(orjson.dumps(body), options={zstd().CompressionParameter.checksum_flag: 1})
    return orjson.dumps(header, option=orjson.OPT_APPEND_NEWLINE) + packed


def _read_header(file: IO[bytes]) -> Json:
    try:
        header: Json = orjson.loads(file.readline())
        is_newer = header["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise _damaged(file) from None
    if is_newer:
        raise UnreadableRun(f"{file.name} was recorded by a newer Throughline: upgrade to read it")
    return header


def _damaged(file: IO[bytes]) -> UnreadableRun:
    return UnreadableRun(f"the recording {file.name} is damaged: delete it")
