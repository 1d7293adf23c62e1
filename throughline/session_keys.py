"""What OpenClaw's session keys say about a session."""

from collections.abc import Callable

from throughline import addresses
from throughline.model import Address, Kind, Place

_DIRECT = ("direct", "dm")
_GROUP = ("group", "channel", "room")


def split(key: str) -> tuple[str, str]:
    """Return the agent that a key names, if any, and the rest of it."""
    key = key.strip().lower()
    if key.startswith("agent:"):
        agent, _, rest = key.removeprefix("agent:").partition(":")
        return agent, rest
    return "", key


def place_of(key: str, main_key: str, digest: Callable[[str], str]) -> Place:
    rest = split(key)[1]
    parts = rest.split(":")
    if not rest or parts[0] == "recovered":  # a migration's name for a session whose key was lost
        return Place()
    if parts[0] == "cron" and len(parts) > 1:
        return Place(digest(f"cron:{parts[1]}"), "cron", job=parts[1])
    kind: Kind = "chat"
    if parts[0] == "subagent" or (parts[0] == "acp" and parts[1:2] != ["binding"]):
        kind = "subagent"
    elif (len(parts) > 1 and parts[-1] == "heartbeat" and parts[-2] not in _DIRECT + _GROUP) or rest == "heartbeat":
        kind = "heartbeat"
    if kind == "chat" and (chat := _chat(parts)):
        address, group = chat
        return Place(digest(rest), party=f"{address.channel}:{digest(address.id)}", group=group)
    return Place(digest(rest), kind, main=addresses.without_thread(rest) in ("main", "global", main_key))


def is_channel_chat(key: str) -> bool:
    return _chat(split(key)[1].split(":")) is not None


def is_incognito(key: str) -> bool:
    """Whoever chooses a chat's id must not be able to hide it so."""
    return ":incognito-" in f":{split(key)[1]}" and not is_channel_chat(key)


def _chat(parts: list[str]) -> tuple[Address, bool] | None:
    """Find [channel:[account:]]kind:peer. The peer may hold colons."""
    for index, part in enumerate(parts[: min(3, len(parts) - 1)]):
        if part in _DIRECT or part in _GROUP:
            return addresses.exact(parts[0] if index else "", ":".join(parts[index + 1 :])), part in _GROUP
    return None
