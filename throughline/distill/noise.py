"""Tell a sentence that states nothing from one that may."""

import re
from functools import cached_property
from itertools import filterfalse

from throughline.model import Json
from throughline.words import is_unspaced, words_of

_LONGEST = 24  # words
_ALLOWED = {"wishes": 1, "pleasantries": 2, "steps": 5}  # words of substance after each kind of opener
_LONGEST_OPENER = 5
_CLAUSE_END = re.compile("[,;:—–(]| - ")
_KANA = dict.fromkeys([*range(0x3041, 0x3097), ord("ー")], " ")
# These may come before an opener of several words. Other filler may not: "We have a leak" is not "Have a nice day".
_CONNECTIVES = frozenset("and so also now first just ok okay oh und y et e ahora ora agora теперь".split())


class _Vocabulary:
    def __init__(self, rules: Json, *, ascii_only: bool) -> None:
        def listed(name: str, separator: str = " ") -> list[str]:
            entries = rules[name].replace("\n", separator).split(separator)
            return [entry for entry in entries if not ascii_only or entry.isascii()]

        self.courtesies = frozenset(words_of(" ".join(listed("courtesies"))))
        self.filler = self.courtesies | frozenset(words_of(" ".join(listed("words"))))
        self.anchors = frozenset(words_of(" ".join(listed("anchors"))))
        self._openers = {name: listed(name, ",") for name in _ALLOWED}

    @cached_property
    def allowances(self) -> dict[tuple[str, ...], int]:
        return {tuple(words_of(opener)): _ALLOWED[name] for name in _ALLOWED for opener in self._openers[name]}

    def opening(self, words: list[str]) -> tuple[int, list[str]]:
        """Return how many words of substance the opener allows, and those that follow it. No opener allows none."""
        for start in (0, 1) if words and words[0] in _CONNECTIVES else (0,):
            if start < len(words) and words[start] in self._first_words:
                for end in range(min(start + _LONGEST_OPENER, len(words)), 2 * start, -1):
                    if allowed := self.allowances.get(tuple(words[start:end])):
                        return allowed, list(filterfalse(self.filler.__contains__, words[end:]))
        return 0, list(filterfalse(self.filler.__contains__, words))

    @cached_property
    def _first_words(self) -> frozenset[str]:
        return frozenset(opener[0] for opener in self.allowances if opener)

    @cached_property
    def opener_words(self) -> frozenset[str]:
        """One word of each opener, to rule most sentences out cheaply."""
        return frozenset(max(opener, key=len) for opener in self.allowances if opener)


class Noise:
    def __init__(self, rules: Json) -> None:
        self._rules = rules
        self._patterns = [re.compile(pattern, re.I) for pattern in rules["patterns"]]
        self._ascii = _Vocabulary(rules, ascii_only=True)

    def matches(self, sentence: str, words: list[str]) -> bool:
        if self._patterns and any(pattern.match(sentence) for pattern in self._patterns):
            return True
        if sentence.isascii():
            vocabulary = self._ascii
        elif is_unspaced(sentence):
            return self._is_unspaced_filler(words)
        else:
            vocabulary = self._any_script
        substance = set(words) - vocabulary.filler
        if not substance:
            return not self.is_statement(sentence)
        if (
            len(words) > _LONGEST
            or len(substance) > _ALLOWED["steps"] + 3
            or not vocabulary.anchors.isdisjoint(substance)
        ):
            return False
        if len(substance) > 2 and vocabulary.opener_words.isdisjoint(words):  # more than names, and nothing allows it
            return False
        for word in filterfalse(str.isalpha, substance):
            if word[0].isdigit() or word[-1].isdigit():
                return False
        for clause, its_words in _clauses(sentence, words):
            if not self._is_empty(clause, its_words, vocabulary):
                return False
        return not self.is_statement(sentence)

    def is_filler(self, words: list[str]) -> bool:
        """Whether a heading names nothing, like "Here is an overview"."""
        text = " ".join(words)
        if text.isascii():
            return not self._ascii.opening(words)[1]
        return self._is_unspaced_filler(words) if is_unspaced(text) else not self._any_script.opening(words)[1]

    def is_statement(self, sentence: str) -> bool:
        return any(pattern.match(sentence) for pattern in self._statements)

    def _is_empty(self, clause: str, words: list[str], vocabulary: _Vocabulary) -> bool:
        if words[0] in vocabulary.courtesies and len(words) == 2 and _is_name(clause.strip(" !.").rpartition(" ")[2]):
            return True
        if vocabulary.filler.issuperset(words):
            return True
        allowed, substance = vocabulary.opening(words)
        if len(substance) > allowed:
            return False
        if not substance:
            return True
        # German capitalises every noun, so there a capital marks no name.
        german = re.search(r"\b(ich|der|die|das|dem|den|dein\w*|guten?|schönen?)\b", clause, re.I)
        return bool(german) or not any(name in substance for name in _names(clause))

    def _is_unspaced_filler(self, words: list[str]) -> bool:
        korean, others, letters = self._phrases
        rest, removed = korean.subn(" ", " ".join(words))
        if not letters.issuperset(rest):  # rules most sentences out, far sooner than the pattern does
            return False
        rest, more = others.subn(" ", rest)
        return removed + more > 0 and self._any_script.filler.issuperset(rest.translate(_KANA).split())

    @cached_property
    def _statements(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern, re.I) for pattern in self._rules["statements"]]

    @cached_property
    def _any_script(self) -> _Vocabulary:
        return _Vocabulary(self._rules, ascii_only=False)

    @cached_property
    def _phrases(self) -> tuple[re.Pattern[str], re.Pattern[str], set[str]]:
        """Return the Korean ones with any ending, the others, and every letter that filler can have."""
        phrases = sorted(words_of(self._rules["phrases"]), key=len, reverse=True)
        korean = "|".join(phrase for phrase in phrases if "가" <= phrase[0] <= "힣")
        others = "|".join(phrase for phrase in phrases if not "가" <= phrase[0] <= "힣")
        letters = {" ", *others, *"".join(self._any_script.filler), *map(chr, _KANA)}
        return re.compile(rf"\b(?:{korean})\w*"), re.compile(others), letters


def _clauses(sentence: str, words: list[str]) -> list[tuple[str, list[str]]]:
    """Return each clause with its words, less the listener's name at the end."""
    parts = _CLAUSE_END.split(sentence)
    if len(parts) == 1:
        return [(sentence, words)] if words else []
    clauses = [(part, found) for part in parts if (found := words_of(part))]
    if len(clauses) > 1 and _is_name(last := clauses[-1][0]) and sentence.endswith(f",{last}"):
        clauses.pop()
    return clauses


def _is_name(clause: str) -> bool:
    name = clause.strip(" .!?¡¿*")
    return name.isalpha() and name.istitle()


def _names(clause: str) -> list[str]:
    return words_of(" ".join(word for word in clause.split()[1:] if word[0].isupper()))
