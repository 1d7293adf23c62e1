"""Ask the running gateway who serves its memory, restart it, and try the slot's plugin where it can do no harm."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import orjson

from throughline.control import slot
from throughline.files import write_whole
from throughline.host import plugins
from throughline.host.command import OpenClaw, Refused
from throughline.sources.loose import items, section

DOWN, NATIVE, OURS, MUTE = "down", "native", "throughline", "no working"
SLOT_TOOLS, SLOT_HOOKS = {"memory_search", "memory_get"}, {"before_prompt_build", "before_tool_call"}
_DREAMING_JOB = "Memory Dreaming Promotion"
_TO_GO_DOWN, _TO_SETTLE, _TO_COME_BACK = 10, 45, 180  # seconds


def provider(openclaw: OpenClaw) -> str:
    """Ours is a provider only if the gateway reaches the plugin, and the plugin its Python process."""
    with suppress(Refused):
        return OURS if openclaw.call(f"{slot.PLUGIN}.status").get("serving") else MUTE
    with suppress(Refused):
        openclaw.call("health")
        return NATIVE
    return DOWN


def settled(openclaw: OpenClaw) -> str:
    """Return the provider, allowing for a restart that a change to the config has set off."""
    return _until(openclaw, lambda found: found != DOWN, _TO_SETTLE)


def restart(openclaw: OpenClaw, expected: str) -> str:
    """Return the provider afterwards. Work under way is finished first. A gateway that is not running stays so."""
    if settled(openclaw) == DOWN:
        return DOWN
    with suppress(Refused):  # it has just begun to restart by itself
        openclaw.run("gateway", "restart", "--safe")
    _until(openclaw, lambda found: found == DOWN, _TO_GO_DOWN)
    return _until(openclaw, lambda found: found == expected, _TO_COME_BACK)


def tools_of(openclaw: OpenClaw, agent: str) -> set[str]:
    groups = items(openclaw.call("tools.catalog", agentId=agent).get("groups"))
    return {tool["id"] for group in groups for tool in items(section(group).get("tools"))}


def folders(openclaw: OpenClaw) -> dict[str, str]:
    listed = map(section, items(openclaw.call("agents.list").get("agents")))
    return {agent["id"]: agent["workspace"] for agent in listed if agent.get("workspace")}


def stop_dreaming(openclaw: OpenClaw) -> None:
    """Its job would go to the model every night. memory-core turns the job on again when it is back."""
    for job in items(openclaw.call("cron.list", query=_DREAMING_JOB).get("jobs")):
        if job.get("name") == _DREAMING_JOB and job.get("enabled"):
            openclaw.call("cron.update", id=job["id"], patch={"enabled": False})


def missing_in_trial(openclaw: OpenClaw) -> list[str]:
    """Load the slot's plugin in an empty installation, and return the tools and hooks that it fails to register."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = openclaw._replace(state_dir=scratch, config_path=os.path.join(scratch, "openclaw.json"))
        write_whole(trial.config_path, orjson.dumps(slot.as_patch(slot.to_activate({}, plugins.SLOT_SOURCE))))
        loaded = trial.json("plugins", "inspect", slot.PLUGIN, "--runtime")
    registered = items(section(loaded, "plugin").get("toolNames"))
    registered += [hook["name"] for hook in items(loaded.get("typedHooks"))]
    return sorted((SLOT_TOOLS | SLOT_HOOKS).difference(registered))


def _until(openclaw: OpenClaw, done: Callable[[str], bool], seconds: float) -> str:
    deadline = time.monotonic() + seconds
    while not done(found := provider(openclaw)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found
