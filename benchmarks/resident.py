"""Recall in a long-lived process, beside a bare FTS5 query on the same lines."""

import sqlite3
from contextlib import closing
from functools import partial

import orjson

from benchmarks import interfaces
from benchmarks.filled import filled_site, key_of
from benchmarks.prose import Prose
from benchmarks.timing import Probe, compared, p95
from throughline.recall.query import STOP_WORDS
from throughline.words import words_of

_QUESTIONS = 60
_TARGETS = {"usual": 1, "large": 0.5}  # on fewer lines a bare query takes less than showing its results would
_WAYS = {
    "Python API": interfaces.api_recall,
    "`recall -`": interfaces.piped_recall,
    "MCP": interfaces.mcp_recall,
    "the plugin's tool": interfaces.plugin_recall,
    "Python API, a reader who sees 0.1 %": partial(interfaces.api_recall, session_key=key_of(0)),
}


def measure(folder, size, seed):
    site, bare_path = filled_site(folder, size, seed)
    prose = Prose(seed + 1)
    with closing(sqlite3.connect(bare_path)) as bare:

        def bare_query(question):
            bare.execute("SELECT text FROM lines(?) ORDER BY rank LIMIT 10", [" OR ".join(_words(question))]).fetchall()

        def fetch_postings():
            for word in _words(prose.question()):
                orjson.loads(bare.execute("SELECT json_group_array(rowid) FROM lines(?)", [word]).fetchone()[0])

        for name, way in _WAYS.items():
            questions = [prose.question() for _ in range(_QUESTIONS)]
            with way(site) as recall:
                ours = _asking(f"{name}, p95", recall, questions)._replace(target=_TARGETS.get(size))
                yield compared(ours, _asking("bare query", bare_query, questions))
        yield compared(Probe("floor: fetching the postings of a question's words", fetch_postings))
    for name, reader in (("a question", ()), ("a reader who sees 0.1 %", ("--as", key_of(0)))):
        yield compared(Probe(f"`recall`, {name}", lambda r=reader: site.command("recall", prose.question(), *r), 1.75))


def _words(question):
    return [f'"{word}"' for word in words_of(question) if word not in STOP_WORDS]


def _asking(name, answer, questions):
    unasked = iter(questions)
    return Probe(name, lambda: answer(next(unasked)), rounds=len(questions), statistic=p95, patience=60)
