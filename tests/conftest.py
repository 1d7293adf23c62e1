import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests import postgres_server
from tests.states import State
from throughline.cli import throughline

settings.register_profile("ci", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.load_profile("ci")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


class Cli:
    """The command line as a user has it, with a home of its own."""

    def __init__(self, home):
        self.home = home
        self.workspaces = home / "memory"
        self.config = home / ".config" / "throughline"

    def __call__(self, *arguments, code=0, input=None):
        result = self.invoke(*arguments, input=input)
        assert result.exit_code == code, result.output
        return result

    def invoke(self, *arguments, input=None):
        return CliRunner().invoke(throughline, [*map(str, arguments)], input=input, catch_exceptions=False)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def recall(self, query, *options):
        return [hit["text"] for hit in self.json("recall", query, *options)]

    def export(self, *options):
        lines = map(json.loads, self("export", *options).stdout.splitlines())
        return [
            {name: line[name] for name in line if name != "record"} for line in lines if line["type"] != "tombstone"
        ]

    def texts(self, *options):
        return sorted(memory["text"] for memory in self.export(*options))

    def stored_bytes(self):
        files = [path for path in self.workspaces.rglob("*") if path.is_file()]
        return b"\n".join(os.fsencode(path) + path.read_bytes() for path in files).lower()

    def write_config(self, name, text):
        path = self.config / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def process(self, *arguments, prefix=(), **options):
        command = [*prefix, sys.executable, "-m", "throughline", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def isolated_cli(home, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("THROUGHLINE_", "OPENCLAW_", "XDG_", "PG", "CLAUDE_CONFIG")) and name != "OPENCLAW_BIN":
            monkeypatch.delenv(name)
    cli = Cli(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("THROUGHLINE_HOME", str(cli.workspaces))
    return cli


@pytest.fixture
def cli(tmp_path, monkeypatch):
    return isolated_cli(tmp_path, monkeypatch)


@pytest.fixture(params=["jsonl", "sqlite"])
def state(request, cli):
    return State(cli.home / ".openclaw", request.param)


@pytest.fixture
def files(cli):
    return State(cli.home / ".openclaw", "jsonl")


@pytest.fixture
def rows(cli):
    return State(cli.home / ".openclaw", "sqlite")


@pytest.fixture
def site(cli, monkeypatch):
    from tests.takeover import takeover

    with takeover(cli, monkeypatch) as made:
        yield made


@pytest.fixture(scope="session")
def server():
    if not postgres_server.programs():
        pytest.skip(postgres_server.MISSING)
    with postgres_server.running_server() as running:
        yield running


@pytest.fixture
def database(server, cli, monkeypatch):
    """An empty PostgreSQL database, which the settings name."""
    server.start()
    name = server.new_database()
    monkeypatch.setenv("THROUGHLINE_POSTGRES_URL", server.url(name))
    return name


def snapshot(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def as_if_many_sessions(monkeypatch):
    """With a handful of sessions, cursors move out of the state file and listings leave the unchanged out."""
    monkeypatch.setattr("throughline.pipeline.cursors._MOST_AT_HAND", 1)
    monkeypatch.setattr("throughline.pipeline.cursors._LEFT_AT_HAND", 1)
    for module in ("transcript", "jsonl", "database"):
        monkeypatch.setattr(f"throughline.sources.{module}.NEWEST", 1)
    monkeypatch.setattr("throughline.sources.jsonl._LIKELY_TO_GROW", 2)
