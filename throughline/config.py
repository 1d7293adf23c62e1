"""Throughline's own settings. A flag beats THROUGHLINE_*, which beats throughline.toml, which beats the default."""

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from throughline.errors import UsageError
from throughline.files import read_bytes
from throughline.model import Json

STORES = ("sqlite", "file", "postgres")
PROVIDERS = ("identity", "routing", "skills", "tools", "tasks", "memory")
# What follows the interpreter to run Throughline. -P, as a checkout may lie in the folder where a job starts.
RUN_MODULE = ("-P", "-m", "throughline")


class Settings(NamedTuple):
    config_dir: str
    home: str = ""
    state_dir: str = ""
    store: str = ""  # unset: whatever the workspace has, and SQLite for a new one
    postgres_url: str = ""  # unset: libpq's PG* variables. It may hold a password, so it is never shown or recorded
    postgres_wait: int = 10  # seconds for which a lost connection is retried
    key_file: str = ""  # the hashing key for new workspaces; unset: each gets a random one
    since: str = "26h"
    max_sessions: int = 50
    max_messages: int = 400
    context_budget: int = 2400  # characters that may be added to a turn
    standing_budget: int = 20_000  # characters of MEMORY.md and notes in the system prompt, with the memory slot
    context_providers: str = ",".join(PROVIDERS)
    context_dir: str = ""  # unset: the agent's own workspace in OpenClaw
    timezone: str = ""  # unset: OpenClaw's userTimezone, or else the machine's
    retention: str = ""  # unset: keep everything
    semantic_model: str = ""  # unset: whatever the workspace has; "off" for none
    record_retention: str = "3d"  # how long a recorded run is kept
    record_megabytes: int = 500  # for each agent; beyond it the oldest recordings go


def load_settings(config_dir: str | None = None, **flags: Any) -> Settings:
    named = config_dir or os.environ.get("THROUGHLINE_CONFIG_DIR")
    usual = absolute(os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "throughline"))
    folder = absolute(named or usual)
    if folder != usual and not os.path.isdir(folder):
        raise UsageError(f"the config directory {folder} does not exist: create it, or correct the path")
    path = os.path.join(folder, "throughline.toml")
    values = read_toml(path) if os.path.exists(path) else {}
    defaults = Settings._field_defaults
    check_table(values, {name: type(default) for name, default in defaults.items()}, path)
    for name in ("home", "state_dir", "key_file", "context_dir"):
        if values.get(name):
            values[name] = os.path.join(folder, os.path.expanduser(values[name]))
    for name, default in defaults.items():
        variable = f"THROUGHLINE_{name.upper()}"
        if flags.get(name) is not None:
            values[name] = flags[name]
        elif text := os.environ.get(variable, "").strip():
            if isinstance(default, int) and not text.isdecimal():
                raise UsageError(f"{variable} is {text!r}: set it to a whole number")
            values[name] = type(default)(text)
    settings = Settings(folder, **values)
    if min(settings.context_budget, settings.standing_budget) < 0:
        raise UsageError("context_budget and standing_budget must not be negative; 0 injects nothing")
    if unknown := sorted(providers_of(settings) - {*PROVIDERS}):
        raise UsageError(f"context_providers names {unknown[0]!r}: choose from {', '.join(PROVIDERS)}")
    if min(settings.max_sessions, settings.max_messages) < 1:
        raise UsageError("max_sessions and max_messages must be at least 1; for no limit, use `throughline backfill`")
    if settings.store.lower() not in ("", *STORES):
        raise UsageError(f"there is no store named {settings.store!r}: choose from {', '.join(STORES)}")
    return settings._replace(home=absolute(settings.home or usual_home()), store=settings.store.lower())


def providers_of(settings: Settings) -> set[str]:
    return set(settings.context_providers.lower().replace(",", " ").split())


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def read_toml(path: str) -> Json:
    import tomllib

    try:
        return tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}; correct it and run again") from None
    except FileNotFoundError:
        raise UsageError(f"there is no file {path}: correct the path") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check its owner and mode") from None


def check_table(table: object, types: Mapping[str, type], where: str) -> None:
    """Refuse a misspelt key or a value of the wrong type, either of which would be ignored in silence.

    `list` stands for a list of strings and `tuple` for an array of tables.
    """
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table with the keys {', '.join(types)}")
    names = {str: "a string", int: "a whole number", bool: "true or false", dict: "a table"}
    for key, value in table.items():
        if key not in types:
            raise UsageError(f"{where} has an unknown key {key!r}: the keys are {', '.join(types)}")
        wanted = types[key]
        if wanted in (list, tuple):
            item, name = (str, "a list of strings") if wanted is list else (dict, f"written as [[{key}]]")
            if not isinstance(value, list) or not all(isinstance(entry, item) for entry in value):
                raise UsageError(f"{where}: {key} must be {name}")
        elif type(value) is not wanted:
            raise UsageError(f"{where}: {key} must be {names[wanted]}")


def usual_home() -> str:
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return absolute(os.path.join(os.environ.get("XDG_DATA_HOME") or usual, "throughline"))


def claude_code_dir() -> str:
    return absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
