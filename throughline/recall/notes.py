"""Make the memories that are stored by request."""

import os
from collections.abc import Sequence
from datetime import tzinfo

from throughline import times
from throughline.errors import UsageError
from throughline.model import Json, Memory, MemoryType, Origin
from throughline.words import encodable
from throughline.workspace import Workspace

MAX_LENGTH = 20_000
_MAX_LABEL, _MAX_LABELS = 100, 50


def note(workspace: Workspace, origin: Origin, text: str, labels: Sequence[str]) -> Memory:
    return _requested(workspace, origin, "note", text, {"labels": clean_labels(labels)})


def commitment(workspace: Workspace, origin: Origin, text: str, due: str | None, zone: tzinfo | None) -> Memory:
    from throughline.distill.promises import terms_of_promise

    terms = terms_of_promise(due or text, times.now(), zone, given=bool(due))
    if due and not terms["due"]:
        raise UsageError(f"{due!r} is no day that can be read: write 2026-05-31, 31 May, Friday or 'in 3 days'")
    return _requested(workspace, origin, "commitment", text, terms)


def closed(memory: Memory) -> Memory:
    return memory._replace(detail={"closed_at": times.now()} | memory.facts | {"status": "done"})


def clean_labels(labels: Sequence[str]) -> list[str]:
    listed = [labels] if isinstance(labels, str) else labels
    cleaned = list(dict.fromkeys(" ".join(encodable(label).casefold().split()) for label in listed))
    if len(cleaned) > _MAX_LABELS or not all(0 < len(label) <= _MAX_LABEL for label in cleaned):
        raise UsageError(f"give at most {_MAX_LABELS} labels, each of 1 to {_MAX_LABEL} characters")
    return cleaned


def _requested(workspace: Workspace, origin: Origin, memory_type: MemoryType, text: str, detail: Json) -> Memory:
    text = encodable(text).strip()
    if not 0 < len(text) <= MAX_LENGTH:
        raise UsageError(f"the text has {len(text):,} characters: give between 1 and {MAX_LENGTH:,}")
    now = times.now()
    # The author follows from where the request came from, so that no text can pose as the owner's.
    author = (origin.sender or origin.said_to.partition(" ")[0] or origin.kind) if origin.conversation else "operator"
    return Memory(
        workspace.hasher(os.urandom(16).hex()), memory_type, now, text, origin, now, detail=detail | {"author": author}
    )
