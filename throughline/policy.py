"""The access policy, access.toml: more owners, linked identities, and what is shared beyond its audience."""

import os
import re
from typing import NamedTuple

from throughline import addresses
from throughline.access import ANY_CHANNEL, EVERYONE, Roster, shared_label, with_named_jobs
from throughline.config import check_table, read_toml
from throughline.errors import UsageError
from throughline.files import read_bytes
from throughline.hashing import Hasher
from throughline.model import KINDS, Address, Json

FILE = "access.toml"
_WHAT = {"jobs": list, "kinds": list, "labels": list}
_TABLES = {"share": {"agents": list, "with": list, **_WHAT}, "scope": {"agents": list, **_WHAT}}


class Policy(NamedTuple):
    owners: list[str]
    links: dict[str, list[str]]
    shares: list[Json]
    scopes: list[Json]

    def applied_to(self, roster: Roster, agent: str, hasher: Hasher) -> Roster:
        def party(text: str) -> str:
            return EVERYONE if text.lower() == EVERYONE else hasher.party(_address(text))

        shares = [share for share in self.shares if agent in _agents(share) or "agents" not in share]
        roster = roster._replace(
            owners=(*roster.owners, *map(party, self.owners)),
            links=(*roster.links, *(tuple(map(party, members)) for members in self.links.values())),
        )
        shared = [(share["with"], with_named_jobs(_labels(share), roster, hasher)) for share in shares]
        return roster._replace(
            shares=tuple((party(reader), labels) for readers, labels in shared for reader in readers)
        )

    def companions(self, agent: str) -> list[str]:
        return sorted({other for scope in self.scopes if agent in _agents(scope) for other in _agents(scope)} - {agent})

    def scope(self, agent: str, other: str) -> frozenset[str] | None:
        """Return the labels that two agents share: an empty set for everything, and None for nothing."""
        shared = [_labels(scope) for scope in self.scopes if {agent, other} <= _agents(scope)]
        if not shared:
            return None
        return frozenset().union(*shared) if all(shared) else frozenset()


def load_policy(config_dir: str) -> Policy:
    """A policy with any fault is refused whole, and with it every reader but the operator."""
    path = os.path.join(config_dir, FILE)
    try:
        policy = read_toml(path) if os.path.lexists(path) else {}
        _validate(policy, path)
    except UsageError as error:
        raise UsageError(f"access is denied until the policy is mended: {_with_line(str(error), path)}") from None
    return Policy(policy.get("owners", []), policy.get("links", {}), policy.get("share", []), policy.get("scope", []))


def _validate(policy: Json, path: str) -> None:
    check_table(policy, {"owners": list, "links": dict, "share": tuple, "scope": tuple}, path)
    links = policy.get("links", {})
    check_table(links, dict.fromkeys(links, list), f"{path} [links]")
    _check_people([*policy.get("owners", ()), *(member for members in links.values() for member in members)], path)
    for name in _TABLES:
        for number, table in enumerate(policy.get(name, ()), 1):
            _validate_table(name, table, f"{path} [[{name}]] {number}")


def _validate_table(name: str, table: Json, where: str) -> None:
    check_table(table, _TABLES[name], where)
    if empty := [key for key, value in table.items() if not value]:
        raise UsageError(f"{where}: {empty[0]!r} is an empty list; fill it, or remove it")
    if unknown := [kind for kind in table.get("kinds", ()) if kind.lower() not in KINDS]:
        raise UsageError(f"{where}: there is no kind {unknown[0]!r}; choose from {', '.join(KINDS)}")
    if name == "share" and not ("with" in table and _labels(table)):
        raise UsageError(f"{where} needs `with`, and one of jobs, kinds and labels")
    if name == "scope" and len(_agents(table)) < 2:
        raise UsageError(f"{where} needs two or more agents")
    _check_people([reader for reader in table.get("with", ()) if reader.lower() != EVERYONE], where)


def _check_people(people: list[str], where: str) -> None:
    for person in people:
        addresses.person(person, f"{where}:")


def _with_line(message: str, path: str) -> str:
    """The TOML reader gives a line for bad syntax only. For a bad value, find the line that holds it."""
    if not os.access(path, os.R_OK) or not os.path.isfile(path):
        return message
    lines = [line.partition("#")[0] for line in read_bytes(path).decode(errors="replace").splitlines()]
    detail = message.removeprefix(path)
    if "TOML" in detail:
        return message.replace("at end of document", f"at line {len(lines)}, the end")
    first = 0
    if table := re.match(r" \[\[(\w+)\]\] (\d+)", detail):
        headers = [place for place, line in enumerate(lines) if "".join(line.split()) == f"[[{table[1]}]]"]
        first = headers[int(table[2]) - 1] if len(headers) >= int(table[2]) else 0
    if culprit := re.search(r"'([^']+)'|: (\w+) must be", detail):
        pattern = rf"(?<![\w:]){re.escape(culprit[1] or culprit[2])}(?![\w:])"
        first = next((place for place in range(first, len(lines)) if re.search(pattern, lines[place])), first)
    return f"{path} line {first + 1}{detail[table.end() :] if table else detail}"


def _address(text: str) -> Address:
    return addresses.qualified(text, ANY_CHANNEL)


def _agents(table: Json) -> set[str]:
    return {agent.strip().lower() for agent in table.get("agents", ())}


def _labels(table: Json) -> frozenset[str]:
    return frozenset(shared_label(key.removesuffix("s"), value) for key in _WHAT for value in table.get(key, ()))
