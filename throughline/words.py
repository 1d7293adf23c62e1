"""Split text of any script into words, with case and accents folded away."""

import re
import unicodedata
from functools import cache

# Scripts that put no space between words, and Korean, whose particles attach to them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"

_ASCII = bytes(ord(char.lower() if char.isalnum() else " ") for char in map(chr, range(128))).ljust(256)
compiled = cache(re.compile)  # when first used, and found again faster than in the cache of `re`
_UNMARKED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        category = unicodedata.category(char := chr(code))
        if category == "Cf" or (category == "Mn" and (code < 0x0900 or 0xFE00 <= code <= 0xFE0F)):
            folded = ""  # invisible, an accent, or an optional Hebrew or Arabic vowel
        elif category[0] not in "LMN":
            folded = " "
        elif category == "Nd":
            folded = str(unicodedata.digit(char))
        elif code < 0x0900 or 0x1E00 <= code < 0x2000:
            letters = unicodedata.normalize("NFD", char.casefold())
            folded = "".join(_UNMARKED.get(part, part) for part in letters if not unicodedata.combining(part))
        else:
            folded = char.casefold()
        self[code] = folded
        return folded


_FOLDING = _Folding()


def encodable(text: str) -> str:
    """Replace the lone surrogates in which a shell passes bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def words_of(text: str) -> list[str]:
    if text.isascii():  # the same result, several times faster
        return text.encode().translate(_ASCII).decode().split()
    return unicodedata.normalize("NFKC", text).translate(_FOLDING).split()


def is_unspaced(text: str) -> bool:
    if text.isascii() or not compiled("[^\0-\u0dff\u2000-\u2bff]").search(text):
        return False
    return _unspaced_run().search(text) is not None


def runs_of(words: list[str]) -> list[tuple[str, str]]:
    """Return each stretch as (unspaced text, "") or ("", word)."""
    runs: list[tuple[str, str]] = []
    for place, part in enumerate(_unspaced_run().split(" ".join(words))):
        runs += [(part, "")] if place % 2 else [("", word) for word in part.split()]
    return runs


def _unspaced_run() -> re.Pattern[str]:
    """Each mention of these ranges takes milliseconds to compile, so there is one, and only text beyond Latin pays."""
    return compiled(f"([{_UNSPACED}]+)")
