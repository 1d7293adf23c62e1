"""Find secrets by their label or their shape, and mask them."""

import re
from collections.abc import Collection

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from throughline.distill.labelled import LabelledValues, looks_random
from throughline.model import Json

MASK = "[secret]"
EMAIL_MASK = "[email recipient]"
EMAIL = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
_REACH = 240  # bytes after a label in which its value may stand
_LONG_WORD = r"(?<![\w/+=.:-])[A-Za-z0-9_+-]{32,}={0,2}(?![\w/])"
# Rules out a long word far faster than the pattern does.
_AS_RUNS, _LONG_RUN = b" " * 33 + b"x" * 94 + b" " * 129, b"x" * 32


class _Scan:
    def __init__(self, hints: list[bytes]) -> None:
        self.hints = hints
        self.hits = BytesAhoCorasick(hints, matchkind=MatchKind.LeftmostFirst).find_matches_as_indexes


class SecretFinder:
    def __init__(self, rules: Json) -> None:
        self._patterns = [re.compile(pattern) for pattern in rules["patterns"]]
        self._values = LabelledValues(rules["not_secrets"])
        self._shapes: dict[bytes, list[str]] = {}
        for shape in rules["shape"]:
            for hint in _spellings(shape["hints"]):
                self._shapes.setdefault(hint, []).append(shape["pattern"])
        self._strong = set(_spellings(rules["labels"]))
        self._labels = self._strong | set(_spellings(rules["weak_labels"]))
        hints = sorted({*self._labels, *self._shapes}, key=len, reverse=True)
        self._thorough = _Scan(hints)
        # Tool output is most of a transcript, so its scan decides the speed of a backfill. The library's SIMD search
        # wants few patterns of four bytes or more. A shape with a shorter hint is still found in the reply itself.
        self._quick = _Scan([h for h in hints if h.isascii() and (len(h) > 3 or h in self._labels)])

    def find(self, text: str) -> list[str]:
        """Search a prompt, a command or a tool's output, where a value may stand a few words after its label."""
        return self._find(text, self._quick if text.isascii() else self._thorough, nearby=2)

    def find_in_reply(self, text: str) -> list[str]:
        """Also take a long random word for a secret, with no label to say so."""
        found = self._find(text, self._thorough, nearby=1)
        if _LONG_RUN in text.encode().translate(_AS_RUNS):
            found += filter(_is_dense, re.findall(_LONG_WORD, text))
        return found

    def _find(self, text: str, scan: _Scan, nearby: int) -> list[str]:
        data = text.encode()
        hits = scan.hits(data.lower())
        if not hits and not self._patterns:
            return []
        found: list[str] = []
        shapes: set[str | re.Pattern[str]] = set(self._patterns)
        for index, _, end in hits:
            hint = scan.hints[index]
            shapes.update(self._shapes.get(hint, ()))
            if hint in self._labels:
                end -= hint.endswith(b"=")
                after = data[end : end + _REACH].decode(errors="ignore")
                values = self._values.after(after, strong=hint in self._strong, nearby=nearby)
                found += [_whole(value, data, end) for value in values]
        for shape in shapes:
            for match in re.finditer(shape, text):
                found += match[match.lastindex or 0].split("\n")
        return [value.strip() for value in found if value.strip()]


class Masker:
    """Masks any number of secrets and email addresses, in time that grows with the text alone."""

    def __init__(self) -> None:
        self.secrets: dict[str, None] = {}
        self.emails: set[str] = set()
        self._indexed: list[str] = []
        self._index: BytesAhoCorasick | None = None
        self._recent: list[str] = []  # not in the index yet, which is rebuilt only now and then

    def learn(self, secrets: Collection[str]) -> None:
        for secret in secrets:
            if secret not in self.secrets:
                self.secrets[secret] = None
                self._recent.append(secret)

    def __call__(self, text: str) -> str:
        if self.emails and "@" in text:
            text = re.sub(EMAIL, lambda found: EMAIL_MASK if found[0].lower() in self.emails else found[0], text)
        if not self.secrets:
            return text
        if len(self._recent) > 32 + len(self._indexed) // 8:
            self._indexed, self._recent = list(self.secrets), []
            self._index = BytesAhoCorasick([secret.encode() for secret in self._indexed])
        hits = self._index.find_matches_as_indexes(text.encode(), overlapping=True) if self._index else ()
        return mask(text, {*(self._indexed[hit[0]] for hit in hits), *self._recent})


def mask(text: str, secrets: Collection[str]) -> str:
    for secret in sorted((secret for secret in secrets if secret in text), key=len, reverse=True):
        if len(secret) >= 12 or looks_random(secret):
            text = text.replace(secret, MASK)
        else:  # a short one may also be part of an innocent word or number
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
    return text


def masks_in(text: str) -> int:
    return text.count(MASK) + text.count(EMAIL_MASK)


def could_be(masked: str, text: str) -> bool:
    """Whether a text is the masked one with something else in place of each mask."""
    first, *middle, last = masked.replace(EMAIL_MASK, MASK).split(MASK)
    position = len(first)
    for part in middle:
        if (position := text.find(part, position + 1)) < 0:
            return False
    return text.startswith(first) and text.endswith(last) and len(text) - len(last) > position


def _spellings(hints: list[str]) -> list[bytes]:
    """Only ASCII is lower-cased before the scan."""
    return [form.encode().lower() for hint in hints for form in {hint.lower(), hint.capitalize(), hint.upper()}]


def _whole(value: str, data: bytes, label_end: int) -> str:
    """Complete a value that reaches past the part that was looked at."""
    start = data.find(value.encode(), label_end)
    if start + len(value.encode()) < label_end + _REACH - 1:
        return value
    rest = re.match(rb"[\w+/=.-]*", data[start + len(value.encode()) : start + 8192])
    return value + (rest[0].decode().rstrip(".") if rest else "")


def _is_dense(word: str) -> bool:
    """Letters of both cases and digits alternate, unlike in a slug, a UUID or a commit hash."""
    mixed_case = not (word.islower() or word.isupper())
    return mixed_case and looks_random(word) and len(re.findall(r"[a-z][A-Z0-9]|\d[A-Za-z]", word)) >= 6
