"""One spelling for each person or group, however a channel, a config file or a model wrote it."""

import re

from throughline.errors import UsageError
from throughline.model import Address

_KIND_PREFIXES = frozenset("user channel group room chat direct dm conversation uuid chat_id tel sms auto".split())
_CHANNEL_ALIASES = {"tg": "telegram", "teams": "msteams", "imsg": "imessage", "last": ""}
_THREAD_MARKS = (":thread:", ":topic:", ":direct-topic:")
_PHONE_SUFFIXES = ("@s.whatsapp.net", "@c.us")


def channel_name(text: str) -> str:
    name = text.strip().lower()
    return _CHANNEL_ALIASES.get(name, name)


def without_thread(peer: str) -> str:
    """A thread is read by whoever reads the chat that it is in."""
    for mark in _THREAD_MARKS:
        peer = peer.partition(mark)[0]
    return peer


def exact(channel: str, peer: str) -> Address:
    """Read an id that OpenClaw itself wrote. Lookalikes stay apart, as this decides who sees what."""
    channel, peer = channel_name(channel), without_thread(peer.strip().lower())
    while ":" in peer:
        prefix, rest = peer.split(":", 1)
        if prefix == "team" and channel == "slack":
            rest = rest.partition(":")[2]
        elif prefix not in _KIND_PREFIXES and (not channel or channel_name(prefix) != channel):
            break
        peer = rest.strip()
    if peer.endswith(_PHONE_SUFFIXES):
        peer = peer.partition("@")[0].partition(":")[0]
    elif peer.startswith("+"):
        peer = _digits(peer) or peer
    return Address(channel, peer)


def qualified(text: str, channel: str = "") -> Address:
    """Read "channel:id", or a bare id that is on the given channel."""
    prefix, colon, rest = text.strip().lower().partition(":")
    if colon and prefix[:1].isalpha() and len(prefix) > 1 and prefix not in _KIND_PREFIXES and prefix != "team":
        return exact(prefix, rest)
    return exact(channel, text)


def person(text: str, role: str) -> Address:
    """Read one person as a user names them. `role` opens the error, as in "the owner"."""
    address = qualified(text)
    if address.channel in ("", "*") or address.id in ("", "*"):
        raise UsageError(f"{role} {text!r} is not of the form CHANNEL:ID, such as telegram:1234567")
    return address


def recipient(text: str, channel: str = "") -> Address:
    """Read a recipient as a person or a model types it: with spaces in a number, or as a mention."""
    channel, peer = qualified(text, channel)
    if peer.startswith("<") and peer.endswith(">"):
        peer = peer.strip("<@#!>")
    if not peer.startswith("-") and (digits := _digits(peer)):
        peer = digits.removeprefix("00")
    return Address(channel, peer.removeprefix("@"))


def _digits(number: str) -> str:
    """Return the digits of a phone number, or nothing if it is not one."""
    digits = re.sub(r"\(0\)|[\s().+/\-\u2010-\u2015\u202a-\u202e]", "", number)
    return digits if digits.isdecimal() else ""
