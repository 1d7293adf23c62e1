"""Tell from a user message what started a turn, and who was listening."""

import re
from collections.abc import Callable

from throughline import addresses
from throughline.model import Address, Json, Place, Turn
from throughline.sources.entries import text_of

ChatLookup = Callable[[str], tuple[Address, bool] | None]

CONFIGURED_TARGET = Address("", "heartbeat.target")  # stands for wherever the config sends heartbeats
ANNOUNCEMENTS = ("subagent_announce", "subagent_settle")  # the tools that pass on a subagent's result
UNTRUSTED_FENCE = "EXTERNAL_UNTRUSTED_CONTENT"

_HEARTBEAT = ("[OpenClaw heartbeat poll]", "Read HEARTBEAT.md if it exists", "Follow the heartbeat monitor")
_WAKE = ("[OpenClaw exec completion]", "[OpenClaw session event]")
_CRON_WAKE = ("[OpenClaw cron wake]", "A scheduled reminder has been triggered")
_SUBAGENT = ("[Subagent Context]", "[Subagent Task]")
# The reply to these stays inside OpenClaw.
_UNSPOKEN = (
    "[Inter-session message]",
    "[OpenClaw runtime event]",
    "[OpenClaw room event]",
    "Continue the OpenClaw runtime event",
    "Pre-compaction memory flush",
)
_MARKERS = ("[cron:", *_HEARTBEAT, *_WAKE, *_CRON_WAKE, *_SUBAGENT, *_UNSPOKEN)


def turn_of(at: int, message: Json, place: Place, chat_of: ChatLookup) -> Turn:
    text = text_of(message.get("content")).lstrip()
    meta, provenance = message.get("__openclaw") or {}, message.get("provenance") or {}
    if text.startswith("[") and not text.startswith(_MARKERS):
        text = re.sub(r"^\[\w{3} \d{4}-\d\d-\d\d [^\]]{0,40}\] *", "", text)  # a time stamp from the envelope
    # OpenClaw's own clients key each message that they send; channels use another form of key, or none.
    from_client = str(message.get("idempotencyKey")).endswith(":user")
    if not (meta or provenance or from_client or text.startswith(_MARKERS)):
        return Turn(at, place.kind, place.kind == "chat", job=place.job, untrusted=UNTRUSTED_FENCE in text)

    transport = meta.get("transport") or {}
    chat = chat_of(transport["conversationRef"]) if "conversationRef" in transport else None
    untrusted = UNTRUSTED_FENCE in text
    internal = provenance.get("kind") in ("internal_system", "inter_session")
    source = provenance.get("sourceTool") if internal else None
    if not internal and _typed_by_a_person(meta, text, place):
        text = ""

    if source == "cron" or place.kind == "cron" or text.startswith(("[cron:", *_CRON_WAKE)):
        named = re.match(r"\[cron:([^\s\]]+) ?(.{0,200}?)\](?!\S)", provenance.get("sourcePromptPrefix") or text)
        job = str(provenance.get("jobId") or place.job or (named[1] if named else "")).lower()
        name = named[2] if named else ""
        return Turn(at, "cron", False, job=job, job_name=name, reports_to=chat and chat[0], untrusted=untrusted)
    if place.kind == "subagent" or text.startswith(_SUBAGENT):
        return Turn(at, "subagent", False)
    if source == "heartbeat" or place.kind == "heartbeat" or text.startswith(_HEARTBEAT):
        configured = None if internal or meta.get("senderIsOwner") is False else CONFIGURED_TARGET
        return Turn(at, "heartbeat", False, reports_to=chat[0] if chat else configured)
    if text.startswith(_WAKE):
        return Turn(at, "heartbeat", False, reports_to=chat and chat[0])
    if source in ANNOUNCEMENTS:
        return Turn(at, "chat", True, subagent=str(provenance.get("sourceSessionKey") or ""))
    if internal or text.startswith(_UNSPOKEN):
        return Turn(at, "chat", False, reports_to=chat and chat[0], untrusted=untrusted)

    channel = str(transport.get("channel") or "")
    if channel == "webchat" or (not channel and not meta.get("senderId") and (from_client or "clients" in transport)):
        return Turn(at, "chat", False, untrusted=untrusted)  # the operator, who may be looking into any session
    sender = None
    if meta.get("senderId"):
        sender = addresses.exact(channel or place.party.partition(":")[0], str(meta["senderId"]))
    room = chat[0] if chat and chat[1] else None
    return Turn(at, "chat", True, sender, room, meta.get("senderIsOwner"), untrusted=untrusted)


def _typed_by_a_person(meta: Json, text: str, place: Place) -> bool:
    """Anyone can type one of OpenClaw's markers, and must not pass for a job or a heartbeat by it."""
    if meta.get("senderId") or "clients" in (meta.get("transport") or ()):
        return True
    # OpenClaw's own cron and heartbeat prompts in a chat's session carry no denial of ownership.
    from_a_stranger = meta.get("senderIsOwner") is False and (place.main or bool(place.party))
    return from_a_stranger and text.startswith(("[cron:", *_SUBAGENT))
