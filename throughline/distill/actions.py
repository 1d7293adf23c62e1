"""Reduce a tool call to its outcome, its identifier fields and a hash of its recipient."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from throughline import addresses
from throughline.distill import outcomes
from throughline.distill.rules import ToolRule
from throughline.distill.secrets import EMAIL
from throughline.model import Address, Call, Json

_MAX_IDENTIFIER = 200


class Action(NamedTuple):
    ok: bool
    identifiers: dict[str, str]
    recipient: Address | None = None
    reached: Address | None = None  # the same in the strict spelling that gives access, if the send went out


def actions_of(
    call: Call, rule: ToolRule, common_fields: list[str], channel: str, mask: Callable[[str], str]
) -> Iterator[Action]:
    """Yield one action for each recipient, or one with none."""
    arguments = call.arguments
    reports = outcomes.reports_of(call.result)
    ok = outcomes.succeeded(call.result, reports) and arguments.get("dryRun") is not True
    if rule.email and "--dry-run" in str(arguments.get("command")):
        ok = False
    channel = str(arguments.get("channel") or channel)
    spelled = [] if rule.email or not rule.recipient else _recipients(arguments, rule.recipient)
    identifiers = {}
    for name, value in arguments.items():
        if name in rule.identifiers or name in common_fields or (not name.islower() and _snake(name) in common_fields):
            text = str(value)
            short = type(value) in (str, int) and 0 < len(text) <= _MAX_IDENTIFIER and text.isprintable()
            if short and not (rule.email and "@" in text) and not any(target in text for target in spelled):
                identifiers[name] = mask(text)
    if not spelled:
        yield Action(ok, identifiers)
        return
    failed = {
        addresses.recipient(str(part.get("to"))).id
        for report in reports
        if type(report.get("results")) is list
        for part in report["results"]
        if type(part) is dict and outcomes.has_failed(part)
    }
    for address, target in {addresses.recipient(target, channel): target for target in spelled}.items():
        sent = ok and address.id not in failed
        yield Action(
            sent, identifiers, address, addresses.qualified(target, channel) if sent and address.channel else None
        )


def email_addresses(arguments: Any, name: str = "") -> list[str]:
    """Return whom an email call may be addressed to: every address outside its text."""
    if type(arguments) is dict:
        return [found for key, value in arguments.items() for found in email_addresses(value, key)]
    if type(arguments) is list:
        return [found for value in arguments for found in email_addresses(value, name)]
    if re.search("body|text|html|content", name, re.I):
        return []
    return re.findall(EMAIL, str(arguments))


def describe(tool: str, action: Action) -> str:
    text = f"{tool} {'ok' if action.ok else 'failed'}"
    if not action.identifiers:
        return text
    return f"{text} ({', '.join(f'{name}: {value}' for name, value in action.identifiers.items())})"


def _recipients(arguments: Json, fields: list[str]) -> list[str]:
    values = [arguments.get(field) for field in fields]
    listed = [entry for value in values for entry in (value if type(value) is list else [value])]
    return [str(entry).strip() for entry in listed if type(entry) in (str, int) and str(entry).strip()]


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
