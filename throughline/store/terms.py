"""What a memory is found by: the terms of its text, and its labels. Changing either needs a new INDEX_VERSION."""

import re
from operator import add

import Stemmer

from throughline import access
from throughline.dates.spelling import TIME_WORDS
from throughline.model import Memory
from throughline.store.numbering import ACTION, ASKS, DERIVED, NAMES_A_TIME
from throughline.words import compiled, is_unspaced, runs_of, words_of

INDEX_VERSION = 1
IN_HEADING, IN_JOB_NAME = "_h", "_j"  # appended to a term; no word holds an underscore

_MAX_CACHED = 200_000
_MAX_WORD = 64
_MAX_HEADING = 60
_IRREGULAR = {
    form: forms.split()[0]
    for forms in """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children kid kids, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
    fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone, grow grew grown, hear heard, hold held, keep kept, know knew known,
    lend lent, lose lost, make made, man men, mean meant, meet met, pay paid, person people, ride rode, run ran,
    say said, see saw seen, sell sold, send sent, sing sang sung, sleep slept, speak spoke spoken, spend spent,
    steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought, throw threw thrown,
    wear wore worn, withdraw withdrew withdrawn, woman women, write wrote written, fail failure failures,
    decide decision decisions, deliver delivery deliveries, expire expiry, mother mom mum, father dad,
    photo photos picture pictures pic pics, favorite favourite fave fav, color colour colours""".split(",")
    for form in forms.split()
}
_FAILURES = frozenset(
    """failed fails failing failure failures error errors outage unreachable crashed bounced refused rejected denied
    timed timeout declined broken expired overdue couldn unable
    fehlgeschlagen fehler fallo fallido echec echoue falhou erro fallito mislukt
    ошибка сбои 失败 失敗 错误 실패 오류""".split()
)
_MENDED = frozenset(("fixed", "resolved", "recovered"))
_DENIALS = frozenset(("no", "0", "zero", "not", "without", "nothing", "none", "never", "keine", "kein", "sin", "sans"))
_TIMES = TIME_WORDS - {"may"}

_STEMMER = Stemmer.Stemmer("english", 0)
stem_all = _STEMMER.stemWords


class _Stems(dict[str, str]):
    def __missing__(self, word: str) -> str:
        if len(self) > _MAX_CACHED:
            self.clear()
        self[word] = _STEMMER.stemWord(_IRREGULAR.get(word) or word[:_MAX_WORD])
        return self[word]


stem = _Stems().__getitem__


def spell_signs(text: str) -> str:
    """Keep C++ and C# apart from C, and 1,240 together."""
    if "++" in text or "#" in text:
        text = re.sub(r"(?<=[A-Za-z])(\+\+|#)(?!\w)", lambda sign: "sharp" if sign[1] == "#" else "plusplus", text)
    return compiled(r",(?<=\d,)(?=\d{3}\b)").sub("", text) if "," in text else text


def tokens_of(text: str) -> list[str]:
    """Split into words, and text without spaces into its characters and their overlapping pairs."""
    words = words_of(spell_signs(text))
    if not is_unspaced(text):
        return words
    tokens: list[str] = []
    for run, word in runs_of(words):
        tokens += (word,) if word else (*run, *map(add, run, run[1:]))
    return tokens


def analyse(memory: Memory) -> tuple[list[str], int, bool]:
    """Return a memory's terms, the flags for its number, and whether it tells of a failure."""
    text, detail = memory.text, memory.facts
    tokens = tokens_of(text)
    # Pairs of unspaced characters have no stem, and are too many to remember that of.
    terms = list(map(stem, tokens)) if text.isascii() else [stem(one) if len(one) > 2 else one for one in tokens]
    if memory.origin.job_name:
        terms += [stem(token) + IN_JOB_NAME for token in tokens_of(memory.origin.job_name)]
    if memory.type == "action":
        return terms, ACTION, not detail["ok"]
    if (colon := text.find(": ", 0, _MAX_HEADING)) > 0:
        terms += [stem(token) + IN_HEADING for token in tokens_of(text[:colon])]
    flags = (
        ASKS * text.endswith(("?", "？"))
        | NAMES_A_TIME * (not _TIMES.isdisjoint(tokens))
        | DERIVED * ("line" in detail)
    )
    return terms, flags, "line" not in detail and _tells_of_failure(text, tokens)


def _tells_of_failure(text: str, tokens: list[str]) -> bool:
    if _FAILURES.isdisjoint(tokens):
        return " is down" in text or "ould not " in text
    return _MENDED.isdisjoint(tokens) and any(
        token in _FAILURES
        and _DENIALS.isdisjoint(tokens[max(0, place - 2) : place])
        and tokens[place + 1 : place + 2] != ["0"]
        for place, token in enumerate(tokens)
    )


def labels_of(memory: Memory, failed: bool = False) -> list[str]:
    origin, detail = memory.origin, memory.facts
    labels = [*access.audience(origin, memory.delivered_to, detail.get("labels", ())), f"type:{memory.type}"]
    states = {
        "mirror": memory.mirror,
        "failure": failed,
        "repeated": "count" in detail,
        "open": detail.get("status") == "open",
        "sent": "sent" in detail,
        "promised": memory.type == "commitment" and "line" not in detail,
    }
    labels += [f"is:{state}" for state, holds in states.items() if holds]
    labels += [f"label:{label}" for label in detail.get("labels", ())]
    for party in detail.get("addressed", "").split():
        labels += [f"addressed:{party}", f"addressed:{access.ANY_CHANNEL}:{party.rpartition(':')[2]}"]
    return labels
