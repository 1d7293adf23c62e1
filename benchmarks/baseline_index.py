"""The least that makes a state searchable: decode every entry, and put each reply whole in a plain FTS5 table."""

import glob
import sqlite3
import sys

import orjson

state, target, tokenizer = sys.argv[1:]


def lines():
    for path in glob.glob(f"{state}/agents/*/sessions/*.jsonl"):
        with open(path, "rb") as file:
            yield from file
    for path in glob.glob(f"{state}/agents/*/agent/*.sqlite"):
        from throughline.sources.transcript import zstd

        for text, packed in sqlite3.connect(path).execute("SELECT event_json, event_zstd FROM transcript_events"):
            yield text or zstd().decompress(packed)


messages = (orjson.loads(line).get("message", {}) for line in lines())
replies = ([message["content"][0]["text"]] for message in messages if message.get("stopReason") == "stop")
with sqlite3.connect(target) as index:
    index.execute(f"CREATE VIRTUAL TABLE replies USING fts5 (text, tokenize={tokenizer})")
    index.executemany("INSERT INTO replies VALUES (?)", replies)
