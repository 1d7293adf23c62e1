"""An installation with native memory, the plugin set up, and a stand-in for OpenClaw's command."""

import builtins
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.states import CONFIG, State
from tests.test_setup import wire
from throughline.config import load_settings
from throughline.files import locked
from throughline.host import plugins, wiring

HERE = Path(__file__).parent
ACTIVATION = ["import", "freeze", "switch", "restart", "guard"]
RESTORE = ["evidence", "files", "baseline", "additions", "settings", "restart", "release", "receipt"]
FILES = {
    "MEMORY.md": "\ufeff# Home\r\n\r\n- The boiler is serviced by Okafor Heating.\r\n- The gate code hint is the dog.",
    "memory/2019-03-04.md": "Signed the lease on the Harbour Street flat.\n",
    "memory/imports/codex/tea.md": "## 好み\n\n抹茶が好きです。\n",
    "memory/empty.md": "",
}


def tree(folder):
    """Everything that a restore must bring back."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def opened_files(monkeypatch):
    """Return a list to which each path is added as it is opened."""
    opened, real = [], builtins.open
    monkeypatch.setattr(builtins, "open", lambda path, *a, **k: opened.append(str(path)) or real(path, *a, **k))
    return opened


def killed(moment, *arguments, **options):
    command = [sys.executable, HERE / "killing.py", moment, *map(str, arguments)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert result.returncode in (0, -9), result.stderr
    return result.returncode == -9


class Takeover:
    def __init__(self, cli):
        self.cli, self.state = cli, State(cli.home / ".openclaw")
        self.folder, self.workspace = self.state.path / "workspace", cli.workspaces / "main"
        hooks = {"internal": {"entries": {"session-memory": {"enabled": True}}}}
        self.state.configure(CONFIG | {"hooks": hooks, "plugins": {"allow": ["telegram"]}})
        for path, text in (FILES | {"memory/heartbeat-state.json": "{}", "SOUL.md": "Be kind."}).items():
            self.write(path, text)
        (self.folder / "MEMORY.md").chmod(0o640)
        wire(self.state, "plugin")
        shutil.copytree(plugins.RECALL_SOURCE, self.state.path / "extensions" / "throughline")
        (self.state.path / "gateway.json").write_text(json.dumps({"tools": ["memory_recall", "memory_store"]}))

    def write(self, path, content):
        (target := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())

    @property
    def config(self):
        return json.loads((self.state.path / "openclaw.json").read_text())

    def gateway(self, **facts):
        path = self.state.path / "gateway.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | facts))

    def control(self, *arguments, code=0):
        return self.cli.json("control", *arguments, code=code)

    def activate(self):
        self.control("install")
        return self.control("activate")

    def failing(self):
        result = self.cli.invoke("control", "verify", "--json")
        failed = {check["name"] for check in json.loads(result.stdout)["checks"] if check["status"] == "fail"}
        assert result.exit_code == bool(failed)
        return failed

    def audit(self):
        return [json.loads(line) for line in (self.workspace / "audit" / "log.jsonl").read_text().splitlines()]

    def copy_of(self, path):
        files = json.loads((self.workspace / "control" / "snapshot.json").read_text())["files"]
        return self.workspace / "control" / "snapshot" / files[path]["digest"]

    def evidence(self):
        return sorted(path.read_bytes() for path in (self.workspace / "control" / "evidence").rglob("*.*"))


@contextmanager
def takeover(cli, monkeypatch):
    site = Takeover(cli)
    (programs := cli.home / "bin").mkdir()
    (programs / "openclaw").write_text(f'#!/bin/sh\nexec {sys.executable} -IS {HERE / "openclaw_stand_in.py"} "$@"\n')
    (programs / "openclaw").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    cli.workspaces.mkdir()
    with locked(wiring.bridge_lock(load_settings(), str(site.state.path))):
        yield site
