"""Connect an OpenClaw installation to Throughline, or take that back, through OpenClaw's own commands."""

import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import orjson

from throughline import addresses, policy, times
from throughline.config import Settings
from throughline.control.journal import Journal
from throughline.errors import ThroughlineError, UsageError
from throughline.files import read_bytes, write_whole
from throughline.host import plugins, wiring
from throughline.host.command import OpenClaw
from throughline.operations import schedule
from throughline.operations.workspaces import workspace_for
from throughline.pipeline.recordings import RecordingsFolder
from throughline.recall.readers import standing_of
from throughline.sources.installation import Installation
from throughline.their_files import write_theirs
from throughline.workspace import default_workspace

_OWNER_MARK = "  # added by `throughline setup`"


class Step(NamedTuple):
    description: str
    apply: Callable[[], object]


def lines_of(steps: list[Step]) -> list[str]:
    return [line for step in steps for line in step.description.splitlines()]


def backup_name(path: str) -> str:
    return f"{path}.before-throughline-{re.sub(r'[-:.]', '', times.to_iso(times.now()))}"


class Setup:
    def __init__(self, settings: Settings, installation: Installation, program: str | None) -> None:
        self._settings, self._installation = settings, installation
        remedy = "mend that and run setup again, or `setup --undo`"
        self._openclaw = OpenClaw(installation.state_dir, installation.config_path, program, remedy)
        self._installed = plugins.installed_at(installation)
        self._policy = os.path.join(settings.config_dir, policy.FILE)
        if not os.path.exists(installation.config_path):
            raise UsageError(f"OpenClaw has no config at {installation.config_path}: run `openclaw onboard` first")

    def needs_an_owner(self) -> bool:
        settings, installation = self._settings, self._installation
        for agent in installation.agents():
            workspace = workspace_for(settings, None, agent, installation.state_dir, create=False)
            standing = standing_of(settings, installation, workspace, agent)
            if standing.others_reach and not standing.owner_known:
                return True
        return False

    def connect(self, mode: str, owner: str | None, *, scheduled: bool) -> list[Step]:
        """Return what is left to do for a mode: "plugin" or "mcp"."""
        steps = self._rewire(mode)
        if owner:
            addresses.person(owner, "the owner")
            naming = partial(self._write_owner, owner.strip())
            steps.append(Step(f"name {owner} as the owner in {self._policy}", naming))
        if scheduled:
            scheduling = partial(schedule.install, self._settings, self._installation.state_dir)
            steps.append(Step(schedule.describe(), scheduling))
        return steps

    def disconnect(self) -> list[Step]:
        steps = self._rewire(None)
        if _OWNER_MARK in self._policy_text():
            steps.append(Step(f"remove the owner from {self._policy}", partial(self._write_owner, None)))
        # With the plugin and the timers gone, nothing would expire the recordings.
        for agent in self._installation.agents():
            folder = RecordingsFolder(default_workspace(self._settings, agent, self._installation.state_dir))
            if folder.names():
                steps.append(Step(f"delete the recorded runs in {folder.path}", partial(shutil.rmtree, folder.path)))
        return [*steps, Step("remove Throughline's timers, if there are any", schedule.remove)]

    def _rewire(self, mode: str | None) -> list[Step]:
        steps = []
        if mode != "plugin" and Journal.of(self._settings, self._installation.state_dir).is_taken_over:
            raise UsageError("the plugin serves OpenClaw's memory: run `throughline control restore` first")
        if mode == "plugin" and not plugins.is_current(plugins.RECALL_SOURCE, self._installed):
            steps.append(Step(f"install the plugin into {self._installed}", self._install))
        if bulk := wiring.bulk_of(self._installation, mode):
            steps.append(Step("\n".join(map(str, bulk)), partial(self._change, bulk)))
        if mode != "plugin" and os.path.isdir(self._installed):
            uninstall = partial(self._openclaw.run, "plugins", "uninstall", wiring.PLUGIN, "--force")
            steps.append(Step("uninstall the plugin", uninstall))
        changes = wiring.changes(self._installation, self._settings, mode)
        if steps or changes:
            steps.append(Step("\n".join(map(str, changes)), partial(self._configure, mode)))
            backup = backup_name(self._installation.config_path)
            warning = "OpenClaw drops its comments when it writes it"
            steps.insert(0, Step(f"back the config up to {backup}; {warning}", partial(self._back_up, backup)))
        return steps

    def _back_up(self, backup: str) -> None:
        self._openclaw.executable()  # so that nothing is left behind if there is none
        write_whole(backup, read_bytes(self._installation.config_path))

    def _install(self) -> None:
        flag = "--accept-capabilities"  # not every release has it
        consent = [flag] if flag in self._openclaw.run("plugins", "install", "--help") else []
        self._openclaw.run("plugins", "install", plugins.RECALL_SOURCE, "--force", *consent)

    def _configure(self, mode: str | None) -> None:
        """Installing has changed the config, so the changes are worked out again."""
        if mode:
            os.makedirs(self._settings.config_dir, mode=0o700, exist_ok=True)
        now = Installation(self._installation.state_dir, self._installation.config_path)
        self._change(wiring.changes(now, self._settings, mode))

    def _change(self, changes: list[wiring.Change]) -> None:
        """One write for each section, since OpenClaw can then write through to an included file.

        At no moment is a server there without its deny lists: it is the first to go and the last to come.
        """

        def order(change: wiring.Change) -> tuple[int, str, bool]:
            top, removal = str(change.path[0]), change.value is None
            return (0 if top != "mcp" else -1 if removal else 1), top, removal

        left = sorted(changes, key=order)
        while left:
            if (first := left[0]).value is None:
                batch, arguments = [first], ["unset", first.name]
            else:
                batch = [change for change in left if order(change) == order(first)]
                entries = [{"path": change.name, "value": change.value} for change in batch]
                arguments = ["set", "--batch-json", orjson.dumps(entries).decode()]
            try:
                self._openclaw.run("config", *arguments)
            except UsageError:
                raise
            except ThroughlineError as error:
                raise ThroughlineError(f"{error}. Or finish by hand: {'; '.join(map(str, left))}") from None
            left = left[len(batch) :]

    def _policy_text(self) -> str:
        return read_bytes(self._policy).decode("utf-8-sig") if os.path.exists(self._policy) else ""

    def _write_owner(self, owner: str | None) -> None:
        """In our policy, not OpenClaw's config, where it would also grant the owner's commands."""
        lines = [line for line in self._policy_text().splitlines(keepends=True) if _OWNER_MARK not in line]
        if owner:
            if any(re.match(r"\s*owners\s*=", line) for line in lines):
                raise UsageError(f"{self._policy} already names owners: add {owner} there")
            lines.insert(0, f"owners = [{orjson.dumps(owner).decode()}]{_OWNER_MARK}\n")
        os.makedirs(self._settings.config_dir, mode=0o700, exist_ok=True)
        if lines or os.path.islink(self._policy):
            write_theirs(self._policy, "".join(lines).encode())
        else:
            os.remove(self._policy)
