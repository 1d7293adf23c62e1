"""A small run to record, and ways to look at what the recorder has kept."""

import json

import pytest

from tests.forwarded import Conversation, memory_block
from throughline.recorder.archive import Archive
from throughline.sources.transcript import zstd
from throughline.workspace import Workspace

FERRY = memory_block("The ferry leaves at 06:40.")
NOTE = {"path": "note.txt", "content": "Ada knows."}


@pytest.fixture(autouse=True)
def installation(cli):
    (cli.home / ".openclaw").mkdir(exist_ok=True)
    config = {"models": {"providers": {"acme": {"apiKey": "quince-4471-Zq"}}}}
    config["agents"] = {"defaults": {"params": {"temperature": 1}, "models": {"acme/large": {"params": {"topP": 0.5}}}}}
    (cli.home / ".openclaw/openclaw.json").write_text(json.dumps(config))


def errand(result="Written.", injected=FERRY, reply="Done.", arguments=NOTE, **options):
    return Conversation(**options).begin("Note it.", injected).call("write", arguments, result).end(reply)


def recordings(cli):
    return sorted(cli.workspaces.glob("*/recordings/*.run"))


def unpacked(cli):
    """Every byte of the recordings, as whoever finds the files can read it."""
    parts = [path.read_bytes().split(b"\n", 1) for path in recordings(cli)]
    return b"".join(header + zstd().decompress(body) for header, body in parts).decode()


def last(cli):
    return cli.json("runs", "show", "last")


def archive_of(cli):
    return Archive(Workspace(str(cli.workspaces / "main")))
