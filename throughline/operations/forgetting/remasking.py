"""Apply the present secret rules to memories that are already stored."""

from collections.abc import Callable

from throughline import access
from throughline.control.snapshot import digest_of
from throughline.distill.labelled import looks_random
from throughline.distill.secrets import Masker, SecretFinder, mask
from throughline.model import Memory
from throughline.store import Selection, Store

_ALL = Selection(access.EVERYTHING)


def remasked(store: Store, finder: SecretFinder) -> tuple[dict[str, Memory], list[str]]:
    """Return the memories that change, as they become, and the secrets that are masked even without their label."""
    find, anywhere = finder.find_in_reply, Masker()
    for memory in store.scan(_ALL):
        anywhere.learn(list(filter(looks_random, find(memory.text))))

    def hide(text: str) -> str:
        return anywhere(mask(text, find(text)))

    return {old.id: new for old in store.scan(_ALL) if (new := _masked(old, hide)) != old}, list(anywhere.secrets)


def _masked(memory: Memory, hide: Callable[[str], str]) -> Memory:
    text, detail = hide(memory.text), memory.detail
    if detail and "identifiers" in detail:
        detail = detail | {"identifiers": {name: hide(value) for name, value in detail["identifiers"].items()}}
    if detail and "labels" in detail:  # they are stored in lower case, and may repeat a secret of the text
        masked = text.casefold()
        labels = [label for label in detail["labels"] if label in masked or label not in memory.text.casefold()]
        detail = detail | {"labels": list(map(hide, labels))}
    if detail and "digest" in detail and text != memory.text:  # that of a native passage would confirm a guess
        detail = detail | {"digest": digest_of(text.encode())}
    origin = memory.origin._replace(job_name=hide(memory.origin.job_name))
    return memory._replace(text=text, origin=origin, detail=detail)
