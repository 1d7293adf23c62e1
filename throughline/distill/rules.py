"""Load the capture rules: those that are shipped, then the user's, which add to them."""

import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from throughline import session_keys
from throughline.config import check_table, read_toml
from throughline.errors import UsageError
from throughline.model import Json
from throughline.words import compiled

_SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "capture_rules")
_FILE = {"identifier_fields": list, "tool": tuple, "noise": dict, "secrets": dict, "probes": dict, "promises": dict}
_SECTIONS: dict[str, dict[str, type]] = {
    "noise": {
        **dict.fromkeys(("tokens", "patterns", "statements"), list),
        **dict.fromkeys(("words", "courtesies", "wishes", "pleasantries", "steps", "anchors", "phrases"), str),
    },
    "secrets": {"labels": list, "weak_labels": list, "not_secrets": str, "patterns": list, "shape": tuple},
    "promises": {"hints": list, "patterns": list, "unless": list},
    "probes": {"probe": list, "internal": list, "keep": list},
}
_TOOL = {
    "names": list,
    "when": dict,
    "identifiers": list,
    "recipient": list,
    "email": bool,
    "web": bool,
    "record": bool,
    "title": str,
}


class ToolRule(NamedTuple):
    names: list[str]
    when: dict[str, str] = {}  # noqa: RUF012
    identifiers: list[str] = []  # noqa: RUF012
    recipient: list[str] = []  # noqa: RUF012
    email: bool = False
    web: bool = False
    record: bool = True
    title: str = ""


class Rules:
    def __init__(self, config_dir: str) -> None:
        self.identifier_fields: list[str] = []
        self.sections: dict[str, Json] = {
            name: {key: "" if kind is str else [] for key, kind in keys.items()} for name, keys in _SECTIONS.items()
        }
        self._tools: list[ToolRule] = []
        self._by_name: dict[str, list[ToolRule]] = {}
        for path in _rule_files(_SHIPPED):
            self._add(read_toml(path))
        for path in user_rule_files(config_dir):
            validate(rules := read_toml(path), path)
            self._add(rules)

    def tool(self, name: str, arguments: Json) -> ToolRule | None:
        if (rules := self._by_name.get(name)) is None:
            spellings = {name.lower(), name.lower().removeprefix("mcp__"), name.lower().removeprefix("mcp__openclaw__")}
            rules = self._by_name[name] = [
                rule
                for rule in self._tools
                if any(_matches(spelling, pattern.lower()) for pattern in rule.names for spelling in spellings)
            ]
        for rule in rules:
            for field, pattern in rule.when.items():
                if not compiled(pattern).search(str(arguments.get(field, ""))):
                    break
            else:
                return rule
        return None

    def why_skipped(self, key: str) -> str:
        """Return the reason why a session is not captured, or nothing."""
        rest = session_keys.split(key)[1]
        if session_keys.is_incognito(key):
            return "incognito"
        if rest.startswith("cron:") or session_keys.is_channel_chat(key):  # a job may well be called verify-backups
            return ""
        patterns = self.sections["probes"]
        found = [
            name for name in ("probe", "internal", "keep") if any(re.search(p, rest, re.I) for p in patterns[name])
        ]
        return found[0] if found and "keep" not in found else ""

    def fingerprint(self) -> str:
        """Changes when a transcript that has been read may have more to give."""
        return xxh3_64_hexdigest(repr((self._tools, self.sections["probes"], self.sections["secrets"])).encode())

    def _add(self, rules: Json) -> None:
        self.identifier_fields += rules.get("identifier_fields", ())
        self._tools[:0] = [ToolRule(**tool) for tool in rules.get("tool", ())]
        for name, section in self.sections.items():
            for key, value in rules.get(name, {}).items():
                section[key] += f"\n{value}" if isinstance(value, str) else value


def user_rule_files(config_dir: str) -> list[str]:
    return _rule_files(os.path.join(config_dir, "capture_rules")) if config_dir else []


def _rule_files(folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else ()
    return [os.path.join(folder, name) for name in names if name.lower().endswith(".toml") and name[0] != "."]


def validate(rules: Json, path: str) -> None:
    check_table(rules, _FILE, path)
    for name, keys in _SECTIONS.items():
        check_table(rules.get(name, {}), keys, f"{path} [{name}]")
    secrets = rules.get("secrets", {})
    patterns = [*rules.get("noise", {}).get("patterns", ()), *secrets.get("patterns", ())]
    patterns += [pattern for key in ("patterns", "unless") for pattern in rules.get("promises", {}).get(key, ())]
    patterns += rules.get("noise", {}).get("statements", ())
    patterns += [pattern for listed in rules.get("probes", {}).values() for pattern in listed]
    for tool in rules.get("tool", ()):
        check_table(tool, _TOOL, f"{path} [[tool]]")
        if not tool.get("names"):
            raise UsageError(f'{path}: a [[tool]] has no names; add names = ["the_tool"]')
        patterns += tool.get("when", {}).values()
    for shape in secrets.get("shape", ()):
        check_table(shape, {"hints": list, "pattern": str}, f"{path} [[secrets.shape]]")
        if not shape.get("hints") or "pattern" not in shape:
            raise UsageError(f"{path}: a [[secrets.shape]] needs hints and a pattern")
        patterns.append(shape["pattern"])
    hints = [hint for shape in secrets.get("shape", ()) for hint in shape["hints"]]
    if "" in (*hints, *secrets.get("labels", ()), *secrets.get("weak_labels", ()), *patterns):
        raise UsageError(f"{path} has an empty label, hint or pattern, which would match everything: remove it")
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, TypeError) as error:
            raise UsageError(f"{path}: {pattern!r} is no regular expression ({error}); correct it") from None


def _matches(name: str, pattern: str) -> bool:
    """Match a glob, without the cost of compiling one whose first literal part is absent."""
    literal = pattern.strip("*").partition("*")[0]
    if "*" not in pattern:
        return name == pattern
    return literal in name and fnmatchcase(name, pattern)
