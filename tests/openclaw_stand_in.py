"""Answers the few OpenClaw commands that the control plane uses, in milliseconds, so that every fault can be tried.

tests/e2e/test_control.py takes the same paths with the real one. The "gateway" is gateway.json in the state directory.
"""

import json
import os
import sys


def load(path):
    with open(path) as file:
        return json.load(file)


def save(path, value):
    with open(f"{path}.new", "w") as file:
        json.dump(value, file)
    os.replace(f"{path}.new", path)


def patched(base, patch):
    for key, value in patch.items():
        if value is None:
            base.pop(key, None)
        else:
            base[key] = patched(base.get(key) or {}, value) if isinstance(value, dict) else value
    return base


def main(*words):
    config_path = os.environ["OPENCLAW_CONFIG_PATH"]
    gateway_path = os.path.join(os.environ["HOME"], ".openclaw", "gateway.json")
    config, gateway = load(config_path), load(gateway_path)
    if words[0] == "--version":
        return f"OpenClaw {gateway.get('version', '2026.9.6')}"
    if words[:2] == ("config", "patch"):
        return save(config_path, patched(config, json.load(sys.stdin)))
    if words[:2] == ("plugins", "inspect"):
        hooks = [{"name": name} for name in gateway.get("hooks", ["before_prompt_build", "before_tool_call"])]
        return {"plugin": {"toolNames": ["memory_search", "memory_get"]}, "typedHooks": hooks}
    if gateway.get("stopped"):
        sys.exit("gateway closed")
    if gateway.get("restarting"):
        save(gateway_path, gateway | {"restarting": gateway["restarting"] - 1})
        sys.exit("gateway closed")
    if words[:2] == ("gateway", "restart"):
        slot = config["plugins"].get("slots", {}).get("memory")
        stopped = bool(gateway.get("dies_with_the_slot") and slot)
        return save(gateway_path, gateway | {"slot": slot, "restarting": 2, "stopped": stopped})
    if words[2] == "throughline-memory.status":
        return {"serving": True} if gateway.get("slot") == "throughline-memory" else sys.exit("unknown method")
    return {
        "health": {"ok": True},
        "agents.list": {"agents": gateway.get("agents", [])},
        "cron.list": {"jobs": []},
        "tools.catalog": {"groups": [{"tools": [{"id": name} for name in gateway["tools"]]}]},
    }[words[2]]


if __name__ == "__main__":
    answer = main(*sys.argv[1:])
    print(answer if isinstance(answer, str) else json.dumps(answer))
