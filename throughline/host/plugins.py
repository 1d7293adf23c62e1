"""Whether our plugins are in place: their files, and the process behind them."""

import filecmp
import os
import subprocess

from throughline.config import Settings
from throughline.errors import Busy
from throughline.files import locked
from throughline.host import wiring
from throughline.sources.installation import Installation
from throughline.sources.loose import items, section

_ADAPTERS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "adapters")
RECALL_SOURCE = os.path.join(_ADAPTERS, "openclaw_plugin")
SLOT_SOURCE = os.path.join(_ADAPTERS, "openclaw_memory_plugin")


def installed_at(installation: Installation) -> str:
    return os.path.join(installation.state_dir, "extensions", wiring.PLUGIN)


def is_current(source: str, installed: str) -> bool:
    names = os.listdir(source)
    return len(filecmp.cmpfiles(source, installed, names, shallow=False)[0]) == len(names)


def configured(installation: Installation, name: str) -> list[str]:
    """Return a list from the plugin's own config."""
    return items(section(installation.config, "plugins", "entries", wiring.PLUGIN, "config").get(name))


def bridge_command(installation: Installation) -> list[str]:
    return configured(installation, "command") or ["throughline", "bridge"]


def release_behind(command: list[str]) -> str | None:
    """Ask the program of a bridge command which Throughline it is."""
    try:
        asked = [*command[: command.index("bridge")], "--version"]
        return subprocess.check_output(asked, text=True, timeout=60, stdin=subprocess.DEVNULL).split()[-1]
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None


def why_not_loaded(settings: Settings, installation: Installation) -> str | None:
    plugins = section(installation.config, "plugins")
    if plugins.get("enabled") is False or wiring.PLUGIN in items(plugins.get("deny")):
        return "plugins.enabled or plugins.deny in OpenClaw's config turns it off: change that"
    if any(
        change.path[0] == "plugins" and change.path[-1] != "command"
        for change in wiring.changes(installation, settings, "plugin")
    ):
        return "OpenClaw's config does not enable it fully: run `throughline setup` again"
    lock = wiring.bridge_lock(settings, installation.state_dir)
    try:
        if os.path.exists(lock):
            with locked(lock, busy="running"):
                pass
    except Busy:
        return None
    return "its process is not running: run `openclaw gateway restart`, and look for 'throughline' in the gateway's log"
